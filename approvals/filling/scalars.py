"""One value as the text of a field, and that text as a value again."""

import json
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any

from approvals.filling import amounts
from approvals.filling.shapes import ABSENT, Shape
from audit import codec
from audit.text import revealed

_SPELT_OUT = re.compile(r"⟨U\+((?:10|[0-9A-F])?[0-9A-F]{4})⟩")
_EXAMPLES = {
    "date": "a date, such as 2030-01-31",
    "time": "a time, such as 14:30",
    "datetime": "a date and a time, such as 2030-01-31 14:30",
}


def write(shape: Shape, stored: Any, zone: tzinfo) -> str:
    """As a browser sends it back if nobody touches it. Hidden characters are spelt out."""
    if stored is ABSENT or (stored is None and None not in shape.options):
        return ""
    if shape.kind == "choice":
        return str(shape.options.index(stored)) if stored in shape.options else ""
    if shape.kind == "json":
        return revealed(json.dumps(codec.plain(stored), indent=2, ensure_ascii=False))
    if isinstance(stored, datetime) and stored.tzinfo:
        # The end of time, which often stands for "never", is beyond the calendar in other zones. It keeps its offset.
        with suppress(OverflowError):
            stored = stored.astimezone(zone).replace(tzinfo=None)
    if isinstance(stored, datetime | time):
        return stored.isoformat(timespec="seconds" if stored.second else "minutes")
    return with_plain_newlines(revealed(str(stored if isinstance(stored, Decimal) else codec.plain(stored))))


def with_plain_newlines(text: str) -> str:
    return re.sub("\r\n?", "\n", text)


def read(shape: Shape, typed: str, stored: Any, zone: tzinfo) -> Any:
    """Raises ValueError with a message for whoever typed it."""
    match shape.kind:
        case "text":
            text = _as_characters(typed, stored)
            return text.replace("\n", "\r\n") if isinstance(stored, str) and "\r\n" in stored else text
        case "choice":
            by_place = {str(place): option for place, option in enumerate(shape.options)}
            if typed not in by_place:
                raise ValueError("Choose one of the options.")
            return by_place[typed]
        case "decimal" | "float" | "integer":
            return _number(shape.kind, amounts.read(typed, is_whole=shape.kind == "integer"))
        case "json":
            try:
                return codec.parse_json(_as_characters(typed, stored))
            except ValueError as error:
                raise ValueError(f"This is not valid JSON: {error}") from None
    readers: dict[str, Any] = {"date": date, "time": time, "datetime": datetime}
    try:
        value = readers[shape.kind].fromisoformat(typed.strip())
    except ValueError:
        raise ValueError(f"Type {_EXAMPLES[shape.kind]}.") from None
    return _in_zone(value, zone) if is_zoned(shape, stored) and value.tzinfo is None else value


def is_zoned(shape: Shape, stored: Any) -> bool:
    """A stored time without a zone stays without one."""
    return shape.kind == "datetime" and not (isinstance(stored, datetime) and stored.tzinfo is None)


def _number(kind: str, number: Decimal) -> Decimal | float | int:
    if kind == "integer":
        if number != int(number):
            raise ValueError("Type a whole number.")
        return int(number)
    if kind == "float" and Decimal(repr(float(number))) != number:
        raise ValueError("This has more digits than can be kept.")
    return float(number) if kind == "float" else number


def _as_characters(typed: str, stored: Any) -> str:
    """A hidden character that was spelt out, and left in, is that character again."""

    def restore(match: re.Match[str]) -> str:
        character = chr(int(match[1], 16))
        was_literal = isinstance(stored, str) and match[0] in stored
        return character if revealed(character) == match[0] and not was_literal else match[0]

    return _SPELT_OUT.sub(restore, typed)


def _in_zone(local: datetime, zone: tzinfo) -> datetime:
    first, second = local.replace(tzinfo=zone), local.replace(tzinfo=zone, fold=1)
    if first.utcoffset() == second.utcoffset():
        return first
    if first.astimezone(UTC).astimezone(zone).replace(tzinfo=None) != local:
        raise ValueError(f"The clocks skip this time in {zone}. Choose another.")
    either = " or ".join(each.isoformat(timespec="minutes") for each in (first, second))
    raise ValueError(f"The clocks show this time twice in {zone}. Type {either}.")
