"""Rules meet every writing call: asked for, performed, edited, forked or undone."""

import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection

from agentflow import Alert, Check, NotDone, Stage, Workflow, action, done, fail, goto, perform
from agentflow.accounts import people
from agentflow.engine import controls, scheduler
from agentflow.engine.repairs import forks, retrying, rollback
from agentflow.engine.reviews import receipts
from agentflow.engine.worker import runner
from approvals.errors import Malformed, NotAllowed
from approvals.models import Decision, Obligation
from approvals.rules import totals, versions
from approvals.rules.models import Share, Tally
from audit.verification import verify
from tests.agents.scripted import PROMPT, calls, define_shop
from tests.support.policy import NEVER, SMALL, TO_LEGAL, TODAY, enact, request
from tests.support.refunds import Refund, answering, define_refund
from tests.support.waiting import in_background, together

TEN, CUSTOMER = {"amount": "10"}, {"customer": "sample-customer"}
OVER_FIFTY = {**TO_LEGAL, "when": "totals.today > 50"}
BOARD = {"name": "finance", "actions": "*", "group": "finance", "amount": "args.amount", "up_to": 500, "above": "board"}


def open_to_rules(**asking):
    return define_refund(asking={"by_rule": True, **asking})


def groups(obligation):
    return [group for stage in obligation.stages for group in stage["reviewers"]]


def outcome(run):
    return run.step, run.read_state().value["error"]


def test_a_rule_approves_and_its_decision_names_it(engine):
    enact(SMALL)
    refund = open_to_rules()
    run = engine.start(refund.workflow)
    assert (run.step, len(refund.calls), run.read_state().value["decided_by"]) == ("refunded", 1, ["rule: small"])
    assert Decision.objects.get().rule == "small (version 1)"
    verify()


@pytest.mark.parametrize(
    ("rules", "asking", "authority", "expected"),
    [
        ([], {"by_rule": False}, None, ["finance"]),
        ([], {"evidence": [Alert("A new account")]}, None, ["finance"]),
        ([], {"evidence": [Check("It adds up", passed=False)]}, None, ["finance"]),
        ([], {}, lambda: "board", ["finance", "board"]),
        ([TO_LEGAL], {}, None, ["finance", "legal"]),
        ([{**TO_LEGAL, "reviewers": "finance"}], {}, None, ["finance"]),
        ([{**SMALL, "name": "errs", "when": "args.nothing < 1"}], {}, None, ["finance"]),
        ([{**SMALL, "name": "no boolean", "when": "args.amount"}], {}, None, ["finance"]),
        ([{**NEVER, "when": "labels.country == 'X'"}], {}, None, ["finance", "legal"]),
        ([{**SMALL, "name": "sampled", "sample_percent": 100}], {}, None, ["finance"]),
    ],
)
def test_what_keeps_a_rule_from_approving(engine, rules, asking, authority, expected):
    enact(SMALL, *rules)
    refund = define_refund(asking={"by_rule": True, **asking}, authority=authority)
    [waiting] = engine.pending(engine.start(refund.workflow))
    assert (groups(waiting), refund.calls) == (expected, [])


def test_asking_again_does_not_get_round_a_persons_no(engine, cast):
    refund = open_to_rules()
    refund.workflow.steps["declined"].__dict__.update(function=lambda state, ctx: goto("review"), to=("review",))
    run = engine.start(refund.workflow)
    enact(SMALL)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject")
    assert (len(engine.pending(engine.work(run))), refund.calls) == (1, [])


def test_a_share_is_sampled(database):
    enact({**SMALL, "sample_percent": 50})
    asked = [request(1) for _ in range(40)]
    assert {each.status for each in asked} == {"approved", "pending"}
    assert all("sampled" in each.request["evidence"][0]["text"] for each in asked if each.is_pending)


@pytest.mark.parametrize("given", [TEN, {}], ids=["perform", "ask"])
def test_a_rejection_beats_every_other_rule_and_goes_to_failed(engine, given):
    enact(SMALL, TO_LEGAL, NEVER)
    refund = open_to_rules()
    run = engine.start(refund.workflow, given)
    assert (outcome(run), refund.calls, Decision.objects.get().rule) == (
        ("not_done", "refused"),
        [],
        "never (version 1)",
    )
    verify()


