"""What differs between two stored values, or two texts, as a page shows it."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from audit import attachments, codec
from audit.sensitive import screens

_CONTEXT = 3
# Matching lines takes quadratic time at worst. Longer texts are shown whole, one after the other.
_MOST_MATCHED = 2000
_NOTHING = object()


@dataclass(frozen=True)
class Line:
    kind: str
    text: str


@dataclass(frozen=True)
class Change:
    path: tuple[Any, ...]
    old: Any
    new: Any

    @property
    def is_added(self) -> bool:
        return self.old is _NOTHING

    @property
    def is_removed(self) -> bool:
        return self.new is _NOTHING

    @property
    def lines(self) -> list[Line]:
        are_texts = isinstance(self.old, str) and isinstance(self.new, str)
        is_masked = screens.current().conceals([self.old, self.new], self.path) if are_texts else False
        return lines(self.old, self.new) if are_texts and "\n" in self.old + self.new and not is_masked else []

    @property
    def is_only_spacing(self) -> bool:
        return isinstance(self.old, str) and isinstance(self.new, str) and self.old.split() == self.new.split()


def between(old: Any, new: Any, path: tuple[Any, ...] = ()) -> list[Change]:
    if old is _NOTHING or new is _NOTHING:
        return [Change(path, old, new)]
    if codec.encode(old) == codec.encode(new):
        return []
    if isinstance(old, Mapping) and isinstance(new, Mapping) and next(attachments.files_in(old), None) is not old:
        pairs = [(key, old.get(key, _NOTHING), new.get(key, _NOTHING)) for key in {**old, **new}]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(f"item {index}", *pair) for index, pair in enumerate(zip(old, new, strict=True), 1)]
    else:
        return [Change(path, old, new)]
    return [change for key, was, now in pairs for change in between(was, now, (*path, key))] or [Change(path, old, new)]


def lines(old: str, new: str) -> list[Line]:
    """Split only at newlines: `splitlines` would swallow characters that a page must spell out."""
    old, new = map(screens.current().text, (old, new))
    if ("\r\n" in old) == ("\r\n" in new):
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    was, now = (text.replace("\r", "⟨U+000D⟩").split("\n") if text else [] for text in (old, new))
    if max(len(was), len(now)) > _MOST_MATCHED:
        return [*_as("removed", was), *_as("added", now)]
    found: list[Line] = []
    for verb, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, was, now).get_opcodes():
        before, after = was[old_from:old_to], now[new_from:new_to]
        if verb != "equal":
            found += [*_as("removed", before), *_as("added", after)]
        elif (skipped := len(before) - 2 * _CONTEXT) > 1:
            gap = Line("skipped", f"{skipped:,} lines are the same")
            found += [*_as("same", before[:_CONTEXT]), gap, *_as("same", before[-_CONTEXT:])]
        else:
            found += _as("same", before)
    return found


def _as(kind: str, texts: Sequence[str]) -> Iterator[Line]:
    return (Line(kind, text) for text in texts)
