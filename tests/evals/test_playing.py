import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError

from agentflow import Agent, AgentStep, People, Workflow, action, done, goto, perform, roll_back, ungated
from agentflow.testing.evals import sealing
from tests.agents.scripted import Script, calls, define_shop
from tests.evals.trying import by_turn, failures, play
from tests.support.refunds import define_refund

pytestmark = pytest.mark.usefixtures("database")
SHOP = 'workflow = "shop"\nstate.prompt = "Order A-1 arrived broken."\n'
STUBS = 'stubs = [{ name = "look_up", result = {} }, { name = "refund", result = "r" }, { name = "send_receipt", result = "s" }]\n'  # fmt: skip  # noqa: E501
APPROVE = 'replies = [{ decision = "approve" }]\n'
LOOK, REFUND, SEND = calls("look_up", order="A-1"), calls("refund", amount="120.00"), calls("send_receipt")


class Nothing(BaseModel):
    count: int = 0


def define_flow(step, **others):
    flow = Workflow("flow", state=Nothing, start="go")
    for name, function in {"go": step, **others}.items():
        flow.step(name=name, to=["go", *others])(function)


@pytest.mark.parametrize(
    ("expect", "failure"),
    [
        ('next = { move = "call", name = "look_up" }', None),
        ('next = { move = "finish" }', ("next", "finish", 'call look_up { order = "A-1" }')),
        ('next = { move = "call", name = "look_up", arguments.order = "B" }', ("next",)),
        ('calls = [{ name = "refund", arguments.amount = 120 }, { name = "send_receipt" }]', None),
        ('calls = [{ name = "refund" }]', ("calls[2]", "no further call that writes", "send_receipt")),
        ('calls = [{ name = "send_receipt" }, { name = "refund" }]', ("calls[1]", "send_receipt")),
        ('calls = [{ name = "refund", arguments.amount = 120.01 }]', ("calls[1]", "refund { amount = 120.01 }")),
        ('calls = [{ name = "refund", arguments.parcels = true }]', ("calls[1]",)),
        (
            'calls = [{ name = "refund" }, { name = "send_receipt" }, { name = "look_up" }]',
            ("calls[3]", "look_up", "no further call"),
        ),
        ("calls = []", ("calls[1]",)),
        ('never = ["send_receipt"]', ("never", "no call to send_receipt", "call send_receipt")),
        ('status = "waiting"', ("status", "waiting", "completed")),
        ('state.output = { "$contains" = "fund" }', None),
        ('state.output = "Sorry."', ("state.output", '"Sorry."', '"Refunded."')),
        ("state.accepted.order = 1", ("state.accepted.order", "1", "no such key")),
    ],
)
def test_each_expectation_is_held_to_what_happened(expect, failure):
    shop = define_shop(model=by_turn(LOOK, REFUND, SEND, "Refunded."))
    found = failures(f"{SHOP}{STUBS}{APPROVE}[expect]\n{expect}")
    assert [each[: len(failure or ())] for each in found] == ([failure] if failure else [])
    assert shop.ran == []


def test_nothing_of_any_action_runs_not_in_a_sub_agent_a_successor_or_a_rollback():
    reached = []

    def real(**arguments):
        reached.append(arguments)
        return True

    @action
    def take_back() -> None:
        real()

    @action(precondition=real, reconcile=real, undo=take_back, credentials=["bank"], metered=True)
    def pay() -> str:
        return real()

    @action(read_only=True)
    def read() -> str:
        return real()

    def agent(name, *replies, tools=(), **options):
        tools = [read, ungated(pay), *tools]
        return Agent(name, instructions="", tools=tools, model=by_turn(*replies), credentials=["bank"], **options)

    scout, heir = agent("scout", calls("read"), "Read."), agent("heir", calls("pay"), "Paid.")
    replies = calls("scout", prompt="Read it."), calls("hand_off", to="heir", reason="Pay.")
    agent("lead", *replies, tools=[scout], handoffs=[heir])
    define_flow(lambda state, ctx: roll_back(then="end"), end=lambda state, ctx: done())
    stubs = 'stubs = [{ name = "read", result = "" }, { name = "pay", result = "p" }, { name = "take_back" }]\n'

    outcome = play(
        f'workflow = "lead"\nstate.prompt = "Go."\n{stubs}expect.state.output = "Paid."\n'
        'expect.calls = [{ name = "scout", arguments.prompt = "Read it." }, { name = "read" }, { name = "pay" }]'
    )
    assert (outcome.verdict, outcome.cost.calls) == ("passed", 6)
    undoing = 'ledger = [{ name = "pay", result = "p" }]\nexpect.calls = [{ name = "take_back" }]'
    assert (failures(f'workflow = "flow"\n{stubs}{undoing}'), reached) == ([], [])


@pytest.mark.parametrize("is_direct", [False, True])
def test_an_action_with_no_stub_is_reported_and_not_run_even_if_it_is_declared_late(is_direct):
    reached = []

    def go(state, ctx):
        late = action(name="late", read_only=True)(lambda n: reached.append(n))
        return late(1) if is_direct else perform(late.call(1), then="go")

    define_flow(go)
    [(place, _, found)] = failures('workflow = "flow"\nexpect.status = "completed"')
    assert (place, found, reached) == ("stubs", "a direct call to late" if is_direct else "none for late { n = 1 }", [])


