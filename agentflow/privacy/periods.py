"""Setting and lifting a workflow's retention periods."""

from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, QuerySet

from agentflow.engine.models import Message, Run
from agentflow.engine.statuses import FINISHED
from agentflow.outside.models import CallLog
from agentflow.privacy import locks, planning
from agentflow.privacy.errors import Refused
from agentflow.privacy.models import Periods
from agentflow.workflow.definition import workflows
from approvals.models import Obligation
from audit import clock, journals
from audit.text import fits_column

MOST_DAYS = 36_500


def check(wanted: Periods) -> None:
    name, keep = wanted.workflow, wanted.keep_days
    if not (fits_column(name) and _is_known(name)):
        raise Refused("No workflow of this name is loaded, or has ever run here.", "workflow")
    for field, days in wanted.days.items():
        if days is not None and not 1 <= days <= MOST_DAYS:
            raise Refused(f"A period lasts from 1 to {MOST_DAYS:,} days.", field)
    if keep and keep < (minimum := wanted.minimum_days or 0):
        raise Refused(f"Runs must be kept for their minimum period, which is {in_days(minimum)}.", "keep_days")
    if keep and keep < (wanted.transcript_days or 0):
        raise Refused("A context cannot outlast its run.", "transcript_days")


def change(wanted: Periods, actor: str) -> None:
    """With no period at all, they are lifted."""
    check(wanted)
    with locks.one_at_a_time():
        before = of(wanted.workflow)
        if before.days == wanted.days:
            return
        if is_set := any(wanted.days.values()):
            wanted.save()
        else:
            before.delete()
        kind, data = "retention.set" if is_set else "retention.lifted", {"was": before.days, "now": wanted.days}
        journals.record(journals.INSTALLATION, kind, actor=actor, about=wanted.workflow, data=data)


def of(workflow: str) -> Periods:
    found = Periods.objects.filter(workflow=workflow).first() if fits_column(workflow) else None
    return found or Periods(workflow=workflow)


def newly_due(wanted: Periods) -> dict[str, int]:
    """How much is already older than the periods that would be shortened, before any hold or live relative counts."""
    now, before, name = clock.now(), of(wanted.workflow), wanted.workflow
    counts: dict[str, int] = {}
    if (days := wanted.keep_days) and days < (before.keep_days or MOST_DAYS + 1):
        counts |= {"runs": old_runs(name, days, now).count(), "requests": old_obligations(name, days, now).count()}
        counts["call logs"] = old_logs(name, days, now).count()
    if (days := wanted.transcript_days) and days < (before.transcript_days or MOST_DAYS + 1):
        counts["transcripts"] = old_transcripts(name, days, now).count()
    return {noun: count for noun, count in counts.items() if count}


def old_runs(workflow: str, days: int, now: datetime) -> QuerySet[Run]:
    before = now - timedelta(days=days)
    ended = Run.objects.filter(workflow=workflow, status__in=FINISHED, erased_at=None)
    # Only the first of the two is indexed, since the second changes with every commit.
    return ended.filter(created_at__lte=before, updated_at__lte=before)


def old_transcripts(workflow: str, days: int, now: datetime) -> QuerySet[Run]:
    return old_runs(workflow, days, now).filter(Exists(Message.objects.filter(run=OuterRef("id"))), message_count__gt=0)


def old_obligations(asked_by: str, days: int, now: datetime) -> QuerySet[Obligation]:
    return planning.unerased_obligations().filter(asked_by=asked_by, settled_at__lte=now - timedelta(days=days))


def old_logs(asked_by: str, days: int, now: datetime) -> QuerySet[CallLog]:
    """A log takes calls for up to a day after it began."""
    return planning.unerased_logs().filter(asked_by=asked_by, created_at__lte=now - timedelta(days=days + 1))


def in_days(count: int) -> str:
    return f"{count:,} day{'s' * (count != 1)}"


def _is_known(name: str) -> bool:
    return (
        name in workflows.newest()
        or Periods.objects.filter(workflow=name).exists()
        or Run.objects.filter(workflow=name).exists()
        or Obligation.objects.filter(owner_id=None, asked_by=name).exists()
        or CallLog.objects.filter(asked_by=name).exists()
    )
