"""Runs that outlive the code that started them: which a worker may take, and how it migrates them."""

import json
from datetime import timedelta
from typing import Any

from django.db.models import BooleanField, QuerySet
from django.db.models.expressions import RawSQL

from agentflow.engine import presence, starting, statements
from agentflow.engine.calls import effects
from agentflow.engine.models import Effect, Run
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Change, Transition
from agentflow.engine.versions import catalog
from agentflow.engine.worker import queues
from agentflow.engine.worker.holding import Hold
from agentflow.workflow import state
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.migrations import Route
from audit import states

_STEP_NAMES_IN_A_MOVE = ("ways", "signals", "withdrawn_by")
MIGRATION_TIMEOUT = timedelta(minutes=10)
_LEFT_FOR_ANOTHER = timedelta(seconds=0.5)


class NoMigration(Exception):
    """The loaded code cannot carry a run on. The message says what is missing."""


def code() -> list[Any]:
    """What this process has loaded, as `statements.CLAIMABLE` takes it."""
    loaded = workflows.newest()
    newest = {name: loaded[name].version for name in queues.served()}
    return [catalog.known_workflows(), json.dumps(newest), presence.SILENT_AFTER]


def loaded() -> dict[str, list[str]]:
    """The same, for the process's heartbeat."""
    return {"workflows": catalog.known_workflows(), "actions": catalog.known_actions(), "queues": queues.chosen()}


def claimable() -> QuerySet[Run]:
    return Run.objects.filter(RawSQL(statements.CLAIMABLE, code(), output_field=BooleanField()))


def route_for(name: str, version: int) -> tuple[Workflow[Any], Route]:
    if found := catalog.route(name, version):
        return found
    newest = workflows.newest().get(name)
    if newest is None:
        raise NoMigration(f"The workflow {name!r} is not loaded.")
    if newest.version < version:
        raise NoMigration(f"Version {version} of {name!r} is newer than any that is loaded.")
    raise NoMigration(
        f"Version {version} of {name!r} is not loaded, and version {newest.version} has no migrate_from({version})."
    )


def check_steps(run: Run, workflow: Workflow[Any], route: Route) -> None:
    moves = (run.move, *run.queue)
    onward = [step for move in moves for key in _STEP_NAMES_IN_A_MOVE for step in move.get(key, {}).values()]
    # The step that made the move runs again only if a call or a child comes to nothing, with no `failed=` to take.
    may_return = any("failed" not in move["ways"] for move in moves if move.get("effect") or "children" in move)
    for step in map(
        route.step,
        [*onward, *run.held.get("withdrawn_by", {}).values(), *([run.step] if may_return or not onward else [])],
    ):
        if step not in workflow.steps:
            raise NoMigration(f"Version {workflow.version} of {workflow.name!r} has no step {step!r}.")


def migrated(workflow: Workflow[Any], route: Route, stored: states.State) -> states.State:
    """Runs the author's migrations and validators."""
    try:
        valid = state.from_older_tree(workflow.state, route.tree(stored.tree))
        return starting.state_of(state.to_tree(workflow.state, valid)[1])
    except InvalidInput as error:
        raise NoMigration(f"The state does not fit version {workflow.version} of {workflow.name!r}: {error}") from None


def prepare_migration(hold: Hold) -> Change:
    run = hold.run
    workflow, route = route_for(run.workflow, run.version)
    check_steps(run, workflow, route)
    current = hold.read_state()
    # If its move comes to nothing, the step runs again on the state as it found it. That must be migrated too.
    has_changed = bool(run.move) and run.changed_seq > run.entered_seq
    as_found = hold.persist(lambda: run.state_as_found(run.entered_seq, run.seq)) if has_changed else None
    first, last = migrated(workflow, route, as_found or current), migrated(workflow, route, current)

    def renamed(move: dict[str, Any]) -> dict[str, Any]:
        named = [key for key in _STEP_NAMES_IN_A_MOVE if key in move]
        move = move | {"was": renamed(move["was"])} if "was" in move else move
        return move | {key: {way: route.step(step) for way, step in move[key].items()} for key in named}

    def change(t: Transition) -> None:
        run = t.run
        data = {"from": run.version, "version": workflow.version}
        run.version, run.step = workflow.version, route.step(run.step)
        run.move, run.queue = renamed(run.move), [renamed(each) for each in run.queue]
        run.held = renamed(run.held)
        t.stage_state(first)
        t.append("run.migrated", about=str(workflow.version), data=data)
        run.entered_seq = run.seq
        if last.encoded != first.encoded:
            t.stage_state(last)
            t.append("state.migrated")

    return change


def do_without_action(t: Transition, effect: Effect) -> None:
    """The run stands at a call to a version of an action that this worker lacks. No other version ever makes it."""
    wanted, newest = f"{effect.action}:{effect.action_version}", actions.newest().get(effect.action)
    message = f"Version {effect.action_version} of the action {effect.action!r} is no longer loaded."
    if (
        presence.live(presence.WORKER)
        .filter(actions__contains=[wanted], workflows__contains=[f"{t.run.workflow}:{t.run.version}"])
        .exists()
    ):
        t.set_status(Status.READY, not_before=t.now + _LEFT_FOR_ANOTHER)
    elif newest is not None and newest.version > effect.action_version:
        effects.give_up(t, effect, "changed", message)
    else:
        t.fail("no_migration", message)
