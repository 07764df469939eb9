"""The routes that read obligations and decide them."""

from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import Field

from agentflow.accounts.scopes import Scope
from agentflow.engine import access as run_access
from agentflow.engine.models import Run
from agentflow.interfaces.representations import describe_obligation
from agentflow.interfaces.rest import naming, paging, replaying
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.schemas import ObligationOut, ObligationStatus
from agentflow.interfaces.rest.wire import Fields, Filter, Waiting, answer
from agentflow.live.holding import hold
from approvals import access, deciding, refusals
from approvals.errors import NotVisible
from approvals.models import Choice, Kind, Obligation
from approvals.votes import Vote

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

    decision: Choice = Field(description="One of those that the obligation has `offered`.")
    digest: str = Field(description="The obligation's digest, as it was read.")
    comment: str | None = Field(None, description="A `return` needs one.")
    arguments: dict[str, Any] | None = Field(
        None, description="With `approve`, an edit: they may differ in what is `editable`."
    )
    answer: Any = Field(None, description="An object that fits a question's `schema`, or that of one of the `choices`.")
    conditions: list[str] | None = Field(None, description="With `approve`, if the obligation is `conditional`.")


@router.get("/obligations", auth=BearerToken(Scope.READ_OBLIGATIONS), response={200: ObligationPage, **documented(409)})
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
    obligations = obligations.select_related("keyring", "call").prefetch_related("decisions")
    return paging.of_rows(obligations, ["created_at", "id"], query, describe_obligation, first=Obligation.load_masks)


@router.get(
    "/obligations/{id}", auth=BearerToken(Scope.READ_OBLIGATIONS), response={200: ObligationOut, **documented(404)}
)
def get_obligation(request: Call, id: str, query: Query[Waiting]) -> HttpResponse:
    """With `wait`, the request is held while the obligation is `pending`, and answers 200 either way."""
    obligation = load(request, id)
    response = answer(describe_obligation(obligation, alone=True))
    if query.wait and obligation.is_pending:
        hold(response, obligation.trail_id, query.wait)
    return response


@router.post(
    "/obligations/{id}/decisions",
    auth=BearerToken(Scope.DECIDE),
    response={200: ObligationOut, **documented(404, 409, 410, 413, 415)},
)
def decide(request: Call, id: str, body: DecisionIn) -> HttpResponse:
    """The same decision again changes nothing. 409 if the digest is stale, or the obligation is settled."""
    if (obligation_id := naming.as_id(id)) is None:
        raise NotVisible
    comment, conditions = body.comment or "", body.conditions or ()
    vote = Vote(body.decision.value, body.digest, comment, body.answer, body.arguments, conditions, route="token")

    def record() -> tuple[Obligation, HttpResponse]:
        decided = deciding.cast(prepared)
        return decided, answer(describe_obligation(decided))

    with refusals.recorded(refusals.Attempt(obligation_id, request.auth, vote.route, vote.choice)):
        # Before the transaction, since it runs the author's validators. It also checks access, as a replay would not.
        prepared = deciding.prepare(obligation_id, request.auth, vote)
        return replaying.once(request, record)


def load(request: Call, name: str) -> Obligation:
    if (obligation_id := naming.as_id(name)) and (obligation := access.find(request.auth, obligation_id)):
        return obligation
    raise NotVisible


def _of_run(request: Call, visible: QuerySet[Obligation], name: str, workflow: str | None) -> QuerySet[Obligation]:
    # A reviewer sees no runs, yet may name one that has asked them something.
    is_seen = Exists(run_access.visible_to(request.auth).filter(id=OuterRef("id")))
    has_asked = Exists(visible.filter(owner_id=OuterRef("id")))
    run = naming.run_among(Run.objects.filter(is_seen | has_asked).only("workflow"), name, workflow)
    return visible.filter(owner_id=run.id) if run else visible.none()
