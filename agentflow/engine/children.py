"""A child run, and how its end reaches its parent. The child is always locked first."""

from agentflow.engine import starting, transition
from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Transition
from agentflow.workflow.moves import Spawn


def spawn(t: Transition, move: Spawn, beginning: starting.Beginning) -> None:
    t.need_lock()
    parent = t.run
    inherited = {name: getattr(parent, name) for name in ("started_by", "requested_by", "barred", "labels")}
    child = starting.create(Run(parent=parent, **inherited), beginning)
    parent.move = {"ways": dict(move.ways), "child": str(child.id)}
    t.stand_at(Stand.CHILD)
    t.append("child.spawned", about=child.workflow, ref=child.id)


def tell_parent(t: Transition) -> None:
    """If the run has just ended or failed, have a parent that waits for it take that up."""
    child = t.run
    if child.parent_id is None or not (child.is_finished or child.status == Status.FAILED):
        return
    t.need_lock()
    with transition.changing(child.parent_id) as p:
        if p.run.move.get("child") == str(child.id) and p.run.stand == Stand.CHILD and not p.run.is_finished:
            p.stand_at(Stand.JOIN)
            p.append(f"child.{child.status}", about=child.workflow, ref=child.id)


def join(t: Transition) -> None:
    """Take up the child's outcome. It needs no lock: a child that ends meanwhile waits for the parent's."""
    t.need_lock()
    move = t.run.move
    child = Run.objects.select_related("keyring").get(id=move["child"])
    if child.status == Status.COMPLETED:
        t.enter(move["ways"]["then"], result=child.read_state().value, workflow=[child.workflow, child.version])
    elif child.status == Status.FAILED:
        _go_without(t, "child_failed", f"The child run {child.id} failed: {child.ending['message']}", replaceable=False)
    elif child.status == Status.CANCELLED:
        has_acted = child.effects.filter(read_only=False, attempts__gt=0).exists() or child.children.exists()
        _go_without(t, "child_cancelled", f"The child run {child.id} was cancelled.", replaceable=not has_acted)
    else:
        t.stand_at(Stand.CHILD)
        t.append("child.awaited", about=child.workflow, ref=child.id)


def _go_without(t: Transition, cause: str, message: str, *, replaceable: bool) -> None:
    if replaceable or "failed" in t.run.move["ways"]:
        t.take_failed_way(cause, message)
    else:
        # It keeps its move, so that a retry comes back to this child, and no second one repeats its effects.
        t.fail(cause, message)
