"""Finding where a text quotes a value, however it is spaced, capitalised or escaped. It needs no Django."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import quote, quote_plus

SHORTEST = 4
"""A shorter value would be found all over innocent text, so it is looked for only behind its field's name."""
DISTINCTIVE = 8
"""From this length, a value is found inside a word too."""

_SEPARATORS = r"""\s,_'"\\-"""
_IGNORED, _KEPT = re.compile(f"[{_SEPARATORS}]+"), re.compile(f"[^{_SEPARATORS}]+")
_PREFIX = 3
_SEARCHED_ONE_BY_ONE = 100
_FIRST_SCRIPT_WITHOUT_SPACES = "\u2e80"
_MOST_DIGITS = 40


class Quote(NamedTuple):
    start: int
    end: int
    of: list[int]
    """What was given to `Finder.add` with each value that reads so."""


def escapes(text: str) -> Iterator[str]:
    """As it is, and as an address, JSON or Python would write it."""
    raw = text.encode(errors="replace")
    yield from (text, quote(raw), quote(raw, safe=""), quote_plus(raw))
    yield from (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1], repr(raw)[2:-1])


def fold(text: str) -> str:
    return _IGNORED.sub("", text).casefold()


def is_short(written: str) -> bool:
    return len(folded := fold(written)) < SHORTEST or folded in ("true", "false")


class Finder:
    def __init__(self) -> None:
        # Each is folded, and has the length of the field's name that it begins with, if it does.
        self._needles: dict[str, tuple[int, list[int]]] = {}
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)

    def add(self, mark: int, field: str, value: object, written: str) -> None:
        spellings = {fold(each) for spelling in _spellings(value, written) for each in escapes(spelling)}
        for spelling in filter(None, spellings):
            if is_short(written):
                for name in (f"{fold(field)}:", f"{fold(field)}="):
                    self._add(name + spelling, len(name), mark)
            elif len(spelling) >= SHORTEST:
                self._add(spelling, 0, mark)

    def _add(self, needle: str, skipped: int, mark: int) -> None:
        self._needles.setdefault(needle, (skipped, []))[1].append(mark)
        self._lengths[needle[:_PREFIX]].add(len(needle))

    def find(self, text: str) -> list[Quote]:
        """In order. They may overlap."""
        if not (found := list(self._occurrences(fold(text)))):
            return []
        places, quotes = _places(text), []
        for at, needle in found:
            skipped, marks = self._needles[needle]
            start, end = places[at], places[at + len(needle) - 1] + 1
            if len(needle) - skipped >= DISTINCTIVE or _stands_alone(text, start, end):
                quotes.append(Quote(places[at + skipped], end, marks))
        return sorted(quotes)

    def _occurrences(self, folded: str) -> Iterator[tuple[int, str]]:
        # Copies are gone through, since a log may be written on one thread while another adds a value.
        if len(self._needles) <= _SEARCHED_ONE_BY_ONE:
            for needle in tuple(self._needles):
                at = -1
                while (at := folded.find(needle, at + 1)) >= 0:
                    yield at, needle
            return
        for at in range(len(folded)):
            for length in tuple(self._lengths.get(folded[at : at + _PREFIX], ())):
                if (needle := folded[at : at + length]) in self._needles:
                    yield at, needle


def _places(text: str) -> list[int]:
    """Where in a text each character of its folded form comes from. One can become several, as ß does."""
    places: list[int] = []
    for kept in _KEPT.finditer(text):
        if len(kept[0].casefold()) == len(kept[0]):
            places += range(*kept.span())
        else:
            places += (at for at in range(*kept.span()) for _ in text[at].casefold())
    return places


def _spellings(value: object, written: str) -> Iterator[str]:
    yield written
    if isinstance(value, str):
        # A diff shows a text line by line.
        yield from (line for line in value.splitlines() if len(fold(line)) >= DISTINCTIVE)
    elif type(value) in (int, float, Decimal):
        number = Decimal(written)
        if number.is_finite() and abs(number.adjusted()) < _MOST_DIGITS:
            yield from (f"{number:f}", f"{number:.2f}", f"{number.normalize():f}")


def _stands_alone(text: str, start: int, end: int) -> bool:
    follows_an_escape = text[max(start - 2, 0) : start] in ("\\n", "\\r", "\\t")
    neighbours = ("" if follows_an_escape else text[max(start - 1, 0) : start]) + text[end : end + 1]
    return not any(each.isalnum() and each < _FIRST_SCRIPT_WITHOUT_SPACES for each in neighbours)
