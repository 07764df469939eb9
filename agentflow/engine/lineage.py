"""A run's relatives: its descendants, and the runs whose calls a fork could repeat."""

from collections.abc import Iterable, Iterator
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Abs

from agentflow.engine import statements
from agentflow.engine.models import Effect, Run
from agentflow.engine.statuses import FINISHED, EffectStatus, Status
from audit.models import Event

_PAGE = 100


def with_descendants(run_ids: Iterable[UUID]) -> RawSQL:
    """A subquery of ids."""
    return RawSQL(statements.WITH_DESCENDANTS, [list(run_ids)])


def with_relatives(run_ids: Iterable[UUID]) -> RawSQL:
    """A subquery of ids: all that is tied to these runs, however distantly, as parent, child, fork or rollback."""
    return RawSQL(statements.WITH_RELATIVES, [list(run_ids)])


def any_erased(runs: RawSQL) -> bool:
    """An erasure locks every relative, so this stays true while the caller holds the lock of one."""
    return Run.objects.filter(id__in=runs, erased_at__isnull=False).exists()


def root(run: Run) -> Run:
    while run.parent is not None:
        run = run.parent
    return run


def maker_of(effect_id: UUID) -> Run:
    """The run that made a call, with only its workflow and version. An undo acts for that, and not for its rollback."""
    return Run.objects.only("workflow", "version").get(effects=effect_id)


def forked_by(run: Run) -> str | None:
    """Who made the fork that the run is, or descends from."""
    if run.origin_id is None:
        return None
    return Event.objects.filter(trail=root(run).id, seq=1).values_list("actor", flat=True).first()


def original(run: Run) -> Run:
    while run.forked_from is not None:
        run = run.forked_from
    return run


def warning(run: Run, action: str, encoded_arguments: bytes) -> str | None:
    """What a person must know before a fork makes a writing call. None if the call cannot be a repeat."""
    if run.origin_id is None:
        return None
    rivals = _rivals(run)
    if undoing := Run.objects.filter(rolls_back_id__in=rivals).exclude(status=Status.CANCELLED).first():
        return (
            f"This run is a fork, and run {str(undoing.rolls_back_id)[:8]} has been rolled back. "
            "This call could repeat one of its calls, or rest on one that has been undone."
        )
    # Read first: a run that calls and ends between these queries must be seen by one of them.
    live = Run.objects.filter(id__in=rivals).exclude(status__in=FINISHED).only("id").first()
    if same := _same_among(rivals, run, action, encoded_arguments):
        return f"This run is a fork, and run {str(same.run_id)[:8]} has already made this very call."
    if made := _made(rivals, action).first():
        did = "has already called" if made.status == EffectStatus.DONE else "may have called"
        return f"This run is a fork, and run {str(made.run_id)[:8]} {did} {action}. This call could repeat it."
    if live:
        return f"This run is a fork, and run {str(live.id)[:8]} has not finished: it may make this call too."
    return None


def inherited(run: Run) -> QuerySet[Effect]:
    """The writing calls that still stand, and that a fork's originals had made before the point at which it began."""
    made = Q(pk__in=[])
    for original, point in _originals(run):
        made |= Q(run_id__in=with_descendants([original.id]), finished_at__lte=point.at)
    return Effect.objects.filter(made, status=EffectStatus.DONE, read_only=False, undoes=None)


def calls_made(run: Run, action: str) -> list[bytes]:
    """The encoded arguments of a run's finished calls, after those that its originals had made when it began."""
    done = {"action": action, "status": EffectStatus.DONE}
    made = list(run.effects.filter(**done).order_by("ordinal"))
    for original, point in _originals(run):
        made[:0] = original.effects.filter(**done, finished_at__lte=point.at).order_by("ordinal")
    return [effect.encoded_arguments for effect in made]


def _originals(run: Run) -> Iterator[tuple[Run, Event]]:
    """Nearest first, each with the event at which it was forked."""
    while run.forked_from is not None:
        began = Event.objects.get(trail=run.id, kind="fork.began")
        run = run.forked_from
        yield run, Event.objects.get(trail=run.id, seq=int(began.about))


def same_call(run: Run, action: str, encoded_arguments: bytes) -> Effect | None:
    return _same_among(_rivals(run), run, action, encoded_arguments) if run.origin_id else None


def _same_among(rivals: RawSQL, run: Run, action: str, encoded_arguments: bytes) -> Effect | None:
    done = _made(rivals, action).filter(status=EffectStatus.DONE)
    # Of a batch's many children, the one in the same place is the likeliest to have made it.
    ids = list(done.order_by(Abs(F("run__ordinal") - run.ordinal), "-started_at", "id").values_list("id", flat=True))
    for start in range(0, len(ids), _PAGE):
        page = Effect.objects.select_related("run__keyring").in_bulk(wanted := ids[start : start + _PAGE])
        if same := next((page[each] for each in wanted if page[each].encoded_arguments == encoded_arguments), None):
            return same
    return None


def _made(runs: RawSQL, action: str) -> QuerySet[Effect]:
    possibly = (EffectStatus.STARTED, EffectStatus.IN_DOUBT, EffectStatus.DONE, EffectStatus.UNDONE)
    return Effect.objects.filter(run_id__in=runs, action=action, status__in=possibly).order_by("-started_at")


def _rivals(run: Run) -> RawSQL:
    """The first original and its other forks, with their descendants."""
    assert run.origin_id is not None
    others = Run.objects.filter(origin_id=run.origin_id, parent=None).exclude(id=root(run).id)
    return with_descendants([run.origin_id, *others.values_list("id", flat=True)])
