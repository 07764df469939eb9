"""Where rules, held calls, edits, forks and agents meet."""

from datetime import timedelta

import pytest
from django.test import Client
from django.urls import reverse

from agentflow import Agent, File, Workflow, action, ask, done, goto, perform, release, ungated, wait_for
from agentflow.accounts import people
from agentflow.engine import signals
from agentflow.engine.repairs import forks
from approvals import access, reassigning
from approvals.errors import Refused
from tests.agents.scripted import PROMPT, Script, calls, define_shop
from tests.support.policy import SMALL, TO_LEGAL, TODAY, enact, request
from tests.support.refunds import Refund, define_refund, frozen_in_its_call, settle_doubt

DAY = timedelta(days=1)
ENDS = {"approved": "end", "rejected": "end", "timed_out": "end", "timeout": DAY}


def tell(engine, run, name):
    signals.send(run.id, name, None, "sample-operator")
    return engine.work(run)


def holding(between=None, options=None, **asking):
    paid = []
    pay = action(name="pay_out", **(options or {}))(lambda amount: paid.append(amount))
    flow = Workflow("loan", state=Refund, start="review")
    flow.step(name="review", to=["end", "held"])(
        lambda state, ctx: ask(pay.call(1000), title="Pay", reviewers="finance", conditional="held", **ENDS, **asking)
    )
    flow.step(name="held", to="wait")(lambda state, ctx: between(pay) if between else goto("wait"))
    flow.step(name="wait", to="met")(lambda state, ctx: wait_for("met", then="met"))
    flow.step(name="met", to="end")(lambda state, ctx: release(then="end", failed="end"))
    flow.step(name="end")(lambda state, ctx: done())
    return flow, paid


def held(engine, cast, flow):
    run = engine.start(flow)
    engine.decide(engine.pending(run)[0], cast.reviewer, conditions=["Papers"])
    return engine.work(run)


def test_a_withdrawal_reaches_a_held_call(engine, cast):
    flow, paid = holding(withdrawn_by={"customer-cancelled": "end"})
    run = held(engine, cast, flow)
    tell(engine, run, "customer-cancelled")
    assert (tell(engine, run, "met").effects.get().outcome["cause"], paid) == ("withdrawn", [])


def test_a_rule_that_routes_a_perform_does_not_drop_the_held_call(engine, cast):
    enact({**TO_LEGAL, "when": "args.amount < 100"})
    flow, paid = holding(lambda pay: perform(pay.call(10), then="wait"))
    run = tell(engine, engine.approve(held(engine, cast, flow), cast.outsider), "met")
    assert (run.status, paid) == ("completed", [10, 1000]), run.ending


def test_a_run_does_not_wait_for_its_own_held_call(engine, cast):
    flow, paid = holding(lambda pay: perform(pay.call(10), then="wait", failed="wait"), {"once": lambda: "loan-1"})
    run = engine.after(held(engine, cast, flow), days=30)
    assert (tell(engine, run, "met").status, paid) == ("completed", [10])


def test_an_unrelated_sign_off_does_not_show_another_groups_request(engine, cast):
    flow = Workflow("two", state=Refund, start="legal")
    secret = File.from_bytes("advice.txt", b"privileged advice")
    flow.step(name="legal", to=["finance", "end"])(
        lambda state, ctx: ask(
            None, title="Sue?", reviewers="legal", evidence=[secret], **ENDS | {"rejected": "finance"}
        )
    )
    flow.step(name="finance", to="end")(lambda state, ctx: ask(None, title="Write off?", reviewers="finance", **ENDS))
    flow.step(name="end")(lambda state, ctx: done())
    run = engine.start(flow)
    [first] = engine.pending(run)
    engine.decide(first, cast.outsider, "reject", comment="A weak case")
    [second] = engine.pending(engine.work(run))
    assert access.find(cast.reviewer, first.id) is None
    client = Client(headers={"host": "localhost"})
    client.force_login(cast.reviewer)
    page = client.get(second.get_absolute_url()).content.decode()
    download = client.get(reverse("obligation-file", args=[second.id, secret.id]))
    assert ("A weak case" in page, str(secret.id) in page, download.status_code) == (False, False, 404)


def test_a_second_groups_request_does_not_show_the_first_ones_arguments(engine, cast):
    pay = action(name="pay_out")(lambda to: None)
    flow = Workflow("two", state=Refund, start="legal")
    flow.step(name="legal", to=["finance", "end"])(
        lambda state, ctx: ask(
            pay.call("sample-witness"), title="A", reviewers="legal", **ENDS | {"rejected": "finance"}
        )
    )
    flow.step(name="finance", to="end")(
        lambda state, ctx: ask(pay.call("a-shop"), title="B", reviewers="finance", **ENDS)
    )
    flow.step(name="end")(lambda state, ctx: done())
    run = engine.start(flow)
    engine.decide(engine.pending(run)[0], cast.outsider, "reject")
    [second] = engine.pending(engine.work(run))
    client = Client(headers={"host": "localhost"})
    client.force_login(cast.reviewer)
    assert "sample-witness" not in client.get(second.get_absolute_url()).content.decode()


