import re
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from agentflow import (
    Agent,
    AgentStep,
    File,
    Memory,
    Namespace,
    NotDone,
    People,
    Workflow,
    action,
    done,
    gated,
    goto,
    perform,
    question,
    roll_back,
    sleep,
    spawn,
    ungated,
    wait_for,
)
from agentflow.engine import controls, signals
from agentflow.engine.repairs import corrections, forks
from agentflow.evals import cases, saving
from agentflow.memory.models import Entry
from tests.agents.scripted import PROMPT, Script, calls, define_shop
from tests.evals.trying import by_turn, failures
from tests.support.refunds import define_refund

DAY = timedelta(days=1)
FINANCE = People("finance", timeout=DAY)


def at_every_event(engine, *runs):
    """The different cases, in order. They are all saved first, since playing one empties the database."""
    runs = [engine.fresh(run) for run in runs]
    return list(dict.fromkeys(saving.save(run, seq) for run in runs for seq in range(1, run.seq + 1)))


def next_moves(saved):
    """Of cases that must each pass."""
    for text in saved:
        assert failures(text) == [], text
    return [f"{move.move} {move.name or ''}".strip() for move in (cases.read(text).expect.next for text in saved)]


def test_an_agent_with_an_approval_passes_from_every_event(engine, cast):
    model = by_turn(calls("look_up", order="A-1"), calls("refund", amount=120.5), calls("send_receipt"), "Refunded.")
    shop = define_shop(model=model)
    run = engine.approve(engine.start(shop.agent, PROMPT), cast.reviewer)
    saved, ran = at_every_event(engine, run), list(shop.ran)

    assert next_moves(saved) == ["call look_up", "ask refund", "call send_receipt", "finish"]
    assert shop.ran == ran
    third = cases.read(saved[2])
    assert [(each.name, each.arguments["amount"], each.approved) for each in third.ledger] == [
        ("refund", Decimal("120.5"), True)
    ]
    assert "decrypted" in saved[0].splitlines()[1]

    shop.agent.model = by_turn(calls("look_up", order="A-1"), calls("refund", amount=999), "Refunded.")
    assert [place for place, _, _ in failures(saved[1])] == ["next", "calls[1]"]


@pytest.mark.thorough
def test_a_case_shows_the_model_what_the_real_run_showed_it(engine, cast):
    turns = [calls("look_up", order="A-1"), calls("refund", amount=120), calls("refund", amount=60), "Half."]
    shop = define_shop(*turns, gate={"editable": ["amount"]})
    run = engine.start(shop.agent, PROMPT)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="Too much.")
    [asked] = engine.pending(engine.work(run))
    engine.decide(asked, cast.reviewer, arguments=asked.request["arguments"] | {"amount": "50"})
    engine.work(run)

    def shown():
        parts = [part for message in shop.script.seen[-1] for part in message.parts]
        return shop.script.offered.instructions, [
            getattr(part, "content", None) or part.args_as_dict() for part in parts
        ]

    real, saved = shown(), at_every_event(engine, run)
    shop.script.replies = [*turns, "Half."]
    assert (failures(saved[0]), failures(saved[-1])) == ([], [])
    assert (shown(), len(shop.script.seen)) == (real, 9)


@pytest.mark.thorough
def test_a_handoff_passes_from_every_event_of_both_runs(engine, cast):
    ran = []

    @action
    def pay(invoice: str, amount: Decimal) -> str:
        return ran.append("pay") or "payment-1"

    @action
    def send_receipt(invoice: str) -> None:
        ran.append("send_receipt")

    tools = [ungated(pay), ungated(send_receipt)]
    plan = calls("set_plan", items=[{"what": "Send it", "tool": "send_receipt"}])
    strong = Agent(
        "strong", instructions="", tools=tools, model=by_turn(plan, calls("send_receipt", invoice="I"), "Sent.")
    )
    model = by_turn(
        calls("ask_person", question="This one?", confirm={"invoice": "I"}),
        calls("pay", invoice="I", amount=120),
        calls("hand_off", to="strong", reason="I cannot write receipts."),
    )
    options = {"handoffs": [strong], "choices": ["invoice"], "owes": [pay, send_receipt], "questions": FINANCE}
    cheap = Agent("cheap", instructions="", tools=tools, model=model, **options)
    run = engine.approve(engine.start(cheap, PROMPT), cast.reviewer)

    assert next_moves(at_every_event(engine, run, run.children.get())) == [
        *["question", "call pay", "handoff strong"],
        *["call send_receipt", "call send_receipt", "finish"],
    ]
    assert ran == ["pay", "send_receipt"]


