"""What a bundle is of: a run, a request or a period, and so which stretches of which trails it holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.db.models import Max, Min

from agentflow.engine.models import Run
from agentflow.evidence import in_force
from agentflow.evidence.stories import Story
from agentflow.privacy.models import Erasure
from approvals.rules import versions
from approvals.rules.models import POLICY_ID, Policy
from audit.bundles import layout
from audit.models import Event

_OFFSPRING = ("child.spawned", "run.rolling_back")
# A commit reads the rules a moment after the time that its events bear.
_LONGEST_COMMIT = timedelta(minutes=1)


@dataclass(frozen=True)
class Stretch:
    subject: str
    trail: UUID
    first: int = 1
    last: int | None = None
    """None for all that is sealed."""
    opens: Callable[[Event], bool] = lambda event: True
    """Whether an event comes with its payload."""
    tells: Callable[[Event], bool] = lambda opening: True
    """Whether the report tells the story that an event opens."""


@dataclass(frozen=True)
class Scope:
    what: str
    """Words from the code, fit for an event's header."""
    terms: dict[str, str]
    name: str
    stretches: Callable[[], Iterator[Stretch]]
    ref: UUID | None = None

    @property
    def file_name(self) -> str:
        return f"evidence-{self.name}.zip"


def of_run(run_id: UUID) -> Scope:
    """With its children and rollbacks, as its events name them."""

    def stretches() -> Iterator[Stretch]:
        generation, seen = [run_id], {run_id}
        while generation:
            yield from (Stretch(Run.subject_kind, each) for each in generation)
            begun = Event.objects.filter(trail__in=generation, kind__in=_OFFSPRING).order_by("id")
            named = dict.fromkeys(begun.values_list("ref", flat=True))
            generation = [each for each in named if each and each not in seen]
            seen.update(generation)

    return Scope("a run", {"run": str(run_id)}, f"run-{str(run_id)[:8]}", stretches, run_id)


def of_request(story: Story) -> Scope:
    """Every header of its trail, so that no vote can be left out. Payloads of what led to it, and of what it led to."""
    refs, asked_at = {story.id, *([story.call.entries[0].event.ref] if story.call else [])}, story.opening.seq
    stretch = Stretch(
        story.opening.subject,
        story.opening.trail,
        opens=lambda event: event.seq < asked_at or event.ref in refs,
        tells=lambda opening: opening.ref == story.id,
    )
    terms = {"obligation": str(story.id)}
    return Scope("a request", terms, f"request-{str(story.id)[:8]}", lambda: iter([stretch]), story.id)


def of_period(since: datetime, until: datetime) -> Scope:
    """Both ends belong to it. A run or a request that was active in it comes whole, so that its story is."""
    during = Event.objects.filter(at__range=(since, until))

    def was_active(opening: Event) -> bool:
        return during.filter(trail=opening.trail, ref=opening.ref).exists()

    def stretches() -> Iterator[Stretch]:
        # By age, since neighbours in time share their seals.
        spans = during.values_list("subject", "trail").annotate(Min("seq"), Max("seq"), age=Min("id"))
        for subject, trail, first, last, _ in list(spans.order_by("age")):
            if subject in (*layout.FROM_THE_START, Erasure.subject_kind):
                yield Stretch(subject, trail)
            elif trail == POLICY_ID:
                yield Stretch(subject, trail, tells=was_active)
            else:
                yield Stretch(subject, trail, first, last)

    terms = {"from": since.astimezone(UTC).isoformat(), "to": until.astimezone(UTC).isoformat()}
    return Scope("a period", terms, f"{since:%Y-%m-%d}-to-{until:%Y-%m-%d}", stretches)


def rules_between(earliest: datetime, latest: datetime) -> Stretch | None:
    """The versions that were in force, which any bundle ends with."""
    saves = in_force.saves().values_list("seq", flat=True)
    if (last := saves.filter(at__lte=latest + _LONGEST_COMMIT).last()) is None:
        return None
    first = saves.filter(at__lte=earliest - _LONGEST_COMMIT).last() or saves[0]
    return Stretch(
        Policy.subject_kind, POLICY_ID, first, last, lambda event: event.kind == versions.SAVED, lambda opening: False
    )