def test_an_edit_cannot_replace_a_file(engine, cast):
    sent = []

    @action
    def send(doc: File) -> None:
        sent.append(doc.read())

    flow = Workflow("sending", state=Refund, start="ask")
    flow.step(name="ask", to="end")(
        lambda state, ctx: ask(
            send.call(File.from_bytes("a.txt", b"real")), title="S", reviewers="finance", editable=["doc"], **ENDS
        )
    )
    flow.step(name="end")(lambda state, ctx: done())
    run = engine.start(flow)
    with pytest.raises(Refused):
        engine.decide(engine.pending(run)[0], cast.reviewer, arguments={"doc": {"name": "a.txt", "text": "swapped"}})
    engine.work(run)
    assert b"swapped" not in sent


def test_an_edit_cannot_name_a_file_that_the_editor_was_never_shown(engine, cast):
    class State(Refund):
        private: File | None = None

    @action
    def send(doc: File) -> None: ...

    secret, flow = File.from_bytes("private.txt", b"private"), Workflow("sending", state=State, start="ask")

    @flow.step(name="ask", to="end")
    def asking(state, ctx):
        state.private = secret
        return ask(
            send.call(File.from_bytes("a.txt", b"real")), title="S", reviewers="finance", editable=["doc"], **ENDS
        )

    flow.step(name="end")(lambda state, ctx: done())
    [waiting] = engine.pending(engine.start(flow))
    with pytest.raises(Refused):
        engine.decide(waiting, cast.reviewer, arguments={"doc": secret.model_dump(mode="json")})
    client = Client(headers={"host": "localhost"})
    client.force_login(cast.reviewer)
    assert client.get(reverse("obligation-file", args=[waiting.id, secret.id])).status_code == 404


def test_two_stages_of_an_authority_need_two_people(engine, cast):
    refund = define_refund(authority=lambda: ["legal", ["legal", "board"]])
    engine.approve(engine.start(refund.workflow, {"amount": "10"}), cast.outsider)
    assert refund.calls == []


def test_rules_are_judged_in_no_order(database):
    narrow, wide = TO_LEGAL, {**TO_LEGAL, "name": "wide", "reviewers": "legal,board"}
    enact(narrow, wide)
    one = len(request(1).stages)
    enact()
    enact(wide, narrow)
    assert one == len(request(1).stages)


def test_a_limit_holds_for_the_group_to_which_a_request_is_moved(engine, cast):
    junior = people.add("sample-junior", ["reviewer"], ["juniors"])
    enact(
        limits=[
            {"name": "j", "actions": "*", "group": "juniors", "amount": "args.amount", "up_to": 100, "above": "board"}
        ]
    )
    refund = define_refund()
    run = engine.start(refund.workflow, {"amount": "90000"})
    with pytest.raises(Refused):
        reassigning.move(engine.pending(run)[0], cast.admin, "juniors", stage=0)
    assert access.find(junior, engine.pending(run)[0].id) is None


def test_a_fork_does_not_get_round_a_persons_no(engine, cast):
    refund = define_refund(asking={"by_rule": True})
    enact({**SMALL, "sample_percent": 100})
    run = engine.start(refund.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="Fraud.")
    engine.work(run)
    enact(SMALL)
    engine.work(forks.fork(run.id, 1, "sample-operator"))
    assert refund.calls == []


@pytest.mark.parametrize("rejected", [0, 1])
def test_a_no_within_an_agents_turn_keeps_a_rule_from_approving(engine, cast, rejected):
    enact({**SMALL, "actions": "refund", "when": "args.amount < 100"})
    turn = ["Why.", calls("refund", amount=150), calls("refund", amount=160)]
    shop = define_shop(turn, ["Why.", calls("refund", amount=99)], "Done.", gate={"by_rule": True})
    run = engine.start(shop.agent, PROMPT)
    for index, each in enumerate(sorted(engine.pending(run), key=lambda each: each.request["arguments"]["amount"])):
        engine.decide(each, cast.reviewer, "reject" if index == rejected else "approve")
    engine.work(run)
    assert "99" not in [each[1] for each in shop.ran]


def test_a_model_cannot_ask_again_and_again_for_a_routed_call_that_was_rejected(engine, cast):
    enact({**TO_LEGAL, "actions": "send_receipt"})
    shop = define_shop(calls("send_receipt"), calls("send_receipt"), "Done.")
    run = engine.start(shop.agent, PROMPT)
    engine.decide(engine.pending(run)[0], cast.outsider, "reject", comment="No.")
    assert engine.pending(engine.work(run)) == []


def test_no_receipt_goes_out_for_a_routed_refund_that_was_rejected(engine, cast):
    ran = []
    refund = action(name="refund")(lambda: ran.append("refund"))
    receipt = action(name="send_receipt")(lambda: ran.append("receipt"))
    script = Script([calls("refund"), calls("send_receipt")], "Done.")
    agent = Agent("shop", instructions="Be fair.", tools=[ungated(refund), ungated(receipt)], model=script.model)
    enact({**TO_LEGAL, "actions": "refund"})
    run = engine.start(agent, PROMPT)
    engine.decide(engine.pending(run)[0], cast.outsider, "reject", comment="No.")
    engine.work(run)
    assert ran == []


def test_a_call_that_landed_late_still_counts(engine, cast):
    enact({**SMALL, "when": "totals.today <= 50"}, totals=[{**TODAY, "per": ""}])
    with frozen_in_its_call(engine, {"amount": "49"}) as refund:
        run = engine.after(refund.run, minutes=10)
        run = engine.after(run, minutes=10)
        settle_doubt(engine, run, cast.operator, happened=False)
    assert run.effects.get().status == "done"
    assert request("49").status == "pending"
