"""Entering failed runs again at their step."""

from collections.abc import Iterable
from uuid import UUID

from django.db import transaction

from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import Status
from agentflow.engine.transition import IllegalTransition, Transition, changing
from agentflow.engine.worker import progress
from audit import states
from audit.encryption.cipher import Unreadable


def retry(run_id: UUID, actor: str, *, only_if_at: int | None = None) -> Run:
    """A parent's retry reaches the children that it failed for, and a child's reaches the parent that failed for it."""
    with transaction.atomic():
        with changing(run_id) as t:
            if only_if_at not in (None, t.run.seq):
                raise IllegalTransition("Something has happened to this run since it was looked at.")
            reenter(t, actor, with_children=True)
        while t.run.parent_id is not None:
            child = t.run
            with changing(t.run.parent_id) as t:
                if not t.run.awaits(child):
                    raise IllegalTransition("Its parent has gone on without it, so a retry could do its work twice.")
                if t.run.status != Status.FAILED or t.run.cause == "no_migration":
                    break
                reenter(t, actor, with_children=False)
    return Run.objects.get(id=run_id)


def retry_each(run_ids: Iterable[UUID], actor: str) -> tuple[list[UUID], dict[UUID, str]]:
    """The runs that are going again, and why each of the others is not. Call it outside any transaction."""
    retried, refused = [], {}
    chosen = Run.objects.filter(id__in=list(run_ids)).order_by("generation", "created_at")
    for run_id, status in list(chosen.values_list("id", "status")):
        try:
            retry(run_id, actor)
        except IllegalTransition as refusal:
            # A relative's retry may have reached it first.
            if status != Status.FAILED or Run.objects.filter(id=run_id, status=Status.FAILED).exists():
                refused[run_id] = str(refusal)
                continue
        except (Unreadable, states.Diverged) as damage:
            refused[run_id] = str(damage)
            continue
        retried.append(run_id)
    return retried, refused


def reenter(t: Transition, actor: str, *, with_children: bool) -> None:
    run = t.run
    run.require_unerased()
    if run.status != Status.FAILED:
        raise IllegalTransition(f"Only a failed run can be retried, and this one is {run.status}.")
    t.set_status(Status.READY)
    if with_children and run.stand == Stand.JOIN and run.cause != "no_migration":
        run.move = {**run.move, "retrying": [actor, 0]}
    if run.cause == "limit":
        run.step_count = 0
    progress.note_news(run)
    run.attempts, run.lost_workers, run.cause, run.ending_box = 0, 0, "", None
    if run.move.get("came_to_nothing"):
        # The step's changes committed with its move. It runs again, and must not find them already made.
        run.move = {}
        if run.changed_seq > run.entered_seq:
            t.stage_state(run.state_as_found(run.entered_seq, run.seq))
    t.append("run.retried", actor=actor)
    if not run.stand:
        run.entered_seq = run.seq
