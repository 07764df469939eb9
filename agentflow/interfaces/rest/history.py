"""The routes that read a run's past: its events, and its state as of any of them."""

from datetime import datetime
from typing import Any

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from agentflow.accounts.scopes import Scope
from agentflow.engine import access
from agentflow.engine.models import Run
from agentflow.interfaces.problems import invalid
from agentflow.interfaces.rest import paging
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.runs import RunName, Which, load
from agentflow.interfaces.rest.wire import answer
from audit import comparing, sentences, states
from audit.models import Event

router = Router(tags=["Runs"])


class EventsQuery(paging.Paging, Which):
    pass


class StateQuery(Which):
    at: int | None = Field(None, ge=1, description="An event's `seq`. By default, the latest.")


class CompareQuery(Which):
    old: int = Field(alias="from", ge=1, description="An event's `seq`.")
    new: int | None = Field(None, alias="to", ge=1, description="Another. By default, the latest.")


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
