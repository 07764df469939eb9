"""Child runs: starting them as the parent has room, and how their ends reach it. A child is always locked first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet

from agentflow.engine import starting, transition
from agentflow.engine.costs import budgets
from agentflow.engine.models import PlannedChild, Run, Stand
from agentflow.engine.repairs import retrying
from agentflow.engine.starting import Beginning
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Change, Transition
from agentflow.workflow import limits
from agentflow.workflow.context import Failure
from agentflow.workflow.errors import InvalidInput, OverLimit
from agentflow.workflow.moves import Spawn
from audit.states import State

# Few enough that the parent is never locked for long.
_STARTED_IN_ONE_COMMIT = 25
_BUSY_CHILD_WAIT = timedelta(seconds=0.1)
_INHERITED = ("started_by", "requested_by", "barred", "labels", "budgets")
# A child that waits for a migration goes on by itself once there is one, so its parent waits too.
_FAILED = Q(status=Status.FAILED) & ~Q(cause="no_migration")


def prepare(parent: Run, move: Spawn) -> Change:
    """Validate every input, which runs the author's code."""
    if parent.child_count + len(move.inputs) > limits.MAX_CHILDREN:
        raise OverLimit({"": f"A run can have up to {limits.MAX_CHILDREN:,} children"})
    if parent.generation >= limits.MAX_GENERATIONS:
        raise OverLimit({"": f"Child runs can be nested up to {limits.MAX_GENERATIONS} deep"})
    beginnings, size = [], 0
    for index, given in enumerate(move.inputs):
        try:
            beginning = starting.prepare(move.workflow, given)
        except InvalidInput as error:
            raise type(error)({f"Input {index + 1}" if move.many else "The child's input": str(error)}) from None
        beginnings.append(beginning)
        size += len(beginning.state.encoded) + sum(map(len, beginning.files.values()))
        if size > limits.MAX_SPAWN_BYTES:
            raise OverLimit({"": f"The inputs of one spawn can take up to {limits.MAX_SPAWN_BYTES >> 20} MB together"})
    terms = {"ways": dict(move.ways), "many": move.many, "at_once": move.at_once, "on_failure": move.on_failure}
    return lambda t: spawn(t, beginnings, terms)


def spawn(t: Transition, beginnings: Sequence[Beginning], terms: Mapping[str, Any]) -> None:
    t.need_lock()
    parent, first = t.run, t.run.child_count + 1
    parent.child_count += len(beginnings)
    parent.move = {
        "many": False,
        "at_once": 1,
        "on_failure": "finish",
        **terms,
        "children": [first, parent.child_count],
    }
    t.stand_at(Stand.JOIN)
    if not parent.move["many"]:
        _start(t, first, beginnings[0])
        t.stand_at(Stand.CHILD)
        return
    planned = [PlannedChild(parent=parent, ordinal=ordinal) for ordinal in range(first, parent.child_count + 1)]
    for row, beginning in zip(planned, beginnings, strict=True):
        row.beginning_box = parent.cipher.write({**vars(beginning), "state": beginning.state.encoded}, row.place)
    PlannedChild.objects.bulk_create(planned, batch_size=1000)
    if beginnings:
        parent.move = {**parent.move, "workflow": [beginnings[0].workflow, beginnings[0].version]}
    t.append("children.planned", about=str(len(beginnings)))


def awaited(parent: Run) -> QuerySet[Run]:
    """The children of the move under way that have been started."""
    return Run.objects.filter(parent_id=parent.id, ordinal__range=parent.move.get("children", (0, -1)))


def tell_parent(t: Transition) -> None:
    """If the run has just ended or failed, have a parent that waits for it take that up."""
    child = t.run
    has_failed = child.status == Status.FAILED and child.cause != "no_migration"
    if child.parent_id is None or not (child.is_finished or has_failed):
        return
    t.need_lock()
    with transition.changing(child.parent_id) as p:
        if p.run.awaits(child):
            if p.run.stand == Stand.CHILD:
                p.stand_at(Stand.JOIN)
            p.append(f"child.{child.status}", about=child.workflow, ref=child.id)


