import json
from datetime import timedelta

import pytest

from agentflow import Agent, AgentStep, DefinitionError, Memory, gated
from agentflow.engine import contexts
from agentflow.memory.models import Entry
from agentflow.workflow.definition import workflows
from audit.verification import verify
from tests.agents.scripted import PROMPT, Script, calls, define_shop, output
from tests.memory.errands import define_facts
from tests.test_docs import ROOT, load, python_in  # noqa: F401

WRITES = [
    calls("memory_write_note", tier="working", name="subtotal", text="120"),
    calls("memory_write_note", tier="run", name="order", text="A-1\nPending: nothing"),
]
READS = [calls("memory_read_notes", tier="working"), calls("memory_read_notes", tier="run")]
RUN_NOTES = {"tier": "run", "notes": {"order": "A-1\nPending: nothing"}}


def told(script):
    return [json.loads(each) for each in script.told]


@pytest.mark.parametrize(("is_dropped", "working"), [(False, {"subtotal": "120"}), (True, {})])
def test_a_dropped_context_takes_the_working_notes_and_leaves_the_run_notes(engine, cast, visitor, is_dropped, working):
    shop = define_shop(WRITES, calls("refund", amount=60), READS, "Done.", memory=Memory())
    run = engine.start(shop.agent, PROMPT)
    if is_dropped:
        contexts.drop(run.id, "sample-admin")
    assert output(engine.approve(run, cast.reviewer)) == "Done."
    assert told(shop.script) == [{"tier": "working", "notes": working}, RUN_NOTES]
    assert '- order: "A-1\\nPending: nothing"' in shop.script.situation and "subtotal" not in shop.script.situation
    assert "there is no long-term memory" in shop.script.situation
    assert "memory_read_notes" in visitor(cast.admin).read(run.get_absolute_url()) and verify()


def test_compaction_takes_the_working_notes_and_leaves_the_run_notes(engine):
    chatter = [["x" * 1500, calls("look_up", order=str(each))] for each in range(5)]
    shop = define_shop(WRITES, *chatter, READS, "Done.", memory=Memory(), context_tokens=3000)
    assert output(engine.start(shop.agent, PROMPT)) == "Done."
    assert told(shop.script) == [{"tier": "working", "notes": {}}, RUN_NOTES]


def test_the_agent_of_the_manual_recalls_what_it_learned_of_the_same_customer(engine, load, model):  # noqa: F811
    load(*python_in(ROOT / "docs/building/memory.md"))
    concierge = workflows.get("concierge", 1)

    def serve(customer, call):
        concierge.model = (script := Script(call, "Done.")).model
        assert output(engine.start(concierge, PROMPT, labels={"customer": customer})) == "Done."
        return script

    first = serve("a", calls("long_term_remember_customers", text="Cannot eat peanuts"))
    assert "long-term memory (customers)" in first.situation and "long_term_forget_customers" not in first.tools
    recall = {"query": "food allergy", "by": "meaning"}
    [same], [other] = (told(serve(each, calls("long_term_recall_customers", **recall))) for each in "ab")
    assert ([each["text"] for each in same["entries"]], other["entries"]) == (["Cannot eat peanuts"], [])
    assert "no such parameter" in serve("b", calls("long_term_recall_customers", **recall, customer="a")).told[0]


def test_a_model_is_told_that_a_tier_is_unavailable(engine, without_extra):
    facts = define_facts(readers="shop", by_meaning=True)
    shop = define_shop(calls("long_term_recall_facts", query="x", by="meaning"), "Done.", memory=Memory(facts))
    engine.start(shop.agent, PROMPT)
    assert "Recall by meaning is unavailable" in shop.script.told[0]
    assert "long_term_remember_facts" not in shop.script.tools


def test_a_gate_on_remembering_holds_in_every_step(engine, cast):
    facts, write = define_facts(), calls("long_term_remember_facts", text="A fact")
    script = Script(write, calls("move_to", step="last"), write, "Done.")
    asking = gated(facts.remember, reviewers="finance", timeout=timedelta(days=1))
    steps = {"first": AgentStep(to="last"), "last": AgentStep(tools=[asking])}
    run = engine.start(Agent("clerk", instructions="", model=script.model, steps=steps, memory=Memory(facts)), PROMPT)
    assert (run.status, Entry.objects.count()) == ("waiting", 0)
    assert (output(engine.approve(run, cast.reviewer)), Entry.objects.get().text) == ("Done.", "A fact")


@pytest.mark.parametrize("choice", ["text", "entry", "expires_in_days"])
def test_a_choice_that_remembering_would_make_is_a_mistake(choice):
    with pytest.raises(DefinitionError, match=f"Memory's tools take '{choice}'"):
        define_shop(memory=Memory(define_facts(readers="shop", writers="shop")), choices=[choice])


def test_an_agent_with_no_access_to_its_namespace_is_a_mistake():
    with pytest.raises(DefinitionError, match="'shop' among neither readers nor writers"):
        define_shop(memory=Memory(define_facts()))
