"""The routes for an outside agent, which makes its calls itself."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal

from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse
from ninja import Router
from pydantic import BaseModel, Field, StrictBool

from agentflow.accounts.scopes import Scope
from agentflow.interfaces.callbacks import subscribing
from agentflow.interfaces.representations import describe_obligation, describe_redemption
from agentflow.interfaces.rest import naming, obligations, replaying
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.schemas import ObligationOut, RedemptionOut
from agentflow.interfaces.rest.steering import Nothing
from agentflow.interfaces.rest.wire import Fields, answer
from agentflow.outside import asking, passing, redeeming, reporting
from agentflow.outside.terms import ActionName, Arguments, Seconds, Terms
from approvals.models import Obligation

router = Router(tags=["Outside agents"])

_ASKS = BearerToken(Scope.ASK)
_ERRORS = documented(404, 409, 410, 413, 415)


class CallbackIn(Fields):
    url: str = Field(description="An admin must have allowed it.")
    secret: str = Field(
        description="Signs the message, as in Standard Webhooks: `whsec_` and 24 to 64 bytes in base64."
    )


class AskIn(Terms):
    callback: CallbackIn | None = Field(None, description="Where to say that the obligation has been settled.")


class RedeemIn(Fields):
    report_within_seconds: Seconds = Field(
        redeeming.REPORT_WITHIN.total_seconds(), description="With no outcome by then, the call is in doubt."
    )


class OutcomeIn(Fields):
    outcome: reporting.Outcome = Field(description="`unknown` puts the call in doubt, for an operator to settle.")
    result: Any = None
    message: str = Field("", max_length=10_000)


class CallIn(Fields):
    action: ActionName
    arguments: Arguments = Field(default_factory=dict)
    labels: dict[str, str] = {}
    refused: StrictBool = Field(False, description="The agent has refused the call itself, and only tells of it.")


class VerdictOut(BaseModel):
    verdict: Literal["pass", "ask", "refuse"] = Field(description="`ask`: a rule requires an approval.")
    reason: str


# One path belongs to one router.
@obligations.router.post(
    "/obligations", auth=_ASKS, tags=router.tags, response={200: ObligationOut, 201: ObligationOut, **_ERRORS}
)
def ask(request: Call, body: AskIn) -> HttpResponse:
    """201 with a new free-standing obligation, or 200 with the one that already has this `key`."""
    prepared = asking.prepare(request.auth, body)
    target = body.callback and subscribing.webhook(body.callback.url, body.callback.secret)

    @transaction.atomic
    def open_it() -> tuple[Obligation, HttpResponse]:
        obligation, is_new = asking.ask(prepared)
        if target:
            subscribing.to_obligation(obligation, target)
        response = answer(describe_obligation(obligation), 201 if is_new else 200)
        response["Location"] = reverse("api:get_obligation", args=[obligation.id])
        return obligation, response

    return replaying.once(request, open_it)


@router.post("/obligations/{id}/redeem", auth=_ASKS, response={200: RedemptionOut, **_ERRORS, **documented(423)})
def redeem(request: Call, id: str, body: RedeemIn | None = None) -> HttpResponse:
    """Gives the approved arguments, once: after that 409, but for the same `Idempotency-Key`. 423 under a stop."""
    found = redeeming.find_own(request.auth, naming.as_id(id))
    within = timedelta(seconds=body.report_within_seconds) if body else redeeming.REPORT_WITHIN
    redeeming.look_for_a_restore()
    response = replaying.once(request, lambda: (found, answer(describe_redemption(redeeming.redeem(found, within)))))
    redeeming.tell_the_witness(found.id)
    return response


@router.post("/obligations/{id}/outcome", auth=_ASKS, response={200: ObligationOut, **_ERRORS})
def report_outcome(request: Call, id: str, body: OutcomeIn) -> HttpResponse:
    """What the redeemed call did. The same outcome again changes nothing, and another is a 409."""
    return _act(request, id, lambda found: reporting.report(found, body.outcome, body.result, body.message))


@router.post("/obligations/{id}/withdraw", auth=_ASKS, response={200: ObligationOut, **_ERRORS})
def withdraw(request: Call, id: str, body: Nothing | None = None) -> HttpResponse:
    """Takes back a pending request, or gives up an approval that has not been redeemed."""
    return _act(request, id, lambda found: redeeming.withdraw(found, request.auth.username))


@router.post("/obligations/{id}/close", auth=_ASKS, response={200: ObligationOut, **_ERRORS})
def close(request: Call, id: str, body: Nothing | None = None) -> HttpResponse:
    """Frees a reusable key, once the agent has learnt of a rejection, or of what an operator found."""
    return _act(request, id, reporting.close)


@router.post("/calls", auth=_ASKS, response={200: VerdictOut, **documented(413, 415)})
def announce_call(request: Call, body: CallIn) -> HttpResponse:
    """Before a call that the agent would make unasked. Rules and the stop switch have their say, and history has it."""
    verdict = passing.judge(request.auth, body.action, body.arguments, body.labels, refused=body.refused)
    return answer({"verdict": verdict.then, "reason": verdict.reason})


def _act(request: Call, name: str, service: Callable[[Obligation], Obligation]) -> HttpResponse:
    found = redeeming.find_own(request.auth, naming.as_id(name))
    return replaying.once(request, lambda: (found, answer(describe_obligation(service(found)))))
