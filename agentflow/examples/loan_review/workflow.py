"""The steps of one application."""

import json
from datetime import timedelta

from agentflow import (
    Agent,
    Call,
    Check,
    Context,
    Facts,
    Move,
    Reasoning,
    Retry,
    Wording,
    Workflow,
    ask,
    done,
    goto,
    perform,
    question,
    release,
    spawn,
)

from ..mail import send_letter
from ..rulebook import configured_model
from . import scorecard
from .actions import check_compliance, is_loan_paid_out, offer_loan, pay_out_loan
from .application import CURRENCY
from .state import SURE_TO_LEND, Documents, Loan, doubts_of, evidence

WEEK = timedelta(days=7)

scorer = Agent(
    "loan-review.score",
    instructions="You get the facts of a loan application, as JSON. Say whether a careful bank would lend, and why.",
    output=scorecard.Score,
    max_turns=3,
    retry=Retry(attempts=3),
    title=lambda state: "Second opinion on an application",
    description="Gives a model's score to loan-review, which starts it when a model is set.",
)

loan = Workflow(
    "loan-review.application",
    state=Loan,
    start="look_up",
    signals={"documents": Documents},
    title=lambda state: f"Application {state.application.identity()}, row {state.row}",
    description="One application of loan-review.",
)


def offer(state: Loan) -> Call:
    asked = state.application
    return offer_loan.call(asked.identity(), asked.applicant(), asked.amount, asked.duration_months)


def letter(state: Loan, text: str) -> Call:
    return send_letter.call(state.application.applicant(), f"Your loan {state.application.identity()}", text)


@loan.step(to=["score"])
def look_up(state: Loan, ctx: Context) -> Move:
    return perform(is_loan_paid_out.call(state.application.identity()), then="score")


@loan.step(to=["compare", "route", "closed"])
def score(state: Loan, ctx: Context) -> Move:
    if ctx.result:
        state.outcome, state.why = "duplicate", "This loan has been paid out already."
        return goto("closed")
    # Later steps fill these, whatever the run's input said.
    state.offered, state.opinion, state.conditions = None, None, []
    state.score = scorecard.score(state.application)
    state.doubts = doubts_of(state.application, state.score)
    if not configured_model():
        return goto("route")
    return spawn(scorer, {"prompt": json.dumps(state.application.facts())}, then="compare", failed="compare")


@loan.step(to=["route"])
def compare(state: Loan, ctx: Context) -> Move:
    """A model can send an application to an officer, and never past one."""
    assert state.score is not None
    if ctx.error:
        state.doubts.append("The model failed to score it.")
        return goto("route")
    theirs = ctx.result.output
    text = " ".join(["Lend." if theirs.lend else "Deny.", *theirs.reasons])
    state.opinion = Reasoning(text, by=ctx.result.by, confidence=theirs.confidence)
    if theirs.lend != state.score.lend or theirs.confidence < SURE_TO_LEND:
        state.doubts.append("The model disagrees with the scorecard, or is unsure.")
    return goto("route")


@loan.step(to=["review", "screen", "deny"])
def route(state: Loan, ctx: Context) -> Move:
    assert state.score is not None
    if state.doubts:
        return goto("review")
    if state.score.lend:
        return perform(offer(state), then="screen", failed="deny")
    state.why = " ".join(state.score.reasons)
    return goto("deny")


@loan.step(to=["screen", "request_documents", "deny"])
def review(state: Loan, ctx: Context) -> Move:
    if ctx.result:  # The documents that an officer sent it back for.
        state.documents.append(ctx.result)
    asked = state.application
    return ask(
        offer(state),
        title=f"Lend {CURRENCY} {asked.amount:,.2f} on application {asked.identity()}",
        reviewers="lending",
        timeout=WEEK,
        valid_for=8 * WEEK,
        editable=["amount"],
        evidence=evidence(state),
        wording=Wording(
            button="Approve and offer the loan",
            approved="the applicant gets an offer. The payout needs a compliance check, and two people in finance.",
            conditional="the offer waits until the applicant has shown that they are met.",
            returned="the applicant is asked for the documents that you name.",
            rejected="the applicant is sent your reasons.",
            timed_out="the applicant is told that it has lapsed.",
        ),
        approved="screen",
        conditional="request_documents",
        returned="request_documents",
        rejected="deny",
        timed_out="deny",
        failed="deny",
    )


