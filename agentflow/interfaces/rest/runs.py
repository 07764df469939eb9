"""The routes that start and read runs."""

from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse
from ninja import Query, Router
from ninja.params.functions import Path
from pydantic import BaseModel, Field

from agentflow.accounts.scopes import Scope
from agentflow.engine import access
from agentflow.engine.costs import spending
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.interfaces import starts
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.representations import describe_run
from agentflow.interfaces.rest import naming, paging, replaying
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.schemas import RunOut
from agentflow.interfaces.rest.wire import Filter, Waiting, answer
from agentflow.live.holding import hold

router = Router(tags=["Runs"])

RunName = Annotated[str, Path(description="The run's id, or its key.")]


class RunFilters(paging.Paging):
    workflow: Filter | None = None
    status: Status | None = None
    key: Filter | None = None
    cause: Filter | None = Field(None, description="Why they failed.")
    parent: UUID | None = None
    forked_from: UUID | None = None
    rolls_back: UUID | None = None


class Which(BaseModel):
    workflow: Filter | None = Field(None, description="Says which run is meant, if several workflows use its key.")


class RunQuery(Waiting, Which):
    until: Literal["rest", "end"] = Field("rest", description="With `end`, also held while it waits or is paused.")


class RunPage(paging.Page):
    items: list[RunOut]


@router.post(
    "/runs", auth=BearerToken(Scope.START_RUNS), response={200: RunOut, 201: RunOut, **documented(409, 410, 413, 415)}
)
def start_run(request: Call, body: starts.StartIn) -> HttpResponse:
    """201 with a new run, or 200 with the run that already has this `key`."""
    begin = starts.prepare(request.auth, body)

    def start() -> tuple[Run, HttpResponse]:
        run, is_new = begin()
        response = answer(describe(request, run), 201 if is_new else 200)
        response["Location"] = reverse("api:get_run", args=[run.id])
        return run, response

    return replaying.once(request, start)


@router.get("/runs", auth=BearerToken(Scope.READ_RUNS), response={200: RunPage, **documented()})
def list_runs(request: Call, query: Query[RunFilters]) -> HttpResponse:
    """The runs that the account may see, newest first."""
    filters = query.model_dump(exclude={"cursor", "limit"}, exclude_none=True)
    runs = access.visible_to(request.auth).filter(**filters).select_related("keyring")
    costs: dict[UUID, spending.Total] = {}
    return paging.of_rows(
        runs,
        ["-created_at", "-id"],
        query,
        lambda run: describe(request, run, costs[run.id]),
        first=lambda page: costs.update(spending.of_families(page)),
    )


# Last, since a key may hold slashes, and this route would take the others' endings for part of one.
@router.get("/runs/{path:run}", auth=BearerToken(Scope.READ_RUNS), response={200: RunOut, **documented(404, 409)})
def get_run(request: Call, run: RunName, query: Query[RunQuery]) -> HttpResponse:
    """With `wait`, the request is held while the run is `ready` or `running`, and answers 200 either way."""
    found = load(request, run, query)
    response = answer(describe(request, found))
    goes_on = query.until == "end" and found.status in (Status.WAITING, Status.PAUSED)
    if query.wait and (goes_on or found.status in (Status.READY, Status.RUNNING)):
        hold(response, found.id, query.wait)
    return response


def load(request: Call, name: str, which: Which, to: str | None = None) -> Run:
    run = naming.run_among(access.visible_to(request.auth).select_related("keyring"), name, which.workflow)
    if run is None:
        raise Problem(404, "There is no run with this id or key, or it is not yours to see.")
    if to is not None and not access.may(request.auth, to, run):
        raise Problem(403, f"To {to} this run takes the {'admin' if to == 'correct' else 'operator'} role.")
    if to is not None:
        run.require_unerased()
    return run


def describe(request: Call, run: Run, cost: spending.Total | None = None) -> dict[str, Any]:
    return describe_run(run, with_state=access.may_read_state(request.auth, run), cost=cost)
