"""What differs between two stored values, or two texts, as a page shows it."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from audit import attachments, codec
from audit.sensitive import screens

_CONTEXT = 3
# Matching lines takes quadratic time at worst. Longer texts are shown whole, one after the other.
_MOST_MATCHED = 2000
# So does matching words, of which only this many in a text are tried.
_MOST_WORDS = 2000
# In a passage that is less alike than this, marks would only pick out chance likenesses.
_ALIKE = 0.5
# In a longer line, one changed word is hard to find by eye.
_SHORT = 80
_WORD = re.compile(r"[^ \t]+")
_NOTHING = object()


@dataclass(frozen=True)
class Line:
    kind: str
    text: str
    marks: Sequence[int] = ()
    """Where each stretch of differing words begins, and where it ends."""

    @property
    def pieces(self) -> list[str]:
        """Its text, cut so that every second piece is marked."""
        return [self.text[start:end] for start, end in pairwise([0, *self.marks, len(self.text)])]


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
        old, new = self.old, self.new
        if not (isinstance(old, str) and isinstance(new, str)) or screens.current().conceals([old, new], self.path):
            return []
        return lines(old, new) if "\n" in old + new or min(len(old), len(new)) > _SHORT else []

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
    words_left = _MOST_WORDS
    for verb, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, was, now).get_opcodes():
        before, after = was[old_from:old_to], now[new_from:new_to]
        if verb == "replace" and (words := len(_WORD.findall(" ".join([*before, *after])))) <= words_left:
            words_left -= words
            found += _with_marks(before, after)
        elif verb != "equal":
            found += [*_as("removed", before), *_as("added", after)]
        elif (skipped := len(before) - 2 * _CONTEXT) > 1:
            gap = Line("skipped", f"{skipped:,} lines are the same")
            found += [*_as("same", before[:_CONTEXT]), gap, *_as("same", before[-_CONTEXT:])]
        else:
            found += _as("same", before)
    return found


def _with_marks(before: list[str], after: list[str]) -> list[Line]:
    """Words are matched across lines, so a paragraph that is wrapped anew shows only what it says differently."""
    matcher = difflib.SequenceMatcher(None, _WORD.findall(" ".join(before)), _WORD.findall(" ".join(after)))
    if matcher.quick_ratio() < _ALIKE or matcher.ratio() < _ALIKE:
        return [*_as("removed", before), *_as("added", after)]
    blocks = matcher.get_matching_blocks()
    kept_before = {block.a + step for block in blocks for step in range(block.size)}
    kept_after = {block.b + step for block in blocks for step in range(block.size)}
    return [*_marked("removed", before, kept_before), *_marked("added", after, kept_after)]


def _marked(kind: str, texts: list[str], kept: set[int]) -> Iterator[Line]:
    """`kept` has the places of the words that are on both sides, counted through all the lines."""
    place = 0
    for text in texts:
        marks: list[int] = []
        for word in _WORD.finditer(text):
            if place not in kept:
                if marks and place - 1 not in kept:
                    marks[-1] = word.end()
                else:
                    marks += word.span()
            place += 1
        yield Line(kind, text, marks)


def _as(kind: str, texts: Sequence[str]) -> Iterator[Line]:
    return (Line(kind, text) for text in texts)
