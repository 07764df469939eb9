"""Signals and timers. Signals queue by name, in order, and each is consumed once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from agentflow.engine.costs import budgets
from agentflow.engine.models import Run, Signal, Stand
from agentflow.engine.reviews import asking
from agentflow.engine.statuses import EffectStatus, Status
from agentflow.engine.transition import IllegalTransition, Transition, changing
from agentflow.engine.worker import progress
from agentflow.workflow import limits
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import noticing_files, unstored
from agentflow.workflow.moves import Sleep, WaitFor
from agentflow.workflow.requirements import is_name
from audit import attachments, codec
from audit.models import Event
from audit.sensitive import masks

_ASKING = (Stand.APPROVAL, Stand.QUESTION)


@dataclass(frozen=True)
class Prepared:
    """A validated signal. Making one runs the author's code, so that delivering it does not."""

    name: str
    payload: Any
    files: Mapping[UUID, bytes]
    marked: Sequence[masks.Marked] = ()


def send(run_id: UUID, name: str, payload: Any, actor: str) -> None:
    deliver(run_id, prepare(Run.objects.only("workflow", "version").get(id=run_id), name, payload), actor)


def prepare(run: Run, name: str, payload: Any) -> Prepared:
    return prepare_for(workflows.get(run.workflow, run.version) or workflows.newest().get(run.workflow), name, payload)


def prepare_for(workflow: Workflow[Any] | None, name: str, payload: Any) -> Prepared:
    if not is_name(name):
        raise InvalidInput({"name": "A signal's name has up to 100 letters, digits, '_', '-' and '.'"})
    try:
        with noticing_files() as files, masks.watching() as watched:
            # Wrapped as deeply as events and entries will wrap it, so that no later encoding can hit the limit.
            encoded = codec.encode([[workflow.read_signal(name, payload) if workflow else payload]])
    except codec.Unstorable as error:
        raise InvalidInput({"payload": str(error)}) from None
    stored = codec.decode(limits.require_size(encoded, "The payload"))[0][0]
    return Prepared(name, stored, unstored(files), watched.within(stored))


def deliver(run_id: UUID, signal: Prepared, actor: str) -> None:
    with changing(run_id) as t:
        run = t.run
        run.require_unerased()
        if run.is_finished:
            raise IllegalTransition(f"This run is {run.status}, so it takes no more signals.")
        # What was due before this signal came has happened before it, even if the scheduler has not noticed.
        _wake_if_due(t)
        if run.stand in _ASKING and signal.name in run.move.get("withdrawn_by", {}):
            asking.expire_if_late(t)
        if run.stand == Stand.CALL and _can_withdraw(t) and withdraw_if_told(t):
            # An older one, that came while a worker held the run, goes first.
            t.end_backoff()
        attachments.store(run.keyring, signal.files)
        run.mark(signal.marked)
        t.append("signal.received", actor=actor, about=signal.name, data={"payload": signal.payload})
        if run.stand == Stand.SIGNAL and signal.name in run.move["signals"]:
            _enter(t, run.move["signals"], signal.name, run.seq, signal.payload)
        elif signal.name in run.move.get("withdrawn_by", {}) and _can_withdraw(t):
            _withdraw(t, signal.name, run.seq, signal.payload)
            t.end_backoff()
        elif run.signals.count() >= limits.MAX_QUEUED_SIGNALS:
            raise IllegalTransition(f"This run has {limits.MAX_QUEUED_SIGNALS:,} signals queued, which is the limit.")
        else:
            Signal.objects.create(run=run, seq=run.seq, name=signal.name)


def wait_for(t: Transition, move: WaitFor) -> None:
    t.need_lock()
    data = {"timeout": move.timeout, **({"asking": move.asking} if move.asking else {})}
    t.append("run.listening", about=" or ".join(move.signals), data=data)
    if not take_early(t, move.signals):
        _sleep(t, Stand.SIGNAL, move.timeout, {"ways": dict(move.ways), "signals": dict(move.signals)})


def take_early(t: Transition, steps: Mapping[str, str]) -> bool:
    """Go on with the oldest queued signal among `steps`, if there is one."""
    if early := _consume(t, steps):
        _enter(t, steps, *early)
    return early is not None


def withdraw_if_told(t: Transition) -> bool:
    """The last chance for a signal that came while a worker held the approved call."""
    steps = t.run.move.get("withdrawn_by")
    if early := _consume(t, steps) if steps else None:
        _withdraw(t, *early)
    return early is not None


def _can_withdraw(t: Transition) -> bool:
    """A run that a worker holds is left to that worker, which looks just before the call."""
    if t.run.stand not in (Stand.CALL, Stand.ONCE, Stand.BUDGET, Stand.STOPPED, Stand.LIMIT):
        return t.run.stand in _ASKING
    return t.run.status != Status.RUNNING and t.effect().status == EffectStatus.INTENDED


def _consume(t: Transition, steps: Mapping[str, str]) -> tuple[str, int, Any] | None:
    t.need_lock()
    run = t.run
    if (early := run.signals.filter(name__in=list(steps)).order_by("seq").first()) is None:
        return None
    early.delete()
    return early.name, early.seq, Event.objects.get(trail=run.id, seq=early.seq).read(run.cipher).data["payload"]


def _withdraw(t: Transition, name: str, seq: int, payload: Any) -> None:
    budgets.take_back_request(t)
    decision = asking.withdraw(t, f"The signal {name} withdrew it.")
    _enter(t, t.run.move["withdrawn_by"], name, seq, payload, decision=decision)


def _enter(t: Transition, steps: Mapping[str, str], name: str, seq: int, payload: Any, **entry: Any) -> None:
    progress.note_news(t.run)
    t.enter(steps[name], signal=name, sent=[t.run.id, seq], result=payload, **entry)


def sleep(t: Transition, move: Sleep) -> None:
    _sleep(t, Stand.TIMER, move.duration, {"ways": dict(move.ways)})
    t.append("run.sleeping", data={"until": t.run.wake_at})


def _sleep(t: Transition, stand: Stand, duration: timedelta | None, move: dict[str, Any]) -> None:
    t.stand_at(stand)
    t.run.move, t.run.wake_at = move, t.now + duration if duration else None


def wake(run_id: UUID) -> None:
    with changing(run_id) as t:
        _wake_if_due(t)


def _wake_if_due(t: Transition) -> None:
    run = t.run
    if run.wake_at is not None and run.wake_at <= t.now:
        slept = run.stand == Stand.TIMER
        progress.note_news(run)
        t.append("run.woke" if slept else "run.timed_out")
        t.enter(run.move["ways"]["then" if slept else "timed_out"])
