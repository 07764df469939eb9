"""What a command reads before it acts: the workflows, JSON that was typed, and the rows that are meant."""

import re
import sys
from contextlib import redirect_stdout
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.db.models import Q, QuerySet

from agentflow.cli.terminal import one_line, remark
from agentflow.engine.models import Run
from agentflow.site import bootstrap
from agentflow.site.errors import SetupError
from approvals.models import Obligation
from audit import clock, codec
from audit.pages import paging
from audit.text import fits_column

M = TypeVar("M", Run, Obligation)

_WHOLE_ID = re.compile(r"(?:https?://\S+/)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/?(?:[?#]\S*)?", re.IGNORECASE)
_MOST_OFFERED = 5


def load_workflows() -> None:
    """Whatever they print must not get into the command's own output."""
    with redirect_stdout(sys.stderr):
        bootstrap.load_workflows()


def read_json(written: str, flag: str, *, as_object: bool = True) -> Any:
    """`-` is standard input, which keeps a sensitive value out of the shell's history and the list of processes."""
    try:
        value = codec.parse_json(sys.stdin.read().removeprefix("\ufeff") if written == "-" else written)
    except ValueError as error:
        raise SetupError(one_line(f"{flag} is not valid JSON: {error}")) from None
    if as_object and not isinstance(value, dict):
        raise SetupError(f'{flag} must be a JSON object, such as {{"amount": "80.00"}}.')
    return value


def since(given: timedelta | datetime | None) -> datetime | None:
    return clock.now() - given if isinstance(given, timedelta) else given


def whole_id(typed: str) -> str | None:
    """Also from the address of its page."""
    found = _WHOLE_ID.fullmatch(typed.strip())
    return found[1] if found else None


def one_of(rows: QuerySet[M], typed: str) -> M | None:
    """By its id, the start of that, or a run's key. A key never wins over an id, or it could stand in front of one."""
    rows = rows.select_related("keyring")
    if (whole := whole_id(typed)) and (row := rows.filter(id=whole).first()):
        return row
    named = Q(id__range=ids) if (ids := paging.id_range(typed)) else Q(pk__in=[])
    if rows.model is Run and fits_column(typed):
        named |= Q(key=typed)
    found = list(rows.filter(named)[:_MOST_OFFERED])
    if len(found) > 1:
        each = ", ".join(f"{row.id} ({row.workflow if isinstance(row, Run) else row.asked_by})" for row in found)
        raise SetupError(one_line(f"{typed!r} names more than one: {each}. Give the whole id."))
    return found[0] if found else None


def page_of(rows: QuerySet[M], limit: int, last: M | None, *, newest_first: bool) -> list[M]:
    """Those after `last`, so that rows which come and go shift no page. One more than `limit`, if there are more."""
    beyond, sign = ("lt", "-") if newest_first else ("gt", "")
    if last:
        past = Q(**{f"created_at__{beyond}": last.created_at}) | Q(**{f"id__{beyond}": last.id})
        rows = rows.filter(past, **{f"created_at__{beyond}e": last.created_at})
    return list(rows.select_related("keyring").order_by(f"{sign}created_at", f"{sign}id")[: limit + 1])


def tell_of_more(found: list[M], limit: int) -> None:
    if found[limit:]:
        remark(f"There are more. Add: --after {found[limit - 1].id}")
