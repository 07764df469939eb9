"""A run's spans, and the ids on whatever is logged within them. All of a run's work is in the trace that started it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from agentflow.engine.models import Effect, Run
from agentflow.telemetry import ids, tracebacks, tracing
from audit.database import rows

if TYPE_CHECKING:
    from agentflow.engine.worker.holding import Hold


def starting(run: Run, workflow: str) -> AbstractContextManager[tracing.Span]:
    attributes = {"agentflow.run.id": str(run.id), "agentflow.workflow": workflow}
    return tracing.span(f"start {workflow}", attributes, kind="producer")


@contextmanager
def advancing(run: Run) -> Iterator[tracing.Span]:
    """For as long as one worker holds the run."""
    attributes = _about(run) | {"agentflow.workflow.version": run.version}
    with (
        ids.Naming(run_id=run.id, workflow=run.workflow),
        tracing.span(f"advance {run.workflow}", attributes, kind="consumer", parent=run.trace) as span,
    ):
        yield span


def stepping(run: Run) -> AbstractContextManager[object]:
    return _traced_step(run) if tracing.is_on() else ids.Naming(step=run.step)


@contextmanager
def _traced_step(run: Run) -> Iterator[None]:
    attributes: tracing.Attributes = {**_about(run), "agentflow.step": run.step, "agentflow.attempt": run.attempts}
    with ids.Naming(step=run.step), tracing.span(f"step {run.step}", attributes):
        yield


@contextmanager
def calling(hold: "Hold", *, inherited: bool) -> Iterator[None]:
    """An attempt is a `call`. What comes before one, or follows one that was lost, is a `check`."""
    effect = hold.effect = hold.effect or hold.persist(lambda: rows.by_id(Effect, hold.run.move["effect"]))
    is_attempt = effect.in_flight and not inherited
    verb = "call" if is_attempt else "reconcile" if effect.reconciling else "check"
    attributes = _about(hold.run) | {
        "agentflow.step": effect.step,
        "agentflow.action": effect.action,
        "agentflow.effect.id": str(effect.id),
        "agentflow.obligation.id": str(effect.approval_id) if effect.approval_id else None,
        "agentflow.attempt": effect.attempts if is_attempt else None,
    }
    with (
        ids.Naming(step=effect.step, effect_id=effect.id, obligation_id=effect.approval_id),
        tracing.span(f"{verb} {effect.action}", attributes),
    ):
        yield


def blame(error: BaseException) -> None:
    tracing.current.get().fail(tracebacks.type_of(error))


def _about(run: Run) -> dict[str, str | int | None]:
    return {"agentflow.run.id": str(run.id), "agentflow.workflow": run.workflow}
