"""What an erasure would take, and what it would leave. The preview shows a plan, and only that plan is carried out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from agentflow.engine.models import Message, Run
from agentflow.engine.statuses import Status
from agentflow.memory.models import Entry
from agentflow.outside.models import CallLog
from agentflow.privacy import families, scopes
from agentflow.privacy.families import Family, among
from agentflow.privacy.models import Hold, Part, Tag, Target
from agentflow.privacy.obstacles import Obstacles
from agentflow.privacy.scopes import Label, Scope
from approvals.models import Obligation
from audit import codec, labelled
from audit.encryption import keys
from audit.models import Attachment


@dataclass(frozen=True)
class Kept:
    subject: Run | Obligation
    reasons: list[str]


@dataclass
class Plan:
    runs: list[Run] = field(default_factory=list)
    transcripts: list[Run] = field(default_factory=list)
    obligations: list[Obligation] = field(default_factory=list)
    """Free-standing ones. A run's own go with it."""
    memories: list[UUID] = field(default_factory=list)
    """The runs that wrote them."""
    entries: list[UUID] = field(default_factory=list)
    holds: list[UUID] = field(default_factory=list)
    """Lifted ones, whose wording may name the data subject."""
    logs: list[UUID] = field(default_factory=list)
    """Of outside agents' calls. Only a retention period takes them."""
    schedules: list[UUID] = field(default_factory=list)
    """Those with the label. They go in the commit that orders the erasure."""
    kept: list[Kept] = field(default_factory=list)
    families: list[Family] = field(default_factory=list)
    """Those of which something goes."""

    @property
    def targets(self) -> list[tuple[Part, UUID]]:
        return [
            *((Part.RUN, each) for each in families.in_lock_order(self.runs)),
            *((Part.TRANSCRIPT, each) for each in families.in_lock_order(self.transcripts)),
            *((Part.OBLIGATION, each.id) for each in self.obligations),
            *((Part.MEMORIES, each) for each in self.memories),
            *((Part.HOLD, each) for each in self.holds),
            *((Part.LOG, each) for each in self.logs),
        ]

    @property
    def takes_something(self) -> bool:
        return bool(self.targets or self.schedules)

    @property
    def members(self) -> list[Run]:
        return [run for family in self.families for run in family.members.values()]

    @property
    def failed(self) -> list[Run]:
        """They are cancelled first."""
        return [run for run in self.runs if run.status == Status.FAILED]

    @property
    def elders(self) -> list[Run]:
        """The first run of each family of which only a part goes. What stays may hold copies."""
        going = {run.id for run in self.runs}
        return [each.top for each in self.families if each.top.id not in going and not each.top.erased_at]

    @property
    def code(self) -> str:
        """Differs if anything else would go or stay, or if what goes has changed."""
        subjects = [*self.members, *self.obligations]
        named = [
            [[part.value, subject] for part, subject in self.targets],
            [[each.id, each.seq] for each in subjects],
            [*self.entries, *self.schedules],
            [each.subject.id for each in self.kept],
        ]
        return keys.fingerprint(codec.encode(["erasure", *named])).hex()[:16]

    def count(self) -> dict[str, int]:
        runs, alone = [run.id for run in self.runs], [each.id for each in self.obligations]
        counts = {
            "runs": len(runs),
            "transcripts": len(self.transcripts),
            "requests": Obligation.objects.filter(owner_id__in=among(runs)).count() + len(alone),
            "files": Attachment.objects.filter(keyring_id__in=among([*runs, *alone])).count(),
            "messages": Message.objects.filter(run_id__in=among([*runs, *(t.id for t in self.transcripts)])).count(),
            "memories": len(self.entries),
            "lifted holds": len(self.holds),
            "call logs": len(self.logs),
            "schedules": len(self.schedules),
        }
        return {name: count for name, count in counts.items() if count}


def in_words(counts: dict[str, int]) -> str:
    # Erasures store their counts under these names.
    named = {"contexts" if name == "transcripts" else name: count for name, count in counts.items()}
    parts = [
        f"{count:,} {name if count != 1 else 'memory' if name == 'memories' else name[:-1]}"
        for name, count in named.items()
    ]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "what was left of some memories"


