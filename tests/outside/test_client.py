import asyncio
import functools
import pickle
import subprocess
import sys
import threading
import time
from datetime import date, timedelta
from decimal import Decimal
from types import SimpleNamespace

import httpx2
import pytest
from pydantic import BaseModel

from agentflow import Facts, File, NotDone
from agentflow.client import (
    ApiError,
    AsyncClient,
    CallFailed,
    Client,
    ClientError,
    Expired,
    InDoubt,
    NotApproved,
    Rejected,
    Unreachable,
)
from agentflow.client.functions import finish
from agentflow.client.line import BlockingLine
from agentflow.engine.obstacles import stops
from approvals import obligations
from approvals.models import Obligation
from tests.interfaces.conftest import listener  # noqa: F401
from tests.support.policy import NEVER, TO_LEGAL, enact
from tests.support.waiting import in_background, until


@pytest.fixture
def agentflow(site):
    with Client() as client:
        yield client


@pytest.fixture(params=["def", "async def"])
def gate(request, agentflow):
    """Gates a function as it is, or as a coroutine. Either way it is then called plainly."""

    def gate(function, **terms):
        if request.param == "def":
            return agentflow.gate(reviewers="finance", **terms)(function)

        async def coroutine(*args, **kwargs):
            return function(*args, **kwargs)

        coroutine.__name__, coroutine.__wrapped__ = function.__name__, function
        coroutine.__annotations__ = function.__annotations__
        gated = AsyncClient().gate(reviewers="finance", **terms)(coroutine)
        return lambda *args, **kwargs: asyncio.run(gated(*args, **kwargs))

    return gate


@pytest.fixture
def refund():
    def refund(order: str, amount: Decimal = Decimal("120.00"), *, idempotency_key: str) -> date:
        refund.calls.append((order, amount, idempotency_key))
        if refund.error:
            raise refund.error
        return date(2030, 1, 31)

    refund.calls, refund.error = [], None
    return refund


def test_it_needs_no_django():
    script = "import sys, agentflow.client; print({'django', 'celery', 'pydantic_ai'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_run_is_started_signalled_and_waited_for(agentflow, engine, listener):  # noqa: F811
    given = {"amount": Decimal("1.10"), "file": File.from_bytes("a.bin", b"\xff")}
    run = agentflow.start("listener", given, key="ticket/1")
    engine.work()
    assert agentflow.wait(run, timedelta(milliseconds=1)).status == "waiting"
    ended = in_background(lambda: agentflow.wait(run))
    agentflow.signal("ticket/1", "go", {"on": date(2030, 1, 31)})
    engine.work()
    state = ended.result(30).state
    assert (state["amount"], state["file"]["size"], state["anything"]) == ("1.10", 1, {"on": "2030-01-31"})
    with pytest.raises(ApiError, match="There is no workflow 'other'"):
        agentflow.start("other")


def test_the_function_runs_once_with_the_edited_arguments_in_their_types(gate, refund, desk):
    gated = gate(refund, editable=["amount"], title=lambda order: f"Refund {order}", evidence=lambda: [Facts("F", {})])
    made = in_background(lambda: gated("A-1"))
    [asked] = desk.pending()
    assert (asked.title, asked.request["arguments"], refund.calls) == (
        "Refund A-1",
        {"order": "A-1", "amount": "120.00"},
        [],
    )
    desk.decide(arguments={"amount": "80.10"})
    assert made.result(30) == date(2030, 1, 31)
    assert (refund.calls, desk.calls()) == ([("A-1", Decimal("80.10"), f"{asked.id}-0")], ["done"])


@pytest.mark.parametrize(
    ("how", "error"), [("reject", Rejected), ("expire", Expired), ("withdraw", NotApproved), ("rule", Rejected)]
)
def test_anything_but_an_approval_runs_nothing(gate, agentflow, refund, desk, engine, how, error):
    if how == "rule":
        enact(NEVER)
    made = in_background(lambda: gate(refund)("A-1"))
    if how == "reject":
        desk.decide("reject", comment="Not ours.")
    elif how == "expire":
        [asked] = desk.pending()
        engine.move_clock(days=1)
        obligations.expire(asked)
    elif how == "withdraw":
        agentflow.withdraw(str(desk.pending()[0].id))
    assert (type(made.exception(30)), refund.calls) == (error, [])
    assert how != "reject" or str(made.exception()) == "refund did not run: sample-reviewer rejected it. Not ours."


