"""Pause, resume, cancel and retry. On a running run the first and third are requests, honoured at its next commit."""

from uuid import UUID

from django.db import transaction

from agentflow.engine import children, effects
from agentflow.engine.models import NEEDS_WORKER, Interrupt, Run, Stand
from agentflow.engine.statuses import CONCLUDED, EffectStatus, Status
from agentflow.engine.transition import IllegalTransition, Transition, changing
from approvals import obligations
from audit import states
from audit.models import SYSTEM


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
            _cancel(t, actor)
            children.tell_parent(t)
    return t.run


def retry(run_id: UUID, actor: str) -> Run:
    """Enter a failed run again at its step. A parent and the child that it failed for are retried together."""
    run = Run.objects.get(id=run_id)
    if run.status != Status.FAILED:
        raise IllegalTransition(f"Only a failed run can be retried, and this one is {run.status}.")
    while run.stand == Stand.JOIN and (child := run.children.filter(id=run.move["child"], status="failed").first()):
        run = child
    with transaction.atomic():
        with changing(run.id) as t:
            _retry(t, actor)
        while t.run.parent_id is not None:
            child_id = t.run.id
            with changing(t.run.parent_id) as t:
                if t.run.move.get("child") != str(child_id):
                    raise IllegalTransition("Its parent has gone on without it, so a retry could do its work twice.")
                if t.run.status != Status.FAILED:
                    break
                _retry(t, actor)
    return Run.objects.get(id=run_id)


def honour_interrupt(t: Transition) -> None:
    """Called at each commit by which a run's worker moves it or loses it."""
    run = t.run
    interrupt, actor = run.interrupt, run.interrupted_by
    run.interrupt = run.interrupted_by = ""
    if interrupt == Interrupt.CANCEL:
        _cancel(t, actor)
    elif interrupt == Interrupt.PAUSE and run.status not in (Status.COMPLETED, Status.FAILED):
        _pause(t, actor)


def cancel_child_of(parent_id: UUID) -> None:
    """Carry a cancellation down. It takes transactions of its own, since a child is locked before its parent."""
    parent = Run.objects.get(id=parent_id)
    if parent.stand != Stand.CHILD:
        return
    with changing(parent.move["child"]) as t:
        if t.run.status == Status.RUNNING:
            _request(t, Interrupt.CANCEL, SYSTEM)
        elif not t.run.is_finished:
            _cancel(t, SYSTEM)
    with changing(parent_id) as p:
        if p.run.stand == Stand.CHILD:
            p.stand_at(None)
            p.append("child.stopped", about=t.run.workflow, ref=t.run.id)


def close_open_work(t: Transition, actor: str, why: str) -> None:
    """Withdraw the approvals and drop the calls that a finished run leaves behind."""
    t.need_lock()
    obligations.withdraw_approvals(t, actor)
    stored = t.run.effects.exclude(status__in=CONCLUDED).values_list("id", flat=True)
    for effect in sorted({*map(t.effect, stored), *t.tracked()}, key=lambda each: each.ordinal):
        if effect.status in (EffectStatus.INTENDED, EffectStatus.STARTED):
            effects.abandon(t, effect, why)
    t.run.queue = []


def _request(t: Transition, interrupt: Interrupt, actor: str) -> None:
    if t.run.interrupt not in (interrupt, Interrupt.CANCEL):
        t.run.interrupt, t.run.interrupted_by = interrupt.value, actor
        t.append(f"run.{interrupt}_requested", actor=actor)


def _pause(t: Transition, actor: str) -> None:
    # The backoff is kept: a pause must not shorten the wait that a provider asked for.
    t.set_status(Status.PAUSED, not_before=t.run.not_before)
    t.append("run.paused", actor=actor)


def _cancel(t: Transition, actor: str) -> None:
    run = t.run
    t.set_status(Status.CANCELLED)
    run.cause, run.ending_box = "", None
    t.append("run.cancelled", actor=actor)
    close_open_work(t, actor, "The run was cancelled.")
    if "child" in run.move:
        t.stand_at(Stand.CHILD)
        # The scheduler does the same, should this process die first.
        transaction.on_commit(lambda: cancel_child_of(run.id), robust=True)
    else:
        t.stand_at(None)


def _retry(t: Transition, actor: str) -> None:
    run = t.run
    if run.status != Status.FAILED:
        raise IllegalTransition(f"Only a failed run can be retried, and this one is {run.status}.")
    t.set_status(Status.READY)
    run.attempts, run.lost_workers, run.cause, run.ending_box = 0, 0, "", None
    if run.move.get("came_to_nothing"):
        # The step's changes committed with its move. It runs again, and must not find them already made.
        run.move = {}
        if run.changed_seq > run.entered_seq and (as_found := states.state_at(run, run.entered_seq)):
            t.stage_state(as_found)
    t.append("run.retried", actor=actor)
    if not run.stand:
        run.entered_seq = run.seq
