"""One agent with every option, disturbed between any two commits. Its model goes by the situation alone."""

import itertools
import math

import pytest
from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from agentflow import Agent, AgentStep, action, gated, ungated
from agentflow.engine import contexts, controls, scheduler, signals
from agentflow.engine.models import Run, Stand
from agentflow.engine.versions import deploys
from agentflow.engine.worker import holding
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import workflows
from audit.verification import verify
from tests.agents.scripted import calls, output
from tests.agents.test_handoffs import CONFIRM, DAY, FINANCE, HAND_OFF, TASK, Note, plan

SURE = {"agent_reasoning": "It is so.", "agent_confidence": 0.9}

pytestmark = pytest.mark.thorough


class Paid(BaseModel):
    payments: int = 0


def next_reply(told, tools):
    if "Summarise" in told:
        return [TextPart("Much was done.")]
    done = told.partition("\nDone")[2].partition("\nPending")[0]
    if "check" in tools:
        return [TextPart("Checked.") if "check()" in done else calls("check")]
    if "Your step: choosing" in told:
        if 'invoice = "INV-42"' not in told:
            return [CONFIRM]
        if "check()" not in done:
            return [calls("checker", prompt="Check it."), calls("read_file")]
        return [calls("move_to", step="paying"), calls("read_file")]
    if "Your step: paying" in told:
        return [calls("pay", invoice="INV-42", **SURE), calls("read_file")]
    if "First call set_plan" in told:
        return [plan("send")]
    if "hand_off" in tools:
        return [HAND_OFF if "from finance" in told else calls("hand_off", to="finance", reason="Help.")]
    if "send(" in done:
        return [calls("final_result", text="Sent.")]
    return [calls("send", invoice="INV-42")]


def respond(messages, info):
    parts = [part for message in messages for part in message.parts]
    asked, answered = ([p.tool_call_id for p in parts if isinstance(p, k)] for k in (ToolCallPart, ToolReturnPart))
    assert (asked, messages[0].kind, messages[-1].kind) == (answered, "request", "request")
    return ModelResponse(next_reply(info.instructions, [tool.name for tool in info.function_tools]))


def define(ran, version=1):
    @action(read_only=True)
    def read_file() -> str:
        return "A long file. " * 500

    @action
    def check() -> None:
        ran.append("check")

    @action
    def pay(invoice: str) -> None:
        ran.append("pay")

    @action
    def send(invoice: str) -> None:
        ran.append("send")

    def count(data, result):
        data.payments += 1

    common = {"instructions": "", "model": FunctionModel(respond), "version": version}
    checker = Agent("checker", tools=[ungated(check)], owes=[check], **common)
    strong = Agent("strong", tools=[ungated(send)], output=Note, unsure=FINANCE, **common)
    steps = {
        "choosing": AgentStep(tools=[checker], to="paying"),
        "paying": AgentStep(tools=[gated(pay, **FINANCE.terms, then="clearing", update=count)]),
        "clearing": AgentStep(wait_for={"cleared": "sending"}),
        "sending": AgentStep(),
    }
    people = {"questions": FINANCE, "unsure": FINANCE, "conversation": DAY}
    contract = {"choices": ["invoice"], "owes": [pay, send], "handoffs": ["strong", FINANCE], "if_stuck": "strong"}
    context = {"context_tokens": 2200, "compaction": "summary", "max_turns": 100}
    cheap = Agent(
        "cheap", tools=[read_file], steps=steps, data=Paid, output=Note, **common, **people, **contract, **context
    )
    for each in (checker, strong, cheap):
        for older in range(1, version):
            each.migrate_from(older)
        each.check()
    return cheap


def drive(engine, cast, disturb=lambda run: None):
    """Agree to all that is asked, until nothing is left to do."""
    for _ in range(600):
        scheduler.tick()
        if ready := deploys.claimable().order_by("created_at").first():
            disturb(engine.advance(ready))
        elif asked := [each for run in Run.objects.all() for each in engine.pending(run)]:
            if asked[0].kind == "question":
                engine.decide(asked[0], cast.reviewer, "answer", answer={"instructions": "Go on."})
            else:
                engine.decide(asked[0], cast.reviewer)
        else:
            return
    pytest.fail(f"It does not end: {[(r.workflow, r.step, r.stand) for r in Run.objects.all()]}")


def begin(engine, ran):
    run = engine.start(define(ran), TASK, work=False)
    signals.send(run.id, "cleared", None, "sample-webhook")
    return run


def require_right_ending(run, ran):
    assert (output(run), run.read_state().value["data"], ran) == (
        {"text": "Sent."},
        {"payments": 1},
        ["check", "pay", "send"],
    )
    verify()


@pytest.fixture
def one_commit_at_a_time(monkeypatch):
    """But for the commit that starts a call: a worker whose time is up starts none."""
    commit = holding.Hold.commit

    def yielding(hold, change):
        is_starting = hold.run.stand == Stand.CALL and not (hold.effect and hold.effect.in_flight)
        hold._slice_end = math.inf if is_starting else -math.inf
        commit(hold, change)

    monkeypatch.setattr(holding.Hold, "commit", yielding)


@pytest.mark.parametrize("offset", range(13))
@pytest.mark.usefixtures("one_commit_at_a_time")
def test_the_context_can_be_dropped_after_any_commit(engine, cast, offset):
    ran, commits = [], itertools.count(offset)

    def drop(run):
        if next(commits) % 13 == 0 and not run.is_finished and run.messages.exists():
            controls.pause(run.id, "sample-operator")
            contexts.drop(run.id, "sample-admin")
            controls.resume(run.id, "sample-operator")

    run = begin(engine, ran)
    drive(engine, cast, drop)
    require_right_ending(engine.fresh(run), ran)


@pytest.mark.usefixtures("one_commit_at_a_time")
def test_a_new_version_can_be_deployed_after_every_commit(engine, cast):
    ran, versions = [], itertools.count(2)

    def deploy(run):
        version = next(versions)
        for loaded in (workflows.entries, actions.entries):
            for name, old in list(loaded):
                if name.removesuffix(".model") in ("cheap", "strong", "checker"):
                    del loaded[name, old]
        # Every other one only, so that a worker gets further than the migration.
        define(ran, version // 2 + 1)

    run = begin(engine, ran)
    drive(engine, cast, deploy)
    require_right_ending(engine.fresh(run), ran)