def test_after_a_rejection_or_a_call_the_same_call_is_asked_anew(agentflow, refund, desk):
    gated = agentflow.gate(reviewers="finance")(refund)
    for choice in ("reject", "approve", "approve"):
        made = in_background(lambda: gated("A-1"))
        desk.decide(choice, comment="So be it.")
        made.exception(30)
    assert (len(refund.calls), desk.calls()) == (2, ["intended", "done", "done"])


def test_equal_calls_at_once_are_asked_about_each(agentflow, refund, desk):
    gated = agentflow.gate(reviewers="finance")(refund)
    made = [in_background(lambda: gated("A-1")) for _ in range(2)]
    for each in desk.pending(2):
        desk.decide(obligation=each)
    assert ([each.exception(30) for each in made], len(refund.calls)) == ([None, None], 2)


@pytest.mark.parametrize(
    ("error", "status", "then"),
    [(None, "done", None), (NotDone("Closed."), "failed", CallFailed), (OSError(), "in_doubt", InDoubt)],
)
def test_under_a_key_a_call_is_never_made_again(gate, refund, desk, error, status, then):
    gated, refund.error = gate(refund, key=lambda order: order), error
    made = in_background(lambda: gated("A-1"))
    desk.decide()
    assert (made.exception(30), desk.calls()) == (error, [status])
    again = in_background(lambda: gated("A-1"))
    assert isinstance(again.exception(30), then) if then else again.result(30) == date(2030, 1, 31)
    assert isinstance(in_background(lambda: gated("A-1", Decimal(5))).exception(30), ApiError)
    assert len(refund.calls) == 1


def test_a_call_in_doubt_stands_in_the_way_of_its_repeat_until_an_operator_has_spoken(agentflow, refund, desk):
    gated, refund.error = agentflow.gate(reviewers="finance")(refund), TimeoutError()
    made = in_background(lambda: gated("A-1"))
    desk.decide()
    made.exception(30)
    with pytest.raises(InDoubt):
        gated("A-1")
    desk.settle_doubt(happened=True, result="2030-02-02")
    assert (gated("A-1"), len(refund.calls)) == (date(2030, 2, 2), 1)


@pytest.mark.parametrize("route", ["/obligations", "/redeem", "/outcome"])
def test_a_lost_reply_changes_nothing(site, gate, refund, desk, route):
    left = [route]
    site.loses_reply = lambda scope: scope["path"].endswith(tuple(left)) and left.pop()
    made = in_background(lambda: gate(refund)("A-1"))
    desk.decide()
    made.result(30)
    assert (left, len(refund.calls), desk.calls()) == ([], 1, ["done"])


def test_it_rides_out_a_restart_of_the_server_and_the_stop_switch(site, gate, refund, desk, caplog):
    made = in_background(lambda: gate(refund)("A-1"))
    [asked] = desk.pending()
    site.stop()
    until(lambda: "does not answer" in caplog.text)
    stop = stops.place("sample-operator")
    desk.decide(obligation=asked)
    site.start()
    until(lambda: "stop switch is on" in caplog.text)
    assert refund.calls == []
    stops.lift(stop.id, "sample-operator")
    assert (made.exception(30), len(refund.calls)) == (None, 1)


