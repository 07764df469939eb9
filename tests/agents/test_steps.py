from datetime import timedelta
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from agentflow import Agent, AgentStep, DefinitionError, NotDone, People, action, gated, ungated
from agentflow.engine import contexts, signals
from agentflow.engine.repairs import retrying
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import workflows
from tests.agents.scripted import PROMPT, Script, blocks, calls, define_shop, outcomes, output, stored
from tests.support.driving import Crash

DAY = timedelta(days=1)
FINANCE = People("finance", timeout=DAY)


class Hire(BaseModel):
    account: str | None = None


class Verdict(BaseModel):
    fit: bool


def define_onboarding(*replies, crashes=(), **options):
    ran, script, crashes = [], Script(*replies), list(crashes)

    @action
    def welcome() -> str:
        ran.append("welcome")
        return "sent"

    @action
    def provision() -> str:
        ran.append("provision")
        return "account-7"

    def keep(data, result):
        data.account = result
        if crashes:
            raise crashes.pop()

    steps = {
        "start": AgentStep("Welcome them.", tools=[ungated(welcome, then="signing")], to="withdrawn"),
        "signing": AgentStep(wait_for={"signed": "it"}, timeout=30 * DAY, timed_out="withdrawn"),
        "it": AgentStep(tools=[gated(provision, **FINANCE.terms, then="ready", update=keep)]),
        "ready": AgentStep(),
        "withdrawn": AgentStep(),
    }
    agent = Agent("enrolment", instructions="Onboard.", data=Hire, steps=steps, model=script.model, **options)
    agent.check()
    return SimpleNamespace(agent=agent, script=script, ran=ran)


def signed(engine, flow):
    run = engine.start(flow.agent, PROMPT)
    signals.send(run.id, "signed", {"document": "D-1"}, "sample-webhook")
    return engine.work(run)


def test_tools_and_signals_take_an_agent_through_its_steps(engine, cast):
    flow = define_onboarding(calls("welcome"), calls("provision"), "Ready.")
    run = engine.after(engine.start(flow.agent, PROMPT), days=20)
    assert (run.status, run.step, len(flow.script.seen)) == ("waiting", "signing", 1)
    assert flow.script.offered.instructions.startswith("Onboard.\n\nWelcome them.")
    assert (
        "Your step: start\nIt leads to: withdrawn (by move_to), signing (once welcome is done)" in flow.script.situation
    )
    assert flow.script.tools == ["welcome", "move_to"]

    signals.send(run.id, "signed", {"document": "D-1"}, "sample-webhook")
    assert (engine.work(run).step, flow.script.tools) == ("it.call", ["provision"])
    assert 'The signal signed came, with {"document": "D-1"}' in flow.script.situation
    run = engine.approve(run, cast.reviewer)
    assert (output(run), run.step) == ("Ready.", "ready.call")
    for line in ('State: {"account": "account-7"}', '- welcome(): "sent"', '- provision(), approved: "account-7"'):
        assert line in flow.script.situation


@pytest.mark.parametrize(
    ("attempt", "told"),
    [
        (calls("provision"), "provision is not a tool of the step start. The tools are: welcome, move_to."),
        (calls("move_to", step="ready"), "From start, you can move to: withdrawn."),
        (calls("move_to", step="signing"), "From start, you can move to: withdrawn."),
        ("They are onboarded.", "You cannot finish in the step start."),
    ],
)
def test_a_model_cannot_leave_the_declared_ways(engine, attempt, told):
    flow = define_onboarding(attempt, attempt, attempt)
    run = engine.start(flow.agent, PROMPT)
    assert (run.status, run.step, flow.ran, engine.pending(run)) == ("failed", "start", [], [])
    assert flow.script.told[0].endswith(told)


def test_calls_after_a_move_are_judged_by_the_new_step(engine):
    flow = define_onboarding([calls("move_to", step="withdrawn"), calls("welcome")], "Withdrawn.")
    assert (outcomes(engine.start(flow.agent, PROMPT)), flow.ran) == (["done", "refused"], [])


def test_a_second_gated_call_is_not_asked_for_ahead_of_a_change_of_step(engine, cast):
    flow = define_onboarding(calls("welcome"), [calls("provision")] * 2, "Ready.")
    assert outcomes(engine.approve(signed(engine, flow), cast.reviewer)) == ["done", "done", "refused"]


def test_a_rejected_call_advances_nothing(engine, cast):
    flow = define_onboarding(calls("welcome"), calls("provision"), RuntimeError())
    run = signed(engine, flow)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="No laptop.")
    run = engine.work(run)
    assert (run.step, run.read_state().value["data"]) == ("it", {"account": None})
    assert 'Turned down:\n- provision(): "A reviewer rejected' in flow.script.situation


