"""The stop switch. While it is on, no call that it covers starts, and the runs that reach one wait as rows."""

from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from agentflow.engine.models import Effect, Process, Run, Stand, Stop
from agentflow.engine.transition import Transition, changing
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import workflows
from agentflow.workflow.errors import InvalidInput
from approvals.models import Obligation
from audit import clock, journals
from audit.database import rows
from audit.text import fits_column

MAX_REASON = 500


class Refused(Exception):
    """The message is for whoever asked."""


def in_force() -> QuerySet[Stop]:
    return Stop.objects.filter(lifted_at=None).order_by("placed_at")


def known_names() -> dict[str, list[str]]:
    """The workflows and the actions that this process, or any recent worker, has loaded."""
    names = {"workflow": set(workflows.newest()), "action": set(actions.newest())}
    for loaded in Process.objects.values_list("workflows", "actions"):
        for kind, versions in zip(names, loaded, strict=True):
            names[kind].update(_plain(each.rpartition(":")[0]) for each in versions)
    return {kind: sorted(found) for kind, found in names.items()}


def require_known(kind: str, name: str) -> str:
    """A misspelt name would cover nothing, while it looked as if it did."""
    known = known_names()[kind]
    # An outside agent's actions are in no code of ours.
    if name not in known and not (kind == "action" and Obligation.objects.filter(action=name).exists()):
        raise InvalidInput({kind: f"There is no {kind} {name[:100]!r}. Known: {', '.join(known) or 'none'}"})
    return name


def place(actor: str, *, workflow: str = "", action: str = "", reason: str = "") -> Stop:
    """Turn it on for one workflow, one action or everything. If it is on already, that stop is given."""
    if workflow and action:
        raise InvalidInput({"": "A stop covers one workflow, one action or everything"})
    if len(reason := reason.strip()) > MAX_REASON or not fits_column(reason):
        raise InvalidInput({"reason": f"A reason has up to {MAX_REASON} characters, and no NUL"})
    scope = {"workflow": workflow, "action": action}
    for kind, name in scope.items():
        if name:
            require_known(kind, name)
    while True:
        try:
            with transaction.atomic():
                return record(Stop(reason=reason, **scope), actor)
        except IntegrityError:
            if standing := in_force().filter(is_for_restore=False, **scope).first():
                return standing


def record(stop: Stop, actor: str) -> Stop:
    stop.placed_by, stop.placed_at = actor, clock.now()
    stop.save(force_insert=True)
    data = {"reason": stop.reason}
    journals.record(journals.INSTALLATION, "stop.placed", actor=actor, about=stop.covers, ref=stop.id, data=data)
    return stop


@transaction.atomic
def lift(stop_id: UUID, actor: str, *, after_restore: bool = False) -> Stop:
    """The scheduler then wakes the runs that it held. Lifting it twice does nothing."""
    if (stop := Stop.objects.select_for_update(no_key=True).filter(id=stop_id).first()) is None:
        raise Refused("There is no such stop.")
    if stop.lifted_at is None:
        if stop.is_for_restore and not after_restore:
            raise Refused("The database was restored. An admin must first settle the calls that it has forgotten.")
        stop.lifted_by, stop.lifted_at = actor, clock.now()
        stop.save()
        journals.record(journals.INSTALLATION, "stop.lifted", actor=actor, about=stop.covers, ref=stop.id)
    return stop


def covering(run: Run, action: str) -> Stop | None:
    """A workflow's stop covers the rollbacks and the descendants of its runs."""
    stops, names = rows.where(Stop, "lifted_at IS NULL ORDER BY placed_at"), {_plain(run.workflow)}
    parent_id = run.parent_id if any(stop.workflow for stop in stops) else None
    while parent_id:
        name, parent_id = Run.objects.values_list("workflow", "parent_id").get(id=parent_id)
        names.add(_plain(name))
    return next((stop for stop in stops if stop.workflow in ("", *names) and stop.action in ("", action)), None)


def hold(t: Transition, effect: Effect, stop: Stop) -> None:
    t.stand_at(Stand.STOPPED)
    t.run.stopped_by_id = stop.id
    t.append("effect.stopped", about=effect.action, ref=effect.id, data={"stop": stop.id})


def release(run_id: UUID) -> None:
    """The call is checked afresh, as if it had only now been reached."""
    with changing(run_id) as t:
        if t.run.stopped_by is not None and t.run.stopped_by.lifted_at:
            t.stand_at(Stand.CALL)
            t.append("effect.unstopped", about=t.effect().action, ref=t.effect().id)


def _plain(workflow: str) -> str:
    """Without the ending of a rollback's."""
    return workflow.partition("/")[0]
