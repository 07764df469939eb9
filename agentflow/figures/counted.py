"""Which rows each figure counts. Both the sums and the lists behind them ask here, so the two cannot drift apart."""

from datetime import timedelta

from django.db.models import Case, CharField, Exists, F, Func, OuterRef, Q, QuerySet, Subquery, TextField, Value, When
from django.db.models.functions import Coalesce, Left, NullIf

from agentflow.engine.models import Cost, Run
from agentflow.figures.models import LONGEST_PART
from approvals.models import OF_THE_POLICY, Decision, Kind, Obligation, Status
from audit.access import ROLE_PREFIX
from audit.clock import Now
from audit.models import Event

HAPPENINGS = {
    "started": ["run.started"],
    "completed": ["run.completed"],
    "failed": ["run.failed"],
    "cancelled": ["run.cancelled"],
    "step_retried": ["step.failed"],
    "call_retried": ["effect.missed", "effect.unknown", "effect.not_found", "effect.reopened"],
    "run_retried": ["run.retried"],
    "recovered": ["run.orphaned"],
}
"""What can happen to a run, and the kinds of event that say so."""
OUTCOMES = ["approved", "edited", "rejected", "returned", "expired"]
DECIDED = [Status.APPROVED, Status.REJECTED, Status.RETURNED, Status.ANSWERED]
AGES = {
    "1h": timedelta(hours=1),
    "4h": timedelta(hours=4),
    "1d": timedelta(days=1),
    "3d": timedelta(days=3),
    "7d": timedelta(days=7),
    "older": None,
}
"""The bands of the backlog, each by where it ends."""

_NO_FURTHER_ATTEMPT = ["effect.failed", "effect.in_doubt", "effect.reconciling", "effect.done", "effect.dropped"]


def events(*happenings: str) -> QuerySet[Event]:
    """With `workflow`. A call's failed attempt is no retry if its very commit gives the call up."""
    kinds = [kind for each in happenings for kind in HAPPENINGS[each]]
    found = Event.objects.filter(kind__in=kinds)
    if "call_retried" in happenings:
        following = Event.objects.filter(trail=OuterRef("trail"), seq=OuterRef("seq") + 1, at=OuterRef("at"))
        # Not EXISTS, for which PostgreSQL may read all of history into a hash.
        next_kind = Coalesce(Subquery(following.values("kind")), Value(""), output_field=TextField())
        found = found.alias(next_kind=next_kind).exclude(
            kind__in=HAPPENINGS["call_retried"], next_kind__in=_NO_FURTHER_ATTEMPT
        )
    return found.annotate(workflow=Subquery(Run.objects.filter(id=OuterRef("trail")).values("workflow")))


def requests() -> QuerySet[Obligation]:
    """With `workflow`. Changes to rules and groups are the admins' own affair."""
    workflow = Case(When(owner_kind=Run.subject_kind, then="asked_by"), default=Value(""), output_field=TextField())
    return Obligation.objects.exclude(owner_kind=OF_THE_POLICY).annotate(workflow=workflow)


def backlog() -> QuerySet[Obligation]:
    """With `groups`, which may decide it now, and `age`."""
    bands = [When(created_at__gt=Now() - end, then=Value(name)) for name, end in AGES.items() if end]
    age = Case(*bands, default=Value("older"), output_field=TextField())
    return requests().filter(status=Status.PENDING).annotate(groups=_joined("reviewers"), age=age)


def decided() -> QuerySet[Obligation]:
    """With `groups`, all that it was put before, and `took`. A rule takes no time, and would flatter them."""
    by_rule = Exists(Decision.objects.filter(~Q(rule=""), obligation=OuterRef("id")))
    found = requests().filter(~by_rule, status__in=DECIDED)
    return found.annotate(groups=_joined("audience"), took=F("settled_at") - F("created_at"))


def ended_approvals() -> QuerySet[Obligation]:
    """With `outcome`."""
    edited = When(status=Status.APPROVED, revision__gt=1, then=Value("edited"))
    found = requests().filter(kind=Kind.APPROVAL, status__in=OUTCOMES)
    return found.annotate(outcome=Case(edited, default="status", output_field=TextField()))


def costs() -> QuerySet[Cost]:
    """With `workflow`, and `source`: the model, or else the action."""
    source = Coalesce(NullIf("model", Value(""), output_field=TextField()), "action")
    return Cost.objects.annotate(
        workflow=F("run__workflow"), source=Left(source, LONGEST_PART, output_field=TextField())
    )


def _joined(column: str) -> Left:
    """One to a line. What only operators can settle is before no group."""
    joined = Func(column, Value("\n"), function="array_to_string", output_field=TextField())
    named = Coalesce(NullIf(joined, Value("")), Value(ROLE_PREFIX + "operator"), output_field=TextField())
    return Left(named, LONGEST_PART, output_field=CharField())