def test_without_a_failed_way_a_refusal_fails_the_run_and_a_retry_is_judged_afresh(engine):
    enact(NEVER)
    run = engine.start(define_refund(failed=None).workflow, TEN)
    assert (run.status, run.cause) == ("failed", "refused") and "Refunds are stopped." in run.ending["message"]
    enact()
    retrying.retry(run.id, "sample-operator")
    assert engine.work(run).step == "refunded"


@pytest.mark.parametrize("by_authority", [False, True])
@pytest.mark.parametrize(
    ("choice", "expected"),
    [("approve", ("refunded", None)), ("reject", ("not_done", "rejected")), (None, ("not_done", "expired"))],
)
def test_a_routed_perform_becomes_a_request(engine, cast, by_authority, choice, expected):
    enact(*[] if by_authority else [TO_LEGAL])
    refund = define_refund(authority=lambda: Stage("legal") if by_authority else None)
    run = engine.start(refund.workflow, TEN)
    [waiting] = engine.pending(run)
    assert (groups(waiting), refund.calls) == (["legal"], [])
    if choice:
        engine.decide(waiting, cast.outsider, choice)
    run = engine.after(run, hours=0 if choice else 48)
    assert (outcome(run), len(refund.calls)) == (expected, choice == "approve")


def test_whoever_asked_for_a_routed_perform_cannot_approve_it(engine, cast):
    enact(TO_LEGAL)
    run = engine.start(define_refund().workflow, TEN, requested_by=cast.outsider.username)
    with pytest.raises(NotAllowed):
        engine.approve(run, cast.outsider)


def test_a_routed_call_is_still_held_to_its_precondition(engine, cast):
    enact(TO_LEGAL)
    run = engine.start(define_refund(precondition=lambda: False).workflow, TEN)
    assert outcome(engine.approve(run, cast.outsider)) == ("not_done", "precondition")


def performing(before, **options):
    made, flow = [], Workflow("paying", state=Refund, start="pay")
    pay = action(name="pay_out", **options)(lambda: made.append(1))
    flow.step(name="pay", to="end")(lambda state, ctx: (before(), perform(pay.call(), then="end"))[1])
    flow.step(name="end")(lambda state, ctx: done())
    return flow, made


def test_a_rule_saved_while_the_step_runs_applies_to_its_call(engine):
    flow, made = performing(lambda: in_background(lambda: enact(TO_LEGAL)).result(30))
    assert (len(engine.pending(engine.start(flow))), made) == (1, [])


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_rule_that_rejects_stops_a_call_that_was_already_waiting(engine, cast, is_approved):
    refund = define_refund()
    run = engine.start(refund.workflow)
    [waiting] = engine.pending(run)
    if is_approved:
        engine.decide(waiting, cast.reviewer)
    enact(NEVER)
    if not is_approved:
        assert "“never” now rejects this call" in receipts.milestones(waiting)[0].text
        engine.decide(waiting, cast.reviewer)
    versions.forget()  # As in a worker that has not heard of it.
    assert (outcome(engine.work(run)), refund.calls) == (("not_done", "refused"), [])
    verify()


def test_a_waiting_request_says_which_newer_route_it_is_not_held_to(engine, cast):
    refund = define_refund()
    run = engine.start(refund.workflow)
    enact(TO_LEGAL, {**TO_LEGAL, "name": "met", "reviewers": "finance"})
    [waiting] = engine.pending(run)
    [said] = receipts.milestones(waiting)
    assert "would need 1 from legal" in said.text and "runs without them" in said.text
    engine.decide(waiting, cast.reviewer)
    assert engine.work(run).step == "refunded"


def test_later_calls_in_a_total_do_not_stop_one_that_was_within_it(engine, cast):
    enact({**NEVER, "when": "totals.today > 200"}, totals=[{**TODAY, "per": ""}])
    run = engine.start(define_refund().workflow)
    enact({**NEVER, "when": "totals.today > 100"}, totals=[{**TODAY, "per": ""}])
    engine.decide(engine.pending(run)[0], cast.reviewer)
    assert engine.work(run).step == "refunded"