def test_after_its_own_death_it_finds_the_same_request(site, desk, tmp_path):
    script = (
        "from agentflow.client import Client\n@Client().gate(reviewers='finance')\ndef pay(to): print(to)\npay('me')"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as first:
        desk.pending()
        first.kill()
    desk.decide()
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "me\n"
    assert desk.calls() == ["done"]


def test_what_runs_is_what_was_shown_though_the_caller_changes_it_meanwhile(agentflow, desk):
    class Payee(BaseModel):
        account: str

    class Bank:
        @agentflow.gate(reviewers="finance", hidden=["lock"])
        def pay(self, payee, /, *amounts, lock, **notes):
            return payee.account, amounts, lock, notes

    payee, lock = Payee(account="good"), threading.Lock()
    made = in_background(lambda: Bank().pay(payee, Decimal(1), lock=lock, why=date(2030, 1, 1)))
    [asked] = desk.pending()
    payee.account = "bad"
    desk.decide()
    assert asked.request["arguments"] == {"payee": {"account": "good"}, "amounts": ["1"], "why": "2030-01-01"}
    assert made.result(30) == ("good", (Decimal(1),), lock, {"why": date(2030, 1, 1)})


def test_a_call_that_needs_no_approval_is_recorded_and_rules_can_tighten_it(agentflow, refund, desk):
    gated = agentflow.gate(reviewers="finance", name="pay_back", when=lambda amount: amount >= 50)(refund)
    gated("A-1", Decimal(5))
    enact(NEVER)
    with pytest.raises(Rejected, match="Refunds are stopped"):
        gated("A-1", Decimal(5))
    assert (desk.kinds(), len(refund.calls)) == (["call.passed", "call.refused"], 1)
    enact(TO_LEGAL)
    made = in_background(lambda: gated("A-1", Decimal(5)))
    desk.decide("reject", comment="No.")
    assert isinstance(made.exception(30), Rejected)


def test_mistakes_are_named_before_anyone_is_asked(site, agentflow, refund, monkeypatch):
    def generator():
        yield

    for terms, function, why in [
        ({"reviewers": "g", "quorom": 2}, refund, "takes no quorom="),
        ({"reviewers": "g", "editable": ["sum"]}, refund, "not a parameter"),
        ({}, refund, "needs reviewers="),
        ({"reviewers": "g"}, generator, "generator"),
    ]:
        with pytest.raises(TypeError, match=why):
            agentflow.gate(**terms)(function)
    for unshowable in (object(), iter([1])):
        with pytest.raises(TypeError, match="cannot be shown order"):
            agentflow.gate(reviewers="g")(refund)(unshowable)
    with pytest.raises(ApiError, match="valid token"):
        Client(token="wrong").gate(reviewers="g")(refund)("A-1")
    site.stop()
    with pytest.raises(Unreachable):
        Client(patience=timedelta(milliseconds=1)).gate(reviewers="g")(refund)("A-1")
    site.start()
    monkeypatch.delenv("AGENTFLOW_URL")
    with pytest.raises(ClientError, match="Set AGENTFLOW_URL"):
        Client().get_run("a")
    assert (refund.calls, Obligation.objects.count()) == ([], 0)


def test_work_that_would_be_done_after_the_gate_is_never_reported_as_done(site, desk):
    async def pay(amount):
        raise AssertionError("It ran outside the gate.")

    gate = Client().gate(reviewers="finance", name="pay")
    with pytest.raises(TypeError, match="hides that this is an async def"):
        gate(functools.wraps(pay)(lambda amount: pay(amount)))
    made = in_background(lambda: gate(lambda amount: pay(amount))(5))
    desk.decide()
    assert ("still to be done" in str(made.exception(30)), desk.calls()) == (True, ["in_doubt"])


def test_only_a_methods_own_object_goes_unshown(agentflow, desk):
    class Airline:
        @classmethod
        @agentflow.gate(reviewers="finance")
        def book(cls, flight): ...

    def book(cls): ...

    def upgrade(flight, cls): ...

    gate = agentflow.gate(reviewers="finance")
    for call, shown in [
        (lambda: Airline.book("AF1"), {"flight": "AF1"}),
        (lambda: gate(book)("first"), {"cls": "first"}),
        (lambda: gate(upgrade)("AF1", "first"), {"flight": "AF1", "cls": "first"}),
    ]:
        made = in_background(call)
        assert desk.decide().request["arguments"] == shown
        made.result(30)


def test_one_hidden_name_needs_no_list(agentflow, desk):
    @agentflow.gate(reviewers="finance", hidden="password")
    def sign_in(**given): ...

    made = in_background(lambda: sign_in(user="sample", password="secret"))
    assert desk.decide().request["arguments"] == {"user": "sample"}
    made.result(30)


def test_errors_cross_from_one_process_to_another():
    refused, rejected = pickle.loads(pickle.dumps([ApiError(403, "Not yours."), Rejected(None, "No.")]))
    assert (refused.status, str(refused), type(rejected), str(rejected)) == (403, "Not yours.", Rejected, "No.")


@pytest.mark.parametrize(("asked", "least", "most"), [("20", 20, 20), ("9999", 55, 60), ("soon", 0, 0.1)])
def test_it_pauses_for_as_long_as_it_is_asked_to_within_its_patience(monkeypatch, asked, least, most):
    answers, pauses = [httpx2.Response(429, headers={"Retry-After": asked}), httpx2.Response(200, json="fine")], []
    line = BlockingLine("http://127.0.0.1", "token", timedelta(minutes=1))
    line._pool = httpx2.Client(transport=httpx2.MockTransport(lambda request: answers.pop(0)), **line._options)
    monkeypatch.setattr("agentflow.client.line.time", SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append))
    assert (finish(line.exchange("/runs", query={})), len(pauses)) == ("fine", 1)
    assert least <= pauses[0] <= most
