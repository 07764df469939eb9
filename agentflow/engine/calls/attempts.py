"""Starting an attempt at a call, past all that can hold it: a stop, a restore, a budget, a business key, a limit."""

from uuid import UUID

from agentflow.engine.calls import effects
from agentflow.engine.costs import budgets
from agentflow.engine.models import Effect, ForgottenCall, Stand
from agentflow.engine.obstacles import clearance, recalling, stops, turns
from agentflow.engine.reviews import referring
from agentflow.engine.statuses import CONCLUDED, EffectStatus, Status
from agentflow.engine.transition import Transition
from agentflow.engine.versions import provenance
from agentflow.workflow.actions import Action


def start(t: Transition, effect: Effect, action: Action) -> None:
    """Start an attempt, unless something stands in its way, or it is known to have been made before a restore."""
    if t.run.interrupt or t.yielding or (obstacles := clearance.obstacles(t, effect)) is None:
        return
    if obstacles.stop and (stop := stops.covering(t.run, effect.action)):
        stops.hold(t, effect, stop)
        return
    forgotten = recalling.itself(effect) if obstacles.forgotten else None
    if obstacles.forgotten and not (forgotten or effect.uncertain) and _could_repeat_the_forgotten(t, effect):
        return
    t.run.budgets = budgets.over(t.run)
    # No budget stands in the way of an undo, or of finding out what became of an attempt.
    if not (effect.undoes_id or effect.uncertain or forgotten or budgets.allow_call(t)):
        if t.run.status == Status.FAILED:
            effects.tell_approvers(t, effect, "call_failed")
        return
    if (
        effect.undoes_id
        and not effect.uncertain
        and Effect.objects.filter(id=effect.undoes_id, status="undone").exists()
    ):
        effects.drop(t, effect, "duplicate", "The call has been undone already.")
        effects.conclude(t, effect)
    elif (holder := effects.reserve_once(t, effect)) is None:
        if forgotten and not _is_safe_to_replay(t, effect, action, forgotten):
            _count_as_made(t, effect, action, forgotten)
        elif not (action.limit or obstacles.limit) or turns.take(t, effect, action):
            if forgotten:
                effects.recall(t, effect, forgotten)
                effect.uncertain = True
            _begin_attempt(t, effect, action)
    elif holder.status in CONCLUDED:
        _drop_as_duplicate(t, effect, holder.run_id)
    else:
        # The holder may yet fail, and then this call is the one that must run.
        t.stand_at(Stand.ONCE)
        t.run.blocked_by_id = holder.id
        effects.note(t, effect, "blocked", run=holder.run_id)


def _begin_attempt(t: Transition, effect: Effect, action: Action) -> None:
    effect.status, effect.in_flight = EffectStatus.STARTED.value, True
    effect.attempts += 1
    effect.started_at, effect.lands_by = effect.started_at or t.now, t.now + effects.time_to_land(action)
    code = {} if effect.read_only else {"code": provenance.of_call(action)}
    effects.note(t, effect, "started", attempt=effect.attempts, **code)


def _drop_as_duplicate(t: Transition, effect: Effect, of_run: UUID) -> None:
    effects.drop(t, effect, "duplicate", f"It is a duplicate: run {str(of_run)[:8]} has already made this call.")
    effects.conclude(t, effect)


def _could_repeat_the_forgotten(t: Transition, effect: Effect) -> bool:
    """If so, the call has been dropped, or referred to operators."""
    if other := recalling.with_the_business_key(effect):
        _drop_as_duplicate(t, effect, other.run_id)
    elif other := recalling.resembling(t.run, effect):
        if recalling.was_referred(effect):
            # They chose to have it made. So it is a call that recurs, as a schedule's does: no need to ask again.
            recalling.let_recur(effect)
            return False
        _refer_as_repeat(t, effect, other, recalling.warning(other, t.run))
    return other is not None


def _refer_as_repeat(t: Transition, effect: Effect, forgotten: ForgottenCall, warning: str) -> None:
    effects.note(t, effect, "resembles", forgotten=forgotten.id)
    effect.doubt = referring.repeat_after_restore(t, effect, warning)
    t.stand_at(Stand.OPERATOR)


def _is_safe_to_replay(t: Transition, effect: Effect, action: Action, forgotten: ForgottenCall) -> bool:
    """Under its first key, the other system does nothing again, and gives back the real result."""
    has_the_key = forgotten.key == effect.key and forgotten.action_version == action.version
    return action.idempotent and has_the_key and t.now < forgotten.started_at + action.key_lifetime


def _count_as_made(t: Transition, effect: Effect, action: Action, forgotten: ForgottenCall) -> None:
    """The attempt is entered in the ledger, so that it can be exported and undone, and nothing is called."""
    result = recalling.result_of(forgotten, t.run)
    if result is None and action.needs_result and not recalling.was_referred(effect):
        needed = "It happened, and the run needs its result: give that, and count it as made."
        _refer_as_repeat(t, effect, forgotten, f"{recalling.warning(forgotten, t.run)} {needed}")
        return
    effects.recall(t, effect, forgotten)
    _begin_attempt(t, effect, action)
    if result is None and action.needs_result:
        # An operator has asked for the call to be made after all.
        return
    effects.succeed(t, effect, {"result": result})
    effects.conclude(t, effect)