def test_old_totals_are_removed_and_todays_are_not(engine):
    enact(OVER_FIFTY, totals=[TODAY])
    old = request(40, timeout=timedelta(days=9))
    engine.move_clock(days=4)
    request(40)
    assert (scheduler.tidy(), Tally.objects.count(), Share.objects.count()) == (True, 1, 1)
    totals.give_back(old.id)
    assert groups(request(40)) == ["finance", "legal"]


def test_no_rule_holds_back_a_read(engine):
    enact(NEVER)
    flow, made = performing(lambda: None, read_only=True)
    assert (engine.start(flow).status, made) == ("completed", [1])


def test_rules_that_let_a_call_through_cost_no_statement(engine):
    def statements():
        engine.start(refund.workflow, TEN)
        run, sent = engine.start(refund.workflow, TEN, work=False), []
        with connection.execute_wrapper(lambda execute, sql, *rest: sent.append(sql) or execute(sql, *rest)):
            runner.advance(run.id, engine.leases)
        return len(sent)

    refund = define_refund()
    without = statements()
    enact({**TO_LEGAL, "when": "args.amount > 20"})
    assert statements() == without


@pytest.mark.parametrize(("given", "rule"), [({}, SMALL), (TEN, {**TO_LEGAL, "when": "args.amount > 0"})])
def test_a_forks_repeat_goes_to_people_with_its_alert(engine, given, rule):
    enact(SMALL)
    refund = open_to_rules()
    run = engine.start(refund.workflow, given)
    enact(rule)
    [waiting] = engine.pending(engine.work(forks.fork(run.id, 1, "sample-operator")))
    assert (waiting.has_alert, len(refund.calls)) == (True, 1)


def test_an_undo_is_a_writing_call_too(engine, cast):
    undone = []
    flow, _ = performing(lambda: None, undo=action(name="take_back")(lambda: undone.append(1)))
    run = engine.start(flow)
    enact({**TO_LEGAL, "actions": "take_back"})
    undoing = engine.work(rollback.request(run.id, "sample-operator"))
    assert undone == []
    assert (engine.approve(undoing, cast.outsider).status, undone) == ("completed", [1])


def test_an_agents_ungated_tool_is_routed_and_the_model_hears_the_answer(engine, cast):
    enact({**TO_LEGAL, "actions": "send_receipt"})
    shop = define_shop(calls("send_receipt"), "Done.")
    run = engine.start(shop.agent, PROMPT)
    engine.decide(engine.pending(run)[0], cast.outsider, "reject", comment="Not yet.")
    assert (engine.work(run).status, shop.ran) == ("completed", []) and "Not yet." in shop.script.told[0]


def test_each_of_a_turns_calls_is_judged_by_itself(engine, cast):
    enact({**NEVER, "actions": "refund", "when": "args.amount > 100"})
    shop = define_shop([calls("refund", amount=each) for each in (101, 1, 102)], "Done.")
    assert engine.approve(engine.start(shop.agent, PROMPT), cast.reviewer).status == "completed"
    assert ["Refunds are stopped." in told for told in shop.script.told] == [True, False, True] and len(shop.ran) == 1


def test_a_held_call_stays_counted_until_its_run_is_cancelled(engine, cast):
    enact({**SMALL, "when": "totals.today <= 100"}, totals=[TODAY])
    refund = define_refund(asking={"conditional": "declined"})
    refund.workflow.steps["declined"].__dict__["function"] = lambda state, ctx: fail("Unmet.")
    run = engine.start(refund.workflow, labels=CUSTOMER)
    engine.decide(engine.pending(run)[0], cast.reviewer, conditions=["The parcel is back."])
    assert engine.work(run).held and request("1").is_pending
    controls.cancel(run.id, "sample-operator")
    assert request("99").status == "approved"


def test_an_edit_is_judged_again(engine, cast):
    enact(SMALL, {**NEVER, "when": "args.amount > 5000"}, limits=[BOARD])
    refund = open_to_rules(editable=["amount"])
    run = engine.start(refund.workflow, {"amount": "500"})

    def edit(account, amount):
        return engine.decide(engine.pending(run)[0], account, arguments={"order": "A-1", "amount": amount})

    with pytest.raises(Malformed, match="“never” rejects"):
        edit(cast.reviewer, "5000.01")
    assert edit(cast.reviewer, "500.01").reviewers == ["board"]
    lowered = edit(people.add("sample-director", ["reviewer"], ["board"]), "100")
    assert (groups(lowered), lowered.status) == (["finance"], "pending")


