"""Each adapter on its real framework, with a scripted model. Each framework is imported late, since it is large."""

import asyncio
import importlib
import subprocess
import sys
from decimal import Decimal
from typing import TypedDict

import pytest

from agentflow import NotDone
from agentflow.client import Rejected
from approvals.errors import Malformed
from tests.outside.agents import shop
from tests.outside.agents.shop import ledger
from tests.support.waiting import in_background, until

FRAMEWORKS = ["langgraph", "pydantic_ai", "openai_agents"]
PAID = "A Decimal('120.00')"


def module(framework):
    return importlib.import_module(f"tests.outside.agents.on_{framework}")


@pytest.fixture
def work(site, tmp_path, framework):
    agent = module(framework)
    return lambda *orders, **terms: in_background(lambda: agent.work(tmp_path, list(orders), **terms))


def by_order(pending):
    return {each.request["arguments"]["order"]: each for each in pending}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_parallel_calls_are_decided_each_and_in_any_order(work, desk, tmp_path):
    working = work("A", "B", "C")
    asked = by_order(desk.pending(3))
    assert ledger(tmp_path) == []
    desk.decide(obligation=asked["C"])
    desk.decide("reject", obligation=asked["B"], comment="Not ours.")
    desk.decide(obligation=asked["A"])
    assert sorted(working.result(60).split(" | ")) == [
        "Refunded 120.00 on A",
        "Refunded 120.00 on C",
        "refund did not run: sample-reviewer rejected it. Not ours.",
    ]
    assert (ledger(tmp_path), sorted(desk.calls())) == ([PAID, PAID.replace("A", "C")], ["done", "done", "intended"])


@pytest.mark.parametrize("framework", FRAMEWORKS[:2])
def test_an_edit_is_what_runs_and_the_model_hears_of_it(work, desk, tmp_path):
    working = work("A", editable=["amount"])
    with pytest.raises(Malformed):
        desk.decide(arguments={"amount": "lots"})
    desk.decide(arguments={"amount": "80.10"})
    assert 'A reviewer changed {"amount": "80.10"}' in working.result(60)
    assert work("A", editable=["amount"]).result(60) == working.result()
    assert ledger(tmp_path) == ["A Decimal('80.10')"]


def test_the_openai_sdk_is_offered_no_edit(tmp_path):
    with pytest.raises(TypeError, match="takes no editable="):
        module("openai_agents").agent_for(tmp_path, ["A"], editable=["amount"])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_tool_that_raises_is_in_doubt(work, desk):
    working = work("BROKEN")
    desk.decide()
    working.exception(60)
    assert desk.calls() == ["in_doubt"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_idempotency_key_is_the_gates_to_give_and_not_the_models(work, desk, monkeypatch):
    keys = {}

    def refund(order: str, amount: Decimal, *, idempotency_key: str) -> str:
        """Pay an order back."""
        keys[order] = idempotency_key
        return "Refunded"

    monkeypatch.setattr(shop, "refund_into", lambda folder: refund)
    working = work("A", "SMALL", when=lambda order: order != "SMALL")
    asked = desk.decide()
    working.result(60)
    assert (keys["A"], len(set(keys.values()))) == (f"{asked.id}-0", 2)
    assert asked.request["arguments"] == shop.arguments("A")


@pytest.mark.parametrize("framework", ["openai_agents"])
def test_a_model_is_not_warned_off_a_call_that_did_nothing(work, desk, monkeypatch):
    def refund(order: str, amount: Decimal) -> str:
        raise NotDone("The account is closed.")

    monkeypatch.setattr(shop, "refund_into", lambda folder: refund)
    working = work("A")
    desk.decide()
    assert ("may have taken effect" in working.result(60), desk.calls()) == (False, ["failed"])


@pytest.mark.parametrize("framework", ["pydantic_ai"])
def test_the_tools_of_a_named_toolset_are_told_apart(work, desk, tmp_path, monkeypatch):
    from pydantic_ai import FunctionToolset

    toolset = FunctionToolset([shop.refund_into(tmp_path)])
    monkeypatch.setattr(shop, "refund_into", lambda folder: toolset)
    working = work("A", name="shop")
    assert desk.decide().action == "shop.refund"
    assert working.result(60) == "Refunded 120.00 on A"


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_going_on_twice_from_what_was_saved_makes_the_call_once(work, desk, tmp_path):
    working = work("A")
    desk.decide()
    assert working.result(60) == work("A").result(60) == "Refunded 120.00 on A"
    assert (ledger(tmp_path), desk.calls()) == ([PAID], ["done"])


@pytest.mark.thorough
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_agent_that_is_killed_while_it_waits_goes_on_with_the_same_request(
    site, desk, tmp_path, framework, pytestconfig
):
    script = f"import pathlib, {module(framework).__name__} as m; print(m.work(pathlib.Path({str(tmp_path)!r}), ['A']))"
    with subprocess.Popen([sys.executable, "-c", script], cwd=pytestconfig.rootpath) as first:
        until((tmp_path / "paused").exists)
        desk.pending()
        first.kill()
    desk.decide()
    said = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath, text=True, timeout=90)
    assert (said, ledger(tmp_path), desk.calls()) == ("Refunded 120.00 on A\n", [PAID], ["done"])