@loan.step(to=["await_documents"])
def request_documents(state: Loan, ctx: Context) -> Move:
    """After a request that was sent back, or an approval with conditions."""
    assert ctx.decision is not None
    if ctx.decision.conditions and ctx.decision.arguments:
        state.conditions = ctx.decision.conditions
        state.offered = ctx.decision.arguments["amount"]
    state.wanted = "\n".join([*state.conditions, ctx.decision.comment]).strip()
    text = f"To go on, we need this from you within two weeks:\n{state.wanted}"
    return perform(letter(state, text), then="await_documents")


@loan.step(to=["review", "check_conditions", "deny"])
def await_documents(state: Loan, ctx: Context) -> Move:
    """They come by the form, by a link that an officer sends the applicant, or as the signal `documents`."""
    then = "check_conditions" if state.conditions else "review"
    return question(
        Documents,
        title=f"Documents for application {state.application.identity()}",
        reviewers="lending",
        outsiders=True,
        evidence=[Facts("What we need", {"From you": state.wanted})],
        timeout=2 * WEEK,
        wording=Wording(approved="an officer looks at them.", timed_out="the application lapses."),
        then=then,
        withdrawn_by={"documents": then},
        timed_out="deny",
    )


@loan.step(to=["make_offer", "request_documents", "deny"])
def check_conditions(state: Loan, ctx: Context) -> Move:
    state.documents.append(ctx.result)
    return ask(
        None,
        title=f"Are the conditions of application {state.application.identity()} met?",
        reviewers="lending",
        timeout=WEEK,
        evidence=[Facts("Conditions", {str(n): each for n, each in enumerate(state.conditions, 1)}), *evidence(state)],
        wording=Wording(button="They are met", approved="the offer is made.", returned="the applicant is asked again."),
        approved="make_offer",
        returned="request_documents",
        rejected="deny",
        timed_out="deny",
    )


@loan.step(to=["screen", "deny"])
def make_offer(state: Loan, ctx: Context) -> Move:
    return release(then="screen", failed="deny")


@loan.step(to=["request_payout"])
def screen(state: Loan, ctx: Context) -> Move:
    state.offered = ctx.result
    asked = state.application
    return perform(check_compliance.call(asked.identity(), asked.applicant()), then="request_payout")


@loan.step(to=["paid_out", "deny"])
def request_payout(state: Loan, ctx: Context) -> Move:
    if not ctx.result:
        state.why = "It did not pass our final checks."
        return goto("deny")
    asked = state.application
    amount = f"{CURRENCY} {state.offered:,.2f}"
    account = asked.account or f"sandbox account {asked.identity()}"
    return ask(
        pay_out_loan.call(asked.identity(), asked.applicant(), account, state.offered, CURRENCY),
        title=f"Pay out {amount} on loan {asked.identity()}",
        reviewers="finance",
        quorum=2,
        timeout=WEEK,
        evidence=[
            Check("An officer approved the loan." if state.doubts else "The score was clear, so no officer saw it."),
            *(Check(f"An officer found this met: {each}") for each in state.conditions),
            Check("The compliance check was passed."),
            *evidence(state),
        ],
        wording=Wording(button=f"Approve paying out {amount}", rejected="the applicant is sent your reasons."),
        approved="paid_out",
        rejected="deny",
        timed_out="deny",
        failed="deny",
    )


@loan.step()
def paid_out(state: Loan, ctx: Context) -> Move:
    state.outcome = "paid out"
    return done(f"Paid out {CURRENCY} {state.offered:,.2f}, as {ctx.result}.")


@loan.step(to=["closed"])
def deny(state: Loan, ctx: Context) -> Move:
    if ctx.error and ctx.error.cause == "duplicate":
        state.outcome, state.why = "duplicate", "This application has had its offer already."
        return goto("closed")
    state.outcome = "denied"
    if ctx.error:
        state.why = "We could not carry it out. Please get in touch."
    elif ctx.decision and ctx.decision.status == "rejected":
        state.why = ctx.decision.comment or "An officer has decided against it. Ask us for the reasons."
    elif ctx.decision:
        state.why = "It was not completed in time."
    return perform(letter(state, f"We cannot lend. {state.why}"), then="closed")


@loan.step()
def closed(state: Loan, ctx: Context) -> Move:
    return done(f"{state.outcome.capitalize()}. {state.why}")
