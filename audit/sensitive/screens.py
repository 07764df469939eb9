"""What stands between the stored data and one reader's page: the masks of all that it opened, less what they revealed.

No view has to ask for it. A view cannot show a run's data without its key, and opening that is noticed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.http import HttpRequest

from audit import clock, models
from audit.models import Keyring, Subject
from audit.sensitive.masks import Mask

REVEALED_FOR = timedelta(minutes=5)
_SESSION_KEY = "revealed"

_current: ContextVar["Screen | None"] = ContextVar("audit_screen", default=None)


@dataclass(frozen=True)
class Field:
    """What one click reveals."""

    trail: UUID
    name: str


class Screen:
    def __init__(self, request: HttpRequest | None = None) -> None:
        self.opened: dict[UUID, Keyring] = {}
        self.met: dict[Field, bool] = {}
        """Those on the page so far, each with whether it is revealed."""
        self._request = request
        self._mask = Mask()
        self._read = 0
        self._fields: list[tuple[Field, bool]] = []
        """For each place in the mask."""

    @property
    def mask(self) -> Mask:
        if self._read < len(self.opened):
            unread, self._read = dict(list(self.opened.items())[self._read :]), len(self.opened)
            found = Subject.marked_under(unread)
            revealed = _in_force(self._request) if found and self._request else []
            # A value that two runs share is put down to the first that was opened, which the page is about.
            for trail in filter(found.__contains__, unread):
                known = {each["field"]: each["values"] for each in revealed if each["trail"] == str(trail)}
                for place, marked in enumerate(found[trail]):
                    if marked not in self._mask:
                        self._mask.extend([marked])
                        self._fields.append((Field(trail, marked.field), place < known.get(marked.field, 0)))
        return self._mask

    def hide(self, value: Any, under: tuple[object, ...] = ()) -> Any:
        return self.mask.hide(value, under, self._hides)

    def text(self, text: str) -> str:
        return self.mask.text(text, self._hides)

    def conceals(self, value: Any, under: tuple[object, ...] = ()) -> bool:
        """Whether any part of it is hidden."""
        hidden = []

        def hides(places: list[int]) -> bool:
            hidden.append(self._hides(places))
            return False

        self.mask.hide(value, under, hides)
        return any(hidden)

    def field_of(self, value: object, under: tuple[object, ...] = ()) -> tuple[int, bool] | None:
        """For a single value that is sensitive as a whole: its field's place in `met`, and whether it is revealed."""
        if value is None or not (self.mask and (places := self.mask.places_of(value, under))):
            return None
        field, is_revealed = self._meet(places)
        return list(self.met).index(field), is_revealed

    def _hides(self, places: list[int]) -> bool:
        return not self._meet(places)[1]

    def _meet(self, places: list[int]) -> tuple[Field, bool]:
        fields = [self._fields[place] for place in places]
        field, is_revealed = next((each for each in fields if each[1]), fields[0])
        self.met[field] = is_revealed and self.met.get(field, True)
        return field, is_revealed


def current() -> Screen:
    """Outside a request, one that hides nothing."""
    return _current.get() or Screen()


@contextmanager
def screening(request: HttpRequest | None = None) -> Iterator[Screen]:
    """Without a request, nothing counts as revealed."""
    screen = Screen(request)
    token, opened_token = _current.set(screen), models.opened.set(screen.opened)
    try:
        yield screen
    finally:
        models.opened.reset(opened_token)
        _current.reset(token)


def reveal(request: HttpRequest, field: Field, values: int) -> None:
    """For this session and a short while. Only among the run's first `values`: a later one takes another event."""
    until = (clock.now() + REVEALED_FOR).timestamp()
    revealed = {"trail": str(field.trail), "field": field.name, "values": values, "until": until}
    request.session[_SESSION_KEY] = [*_in_force(request), revealed]


def mask_again(request: HttpRequest) -> None:
    request.session.pop(_SESSION_KEY, None)


def _in_force(request: HttpRequest) -> list[dict[str, Any]]:
    revealed = getattr(request, "session", {}).get(_SESSION_KEY)
    now = revealed and clock.now().timestamp()
    return [each for each in revealed or () if now < each["until"]]