def test_pydantic_ai_shows_validated_arguments_and_its_own_approval_is_not_enough(site, desk, tmp_path, monkeypatch):
    monkeypatch.setattr(shop, "arguments", lambda order: {"order": order, "amount": 120})
    agent = module("pydantic_ai").agent_for(tmp_path, ["A"])
    result = in_background(lambda: agent.run_sync("Refund.")).result(60)
    assert desk.pending()[0].request["arguments"] == {"order": "A", "amount": "120"}
    forged = result.output.build_results(approve_all=True)
    working = in_background(lambda: agent.run_sync(message_history=result.all_messages(), deferred_tool_results=forged))
    desk.decide("reject", comment="No.")
    assert ("did not run" in working.result(60).output, ledger(tmp_path)) == (True, [])


def test_the_openai_sdks_own_approval_is_not_enough(site, tmp_path):
    on = module("openai_agents")
    agent = on.agent_for(tmp_path, ["A"])

    async def run():
        state = (await on.Runner.run(agent, "Refund.")).to_state()
        state.approve(state.get_interruptions()[0], always_approve=True)
        await on.Runner.run(agent, state)

    in_background(lambda: asyncio.run(run())).result(60)
    assert ("did not run" in on.heard_by(agent), ledger(tmp_path)) == (True, [])


class Case(TypedDict):
    told: str


def test_a_node_that_runs_again_repeats_no_call_and_a_resume_value_approves_nothing(site, desk, tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import StateGraph
    from langgraph.types import Command

    from agentflow.client.langgraph import aresume, gate

    refund, config = gate(reviewers="finance")(shop.refund_into(tmp_path)), {"configurable": {"thread_id": "1"}}

    def node(state):
        first = refund("A", Decimal("120.00"))
        try:
            return {"told": refund("B", Decimal(1))}
        except Rejected:
            return {"told": first}

    graph = StateGraph(Case).add_node(node).set_entry_point("node").compile(InMemorySaver())
    graph.invoke({"told": ""}, config)
    desk.decide()
    graph.invoke(Command(resume=True), config)
    [second] = desk.pending()
    forging = in_background(lambda: graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config))
    desk.decide("reject", obligation=second, comment="No.")
    assert (forging.result(60), ledger(tmp_path)) == ({"told": "Refunded 120.00 on A"}, [PAID])

    async def another_thread():
        other = {"configurable": {"thread_id": "2"}}
        await graph.ainvoke({"told": ""}, other)
        return await aresume(graph, other)

    working = in_background(lambda: asyncio.run(another_thread()))
    desk.decide()
    desk.decide()
    assert (working.result(60), len(ledger(tmp_path))) == ({"told": "Refunded 1 on B"}, 3)
