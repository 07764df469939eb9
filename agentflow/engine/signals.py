"""Signals and timers. Signals queue by name, in order, and each is consumed once."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from agentflow.engine.models import Signal, Stand
from agentflow.engine.transition import IllegalTransition, Transition, changing
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.moves import Sleep, WaitFor
from agentflow.workflow.requirements import is_name
from audit import codec
from audit.models import Event


def send(run_id: UUID, name: str, payload: Any, actor: str) -> None:
    if not is_name(name):
        raise InvalidInput({"name": "A signal's name has up to 100 letters, digits, '_', '-' and '.'"})
    try:
        payload = codec.decode(codec.encode(payload))
    except codec.Unstorable as error:
        raise InvalidInput({"payload": str(error)}) from None
    with changing(run_id) as t:
        run = t.run
        if run.is_finished:
            raise IllegalTransition(f"This run is {run.status}, so it takes no more signals.")
        _wake_if_due(t)
        t.append("signal.received", actor=actor, about=name, data={"payload": payload})
        if run.stand == Stand.SIGNAL and name in run.move["signals"]:
            t.enter(run.move["signals"][name], signal=name, result=payload)
        else:
            Signal.objects.create(run=run, seq=run.seq, name=name)


def wait_for(t: Transition, move: WaitFor) -> None:
    t.need_lock()
    run = t.run
    early = run.signals.filter(name__in=list(move.signals)).order_by("seq").first()
    t.append("run.listening", about=" or ".join(move.signals), data={"timeout": move.timeout})
    if early is None:
        _sleep(t, Stand.SIGNAL, move.timeout, {"ways": dict(move.ways), "signals": dict(move.signals)})
    else:
        payload = Event.objects.get(trail=run.id, seq=early.seq).read(run.cipher).data["payload"]
        t.enter(move.signals[early.name], signal=early.name, result=payload)
        early.delete()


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
        t.append("run.woke" if slept else "run.timed_out")
        t.enter(run.move["ways"]["then" if slept else "timed_out"])
