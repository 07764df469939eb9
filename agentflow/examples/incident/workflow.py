"""The steps of `incident`. Only this workflow holds the credential to roll back, and it always asks first."""

import json
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, Field

from agentflow import (
    Alert,
    Check,
    Context,
    Evidence,
    Move,
    Reasoning,
    Table,
    Wording,
    Workflow,
    ask,
    done,
    fail,
    perform,
    spawn,
)

from ..sandbox.deployments import Deployment
from ..sandbox.records import App
from .actions import DEPLOYMENTS, ROLLBACK, list_deployments, roll_back_deployment
from .agents import Assessment, Finding, coder, operations


class Incident(BaseModel):
    app: App = Field(title="Application", description="In the demo, sample-shop.")
    alert: str = Field("Many requests fail.", max_length=2000, description="What was noticed.")
    finding: Finding | None = None
    assessment: Assessment | None = None
    claims: list[Reasoning] = []


incident = Workflow(
    "incident",
    state=Incident,
    start="investigate",
    signals={"deployed": Any},
    credentials=[DEPLOYMENTS, ROLLBACK],
    title=lambda state: f"Incident in {state.app}",
    description="Has two agents look into an outage, and asks whoever is on call before it rolls back.",
)


@incident.step(to=["assess"])
def investigate(state: Incident, ctx: Context) -> Move:
    return spawn(coder, {"prompt": json.dumps({"app": state.app, "alert": state.alert})}, then="assess")


@incident.step(to=["verify"])
def assess(state: Incident, ctx: Context) -> Move:
    finding = ctx.result.output
    state.finding = finding
    state.claims = [Reasoning(f"In the code: {finding.explanation}", by=ctx.result.by)]
    return spawn(operations, {"prompt": json.dumps({"app": state.app, **finding.model_dump()})}, then="verify")


@incident.step(to=["authorise"])
def verify(state: Incident, ctx: Context) -> Move:
    """The reviewer gets the deployments from the platform, and not from an agent's account of them."""
    state.assessment = ctx.result.output
    state.claims.append(Reasoning(f"In the deployments: {ctx.result.output.explanation}", by=ctx.result.by))
    return perform(list_deployments.call(state.app), then="authorise")


@incident.step(to=["rolled_back", "left_alone", "investigate"])
def authorise(state: Incident, ctx: Context) -> Move:
    assert state.assessment is not None
    deployments = ctx.result
    live, target = state.assessment.live, state.assessment.target
    if not deployments:
        return fail(f"The platform knows no application {state.app}.")
    if target is None:
        return done(f"No rollback is proposed. {state.assessment.explanation}")
    if not 1 <= target < live == len(deployments):
        return done(f"Nothing was rolled back: going from {live} to {target} does not fit today's deployments.")
    return ask(
        roll_back_deployment.call(state.app, live, target),
        title=f"Roll {state.app} back from deployment {live} to {target}",
        reviewers="on-call",
        timeout=timedelta(days=1),
        valid_for=timedelta(minutes=15),
        bulk=False,
        evidence=evidence(state, deployments[target - 1], undone=deployments[target:]),
        wording=Wording(
            button="Approve and roll back",
            approved="it is rolled back, unless a newer deploy has landed.",
            rejected="the deployment is left as it is.",
            timed_out="the deployment is left as it is.",
        ),
        approved="rolled_back",
        rejected="left_alone",
        timed_out="left_alone",
        failed="left_alone",
        # If the platform tells of a newer deploy, nobody is left to approve what the precondition would refuse.
        withdrawn_by={"deployed": "investigate"},
    )


def evidence(state: Incident, target: Deployment, undone: list[Deployment]) -> list[Evidence]:
    assert state.finding is not None
    blamed = (state.finding.commit or "")[:7]
    is_undone = any(each.commit == blamed for each in undone)
    rows = [[each.number, each.commit, f"{each.error_rate:.1%}"] for each in [target, *undone]]
    return [
        *(Alert(f"Deployment {each.number} migrated data, which stays so.") for each in undone if each.migrates_data),
        Check(f"The blamed commit is {'' if is_undone else 'not '}one that this takes back.", passed=is_undone),
        *state.claims,
        Table("Deployments", ["No.", "Commit", "Requests that failed"], rows),
    ]


@incident.step()
def rolled_back(state: Incident, ctx: Context) -> Move:
    return done(f"Rolled back, as deployment {ctx.result}.")


@incident.step()
def left_alone(state: Incident, ctx: Context) -> Move:
    if ctx.error:
        stale = "The approval was stale. " if ctx.error.cause in ("precondition", "lapsed") else ""
        return done(f"Nothing was rolled back. {stale}{ctx.error}")
    assert ctx.decision is not None
    return done(f"Nothing was rolled back: the request was {ctx.decision.status}. {ctx.decision.comment}".strip())
