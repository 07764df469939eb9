"""Lists, a page at a time. A cursor holds the last item's sort key, so rows that come and go shift no page."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet
from django.http import HttpResponse
from pydantic import BaseModel, Field

from agentflow.interfaces.problems import invalid
from agentflow.interfaces.rest.wire import answer

T = TypeVar("T")
M = TypeVar("M", bound=Model)

MAX_LIMIT = 1000


class Paging(BaseModel):
    cursor: str = Field("", description="The `next` of the page before.")
    limit: int = Field(100, ge=1, description=f"Items on a page. More counts as {MAX_LIMIT}.")

    @property
    def size(self) -> int:
        return min(self.limit, MAX_LIMIT)


class Page(BaseModel):
    next: str | None = Field(description="The cursor of the following page, or null on the last.")


def of_rows(
    rows: QuerySet[M],
    order: Sequence[str],
    paging: Paging,
    describe: Callable[[M], object],
    first: Callable[[list[M]], object] | None = None,
) -> HttpResponse:
    """`order` is as for `order_by`, and must end in a unique column. `first` sees all rows before `describe`."""
    shown, cursor = some_rows(rows, order, paging)
    if first:
        first(shown)
    return answer({"items": [describe(each) for each in shown], "next": cursor})


def some_rows(rows: QuerySet[M], order: Sequence[str], paging: Paging) -> tuple[list[M], str | None]:
    """With the cursor of the following page."""
    name = " ".join([rows.model._meta.label, *order])
    if paging.cursor:
        rows = rows.filter(_after(order, _read(paging.cursor, name)))
    found = list(rows.order_by(*order)[: paging.size + 1])
    return _cut(found, name, paging, lambda row: [str(getattr(row, by.lstrip("-"))) for by in order])


def of_names(names: Sequence[str], paging: Paging, describe: Callable[[str], object]) -> HttpResponse:
    last = _read(paging.cursor, "names") if paging.cursor else ""
    shown, cursor = _cut([name for name in sorted(names) if name > last], "names", paging, lambda name: name)
    return answer({"items": [describe(each) for each in shown], "next": cursor})


def _cut(found: list[T], name: str, paging: Paging, key: Callable[[T], object]) -> tuple[list[T], str | None]:
    shown = found[: paging.size]
    return shown, _signer(name).sign_object(key(shown[-1])) if len(found) > len(shown) else None


def _after(order: Sequence[str], key: Sequence[str]) -> Q:
    column, beyond = order[0].lstrip("-"), "lt" if order[0].startswith("-") else "gt"
    past = Q(**{f"{column}__{beyond}": key[0]})
    # The leading range is what lets an index start at the cursor.
    return Q(**{f"{column}__{beyond}e": key[0]}) & (past | _after(order[1:], key[1:])) if order[1:] else past


def _read(cursor: str, name: str) -> Any:
    try:
        return _signer(name).unsign_object(cursor)
    except signing.BadSignature:
        raise invalid({"cursor": "Must be the `next` of an earlier page of this list"}) from None


def _signer(name: str) -> signing.Signer:
    return signing.Signer(salt=f"cursor {name}", sep=".")
