"""Noticing a run that goes round and gets nowhere. It is stopped between two steps, and a retry lets it go on."""

from typing import Any

from agentflow.engine.models import Effect, Run
from agentflow.workflow.definition import Workflow
from audit.encryption import keys

MAX_IDLE_STEPS = 100
MAX_STALE_REPEATS = 5
MAX_STALE_CALLS = 50
STALE_CAUSES = ("precondition", "lapsed", "changed")


def note_step(run: Run, *, changed_something: bool) -> None:
    run.step_count += 1
    run.idle_steps = 0 if changed_something else run.idle_steps + 1


def note_stale(run: Run, effect: Effect) -> None:
    mark = keys.fingerprint(run.id.bytes + effect.action.encode() + effect.encoded_arguments)[:6].hex()
    run.stale_calls = [*run.stale_calls, mark]


def note_news(run: Run) -> None:
    """The run has changed the world, heard from it, or given it time to change."""
    run.idle_steps, run.stale_calls = 0, []


def why_stop(run: Run, workflow: Workflow[Any]) -> tuple[str, str] | None:
    """The cause and the message, if the next step should not run."""
    stale = run.stale_calls
    if stale and (repeats := stale.count(stale[-1])) >= MAX_STALE_REPEATS:
        return "no_progress", f"The run makes no progress: the same call was out of date {repeats} times."
    if len(stale) >= MAX_STALE_CALLS:
        return "no_progress", f"The run makes no progress: {len(stale)} calls in a row were out of date."
    # A long line of distinct steps is no circle.
    if run.idle_steps >= MAX_IDLE_STEPS + len(workflow.steps):
        return "no_progress", f"The run makes no progress: {run.idle_steps} steps in a row changed nothing."
    if run.step_count >= workflow.max_steps:
        return "limit", f"The run has reached its max_steps of {workflow.max_steps:,}. A retry gives it as many again."
    return None