@pytest.mark.parametrize(
    ("amount", "expected"),
    [("500", []), ("-501", ["board"]), ("9001", ["board", "owners"]), ("NaN", ["board", "owners"])],
)
def test_a_limit_adds_the_group_above_and_that_may_have_its_own(database, amount, expected):
    enact(limits=[{**BOARD, "name": "board", "group": "board", "up_to": 9000, "above": "owners"}, BOARD])
    assert groups(request(amount)) == ["finance", *expected]


def test_eleven_refunds_of_49_do_not_slip_under_a_limit_of_50(engine, monkeypatch):
    enact(OVER_FIFTY, totals=[TODAY])
    refund = define_refund()
    runs = [engine.start(refund.workflow, {"amount": "49"}, labels=CUSTOMER, work=False) for _ in range(11)]
    count, another_has_read = totals.count, threading.Event()
    first = threading.Lock()

    def count_and_linger(*given):
        counts = count(*given)
        # The first to have read the total stays until another has read it too, or is waiting to.
        while first.acquire(blocking=False) or (me.lingers and not another_has_read.is_set()):
            me.lingers = True
            with connection.cursor() as cursor:
                cursor.execute("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
                if cursor.rowcount:
                    break
        another_has_read.set()
        return counts

    me = type("Local", (threading.local,), {"lingers": False})()
    monkeypatch.setattr(totals, "count", count_and_linger)
    together(*[lambda run=run: engine.advance(run) for run in runs])
    engine.work()
    assert (len(refund.calls), Obligation.objects.filter(status="pending").count()) == (1, 10)


def test_a_total_is_exact_and_kept_by_label_and_day_and_not_in_the_clear(engine):
    enact({**SMALL, "when": "totals.today <= 0.3"}, totals=[TODAY])
    assert [request(each).status for each in ("0.1", "0.2", "0.01")] == ["approved", "approved", "pending"]
    assert request("0.3", labels={"customer": "another"}).status == "approved"
    engine.move_clock(days=1)
    assert request("0.3").status == "approved"
    stored = repr([*Tally.objects.values_list(), *Share.objects.values_list()])
    assert "customer" not in stored and "decimal" not in stored.lower()


@pytest.mark.parametrize(("amount", "labels"), [("-49", CUSTOMER), ("NaN", CUSTOMER), ("1", {})])
def test_what_cannot_be_counted_goes_to_a_person_and_makes_no_room(database, amount, labels):
    enact({**SMALL, "when": "totals.today <= 50"}, totals=[TODAY])
    assert request("49").status == "approved"
    odd = request(amount, labels=labels)
    assert (odd.status, odd.warnings, request("49").status) == ("pending", 1, "pending")


@pytest.mark.parametrize(("answer", "is_given_back"), [(NotDone("No."), True), (OSError(), False), ("ok", False)])
@pytest.mark.parametrize("amount", ["30", "60"], ids=["perform", "ask"])
def test_a_call_is_given_back_only_if_it_surely_did_not_run(engine, amount, answer, is_given_back):
    enact(SMALL, {**TO_LEGAL, "when": "totals.today > 60"}, totals=[TODAY])
    refund = define_refund(bank=answering(answer), asking={"by_rule": True})
    engine.start(refund.workflow, {"amount": amount}, labels=CUSTOMER)
    assert (len(refund.calls), request("60").status == "approved") == (1, is_given_back)


def test_a_rejection_gives_back_and_an_edit_is_counted_as_edited(engine, cast):
    enact({**SMALL, "when": "totals.today <= 50"}, totals=[TODAY])
    engine.decide(request("100"), cast.reviewer, "reject")
    engine.decide(request("100", editable=["amount"]), cast.reviewer, arguments={"amount": Decimal(20)})
    assert [request(each).status for each in ("30", "0.01")] == ["approved", "pending"]