def test_a_result_the_state_and_the_step_commit_together_or_not_at_all(engine, cast):
    flow = define_onboarding(calls("welcome"), calls("provision"), "Ready.", crashes=[Crash()])
    run = engine.approve(signed(engine, flow), cast.reviewer)
    assert (run.step, run.read_state().value["data"], outcomes(run)) == ("it.record", {"account": None}, ["done"])
    run = engine.after(run, minutes=1)
    assert (run.read_state().value["data"], outcomes(run)) == ({"account": "account-7"}, ["done", "done"])
    assert flow.ran == ["welcome", "provision"]


def test_a_wait_that_times_out_takes_its_way(engine):
    flow = define_onboarding(calls("welcome"), "They never signed.")
    assert engine.after(engine.start(flow.agent, PROMPT), days=30).step == "withdrawn.call"
    assert flow.script.told[-1] == "The wait ended, and no signal had come."


def test_with_the_context_dropped_at_every_wait_the_run_still_ends_rightly(engine, cast):
    def by_the_situation(messages, info):
        assert messages[0].parts[0].content == PROMPT["prompt"]
        offered = [tool.name for tool in info.function_tools]
        return calls(offered[0]) if offered else "Ready."

    flow = define_onboarding(*[by_the_situation] * 3)
    run = engine.start(flow.agent, PROMPT)
    contexts.drop(run.id, "sample-admin")
    signals.send(run.id, "signed", None, "sample-webhook")
    contexts.drop(engine.work(run).id, "sample-admin")
    assert not run.messages.exists()
    run = engine.approve(run, cast.reviewer)
    assert (output(run), flow.ran) == ("Ready.", ["welcome", "provision"])
    assert run.read_state().value["data"] == {"account": "account-7"}


def test_only_the_declared_ways_are_drawn():
    outline = define_onboarding().agent.outline()
    assert (outline["begin"], outline["start"], outline["ready"]) == (["start"], ["withdrawn", "signing"], [])


def test_a_write_is_skipped_after_an_ungated_write_that_failed(engine):
    @action
    def pay():
        raise NotDone("No funds.")

    @action
    def confirm(): ...

    shop = define_shop([calls("pay"), calls("confirm")], "Sorry.", tools=[ungated(pay), ungated(confirm)])
    assert outcomes(engine.start(shop.agent, PROMPT)) == ["failed", "skipped"]


def test_a_renamed_step_is_migrated_with_its_parts():
    agent = Agent("renamed", instructions="", steps={"new": AgentStep()}, version=2)
    agent.migrate_from(1, steps={"old": "new"})
    agent.check()
    assert [agent.route_from(1).step(each) for each in ("old", "old.record")] == ["new", "new.record"]


def test_a_model_call_that_waits_out_a_deploy_is_made(engine):
    shop = define_shop(RuntimeError())
    run = engine.start(shop.agent, PROMPT)
    del workflows.entries["shop", 1], actions.entries["shop.model", 1]
    define_shop("Done.", version=2).agent.migrate_from(1)
    assert output(engine.after(run, hours=1)) == "Done."


def test_a_plan_is_state_and_can_be_revised(engine):
    first, second = ({"what": "Refund", "tool": "refund", "done": done} for done in (False, True))
    shop = define_shop(
        calls("set_plan", items=[first]), calls("set_plan", items=[second, {"what": "Apologise"}]), "Ok", planning=True
    )
    run = engine.start(shop.agent, PROMPT)
    assert [each["what"] for each in run.read_state().value["plan"]] == ["Refund", "Apologise"]
    assert 'Your plan:\n- [x] "Refund" with "refund"\n- [ ] "Apologise"' in shop.script.situation


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (calls("look_up", order="none"), "the same call to look_up, which failed each time"),
        (calls("refund", amount="lots"), "the same invalid call to refund"),
    ],
)
def test_an_agent_that_repeats_a_failing_call_is_stopped(engine, call, why):
    other = calls("look_up", order="A-1")
    shop = define_shop(call, other, call, "I give up.", max_repeats=2)
    run = engine.start(shop.agent, PROMPT)
    assert why in run.ending["message"]
    retrying.retry(run.id, "sample-operator")
    assert output(engine.work(run)) == "I give up."


def test_different_mistakes_do_not_stop_an_agent(engine):
    shop = define_shop(*(calls("refund", amount=each) for each in "abcd"), "Done.")
    assert output(engine.start(shop.agent, PROMPT)) == "Done."


def test_an_agent_asks_a_person_and_keeps_the_answer_without_its_context(engine, cast):
    ask = calls("ask_person", question="Which order?")
    shop = define_shop(ask, ask, "Done.", questions=FINANCE)
    run = engine.start(shop.agent, PROMPT)
    [asked] = engine.pending(run)
    assert (asked.title, blocks(asked, "reasoning")[0]["text"]) == ("shop has a question", "Which order?")
    engine.decide(asked, cast.reviewer, "answer", answer={"answer": "A-1"})
    contexts.drop(engine.work(run).id, "sample-admin")
    assert output(engine.after(run, days=1)) == "Done."
    assert '- The question was "Which order?" A person answered: "A-1"' in shop.script.situation
    assert shop.script.told[-1] == "What came of your call to ask_person: Nobody answered in time."