def join(t: Transition) -> None:
    """Start what there is room for, and go on once all have ended. A child that ends meanwhile waits for this lock."""
    t.need_lock()
    parent = t.run
    parent.lost_workers = 0
    if parent.interrupt:
        return
    incomplete = awaited(parent).exclude(status=Status.COMPLETED)
    counts = incomplete.aggregate(all=Count("id"), lost=Count("id", filter=_FAILED | Q(status=Status.CANCELLED)))
    live, lost = counts["all"] - counts["lost"], counts["lost"]
    room = parent.move["at_once"] - live
    if room > 0 and "retrying" in parent.move:
        _retry_some(t, incomplete, min(room, _STARTED_IN_ONE_COMMIT))
        return
    if room > 0 and not (lost and parent.move["on_failure"] == "stop"):
        started = _start_planned(t, min(room, _STARTED_IN_ONE_COMMIT))
        live += started
        if started == _STARTED_IN_ONE_COMMIT < room:
            return
    if not live:
        _conclude(t, incomplete, lost)
        return
    t.stand_at(Stand.CHILD)
    if not t.events:
        t.append("child.awaited")


def failure_of(child: Run) -> Failure:
    if child.status == Status.FAILED:
        return Failure(f"The child run {child.id} failed: {child.ending['message']}", "child_failed")
    return Failure(f"The child run {child.id} was cancelled.", "child_cancelled")


def _start(t: Transition, ordinal: int, beginning: Beginning) -> None:
    parent = t.run
    parent.budgets = budgets.over(parent)
    child = Run(parent=parent, ordinal=ordinal, generation=parent.generation + 1)
    for name in _INHERITED:
        setattr(child, name, getattr(parent, name))
    # An undo repeats nothing: the original's calls are not the fork's to roll back.
    child.origin_id = None if beginning.rolls_back else parent.origin_id
    if parent.move["many"] and not beginning.title:
        first, last = parent.move["children"]
        beginning = replace(beginning, title=f"{beginning.workflow} {ordinal - first + 1:,} of {last - first + 1:,}")
    starting.create(child, beginning)
    t.append("child.spawned", about=child.workflow, ref=child.id)


def _start_planned(t: Transition, count: int) -> int:
    due = list(t.run.planned.order_by("ordinal")[:count])
    for row in due:
        stored = t.run.cipher.read(row.beginning_box, row.place)
        _start(t, row.ordinal, Beginning(**stored | {"state": State.decode(stored["state"])}))
    if due:
        t.run.planned.filter(ordinal__lte=due[-1].ordinal).delete()
    return len(due)


def _retry_some(t: Transition, incomplete: QuerySet[Run], count: int) -> None:
    """Retry failed children in order, from where the last commit left off."""
    move = dict(t.run.move)
    actor, reached = move.pop("retrying")
    failed = list(
        incomplete.filter(_FAILED, ordinal__gt=reached).order_by("ordinal").values_list("id", "ordinal")[:count]
    )
    for child_id, ordinal in failed:
        # The parent is locked, so it must not wait for a child's lock: that is the wrong order.
        if not Run.objects.filter(id=child_id).select_for_update(no_key=True, skip_locked=True).values("id"):
            t.set_status(Status.READY, not_before=t.now + _BUSY_CHILD_WAIT)
            break
        with transition.changing(child_id) as c:
            if c.run.status == Status.FAILED:
                retrying.reenter(c, actor, with_children=True)
        reached = ordinal
    t.run.move = {**move, "retrying": [actor, reached]} if failed else move


def _conclude(t: Transition, incomplete: QuerySet[Run], lost: int) -> None:
    parent, move = t.run, t.run.move
    first, last = move["children"]
    entry = {"children": [parent.id, first, last], "many": move["many"]}
    if not lost or move["on_failure"] == "collect":
        t.enter(move["ways"]["then"], **entry)
        return
    # A failed one first, since that is what a retry can mend.
    child = incomplete.select_related("keyring").order_by("-status", "ordinal")[0]
    failure = failure_of(child)
    message = f"{lost:,} of {last - first + 1:,} children did not complete. {failure}" if move["many"] else str(failure)
    if "failed" in move["ways"] or (not move["many"] and _is_replaceable(child)):
        parent.planned.all().delete()
        t.take_failed_way(failure.cause, message, **entry if move["many"] else {})
    else:
        # It keeps its move, so that a retry comes back to these children, and no others repeat their effects.
        t.fail(failure.cause, message)


def _is_replaceable(child: Run) -> bool:
    has_acted = child.effects.filter(read_only=False, attempts__gt=0).exists() or child.children.exists()
    return child.status == Status.CANCELLED and not has_acted
