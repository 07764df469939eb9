"""The routes that start and read runs."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse
from ninja import Query, Router
from ninja.params.functions import Path
from pydantic import BaseModel, Field

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.engine import access, starting
from agentflow.engine.costs import spending
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.interfaces.problems import Problem, invalid
from agentflow.interfaces.representations import RunOut, describe_run
from agentflow.interfaces.rest import naming, paging, replaying
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.wire import Fields, Filter, Waiting, answer
from agentflow.live.holding import hold
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from audit import comparing, sentences, states
from audit.models import Event

router = Router(tags=["Runs"])

KEY_IS_TAKEN = "This key is taken in this workflow. Choose another."
RunName = Annotated[str, Path(description="The run's id, or its key.")]


class StartIn(Fields):
    """What to start."""

    workflow: str
    input: dict[str, Any] = Field(default_factory=dict, description="Fits the workflow's `input_schema`.")
    key: str | None = Field(None, description="Unique in the workflow: starting again gives the same run.")
    requested_by: str | None = Field(None, description="The name or address of who asked. They cannot approve.")
    labels: dict[str, str] | None = None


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


class EventsQuery(paging.Paging, Which):
    pass


class StateQuery(Which):
    at: int | None = Field(None, ge=1, description="An event's `seq`. By default, the latest.")


class CompareQuery(Which):
    old: int = Field(alias="from", ge=1, description="An event's `seq`.")
    new: int | None = Field(None, alias="to", ge=1, description="Another. By default, the latest.")


class RunPage(paging.Page):
    items: list[RunOut]


class EventOut(BaseModel):
    seq: int
    kind: str
    at: datetime
    actor: str
    step: str = Field(description="The step that the run is at after the event.")
    text: str


class EventPage(paging.Page):
    items: list[EventOut]


class StateOut(BaseModel):
    seq: int
    step: str
    state: dict[str, Any] | None = Field(description="Null for whoever may see the run but not its state.")


class ChangeOut(BaseModel):
    field: str = Field(description="A dotted path into the state.")
    old: Any = Field(None, description="Left out if the field was added.")
    new: Any = Field(None, description="Left out if the field was removed.")


class MomentOut(BaseModel):
    seq: int
    step: str


class ComparisonOut(BaseModel):
    old: MomentOut = Field(alias="from")
    new: MomentOut = Field(alias="to")
    changes: list[ChangeOut] | None = Field(description="Null for whoever may see the run but not its state.")


@router.post(
    "/runs", auth=BearerToken(Scope.START_RUNS), response={200: RunOut, 201: RunOut, **documented(409, 410, 413, 415)}
)
def start_run(request: Call, body: StartIn) -> HttpResponse:
    """201 with a new run, or 200 with the run that already has this `key`."""
    begin = prepare_start(request.auth, body)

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


@router.get(
    "/runs/{path:run}/events", auth=BearerToken(Scope.READ_RUNS), response={200: EventPage, **documented(404, 409)}
)
def list_events(request: Call, run: RunName, query: Query[EventsQuery]) -> HttpResponse:
    """The run's history from its first event, without payloads."""
    events = Event.objects.filter(trail=load(request, run, query).id).defer("payload")
    return paging.of_rows(events, ["seq"], query, _describe_event)


@router.get(
    "/runs/{path:run}/state", auth=BearerToken(Scope.READ_RUNS), response={200: StateOut, **documented(404, 409, 410)}
)
def get_state(request: Call, run: RunName, query: Query[StateQuery]) -> HttpResponse:
    """The step and the state just after one event, rebuilt from history."""
    found = load(request, run, query)
    moment, state = _as_of(request, found, query.at, "at")
    return answer({**moment, "state": state and found.mask.hide_fields(state)})


@router.get(
    "/runs/{path:run}/compare",
    auth=BearerToken(Scope.READ_RUNS),
    response={200: ComparisonOut, **documented(404, 409, 410)},
    by_alias=True,
)
def compare_states(request: Call, run: RunName, query: Query[CompareQuery]) -> HttpResponse:
    """Each field that differs between the states just after two events."""
    found = load(request, run, query)
    (first, old), (second, new) = _as_of(request, found, query.old, "from"), _as_of(request, found, query.new, "to")
    changes = None if old is None else [_masked(found, each) for each in comparing.changes(old, new)]
    return answer({"from": first, "to": second, "changes": changes})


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


def require_starter(account: Account) -> None:
    if not access.may_start(account):
        raise Problem(403, "Starting a run takes the operator or the agent role.")


def prepare_start(account: Account, body: StartIn) -> Callable[[], tuple[Run, bool]]:
    """Runs the author's validators, and gives what starts the run, which may be called inside a transaction."""
    require_starter(account)
    workflow = starting.find_workflow(body.workflow)
    beginning, names = _prepare(workflow, body.input), body.model_dump(include={"key", "requested_by", "labels"})

    def begin() -> tuple[Run, bool]:
        run, is_new = starting.start(workflow, beginning, started_by=account.username, behind=account.behind, **names)
        if not is_new and access.find(account, run.id) is None:
            raise Problem(409, KEY_IS_TAKEN)
        return run, is_new

    return begin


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


def _as_of(request: Call, run: Run, seq: int | None, parameter: str) -> tuple[dict[str, Any], Any]:
    """The event's `seq` and `step`, and the state if the caller may read it."""
    run.require_unerased()
    seq = seq or run.seq
    if seq > run.seq:
        raise invalid({parameter: f"This run's events go from 1 to {run.seq}"})
    step = Event.objects.filter(trail=run.id, seq=seq).values_list("step", flat=True).first()
    if step is None:
        raise states.Diverged(f"Event {seq} of the run {run.id} is missing.")
    state = states.state_at(run, seq) if access.may_read_state(request.auth, run) else None
    return {"seq": seq, "step": step}, state.value if state else None


def _masked(run: Run, change: dict[str, Any]) -> dict[str, Any]:
    """After comparing, or one masked value would pass for another."""
    path = tuple(change["field"].split("."))
    return {name: run.mask.hide(item, path) for name, item in change.items()}


def _describe_event(event: Event) -> dict[str, Any]:
    header = {name: getattr(event, name) for name in ("seq", "kind", "at", "actor", "step")}
    return {**header, "text": sentences.say(event)}


def _prepare(workflow: Workflow[Any], given: object) -> starting.Beginning:
    """Runs the author's validators, before any transaction is open."""
    try:
        return starting.prepare(workflow, given)
    except InvalidInput as error:
        raise invalid({f"input.{field}" if field else "input": why for field, why in error.problems.items()}) from None
