"""Lists whose pages cost the same however many rows there are."""

import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from uuid import UUID

from django import forms
from django.core.paginator import Page as NumberedPage
from django.core.paginator import Paginator
from django.db.models import Model, QuerySet
from django.forms.utils import flatatt
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

M = TypeVar("M", bound=Model)
PAGE_SIZE = 50
MOST_COUNTED = 999


@dataclass(frozen=True)
class Page(Generic[M]):
    rows: list[M]
    older: object = None
    """What to pass as `before` for the next page, if there is one."""


def newest(rows: QuerySet[M], size: int = PAGE_SIZE, cursor: str = "pk") -> Page[M]:
    found = list(rows[: size + 1])
    return Page(found[:size], getattr(found[size - 1], cursor) if len(found) > size else None)


class Count(int):
    """It stops at `most`, since counting a long list takes longer than showing a page of it."""

    most = MOST_COUNTED

    @classmethod
    def of(cls, rows: QuerySet[Any], most: int = MOST_COUNTED) -> "Count":
        """Give `rows` the order of an index, or the planner may read them all."""
        count = cls(rows.values("pk")[: most + 1].count())
        count.most = most
        return count

    @property
    def is_whole(self) -> bool:
        return self <= self.most

    @property
    def shown(self) -> str:
        return f"{self:,}" if self.is_whole else f"{self.most:,}+"


def numbered(rows: QuerySet[M], size: int, asked_for: str | None) -> "NumberedPage[M]":
    """For a list whose front is what matters. Its paginator's `count` is a `Count`."""
    number = int(asked_for) if asked_for and re.fullmatch("[0-9]{1,6}", asked_for) else 1
    paginator = Paginator(rows, size)
    paginator.count = Count.of(rows, max(MOST_COUNTED, number * size))
    return paginator.get_page(number)


def id_range(typed: str) -> tuple[UUID, UUID] | None:
    """The ids that begin as typed, since pages show only an id's first characters."""
    digits = typed.strip().replace("-", "")
    if not re.fullmatch(r"[0-9a-fA-F]{6,32}", digits):
        return None
    return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))


def id_in(typed: str) -> tuple[UUID, UUID] | None:
    """The same for an id or a page's address. Of several ids in an address, the last is the most particular."""
    if "/" not in typed:
        return id_range(typed)
    parts = typed.strip().partition("?")[0].partition("#")[0].split("/")
    spans = [span for part in parts if len(part) == 36 and (span := id_range(part))]
    return spans[-1] if spans else None


class Filters(forms.Form):
    """Filters live in the address. All are optional."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.required = False

    @property
    def are_set(self) -> bool:
        return any(self.data.get(name) for name in self.fields)


class LongSelect(forms.Select):
    """Django draws each option by two templates, which for hundreds takes longer than the rest of the page."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        def options(choices: Any) -> SafeString:
            return format_html_join("", "{}", ([option(*each)] for each in choices))

        def option(key: str, label: Any) -> SafeString:
            if isinstance(label, list | tuple):
                return format_html('<optgroup label="{}">{}</optgroup>', key, options(label))
            return format_html('<option value="{}"{}>{}</option>', key, " selected" * (key == (value or "")), label)

        return format_html('<select name="{}"{}>{}</select>', name, flatatt(attrs or {}), options(self.choices))