def plan_for(scope: Scope) -> Plan:
    run_ids, alone = _named_by(scope)
    found = families.of(run_ids)
    plan, obstacles, reached = Plan(), Obstacles(found), []
    below = {each: each.below(run for run in each.members.values() if run.id in run_ids) for each in found}
    with_memories = _with_memories(run.id for runs in below.values() for run in runs)
    for family, runs in below.items():
        if not (left := [run for run in runs if not run.erased_at or run.id in with_memories]):
            continue
        if reasons := obstacles.to_runs(family, left):
            plan.kept.append(Kept(runs[0], reasons))
        else:
            plan.families.append(family)
            reached += left
    plan.runs = [run for run in reached if not run.erased_at]
    plan.memories = [run.id for run in reached if run.id in with_memories]
    entries = Entry.objects.all().kept().filter(run__in=among(plan.memories))
    plan.entries = list(entries.order_by("number").values_list("id", flat=True))
    for obligation in alone:
        if reasons := obstacles.to_obligation(obligation):
            plan.kept.append(Kept(obligation, reasons))
        else:
            plan.obligations.append(obligation)
    unheld = scope if isinstance(scope, Label) and not obstacles.hold(set(), {scope.fingerprint}) else None
    plan.schedules = schedules_with(unheld.fingerprint) if unheld else []
    add_lifted_holds(plan, None if plan.kept else unheld)
    return plan


def schedules_with(fingerprint: bytes) -> list[UUID]:
    return [each for each, labels in labelled.labels().items() if fingerprint in scopes.fingerprints(labels)]


def add_lifted_holds(plan: Plan, label: Label | None = None) -> None:
    about = Q(subject__in=among(each.id for each in [*plan.runs, *plan.obligations]))
    lifted = Hold.objects.filter(about | Q(fingerprint=label.fingerprint) if label else about, lifted_at__isnull=False)
    plan.holds = list(lifted.filter(~_is_taken(Part.HOLD, "id")).order_by("id").values_list("id", flat=True))


def unerased_obligations() -> QuerySet[Obligation]:
    alone = Obligation.objects.filter(~_is_taken(Part.OBLIGATION, "id"), owner_id=None)
    return alone.select_related("keyring").order_by("created_at", "id")


def unerased_logs() -> QuerySet[CallLog]:
    return CallLog.objects.filter(~_is_taken(Part.LOG, "id"))


def other_spellings(label: Label) -> list[str]:
    """Labels that differ only in case, which are other data subjects unless the admin says otherwise."""
    found = scopes.spellings(Run.objects.all(), label) | scopes.spellings(unerased_obligations(), label)
    return [str(each) for each in sorted(found - {label})]


def _named_by(scope: Scope) -> tuple[set[UUID], Sequence[Obligation]]:
    if isinstance(scope, Run):
        return {scope.id}, []
    if isinstance(scope, Obligation):
        return set(), _with_followers(scope)
    erased = Tag.objects.filter(fingerprint=scope.fingerprint).values_list("run", flat=True)
    runs = scopes.tagged(Run.objects.all(), scope).values_list("id", flat=True)
    return {*runs, *erased}, list(scopes.tagged(unerased_obligations(), scope))


def _with_followers(first: Obligation) -> list[Obligation]:
    """A request that follows another holds a copy of it."""
    found = list(unerased_obligations().filter(id=first.id))
    if not first.decisions.exists():
        return found
    ids = {first.id}
    later = unerased_obligations().filter(started_by=first.started_by, created_at__gte=first.created_at)
    for each in later.exclude(id=first.id).iterator(200):
        if (previous := each.request.get("previous")) and previous["obligation"] in ids:
            ids.add(each.id)
            found.append(each)
    return found


def _with_memories(run_ids: Iterable[UUID]) -> set[UUID]:
    """An entry that was deleted counts until it is erased, since its namespace may still bear a label's value."""
    written = Entry.objects.filter(Q(text_box__isnull=False) | ~_is_taken(Part.MEMORIES, "run"), run__in=among(run_ids))
    return set(written.values_list("run", flat=True))


def _is_taken(part: Part, column: str) -> Exists:
    return Exists(Target.objects.filter(part=part, subject=OuterRef(column)))