@pytest.mark.thorough
def test_steps_signals_sub_agents_and_parallel_requests_pass_from_every_event(engine, cast):
    @action
    def book(seat: int) -> str:
        return f"ticket-{seat}"

    @action(read_only=True)
    def search() -> list[int]:
        return [1, 2]

    scout = Agent("scout", instructions="", tools=[search], model=by_turn(calls("search"), "Seats 1 and 2."))
    steps = {
        "find": AgentStep(tools=[scout], to="hold"),
        "hold": AgentStep(wait_for={"go": "buy"}),
        "buy": AgentStep(tools=[gated(book, reviewers="finance", timeout=DAY)]),
    }
    both = [calls("book", seat=1), calls("book", seat=2)]
    model = by_turn(calls("scout", prompt="Find seats."), calls("move_to", step="hold"), both, "One is booked.")
    run = engine.start(Agent("travel", instructions="", steps=steps, model=model), PROMPT)
    signals.send(run.id, "go", {"limit": Decimal("1.10")}, "sample-operator")
    engine.decide(engine.pending(engine.work(run))[1], cast.reviewer)
    assert engine.after(run, days=2).status == "completed"

    assert next_moves(at_every_event(engine, run)) == ["call scout", "goto hold", "wait go", "ask book", "finish"]


@pytest.mark.thorough
def test_memory_is_stubbed_and_a_case_keeps_the_notes_written_before_it(engine):
    facts = Namespace("facts", readers="shop", writers="shop", by_meaning=False)
    first, second = (calls("memory_write_note", tier="run", name="size", text=each) for each in ("Small", "Large"))
    shop = define_shop(first, second, calls("long_term_remember_facts", text="Likes tea."), "Ok.", memory=Memory(facts))
    turns = list(shop.script.replies)
    saved = at_every_event(engine, engine.start(shop.agent, PROMPT))
    assert Entry.objects.count() == 1

    shop.script.replies = turns[1:]
    assert (failures(saved[1]), Entry.objects.count()) == ([], 0)
    told = [messages[-1].instructions for messages in shop.script.seen[4:6]]
    assert ('size: "Small"' in told[0], 'size: "Large"' in told[1]) == (True, True)


@pytest.mark.thorough
def test_a_conversation_with_a_handoff_to_people_passes_from_every_event(engine, cast):
    model = by_turn("Which order?", calls("send_receipt"), calls("hand_off", to="finance", reason="Odd."), "Done.")
    run = engine.start(define_shop(model=model, conversation=DAY, handoffs=[FINANCE]).agent, PROMPT)
    signals.send(run.id, "message", {"text": "A-1."}, "sample-operator")
    engine.decide(engine.pending(engine.work(run))[0], cast.reviewer, "answer", answer={"instructions": "Go on."})
    engine.work()
    assert engine.after(run, days=2).status == "completed"

    assert next_moves(at_every_event(engine, run)) == [
        "wait message",
        "call send_receipt",
        "handoff finance",
        "wait message",
    ]


@pytest.mark.thorough
def test_a_case_has_the_summary_in_place_of_what_it_stands_for(engine):
    @action(read_only=True)
    def page(number: int) -> str:
        return f"Page {number}. " + "word " * 150

    def reply(messages, info):
        if not info.function_tools:
            return "SUMMARY"
        last = re.match(r"Page (\d+)", str(messages[-1].parts[-1].content))
        number = int(last[1]) + 1 if last else 1
        return calls("page", number=number) if number < 9 else "Read."

    model = Script(*[reply] * 500).model
    agent = Agent("reader", instructions="", tools=[page], model=model, context_tokens=2000, compaction="summary")
    saved = at_every_event(engine, engine.start(agent, PROMPT))

    assert set(next_moves(saved)) == {"call page", "finish"}
    summary, *rest = cases.read(saved[-1]).messages
    assert (summary.role, summary.text, 0 < len(rest) < 16) == ("summary", "SUMMARY", True)


class Size(BaseModel):
    litres: Decimal


class Order(BaseModel):
    scan: File
    words: str | None = None
    litres: Decimal | None = None
    refunds: list[str | None] = []
    error: str | None = None
    reference: str = ""
    ended: datetime | None = None