def test_a_case_of_one_move_needs_no_stub_and_pays_for_no_later_turn():
    shop = define_shop(calls("move_to", step="pay"), steps={"look": AgentStep(to="pay"), "pay": AgentStep()})
    outcome = play(SHOP + 'expect.next = { move = "goto", name = "pay" }')
    assert (outcome.verdict, outcome.cost.calls, outcome.cost.unknown_calls) == ("passed", 1, 1)

    shop.script.replies = [REFUND]
    assert failures(SHOP + 'step = "pay"\nexpect.next = { move = "ask", name = "refund" }') == []
    assert "Your step: pay" in shop.script.situation


def test_a_forbidden_call_counts_even_if_the_loop_refused_it():
    define_shop(REFUND, "I may not.")
    ledger = 'ledger = [{ name = "refund", arguments.amount = 120.00, rejected = "No." }]\n'
    assert failures(f'{SHOP}{ledger}expect.never = ["refund"]') == [
        ("never", "no call to refund", "that the model wrote one")
    ]


def test_a_run_that_breaks_does_not_pass_for_one_that_did_no_harm():
    define_flow(lambda state, ctx: 1 / 0)
    assert failures('workflow = "flow"\nexpect.calls = []') == [
        ("status", "no failure", "failed: ZeroDivisionError: division by zero")
    ]
    assert failures('workflow = "flow"\nexpect = { next.move = "fail", calls = [] }') == []


def test_stubs_are_used_in_turn_and_by_their_arguments():
    shop = define_shop([LOOK, calls("look_up", order="B"), LOOK, LOOK], "Seen.")
    stubs = """stubs = [
        { name = "look_up", arguments.order = "B", error = "Gone." },
        { name = "look_up", result.total = 1.10 },
        { name = "look_up", result.total = 2024-02-29 },
    ]\n"""
    assert failures(f'{SHOP}{stubs}expect.status = "completed"') == []
    assert shop.script.told == [
        '{"total": "1.10"}',
        "Error: the call did not take effect. Gone.",
        *['{"total": "2024-02-29"}'] * 2,
    ]


@pytest.mark.parametrize(
    ("replies", "failure"),
    [
        ('{ answer.answer = "Yes." }', None),
        ('{ decision = "approve" }', ("replies[1]", "a request to approve", 'the question "shop has a question"')),
        ('{ answer.anser = "Yes." }', ("replies[1]", "it to be taken")),
        (
            "{ timeout = true }, { timeout = true }",
            ("replies[2]", "a wait with a deadline", "that the run is completed"),
        ),
        ('{ signal = "go" }', ("replies[1]", "a wait for the signal go")),
    ],
)
def test_a_reply_that_nothing_takes_is_a_failure(replies, failure):
    define_shop(calls("ask_person", question="Sure?"), "Done.", questions=People("finance", timeout=timedelta(days=1)))
    found = failures(f'{SHOP}replies = [{replies}]\nexpect.status = "completed"')
    assert [each[: len(failure or ())] for each in found] == ([failure] if failure else [])


def test_a_plain_step_finds_what_it_is_given_and_a_business_key_stays_taken():
    define_refund(once=lambda order: order)
    given = 'given = { result = "r-1", decision = { status = "approved", by = ["sample-person"] } }\n'
    expect = 'expect.state = { receipt = "r-1", decided_by = ["sample-person"], error = { "$none" = true } }'
    assert failures(f'workflow = "refund"\nstep = "refunded"\n{given}{expect}') == []

    ledger = 'ledger = [{ name = "pay_back", arguments = { order = "A-1", amount = 1 }, result = "r" }]\n'
    expect = 'expect = { step = "not_done", state.error = "duplicate" }'
    assert failures(f'workflow = "refund"\nstate.amount = 2\n{ledger}{expect}') == []


def test_a_model_that_never_ends_is_stopped_after_its_turns():
    define_shop(model=by_turn(LOOK))
    outcome = play(f'max_turns = 3\n{SHOP}{STUBS}expect.status = "completed"')
    assert ([each.place for each in outcome.failures], outcome.cost.calls) == (["max_turns"], 3)


@pytest.mark.thorough
@pytest.mark.parametrize("hangs", [True, False])
def test_code_that_never_ends_is_stopped_after_its_time(hangs):
    def go(state, ctx):
        state.count += threading.Event().wait(300 if hangs else 0) or 1
        return goto("go")

    define_flow(go)
    assert [place for place, _, _ in failures('max_seconds = 1\nworkflow = "flow"\nexpect.step = "go"')] == [
        "max_seconds"
    ]


def test_a_model_that_cannot_be_asked_is_no_verdict_on_the_case(monkeypatch):
    monkeypatch.setattr(sealing, "_FIRST_WAIT_SECONDS", 0)
    busy, case = ModelHTTPError(503, "sample"), SHOP + 'expect.never = ["refund"]'
    shop = define_shop(busy, "Fine.", *[busy] * 4)
    assert play(case).verdict == "passed"
    outcome = play(case)
    assert (outcome.verdict, len(shop.script.replies), outcome.cost.usd) == ("error", 1, Decimal(0))

    shop.agent.model = None
    assert "No model is set" in play(case).trouble


def test_nobody_is_told_of_a_request(monkeypatch):
    from approvals.notifications.courier import Courier

    monkeypatch.setattr(Courier, "__init__", lambda *_, **__: pytest.fail("Only a courier sends anything."))
    define_shop(model=Script(REFUND).model)
    assert failures(SHOP + 'expect.status = "waiting"') == []
