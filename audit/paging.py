"""Lists that are paged from the newest row backwards, at the same cost however far back one goes."""

import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from uuid import UUID

from django import forms
from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)
PAGE_SIZE = 50


@dataclass(frozen=True)
class Page(Generic[M]):
    rows: list[M]
    older: object = None
    """What to pass as `before` for the next page, if there is one."""


def newest(rows: QuerySet[M], size: int = PAGE_SIZE, cursor: str = "pk") -> Page[M]:
    found = list(rows[: size + 1])
    return Page(found[:size], getattr(found[size - 1], cursor) if len(found) > size else None)


def id_range(typed: str) -> tuple[UUID, UUID] | None:
    """The ids that begin as typed, since pages show only an id's first characters."""
    digits = typed.strip().replace("-", "")
    if not re.fullmatch(r"[0-9a-fA-F]{6,32}", digits):
        return None
    return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))


class Filters(forms.Form):
    """Filters live in the address. All are optional."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.required = False

    @property
    def are_set(self) -> bool:
        return any(self.data.get(name) for name in self.fields)