def define_order():
    refund, flow = define_refund(), Workflow("order", state=Order, start="read")

    @action(read_only=True)
    def read_scan(scan: File) -> File:
        return File.from_bytes("words.txt", scan.read().upper())

    @action(precondition=lambda: False)
    def reserve(reference: str) -> None:
        raise NotDone

    @flow.step(to="measure")
    def read(state, ctx):
        return perform(read_scan.call(state.scan), then="measure")

    @flow.step(to=["listen", "end"])
    def measure(state, ctx):
        state.words = ctx.result.read().decode()
        return question(Size, title="How much?", reviewers="finance", timeout=DAY, then="listen", timed_out="end")

    @flow.step(to=["one", "end"])
    def listen(state, ctx):
        state.litres = ctx.result.litres
        return wait_for("paid", then="one", timeout=DAY, timed_out="end")

    @flow.step(to="many")
    def one(state, ctx):
        return spawn(refund.workflow, {"amount": ctx.result["amount"]}, then="many")

    @flow.step(to="rest")
    def many(state, ctx):
        state.refunds = [ctx.result.receipt]
        return spawn(refund.workflow, [{"amount": 1}, {"amount": 2}], then="rest")

    @flow.step(to="hold")
    def rest(state, ctx):
        state.refunds += [each.receipt for each in ctx.result]
        return sleep(DAY, then="hold")

    @flow.step(to="tidy")
    def hold(state, ctx):
        state.reference = f"order-{ctx.run_id}"
        return perform(reserve.call(state.reference), then="tidy", failed="tidy")

    @flow.step(to="end")
    def tidy(state, ctx):
        state.error = ctx.error.cause
        return goto("end")

    @flow.step()
    def end(state, ctx):
        state.ended = ctx.now
        return done()

    return flow, refund


@pytest.mark.thorough
def test_a_plain_workflow_passes_from_every_event(engine, cast):
    flow, refund = define_order()
    run = engine.start(flow, {"scan": {"name": "scan.txt", "text": "milk"}})
    engine.decide(engine.pending(run)[0], cast.reviewer, "answer", answer={"litres": "1.50"})
    signals.send(run.id, "paid", {"amount": Decimal("120.00")}, "sample-operator")
    engine.work()
    engine.approve(run.children.get(), cast.reviewer)
    assert engine.after(run, days=1).status == "completed"
    saved = at_every_event(engine, run)

    assert next_moves(saved) == [
        *["call read_scan", "question", "wait paid", "spawn refund", "spawn refund"],
        *["call reserve", "goto end", "finish"],
    ]
    state = cases.read(saved[0]).expect.state
    assert (state["words"], str(state["litres"]), state["error"]) == ("MILK", "1.50", "precondition")
    assert (state["refunds"], len(refund.calls)) == (["receipt-1", "receipt-2", "receipt-3"], 3)


@pytest.mark.thorough
@pytest.mark.parametrize("ending", ["rejected", "expired", "waiting", "cancelled", "forked"])
def test_a_run_passes_however_it_ended_or_did_not(engine, cast, ending):
    run = engine.start(define_refund().workflow)
    if ending in ("rejected", "forked"):
        engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="No\x1b[2J\r\n")
    elif ending == "cancelled":
        controls.cancel(run.id, "sample-operator")
    run = engine.after(run, days=3 if ending == "expired" else 0)
    if ending == "forked":
        run = engine.work(forks.fork(run.id, run.seq, "sample-operator"))
    saved = at_every_event(engine, run)

    expected = {"waiting": ["ask pay_back"], "cancelled": ["ask pay_back"], "forked": ["finish"]}
    assert next_moves(saved) == expected.get(ending, ["ask pay_back", "finish"])
    assert ("only the next move" in saved[0], "\x1b" in saved[0]) == (ending == "cancelled", False)


def test_a_run_that_rolled_itself_back_passes_and_one_too_long_is_refused(engine, monkeypatch):
    refund = define_refund(undo=action(name="take_back")(lambda order: None))
    flow = Workflow("regret", state=Size, start="pay")
    flow.step(name="pay", to="undo")(lambda state, ctx: perform(refund.action.call("A-1", 5), then="undo"))
    flow.step(name="undo", to="end")(lambda state, ctx: roll_back(then="end"))
    flow.step(name="end")(lambda state, ctx: done())
    run = engine.start(flow, {"litres": 1})
    saved = at_every_event(engine, run)

    monkeypatch.setattr(saving, "MAX_EVENTS", run.seq)
    with pytest.raises(saving.Unsaved, match="which is the limit"):
        saving.save(run, 1)
    assert next_moves(saved) == ["call pay_back", "spawn regret/rollback"]


def test_a_result_that_breaks_its_annotation_is_saved_with_a_warning(engine):
    run = engine.start(define_refund(bank=lambda calls: 7).workflow, {"amount": 1})
    assert "# Mend this first, since it does not fit the code as it is now. 'stubs[1].result:" in saving.save(run, 1)


def test_a_case_begins_from_the_state_as_it_was_corrected(engine, cast):
    run = engine.start(define_refund().workflow, work=False)
    run = controls.pause(run.id, "sample-operator")
    with pytest.raises(saving.Unsaved, match="no move yet"):
        saving.save(run, 1)
    corrections.correct(run.id, {"amount": Decimal(5)}, seq=run.seq, reason="A slip.", actor="sample-admin")
    controls.resume(run.id, "sample-operator")

    assert next_moves(at_every_event(engine, engine.work(run))) == ["call pay_back", "finish"]
