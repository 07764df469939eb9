"""The routes that act on a run: signal, pause, resume, cancel and retry."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Body, Query, Router

from agentflow.accounts.scopes import Scope
from agentflow.engine import controls, signals
from agentflow.engine.models import Run
from agentflow.engine.repairs import retrying
from agentflow.interfaces.rest import replaying, runs
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.runs import RunName, Which
from agentflow.interfaces.rest.schemas import RunOut
from agentflow.interfaces.rest.wire import Fields, answer

router = Router(tags=["Runs"])

_ERRORS = documented(404, 409, 410, 413, 415)


class Nothing(Fields):
    """No body is needed."""


# First, so that a signal may be named `cancel`.
@router.post("/runs/{path:run}/signals/{name}", auth=BearerToken(Scope.SIGNAL_RUNS), response={202: RunOut, **_ERRORS})
def signal_run(request: Call, run: RunName, name: str, which: Query[Which], payload: Body[Any] = None) -> HttpResponse:
    """The body is the payload: any JSON, and null if empty. It queues until a step waits for it. 409 if finished."""
    found = runs.load(request, run, which, to="signal")
    # Validating runs the author's code, so it comes before the transaction that `_act` may open.
    prepared = signals.prepare(found, name, payload)

    def deliver(run_id: UUID, actor: str) -> Run:
        signals.deliver(run_id, prepared, actor)
        return Run.objects.select_related("keyring").get(id=run_id)

    return _act(request, found, deliver, status=202)


@router.post("/runs/{path:run}/pause", auth=BearerToken(Scope.OPERATE_RUNS), response={200: RunOut, **_ERRORS})
def pause_run(request: Call, run: RunName, which: Query[Which], body: Nothing | None = None) -> HttpResponse:
    """A running run pauses at its next commit. Decisions, signals and deadlines still settle."""
    return _act(request, runs.load(request, run, which, to="pause"), controls.pause)


@router.post("/runs/{path:run}/resume", auth=BearerToken(Scope.OPERATE_RUNS), response={200: RunOut, **_ERRORS})
def resume_run(request: Call, run: RunName, which: Query[Which], body: Nothing | None = None) -> HttpResponse:
    """409 unless the run is paused, or about to be."""
    return _act(request, runs.load(request, run, which, to="resume"), controls.resume)


@router.post("/runs/{path:run}/cancel", auth=BearerToken(Scope.OPERATE_RUNS), response={200: RunOut, **_ERRORS})
def cancel_run(request: Call, run: RunName, which: Query[Which], body: Nothing | None = None) -> HttpResponse:
    """A running run is cancelled at its next commit. Its pending approvals are withdrawn."""
    return _act(request, runs.load(request, run, which, to="cancel"), controls.cancel)


@router.post("/runs/{path:run}/retry", auth=BearerToken(Scope.OPERATE_RUNS), response={200: RunOut, **_ERRORS})
def retry_run(request: Call, run: RunName, which: Query[Which], body: Nothing | None = None) -> HttpResponse:
    """Enters a failed run again at its step. 409 for any other."""
    return _act(request, runs.load(request, run, which, to="retry"), retrying.retry)


def _act(request: Call, run: Run, service: Callable[[UUID, str], Run], status: int = 200) -> HttpResponse:
    def act() -> tuple[Run, HttpResponse]:
        changed = service(run.id, request.auth.username)
        return changed, answer(runs.describe(request, changed), status)

    return replaying.once(request, act)
