"""Sensitive values, and hiding them wherever they turn up. It needs no Django.

A mask holds values, not paths, so it follows one into a title, a transcript or another field. A run stores its own,
so that it outlasts the code. Masking makes copies: nothing that is stored, hashed or run is ever masked.
"""

import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from audit import codec
from audit.sensitive import quoting

HIDDEN = "••••••"
_LONGEST_RESPELT = 100


class Marked(NamedTuple):
    field: str
    """The name, from the code, of the field that was marked."""
    value: Any
    """A single one, as the codec decodes it."""


Hides = Callable[[list[int]], bool]
"""Is told of a value that was found, by its places in `Mask.marked`, and says whether to hide it."""


class SentBack(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"This holds {HIDDEN} in place of a sensitive value. Reveal it, and send the real one.")
        self.name = name


def _always(places: list[int]) -> bool:
    return True


class Mask:
    def __init__(self, marked: Iterable[Iterable[Any]] = ()) -> None:
        self.marked: list[Marked] = []
        """It only grows, so a place in it always means the same value."""
        self._places: dict[str, dict[str, int]] = {}
        self._finder, self._findable = quoting.Finder(), 0
        self._indexing = threading.RLock()
        self.extend(marked)

    def __len__(self) -> int:
        return len(self.marked)

    def __contains__(self, marked: Marked) -> bool:
        return quoting.fold(marked.field) in self._places.get(_written(marked.value), ())

    def extend(self, marked: Iterable[Iterable[Any]]) -> None:
        for field, whole in marked:
            for each in (Marked(field, value) for value in _leaves(whole)):
                if each not in self:
                    self.marked.append(each)
                    self._places.setdefault(_written(each.value), {})[quoting.fold(field)] = len(self.marked) - 1

    def hide(self, value: Any, under: tuple[object, ...] = (), hides: Hides = _always) -> Any:
        """A decoded value in the same shape, with `HIDDEN` for what is sensitive. `under` are the keys above it."""
        if not self.marked or value is None:
            return value
        if isinstance(value, Mapping):
            hidden: dict[Any, Any] = {}
            for key, item in value.items():
                shown = self.text(key, hides) if isinstance(key, str) else self.hide(key, (), hides)
                # A tuple comes back as a list, which cannot be a key.
                shown = _written(shown) if isinstance(shown, list) else shown
                while shown in hidden:
                    shown = f"{shown} "
                hidden[shown] = self.hide(item, (*under, key), hides)
            return hidden
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.hide(item, under, hides) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if places := self.places_of(value, under):
            return HIDDEN if hides(places) else value
        return self.text(value, hides) if isinstance(value, str) else value

    def hide_fields(self, record: Mapping[str, Any], *, but: Container[str] = ()) -> dict[str, Any]:
        """For a record that code goes on to read: its keys stay, whatever they happen to quote."""
        return {name: item if name in but else self.hide(item, (name,)) for name, item in record.items()}

    def text(self, text: str, hides: Hides = _always) -> str:
        parts, reached = [], 0
        for quote in self._find(text):
            if hides(quote.of):
                if quote.start >= reached:
                    parts += [text[reached : quote.start], HIDDEN]
                reached = max(reached, quote.end)
        return "".join([*parts, text[reached:]]) if parts else text

    def places_of(self, value: object, under: tuple[object, ...] = ()) -> list[int]:
        """Where a single value is in `marked`, if it is sensitive as a whole. Its own field's place comes first."""
        written = _written(value)
        fields = self._places.get(written, {})
        own = [fields[name] for key in under if (name := quoting.fold(str(key))) in fields] if fields else []
        if own or (fields and not quoting.is_short(written)):
            return [*own, *fields.values()]
        # The same amount with more decimals, or the same account without its spaces.
        quotes = self._find(written) if len(written) <= _LONGEST_RESPELT else []
        return next((quote.of for quote in quotes if quote.end - quote.start == len(written)), [])

    def within(self, value: Any) -> list[Marked]:
        """Those that a decoded value holds or quotes."""
        found: set[int] = set()

        def note(places: list[int]) -> bool:
            found.update(places)
            return False

        self.hide(value, hides=note)
        return [self.marked[place] for place in sorted(found)]

    def restore(self, stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Of someone's changes, those that are not just a stored field as it was masked. Raises SentBack.

        Inside a field that did change, nothing tells which value a mask stands for: the rows may have been reordered.
        """
        changes = dict(given)
        for name in filter(lambda name: self and holds_a_mask(given[name]), given):
            sent, kept = codec.plain(given[name]), stored.get(name)
            if sent not in (codec.plain(kept), codec.plain(self.hide(kept, (name,)))):
                raise SentBack(name)
            del changes[name]
        return changes

    def _find(self, text: str) -> list[quoting.Quote]:
        if not self.marked:
            return []
        with self._indexing:
            for field, value in self.marked[self._findable :]:
                self._finder.add(self._findable, field, value, _written(value))
                self._findable += 1
        return self._finder.find(text)


def holds_a_mask(value: object) -> bool:
    return any(isinstance(each, str) and HIDDEN in each for each in _leaves(value))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    elif value is not None and value != "":
        yield value


def _written(value: object) -> str:
    """The same for a decimal and for the text that a model or the API writes it as."""
    if isinstance(value, str):
        return value
    try:
        return str(codec.plain(value))
    except ValueError:
        return str(value)


watched: ContextVar[Mask | None] = ContextVar("agentflow_watched", default=None)
"""Gathers each value that passes through a marked field, while an author's code runs."""

in_use: dict[int, Mask] = {}
"""What any thread of this process is watching, which no log may show."""


@contextmanager
def watching(known: Iterable[Marked] = ()) -> Iterator[Mask]:
    """Inside another such block, it is the same mask."""
    if (outer := watched.get()) is not None:
        outer.extend(known)
        yield outer
        return
    mask = Mask(known)
    token, in_use[id(mask)] = watched.set(mask), mask
    try:
        yield mask
    finally:
        watched.reset(token)
        del in_use[id(mask)]


def watch(marked: Iterable[Marked]) -> None:
    if (mask := watched.get()) is not None:
        mask.extend(marked)


def without_watched(text: str) -> str:
    mask = watched.get()
    return mask.text(text) if mask else text
