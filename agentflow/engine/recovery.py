"""Taking a run from a worker that died, or whose step outlived its timeout."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any
from uuid import UUID

from agentflow.engine import children, controls
from agentflow.engine.calls import effects
from agentflow.engine.models import Stand
from agentflow.engine.statuses import EffectStatus, Status
from agentflow.engine.transition import Transition, changing
from agentflow.workflow.retry import Retry

MAX_LOST_WORKERS = 5

Overrun = Callable[[Transition, timedelta], None]
"""What becomes of a run whose work has outlived this timeout."""


def reap(run_id: UUID) -> None:
    with changing(run_id) as t:
        run = t.run
        if run.lease_until is None or run.lease_until > t.now:
            return
        run.lost_workers += 1
        t.append("run.orphaned")
        # A call counts its own attempts, and what became of it is for the next worker to judge.
        message = f"The step {run.step!r} lost its worker {run.lost_workers} times in a row."
        if run.lost_workers < MAX_LOST_WORKERS or _is_calling(t):
            t.set_status(Status.READY)
        elif run.stand == Stand.CALL and t.effect().status == EffectStatus.STARTED:
            effects.give_up(t, t.effect(), "orphaned", message)
        else:
            t.fail("orphaned", message)
        _fence(t)


def time_out(run_id: UUID, epoch: int, timeout: timedelta, overrun: Overrun) -> None:
    """A thread cannot be stopped, so it is left to finish, without the run."""
    with changing(run_id) as t:
        if t.run.epoch != epoch or t.run.status != Status.RUNNING:
            return
        overrun(t, timeout)
        _fence(t)


def overrun_migration(t: Transition, timeout: timedelta) -> None:
    t.fail("timeout", f"Its migration took longer than {timeout}.")


def overrun_work(retry: Retry, t: Transition, timeout: timedelta) -> None:
    """Of a call, a check on one, or a step."""
    if _is_calling(t):
        t.append("run.overran", about=t.effect().action)
        t.set_status(Status.READY)
    elif t.run.stand == Stand.CALL:
        stumble_in_check(t, retry, f"A check on it took longer than its timeout of {timeout}.")
        if t.run.status == Status.RUNNING:
            t.set_status(Status.READY)
    else:
        stumble(t, retry, "timeout", f"The step took longer than its timeout of {timeout}.")


def stumble(t: Transition, retry: Retry, cause: str, message: str, **detail: Any) -> None:
    """A step did not produce a move. Try it again after a while, or fail the run."""
    attempt = t.run.attempts
    if attempt >= retry.attempts:
        t.fail(cause, message, **detail)
    else:
        t.set_status(Status.READY, not_before=t.now + retry.delay_after(attempt))
        t.append("step.failed", about=cause, data={"attempt": attempt, "message": message, **detail})


def stumble_in_check(t: Transition, retry: Retry, message: str, at_least: timedelta | None = None) -> None:
    """A call's precondition or reconcile gave no answer. Ask again after a while, or give the call up."""
    attempt, effect = t.run.attempts, t.effect()
    if attempt >= retry.attempts:
        effects.give_up(t, effect, "error", message)
    else:
        delay = max(retry.delay_after(attempt), min(at_least or timedelta(), effects.LONGEST_WAIT))
        t.set_status(Status.READY, not_before=t.now + delay)
        effects.note(t, effect, "unchecked", attempt=attempt, message=message)


def _is_calling(t: Transition) -> bool:
    return t.run.stand == Stand.CALL and t.effect().in_flight


def _fence(t: Transition) -> None:
    t.run.epoch += 1
    controls.honour_interrupt(t)
    children.tell_parent(t)