def test_a_choice_that_a_person_refuses_is_not_accepted(engine, cast):
    ask = calls("ask_person", question="This one?", confirm={"order": "A-1"})
    shop = define_shop(
        calls("ask_person", question="?", confirm={"x": 1}), ask, "Ok", questions=FINANCE, choices="order"
    )
    run = engine.start(shop.agent, PROMPT)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="No.")
    run = engine.work(run)
    assert (outcomes(run), run.read_state().value["accepted"]) == (["invalid", "rejected"], {})


def assessed(tool, confidence, **arguments):
    return calls(tool, **arguments, agent_reasoning="It fits.", agent_confidence=confidence)


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (assessed("send_receipt", 0.7), "completed"),
        (assessed("send_receipt", 1), "completed"),
        (assessed("send_receipt", 0.69), "waiting"),
        (assessed("send_receipt", 95), "waiting"),
        (assessed("send_receipt", True), "waiting"),
        (calls("send_receipt"), "waiting"),
        (assessed("refund", 0.1, amount=1), "waiting"),
    ],
)
def test_a_write_of_which_the_model_is_unsure_waits_for_a_person(engine, call, status):
    shop = define_shop(call, "Done.", unsure=FINANCE, gate={"when": lambda: False, "by_rule": True})
    run = engine.start(shop.agent, PROMPT)
    assert (run.status, len(shop.ran)) == (status, status == "completed")
    assert not any(each.request["by_rule"] for each in engine.pending(run))


def test_an_unsure_result_needs_approval_and_so_does_a_surer_one_after_a_rejection(engine, cast):
    replies = assessed("final_result", 0.4, fit=True), assessed("final_result", 0.99, fit=False)
    shop = define_shop(*replies, unsure=FINANCE, output=Verdict)
    run = engine.start(shop.agent, PROMPT)
    [asked] = engine.pending(run)
    assert [(each["text"], each["confidence"]) for each in blocks(asked, "reasoning")] == [("It fits.", 0.4)]
    assert "agent_confidence" in shop.script.offered.output_tools[0].parameters_json_schema["required"]
    assert run.read_state().value["output"] is None

    engine.decide(asked, cast.reviewer, "reject", comment="It does not.")
    run = engine.approve(engine.work(run), cast.reviewer)
    state = run.read_state().value
    assert (output(run), state["confidence"], state["reasoning"]) == ({"fit": False}, 0.99, "It fits.")
    assert "It does not." in next(iter(stored(run, "tool").values()))["text"]


def test_a_conversation_cannot_be_ended_where_the_agent_may_not_finish(engine):
    flow = define_onboarding("Hello.", calls("move_to", step="withdrawn"), "Bye.", conversation=DAY)
    run = engine.after(engine.start(flow.agent, PROMPT), days=1)
    assert (output(run), run.step) == ("Bye.", "withdrawn.call")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda pay: {"steps": {"a": AgentStep(to="b")}}, "'a' leads to 'b', which is not a step"),
        (lambda pay: {"steps": {"a": AgentStep(), "b": AgentStep()}}, "'b' is unreachable"),
        (lambda pay: {"steps": {"a": AgentStep(to="a")}}, "could never finish"),
        (lambda pay: {"steps": {"a.b": AgentStep()}}, "a name with no '.'"),
        (lambda pay: {"steps": {"a": "Do it."}}, "takes an AgentStep"),
        (lambda pay: {"steps": {"a": AgentStep(wait_for={"go": "a"}, to="a")}}, "calls no model"),
        (lambda pay: {"tools": [ungated(pay, then="b")]}, "then='b', which is not one of"),
        (lambda pay: {"tools": [ungated(pay, update=lambda data, result: None)]}, "needs the agent to have data="),
        (lambda pay: {"tools": [ungated(pay, update=lambda data: None)]}, "two arguments"),
        (lambda pay: {"steps": ["a", "b"]}, "steps= takes a dict"),
        (lambda pay: {"tools": ungated(pay)}, "tools= takes a list"),
        (lambda pay: {"fallback": [5]}, "fallback= takes a model's name"),
        (lambda pay: {"context_tokens": 10}, "at least 1000"),
        (lambda pay: {"compaction": "none"}, "compaction= must be"),
        (lambda pay: {"min_confidence": 70}, "min_confidence= must be"),
    ],
)
def test_a_mistake_in_a_definition_is_named(options, message):
    @action
    def pay(): ...

    with pytest.raises(DefinitionError, match=message):
        Agent("mistaken", instructions="", **options(pay))
