"""Values in a case's file. TOML carries most; the rest are tables of one `$tag`, as in storage."""

import json
import re
import tomllib
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from audit import codec

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WIDTH = 100
_HINTS = {
    "= *[“”‘’]": ' Use straight quotes, such as "this".',
    "\xa0 *=|= *\xa0|^ *\xa0": " It has a no-break space, where only a plain one will do.",
    "^```": " Take out the lines with ```.",
}


class Mistake(Exception):
    """Something wrong in a case, and where."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: {problem}" if place else problem)


@dataclass(frozen=True)
class Contains:
    """Expected of a text whose exact words are not known."""

    text: str


def inside(place: str, *keys: object) -> str:
    """Lists count from 1."""
    for key in keys:
        place = f"{place}[{key + 1}]" if isinstance(key, int) else f"{place}.{key}" if place else str(key)
    return place


def read(text: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(re.sub("\r\n?", "\n", text), parse_float=Decimal)
        return {key: codec.unpack(_as_tree(value, key)) for key, value in document.items()}
    except RecursionError:
        raise Mistake("", "It is nested too deeply.") from None
    except (ValueError, ArithmeticError) as error:
        hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, text, re.MULTILINE)), "")
        raise Mistake("", f"This is not TOML: {error}.{hint}") from None


def _as_tree(value: Any, place: str) -> codec.Tree:
    if isinstance(value, list):
        return [_as_tree(item, inside(place, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    tree = {key: _as_tree(item, inside(place, key)) for key, item in value.items()}
    if not (tag := next((key for key in tree if key.startswith("$")), None)):
        return tree
    try:
        [body] = tree.values()
        if tag == "$none" and body is True:
            return None
        if tag == "$escaped":
            return str(json.loads(f'"{body}"'))
        if tag == "$contains" and isinstance(body, str) and body and place.startswith("expect"):
            return Contains(body)
        codec.unpack(tree)
    except (KeyError, ValueError, TypeError, ArithmeticError, AttributeError):
        raise Mistake(place, f"{tag} is not a tag that can stand here, alone, with this value.") from None
    return tree


def write(document: dict[str, Any]) -> str:
    """Only the outer tables get headings, since those would change the order of a value's keys."""
    return "\n".join(_section("", codec.pack(document))).strip() + "\n"


def shown(value: object) -> str:
    """On one line, as it would stand in a file."""
    if isinstance(value, Contains):
        return f"a text that contains {shown(value.text)}"
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return _braced([f"{_key(key)} = {shown(item)}" for key, item in value.items()])
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    return "none" if value is None else str(value) if isinstance(value, Decimal | float) else _inline(codec.pack(value))


def _section(name: str, table: dict[str, codec.Tree]) -> list[str]:
    lines, later = [], []
    for key, value in table.items():
        path = inside(name, key)
        if path in ("state", "given", "expect", "expect.state") and not _is_tagged(value):
            later += ["", f"[{path}]", *_section(path, value)]
        elif not name and type(value) is list:
            later += [line for item in value for line in ("", f"[[{path}]]", *_section(path, item))]
        elif type(value) is list and len(_inline(value)) > _WIDTH:
            lines += [f"{_key(key)} = [", *(f"    {_inline(item)}," for item in value), "]"]
        else:
            lines.append(f"{_key(key)} = {_inline(value)}")
    return lines + later


def _inline(tree: codec.Tree) -> str:
    match tree:
        case None:
            return '{ "$none" = true }'
        case bool() | int():
            return json.dumps(tree)
        case float():
            return f'{{ "$float" = "{tree!r}" }}'
        case str():
            return f'{{ "$escaped" = {_quoted(json.dumps(tree)[1:-1])} }}' if _SURROGATE.search(tree) else _quoted(tree)
        case list():
            return f"[{', '.join(map(_inline, tree))}]"
        case {"$decimal": str(digits)} if re.fullmatch(r"-?\d+\.\d+", digits):
            return digits
        case {"$date": str(day)}:
            return day
        case {"$datetime": str(moment)} if re.fullmatch(r"[\d-]+T[\d:.]+([+-]\d\d:\d\d)?", moment):
            return moment
    if any(_SURROGATE.search(key) for key in tree):
        return _inline({"$map": [list(pair) for pair in tree.items()]})
    return _braced([f"{_key(key)} = {_inline(item)}" for key, item in tree.items()])


def _is_tagged(tree: dict[str, codec.Tree]) -> bool:
    return any(key.startswith("$") for key in tree)


def _braced(pairs: list[str]) -> str:
    return f"{{ {', '.join(pairs)} }}" if pairs else "{}"


def _key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _quoted(key)


def _quoted(text: str) -> str:
    """What a terminal would act on, or an editor would hide, is spelled out."""
    written = json.dumps(text, ensure_ascii=False)
    return '"' + "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in written[1:-1]) + '"'


def some(**given: Any) -> dict[str, Any]:
    """A table of those that say anything."""
    return {name: value for name, value in given.items() if value}
