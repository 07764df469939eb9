"""Whether the loaded code could carry a run on, judged without changing anything."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from agentflow.engine.models import Effect, Run
from agentflow.engine.statuses import CONCLUDED, FINISHED, EffectStatus, Status
from agentflow.engine.versions import deploys
from agentflow.engine.versions.deploys import NoMigration
from agentflow.engine.worker import entries
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from audit.encryption.cipher import Unreadable
from audit.models import Event
from audit.states import Diverged

_BATCH = 200


@dataclass(frozen=True)
class Obstacle:
    cause: str
    """`no_migration` and `damaged` stop the run. With `changed`, its call never runs, and the run goes on without."""
    message: str


def live_runs() -> QuerySet[Run]:
    return Run.objects.exclude(status__in=FINISHED)


def survey(runs: QuerySet[Run]) -> Iterator[tuple[Run, Obstacle | None]]:
    """In pages, so that it takes constant memory and holds no transaction while the author's code runs."""
    everyone = later = runs.select_related("keyring").order_by("id")
    while batch := list(later[:_BATCH]):
        later = everyone.filter(id__gt=batch[-1].id)
        yield from ((run, obstacle_for(run)) for run in batch)


def obstacle_for(run: Run) -> Obstacle | None:
    if run.status == Status.FAILED and run.parent is not None and not run.parent.awaits(run):
        # Its parent has gone on without it, so it will never run again.
        return None
    try:
        workflow, route = deploys.route_for(run.workflow, run.version)
        deploys.check_steps(run, workflow, route)
        deploys.migrated(workflow, route, run.read_state())
        _check_what_it_will_be_given(run, workflow)
        effect_ids = [move["effect"] for move in (run.move, run.held, *run.queue) if move.get("effect")]
        open_effects = run.effects.filter(id__in=effect_ids).exclude(status__in=[*CONCLUDED, EffectStatus.IN_DOUBT])
        return next(filter(None, map(_obstacle_for_call, open_effects)), None)
    except NoMigration as error:
        return Obstacle("no_migration", str(error))
    except (Unreadable, Diverged) as error:
        return Obstacle("damaged", str(error))


def _check_what_it_will_be_given(run: Run, workflow: Workflow[Any]) -> None:
    if "workflow" in run.move:
        deploys.route_for(*run.move["workflow"])
    try:
        if not run.stand:
            entries.context_for(workflow, run, entries.load(run), run.updated_at)
        if workflow.signals is None:
            return
        for name in {*run.move.get("signals", ()), *run.move.get("withdrawn_by", ())} - workflow.signals.keys():
            raise NoMigration(f"It waits for the signal {name!r}, which {workflow.name!r} no longer takes.")
        queued = run.signals.filter(name__in=list(workflow.signals)).values("seq")
        for event in Event.objects.filter(trail=run.id, seq__in=queued):
            workflow.read_signal(event.about, event.read(run.cipher).data["payload"])
    except InvalidInput as error:
        raise NoMigration(f"What is stored does not fit the code: {error}") from None


def _obstacle_for_call(effect: Effect) -> Obstacle | None:
    name, version = effect.action, effect.action_version
    action, newest, encoded = actions.get(name, version), actions.newest().get(name), effect.encoded_arguments
    if action is None:
        is_replaced = newest is not None and newest.version > version
        message = f"It has a call to version {version} of the action {name!r}, which is not loaded."
        return Obstacle("changed" if is_replaced else "no_migration", message)
    try:
        action.restore(encoded)
    except Exception as error:
        reason = str(error) if isinstance(error, InvalidInput) else f"A validator raised {type(error).__name__}"
        return Obstacle("changed", f"The arguments of its call no longer fit {name}: {reason}")
    return None
