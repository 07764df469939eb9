"""Rolling a run back. A rollback is a run of its own, so each undo is an effect like any other, with every guarantee.

It locks itself first and then the run whose effect it has undone. Nothing locks the two the other way round.
"""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Count, Q, QuerySet

from agentflow.engine import controls, lineage, starting, transition
from agentflow.engine.models import Effect, Interrupt, Run, Stand
from agentflow.engine.reviews import referring
from agentflow.engine.statuses import FINISHED, EffectStatus, Status
from agentflow.engine.transition import Change, IllegalTransition, Transition
from agentflow.workflow import business_keys, moves, requests
from agentflow.workflow.actions import Action, actions
from agentflow.workflow.context import Context
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.evidence import Facts, Wording
from agentflow.workflow.moves import Move
from agentflow.workflow.retry import Retry
from agentflow.workflow.undoing import RolledBack
from audit import attachments, codec
from audit.models import SYSTEM
from audit.sensitive import masks
from audit.states import State
from audit.text import for_column

SUFFIX = "/rollback"
"""Ends a rollback's workflow name, so that only workers with the workflow, and so with its undos, take it."""

# These steps read the database, and should outlast its being away.
_RETRY = Retry(attempts=1000, longest_delay=timedelta(seconds=30))
_PAGE = 100


@dataclass(frozen=True)
class EngineMove(Move):
    change: Change


class _BuiltIn(Workflow[RolledBack]):
    def _register(self) -> None:
        """Nobody starts it by name."""


workflow = _BuiltIn("rollback", state=RolledBack, start="settle", max_steps=10_000_000)


def beginning(run: Run) -> starting.Beginning:
    state = State.of(codec.pack(RolledBack(run=run.id)))
    name, title = run.workflow + SUFFIX, for_column(f"Rollback of {run.title}")
    return starting.Beginning(name, workflow.version, workflow.first_step, state, title, {}, rolls_back=run.id)


@transaction.atomic
def request(run_id: UUID, actor: str) -> Run:
    """Cancel a run unless it has finished, and start its rollback. That takes the place of one that has failed."""
    for failed in Run.objects.filter(rolls_back_id=run_id, status=Status.FAILED).values_list("id", flat=True):
        controls.cancel(failed, actor)
    with transition.changing(run_id) as t:
        run = t.run
        run.require_unerased()
        if lineage.any_erased(lineage.with_descendants([run_id])):
            raise IllegalTransition("A child of this run was erased, so its calls can no longer be undone.")
        if run.rolls_back_id:
            raise IllegalTransition("A rollback cannot be rolled back.")
        if earlier := run.rollbacks.exclude(status__in=FINISHED).first():
            raise IllegalTransition(f"This run's rollback has already begun, and is {earlier.status}.")
        started = starting.on_behalf_of(run, actor)
        started.requested_by = actor
        starting.create(started, beginning(run), actor=actor)
        t.append("run.rolling_back", actor=actor, ref=started.id)
    if not run.is_finished:
        controls.cancel(run_id, actor)
    return started


def effects_of(run_id: UUID) -> QuerySet[Effect]:
    """The writing calls of a run and its descendants, newest first. Undos are not among them."""
    made = Effect.objects.filter(run_id__in=lineage.with_descendants([run_id]), read_only=False, undoes=None)
    return made.filter(started_at__isnull=False).order_by("-started_at", "-ordinal", "-id")


@workflow.step(to=["settle", "choose"], retry=_RETRY)
def settle(state: RolledBack, ctx: Context) -> Move:
    """See to it that no call can start, and wait until the outcome of each is known."""
    family = Run.objects.filter(id__in=lineage.with_descendants([state.run]), rolls_back=None)
    moving = family.exclude(status__in=[*FINISHED, Status.FAILED]).exclude(interrupt=Interrupt.CANCEL)
    # A run that rolls itself back is waiting for this one. An operator's rollback has cancelled it.
    if unreached := list(moving.exclude(id=state.run).values_list("id", flat=True)[:_PAGE]):
        for run_id in unreached:
            with suppress(IllegalTransition):
                controls.cancel(run_id, SYSTEM)
        return moves.sleep(timedelta(milliseconds=1), then="settle")
    if unknown := effects_of(state.run).filter(status__in=[EffectStatus.STARTED, EffectStatus.IN_DOUBT]).first():
        return EngineMove(lambda t: _wait_for(t, unknown), ways={"then": "settle"})
    target = Run.objects.get(id=state.run)
    _hold_forks_of(target)
    state.left = dict(lineage.inherited(target).values_list("action").annotate(Count("id")))
    return moves.goto("choose")


@workflow.step(to=["choose", "undo"], retry=_RETRY)
def choose(state: RolledBack, ctx: Context) -> Move:
    standing = effects_of(state.run).filter(status=EffectStatus.DONE)
    if state.reached:
        last = Effect.objects.get(id=state.reached)
        tied = Q(ordinal__lt=last.ordinal) | Q(ordinal=last.ordinal, id__lt=last.id)
        standing = standing.filter(Q(started_at__lt=last.started_at) | Q(tied, started_at=last.started_at))
    page = list(standing.values_list("id", "action", "action_version")[:_PAGE])
    for effect_id, name, version in page:
        state.reached, action = effect_id, actions.get(name, version)
        if action is None or action.undo is not None:
            return moves.goto("undo")
        _count(state.left, name)
    if len(page) == _PAGE:
        return moves.goto("choose")
    undone, left = (", ".join(f"{name} ({n})" for name, n in each.items()) for each in (state.undone, state.left))
    return moves.done(f"Undone: {undone or 'nothing'}." + (f" Still standing: {left}." if left else ""))


