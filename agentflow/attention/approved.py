"""Calls that are approved but not yet run: why each waits, and when its approval lapses."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Case, Count, Exists, F, Min, Q, QuerySet, TextField, Value, When
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Coalesce
from django.urls import reverse

from agentflow.attention.line import Kind, Line, Link, counted, rows_of
from agentflow.attention.models import ApprovedCall
from agentflow.engine import presence
from agentflow.engine.models import NEEDS_WORKER, Stand, StoredLimit
from agentflow.engine.statuses import Status
from approvals.models import Obligation
from audit.clock import Now
from audit.encryption.cipher import Unreadable

USUAL_WAIT = timedelta(seconds=10)
"""Every approved call waits a moment for a worker."""
# One statement that waits for nobody: the start of a call deletes its row, and must not wait for a frozen reader.
_NOTE_LAPSES = """
    UPDATE attention_approvedcall AS call SET is_read = true, lapses_at = free.lapse FROM (
        SELECT effect_id, lapse FROM attention_approvedcall
        JOIN unnest(%s::uuid[], %s::timestamptz[]) AS read (effect_id, lapse) USING (effect_id)
        FOR UPDATE OF attention_approvedcall SKIP LOCKED
    ) AS free WHERE call.effect_id = free.effect_id
"""


class Why(NamedTuple):
    cause: str
    remedy: str
    is_routine: bool = False


WHYS = {
    "stopped": Why("Held back by the stop switch.", "Turn it off once it is safe to go on."),
    "no_worker": Why("Waiting for a worker.", "Start a worker that serves the workflow, or add one if all are busy."),
    "paused": Why("The run is paused.", "Resume the run, or cancel it."),
    "failed": Why("The run has failed.", "Retry the run, or cancel it."),
    "limited": Why("Waiting for a turn under a limit.", "Wait, or raise the limit.", True),
    "retrying": Why("An attempt did nothing, and the next is not yet due.", "See on the run's page what failed.", True),
    "held": Why(
        "Held for conditions, until the workflow releases it.",
        "Have the conditions met, and send the signal that the run waits for. Or cancel the run.",
        True,
    ),
    "behind": Why(
        "The run waits for something else first: an earlier request, a budget, or another run's call.",
        "See on the run's page what it waits for.",
        True,
    ),
}


def read(most: int) -> bool:
    """Learn when approvals lapse, which only their encrypted requests say. Says whether there may be more."""
    unread = ApprovedCall.objects.filter(is_read=False).order_by("since").values("pk")[:most]
    needed = [f"approval__{name}" for name in ("revision", "settled_at", "request_box", "keyring__record")]
    found = list(ApprovedCall.objects.filter(pk__in=unread).select_related("approval__keyring").only(*needed))
    if not found:
        return False
    with connection.cursor() as cursor:
        cursor.execute(_NOTE_LAPSES, [[each.pk for each in found], [_lapse_of(each.approval) for each in found]])
        return bool(cursor.rowcount == most)


def _lapse_of(approval: Obligation) -> datetime | None:
    try:
        lapse: datetime = approval.settled_at + approval.request["valid_for"]
    except (Unreadable, OverflowError):
        return None
    return lapse


def waiting() -> QuerySet[Any]:
    """Each with its `why`, which is empty if a worker has it or is about to."""
    is_new = Q(run__updated_at__gt=Now() - USUAL_WAIT) | Q(run__not_before__gt=Now() - USUAL_WAIT)
    limits = StoredLimit.objects.filter(kind="workflow").alias(in_force=Coalesce("chosen", "declared"))
    limited = limits.exclude(in_force={})
    calls = ApprovedCall.objects.alias(
        own=Cast("effect", TextField()),
        held=KeyTextTransform("effect", "run__held"),
        current=KeyTextTransform("effect", "run__move"),
    )
    why = Case(
        When(run__status=Status.PAUSED, then=Value("paused")),
        When(run__status=Status.FAILED, then=Value("failed")),
        When(own=F("held"), then=Value("held")),
        When(Q(own=F("current"), run__stand=Stand.STOPPED), then=Value("stopped")),
        When(Q(own=F("current"), run__stand=Stand.LIMIT), then=Value("limited")),
        When(run__status=Status.RUNNING, run__lease_until__gt=Now(), then=Value("")),
        When(~Q(run__stand__in=NEEDS_WORKER), then=Value("behind")),
        When(run__not_before__gt=Now(), then=Value("retrying")),
        When(~Exists(presence.live(presence.WORKER)), then=Value("no_worker")),
        When(is_new, then=Value("")),
        When(run__workflow__in=limited.values("name"), then=Value("limited")),
        default=Value("no_worker"),
    )
    return calls.annotate(why=why)


def lines() -> Iterator[Line]:
    rows = waiting().values("why").annotate(count=Count("*"), first=Min("since"), soonest=Min("lapses_at"))
    found = {each["why"]: each for each in rows}
    for name, why in WHYS.items():
        if each := found.get(name):
            yield Line(
                Kind.NOT_RUN,
                counted(each["count"], "call is", "calls are") + " approved but not yet run",
                why.cause,
                why.remedy,
                (*_mending(name), Link("See the calls", rows_of(Kind.NOT_RUN, name))),
                which=name,
                count=each["count"],
                since=each["first"],
                lapses_at=each["soonest"],
                is_routine=why.is_routine,
            )


def _mending(why: str) -> Iterator[Link]:
    tabs = {
        "stopped": ("Open the stop switch", "stop-switch"),
        "limited": ("Open the limits", "limits"),
        "no_worker": ("See the workers", "workers"),
    }
    if why in tabs:
        yield Link(tabs[why][0], reverse(tabs[why][1]))
