"""Pause, resume and cancel. On a running run, pausing and cancelling are requests, honoured at its next commit."""

from uuid import UUID

from django.db import transaction

from agentflow.engine import children
from agentflow.engine.calls import effects
from agentflow.engine.models import NEEDS_WORKER, Interrupt, Run, Stand
from agentflow.engine.statuses import CONCLUDED, FINISHED, RUN_TRANSITIONS, EffectStatus, Status
from agentflow.engine.transition import IllegalTransition, Transition, changing
from approvals import obligations
from audit.models import SYSTEM

_CANCELLED_AT_A_TIME = 100


def pause(run_id: UUID, actor: str) -> Run:
    with changing(run_id) as t:
        if t.run.status == Status.RUNNING:
            _request(t, Interrupt.PAUSE, actor)
        elif t.run.status != Status.PAUSED:
            _pause(t, actor)
    return t.run


def resume(run_id: UUID, actor: str) -> Run:
    with changing(run_id) as t:
        run = t.run
        if run.interrupt == Interrupt.PAUSE:
            run.interrupt = run.interrupted_by = ""
        elif run.status != Status.PAUSED:
            raise IllegalTransition(f"Only a paused run can be resumed, and this one is {run.status}.")
        elif run.stand in NEEDS_WORKER:
            t.set_status(Status.READY, not_before=run.not_before)
        else:
            t.set_status(Status.WAITING)
        t.append("run.resumed", actor=actor)
    return run


def cancel(run_id: UUID, actor: str) -> Run:
    with changing(run_id) as t:
        if t.run.status == Status.RUNNING:
            _request(t, Interrupt.CANCEL, actor)
        elif t.run.status != Status.CANCELLED:
            cancel_now(t, actor)
            children.tell_parent(t)
    return t.run


def hold_for_a_person(t: Transition) -> None:
    """The run has gone on from something untrue. It does no more until someone resumes or retries it."""
    if t.run.status == Status.RUNNING:
        _request(t, Interrupt.PAUSE, SYSTEM)
    elif Status.PAUSED in RUN_TRANSITIONS[t.run.status]:
        _pause(t, SYSTEM)


def honour_interrupt(t: Transition) -> None:
    """Called at each commit by which a run's worker moves it or loses it."""
    run = t.run
    interrupt, actor = run.interrupt, run.interrupted_by
    run.interrupt = run.interrupted_by = ""
    if interrupt == Interrupt.CANCEL:
        cancel_now(t, actor)
    elif interrupt == Interrupt.PAUSE and run.status not in (Status.COMPLETED, Status.FAILED):
        _pause(t, actor)


def cancel_children_of(parent_id: UUID) -> None:
    """Carry a cancellation down. It takes transactions of its own, since a child is locked before its parent."""
    parent = Run.objects.get(id=parent_id)
    if parent.stand != Stand.CHILD:
        return
    unreached = parent.children.exclude(status__in=FINISHED).exclude(interrupt=Interrupt.CANCEL)
    due = list(unreached.values_list("id", flat=True)[:_CANCELLED_AT_A_TIME])
    for child_id in due:
        with changing(child_id) as t:
            if t.run.status == Status.RUNNING:
                _request(t, Interrupt.CANCEL, SYSTEM)
            elif not t.run.is_finished:
                cancel_now(t, SYSTEM)
    with changing(parent_id) as p:
        if p.run.stand == Stand.CHILD and len(due) < _CANCELLED_AT_A_TIME:
            p.stand_at(None)
            p.append("child.stopped")


def close_open_work(t: Transition, actor: str, why: str) -> None:
    """Withdraw the approvals and drop the calls that a finished run leaves behind."""
    t.need_lock()
    obligations.withdraw_approvals(t, actor)
    stored = t.run.effects.exclude(status__in=CONCLUDED).values_list("id", flat=True)
    for effect in sorted({*map(t.effect, stored), *t.tracked()}, key=lambda each: each.ordinal):
        if effect.status in (EffectStatus.INTENDED, EffectStatus.STARTED):
            effects.abandon(t, effect, why)
    t.run.queue, t.run.held = [], {}


def _request(t: Transition, interrupt: Interrupt, actor: str) -> None:
    if t.run.interrupt not in (interrupt, Interrupt.CANCEL):
        t.run.interrupt, t.run.interrupted_by = interrupt.value, actor
        t.append(f"run.{interrupt}_requested", actor=actor)


def _pause(t: Transition, actor: str) -> None:
    # The backoff is kept: a pause must not shorten the wait that a provider asked for.
    t.set_status(Status.PAUSED, not_before=t.run.not_before)
    t.append("run.paused", actor=actor)


def cancel_now(t: Transition, actor: str) -> None:
    run = t.run
    t.set_status(Status.CANCELLED)
    run.cause, run.ending_box = "", None
    t.append("run.cancelled", actor=actor)
    close_open_work(t, actor, "The run was cancelled.")
    if run.child_count:
        run.planned.all().delete()
        t.stand_at(Stand.CHILD)
        # The scheduler does the same, should this process die first.
        transaction.on_commit(lambda: cancel_children_of(run.id), robust=True)
    else:
        t.stand_at(None)
