"""The routes that put things right: roll a run back, fork it, correct its state, and retry many."""

from typing import Any, Self
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse
from ninja import Query, Router
from pydantic import BaseModel, Field, StrictBool, StrictInt, model_validator

from agentflow.accounts.scopes import Scope
from agentflow.engine import access
from agentflow.engine.models import Run
from agentflow.engine.repairs import batches, corrections, forks, rollback
from agentflow.interfaces.problems import Problem, invalid
from agentflow.interfaces.rest import replaying, runs
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.runs import RunName, Which
from agentflow.interfaces.rest.schemas import RunOut
from agentflow.interfaces.rest.steering import Nothing
from agentflow.interfaces.rest.wire import Fields, Filter, answer
from agentflow.workflow.errors import InvalidInput

router = Router(tags=["Runs"])

_ERRORS = documented(404, 409, 410, 413, 415)


class ForkIn(Fields):
    """Where the fork begins."""

    at: StrictInt = Field(description="An event's `seq`. A step runs whole, so the fork begins where that step did.")
    key: str | None = Field(None, description="The fork's own. It does not inherit one.")
    paused: StrictBool = False


class CorrectionIn(Fields):
    """New values for some of the state's fields."""

    seq: StrictInt = Field(description="The run's `seq`, as it was read.")
    changes: dict[str, Any] = Field(description="Each replaces a whole top-level field.")
    reason: str = Field(pattern=r"\S", max_length=corrections.MAX_REASON)


class Matching(Fields):
    """With no field, every failed run. A null is refused: a script's unset variable must not select everything."""

    workflow: Filter = ""
    cause: Filter = ""
    parent: UUID = Field(default_factory=lambda: UUID(int=0))


class RetriesIn(Fields):
    """Either `runs` or `matching`."""

    runs: list[UUID] | None = Field(None, min_length=1, max_length=batches.MOST_AT_A_TIME)
    matching: Matching | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.runs is None) == (self.matching is None):
            raise ValueError("Give either `runs` or `matching`")
        return self


class NotRetried(BaseModel):
    run: UUID
    reason: str


class RetriesOut(BaseModel):
    retried: list[UUID]
    refused: list[NotRetried]
    remaining: int = Field(description="How many more matched than one request takes.")


@router.post("/runs/{path:run}/rollback", auth=BearerToken(Scope.OPERATE_RUNS), response={201: RunOut, **_ERRORS})
def roll_back_run(request: Call, run: RunName, which: Query[Which], body: Nothing | None = None) -> HttpResponse:
    """Cancels the run unless it has finished. The answer is its rollback, a new run. 409 if one is under way."""
    found = runs.load(request, run, which, to="roll back")
    return replaying.once(request, lambda: _created(request, rollback.request(found.id, request.auth.username)))


@router.post("/runs/{path:run}/fork", auth=BearerToken(Scope.OPERATE_RUNS), response={201: RunOut, **_ERRORS})
def fork_run(request: Call, run: RunName, which: Query[Which], body: ForkIn) -> HttpResponse:
    """The answer is the fork. It inherits no approval, and asks before any call that could repeat the original's."""
    found, actor = runs.load(request, run, which, to="fork"), request.auth.username
    return replaying.once(
        request, lambda: _created(request, forks.fork(found.id, body.at, actor, key=body.key, paused=body.paused))
    )


@router.post("/runs/{path:run}/corrections", auth=BearerToken(Scope.OPERATE_RUNS), response={200: RunOut, **_ERRORS})
def correct_run(request: Call, run: RunName, which: Query[Which], body: CorrectionIn) -> HttpResponse:
    """For admins. 409 unless the run is paused or failed, and still at `seq`. A stored call does not change."""
    found, actor = runs.load(request, run, which, to="correct"), request.auth.username

    def correct() -> tuple[Run, HttpResponse]:
        try:
            corrected = corrections.correct(found.id, body.changes, seq=body.seq, reason=body.reason, actor=actor)
        except InvalidInput as error:
            named = {"": "changes", "changes": "changes"}
            raise invalid({named.get(path, f"changes.{path}"): why for path, why in error.problems.items()}) from None
        return corrected, answer(runs.describe(request, corrected))

    return replaying.once_unlocked(request, correct)


@router.post("/retries", auth=BearerToken(Scope.OPERATE_RUNS), response={200: RetriesOut, **documented(413, 415)})
def retry_runs(request: Call, body: RetriesIn) -> HttpResponse:
    """Retries failed runs, each in a commit of its own, and says why any was not."""
    if not access.may_operate(request.auth):
        raise Problem(403, "To retry runs takes the operator role.")
    visible, actor = access.visible_to(request.auth), request.auth.username

    def retry() -> tuple[Run | None, HttpResponse]:
        if body.matching is None:
            batch = batches.retry_chosen(visible, body.runs or [], actor)
        else:
            batch = batches.retry_matching(visible.filter(**body.matching.model_dump(exclude_unset=True)), actor)
        refused = [{"run": run_id, "reason": reason} for run_id, reason in batch.refused.items()]
        one_of_them = Run.objects.filter(id__in=[*batch.retried, *batch.refused]).first()
        return one_of_them, answer({"retried": batch.retried, "refused": refused, "remaining": batch.remaining})

    return replaying.once_unlocked(request, retry)


def _created(request: Call, run: Run) -> tuple[Run, HttpResponse]:
    response = answer(runs.describe(request, run), 201)
    response["Location"] = reverse("api:get_run", args=[run.id])
    return run, response