@workflow.step(to=["undo", "record", "refer", "stop"], retry=_RETRY)
def undo(state: RolledBack, ctx: Context) -> Move:
    original = _reached(state)
    if original.status != EffectStatus.DONE:
        return moves.goto("record")
    action = actions.get(original.action, original.action_version)
    if action is None or action.undo is None:
        return _refer(original, f"Version {original.action_version} of {original.action} is not loaded with an undo.")
    try:
        return _undo(original, action)
    except _Unfit as error:
        return _refer(original, f"The call that would undo it could not be made up: {error}")


@workflow.step(to=["undo", "record"], retry=_RETRY)
def refer(state: RolledBack, ctx: Context) -> Move:
    original = _reached(state)
    # Another rollback, of a parent or a child, may have got there first.
    return _refer(original, str(ctx.error)) if original.status == EffectStatus.DONE else moves.goto("record")


@workflow.step(to=["choose"], retry=_RETRY)
def record(state: RolledBack, ctx: Context) -> Move:
    original = _reached(state)
    _count(state.undone if original.status == EffectStatus.UNDONE else state.left, original.action)
    return moves.goto("choose")


@workflow.step(to=["undo"], retry=_RETRY)
def stop(state: RolledBack, ctx: Context) -> Move:
    """Older calls are not undone while a newer one stands, since it may depend on them. A retry asks again."""
    assert ctx.decision is not None
    message = f"The request to undo {_reached(state).action} {'was rejected' if ctx.decision.by else 'expired'}."

    def fail_at_undo(t: Transition) -> None:
        t.enter("undo")
        t.fail("undo_refused", message)

    return EngineMove(fail_at_undo, ways={"then": "undo"})


def _hold_forks_of(run: Run) -> None:
    """A fork's state may rest on the calls that are about to be undone."""
    originals = list(
        Run.objects.filter(id__in=lineage.with_descendants([run.id]), forks__isnull=False).values_list("id", flat=True)
    )
    while forks := list(Run.objects.filter(forked_from__in=originals).values_list("id", flat=True)):
        for fork_id in forks:
            with transition.changing(fork_id) as t:
                if not t.run.is_finished:
                    t.append("fork.undermined", ref=run.id)
                    controls.hold_for_a_person(t)
        originals = forks


class _Unfit(Exception):
    pass


def _undo(original: Effect, action: Action) -> Move:
    assert action.undo is not None
    encoded, result = original.encoded_arguments, original.outcome.get("result")
    files = attachments.read_all(original.run.keyring, [codec.decode(encoded), result])
    masks.watch(original.run.mask.marked)
    connection.close()
    try:
        arguments = action.restore(encoded)
        call = action.call_to_undo(arguments, action.restore_result(result))
    except Exception as error:
        raise _Unfit(error if isinstance(error, InvalidInput) else type(error).__name__) from error
    # A business key keeps two rollbacks that meet at one effect from both undoing it.
    once = call.once or business_keys.encode(SUFFIX, original.id)
    call = dataclasses.replace(call, once=once, files={**files, **call.files}, undoes=original.id)
    if action.undo.reviewers is None:
        return moves.perform(call, then="record", failed="refer")
    made = {"Action": original.action, "Made": original.finished_at, "Arguments": arguments, "Result": result}
    return requests.ask(
        call,
        title=f"Undo {original.action} in “{original.run.title}”",
        reviewers=action.undo.reviewers,
        timeout=action.undo.timeout,
        quorum=action.undo.quorum,
        evidence=[Facts("The call that this undoes", made)],
        wording=Wording(
            approved=f"{call.action.name} runs once, and the rollback goes on to any older calls.",
            rejected="nothing is undone, and the rollback stops here.",
            timed_out="it expires, and the rollback stops here.",
        ),
        approved="record",
        rejected="stop",
        timed_out="stop",
        failed="refer",
    )


def _refer(original: Effect, message: str) -> Move:
    ways = {"happened": "record", "retry": "undo", "neither": "record"}

    def change(t: Transition) -> None:
        referring.failed_undo(t, original, message)
        t.run.move = {"ways": ways, "undoes": str(original.id)}
        t.stand_at(Stand.OPERATOR)

    return EngineMove(change, ways=ways)


def _wait_for(t: Transition, unknown: Effect) -> None:
    t.stand_at(Stand.EFFECT)
    t.run.move, t.run.blocked_by_id = {"ways": {"then": "settle"}}, unknown.id
    t.append("rollback.waiting", about=unknown.action, ref=unknown.run_id)


def _reached(state: RolledBack) -> Effect:
    return Effect.objects.select_related("run__keyring").get(id=str(state.reached))


def _count(counts: dict[str, int], action: str) -> None:
    counts[action] = counts.get(action, 0) + 1
