"""The routes that read obligations and decide them."""

from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import Field

from agentflow.engine import access as run_access
from agentflow.engine.models import Run
from agentflow.interfaces.problems import Problem, invalid
from agentflow.interfaces.representations import ObligationOut, ObligationStatus, describe_obligation
from agentflow.interfaces.rest import naming, paging, replaying
from agentflow.interfaces.rest.authentication import Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.wire import Fields, Filter, Waiting, answer
from agentflow.live.holding import hold
from approvals import access, deciding
from approvals.models import Choice, Kind, Obligation

router = Router(tags=["Obligations"])


class ObligationFilters(paging.Paging):
    run: Filter | None = Field(None, description="A run's id, or its key.")
    workflow: Filter | None = None
    status: ObligationStatus | None = None
    kind: Kind | None = None


class ObligationPage(paging.Page):
    items: list[ObligationOut]


class DecisionIn(Fields):
    """One person's answer to the request that they read."""

    decision: Choice = Field(description="`approve` or `reject` for an approval, `answer` for any other kind.")
    digest: str = Field(description="The obligation's digest, as it was read.")
    comment: str | None = None
    arguments: dict[str, Any] | None = Field(None, description="If given, they must equal the obligation's.")
    answer: Any = Field(None, description="That of one of the obligation's `choices`, with a `result` if it happened.")
    conditions: Any = Field(None, description="No request offers conditions, so anything but null is refused.")


@router.get("/obligations", response={200: ObligationPage, **documented(409)})
def list_obligations(request: Call, query: Query[ObligationFilters]) -> HttpResponse:
    """The obligations that the account may see, oldest first."""
    obligations = access.visible_to(request.auth)
    if query.run is not None:
        obligations = _of_run(request, obligations, query.run, query.workflow)
    if query.workflow is not None:
        obligations = obligations.filter(asked_by=query.workflow)
    if query.status is not None:
        obligations = obligations.filter(status=query.status)
    if query.kind is not None:
        obligations = obligations.filter(kind=query.kind)
    obligations = obligations.select_related("keyring").prefetch_related("decisions")
    return paging.of_rows(obligations, ["created_at", "id"], query, describe_obligation)


@router.get("/obligations/{id}", response={200: ObligationOut, **documented(404)})
def get_obligation(request: Call, id: str, query: Query[Waiting]) -> HttpResponse:
    """With `wait`, the request is held while the obligation is `pending`, and answers 200 either way."""
    obligation = _load(request, id)
    response = answer(describe_obligation(obligation))
    if query.wait and obligation.is_pending:
        hold(response, obligation.trail_id, query.wait)
    return response


@router.post("/obligations/{id}/decisions", response={200: ObligationOut, **documented(403, 404, 409, 413, 415)})
def decide(request: Call, id: str, body: DecisionIn) -> HttpResponse:
    """The same decision again changes nothing. 409 if the digest is stale, or the obligation is settled."""
    obligation_id = naming.as_id(id)
    # `decide` checks who may see it. A replay would not get that far.
    if obligation_id is None or replaying.HEADER in request.headers:
        obligation_id = _load(request, id).id
    if body.conditions is not None:
        raise invalid({"conditions": "This request cannot be approved with conditions."})

    def record() -> tuple[Obligation, HttpResponse]:
        decided = deciding.decide(
            obligation_id,
            request.auth,
            body.decision.value,
            body.digest,
            comment=body.comment or "",
            answer=body.answer,
            arguments=body.arguments,
        )
        return decided, answer(describe_obligation(decided))

    # An answer's result goes through the author's validators.
    return (replaying.once_unlocked if body.decision == Choice.ANSWER else replaying.once)(request, record)


def _load(request: Call, name: str) -> Obligation:
    if (obligation_id := naming.as_id(name)) and (obligation := access.find(request.auth, obligation_id)):
        return obligation
    raise Problem(404, "There is no such obligation, or it is not yours to see.")


def _of_run(request: Call, visible: QuerySet[Obligation], name: str, workflow: str | None) -> QuerySet[Obligation]:
    # A reviewer sees no runs, yet may name one that has asked them something.
    is_seen = Exists(run_access.visible_to(request.auth).filter(id=OuterRef("id")))
    has_asked = Exists(visible.filter(owner_id=OuterRef("id")))
    run = naming.run_among(Run.objects.filter(is_seen | has_asked).only("workflow"), name, workflow)
    return visible.filter(owner_id=run.id) if run else visible.none()
