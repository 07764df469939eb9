import itertools
import secrets
import uuid
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from agentflow import File, NotDone, Workflow, action, done, perform, spawn, wait_for
from agentflow.examples.pay_invoice import actions as invoicing
from agentflow.examples.pay_invoice import pay_invoice, samples
from agentflow.examples.sandbox import client as sandbox
from agentflow.examples.support import SAMPLE_COMPLAINTS, support
from agentflow.testing.comparing import differences, plain, renumbered
from tests.support.refunds import define_refund


class Kept(BaseModel):
    value: object = None


class Bank:
    def __init__(self, *, honours_keys):
        self.honours_keys, self.payments = honours_keys, []

    def pay(self, order, idempotency_key):
        if not (self.honours_keys and self.find(idempotency_key)):
            self.payments.append({"order": order, "key": idempotency_key, "receipt": f"R-{len(self.payments) + 1}"})
        return self.find(idempotency_key)

    def find(self, idempotency_key):
        return next((each["receipt"] for each in self.payments if each["key"] == idempotency_key), None)


def one_step(function):
    workflow = Workflow("sample", state=Kept, start="only")
    workflow.step(name="only", to="only")(function)
    return workflow


def small_refund(agentflow, *, honours_keys=False, reconcile=None, **options):
    """A scenario. `reconcile` takes the bank and the key."""
    refund = define_refund(reconcile=reconcile and (lambda: None), **options)

    def scenario():
        bank = Bank(honours_keys=honours_keys)
        look = reconcile and (lambda idempotency_key: reconcile(bank, idempotency_key))
        agentflow.stand_in(refund.action, bank.pay, reconcile=look)
        agentflow.start(refund.workflow, {"amount": "5"})
        return bank.payments

    return scenario


def test_an_approved_refund_survives_a_crash_at_each_boundary(agentflow):
    refund, made = define_refund(), []

    def scenario():
        bank = Bank(honours_keys=False)
        agentflow.stand_in(refund.action, bank.pay)
        run = agentflow.start(refund.workflow)
        run.approve()
        run.expect("completed", "refunded")
        made.append(run.effects[0].attempts)
        return bank.payments

    boundaries = agentflow.crash_everywhere(scenario)

    assert boundaries == [
        f"{when} {what}"
        for what in [
            "the web server commits run.started (review)",
            "the worker claims the run",
            "the worker commits effect.intended (pay_back), obligation.opened (review)",
            "the web server commits decision.approve (review), obligation.approved (review)",
            "the worker claims the run",
            "the worker commits effect.started (pay_back)",
            "the worker calls pay_back",
            "the worker commits effect.done (pay_back), step.entered (review → refunded)",
            "the worker commits run.completed (refunded)",
        ]
        for when in ("before", "after")
    ]
    # Only a crash between the record of an attempt and the call leaves an operator to have it tried again.
    retried = [name for name, attempts in zip(boundaries, made[2:], strict=True) if attempts == 2]
    assert retried == ["after the worker commits effect.started (pay_back)", "before the worker calls pay_back"]
    assert refund.calls == []


@pytest.mark.parametrize("way", [{"idempotent": True, "honours_keys": True}, {"reconcile": Bank.find}])
@pytest.mark.thorough
def test_a_true_claim_about_an_action_passes(agentflow, way):
    assert "after the worker calls pay_back" in agentflow.crash_everywhere(small_refund(agentflow, **way))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("way", "complaint"),
    [
        ({"idempotent": True}, r"after the worker calls pay_back .* ending:\n  world has 2 items, not 1"),
        ({"reconcile": lambda bank, key: None}, r"(?s)after the worker calls pay_back .*times_made is 2, not 1"),
        ({"reconcile": lambda bank, key: "R-1"}, r"effect.started \(pay_back\) .* ending:\n  world has 0 items, not 1"),
    ],
    ids=["not idempotent", "reconcile always says no", "reconcile always says yes"],
)
def test_a_false_claim_about_an_action_is_found(agentflow, way, complaint):
    with pytest.raises(AssertionError, match=complaint):
        agentflow.crash_everywhere(small_refund(agentflow, **way))


def test_a_step_that_touches_the_world_is_found(agentflow):
    def scenario():
        outbox = []
        agentflow.start(one_step(lambda state, ctx: outbox.append("Thank you.") or done()))
        return outbox

    with pytest.raises(AssertionError) as failure:
        agentflow.crash_everywhere(scenario)
    assert str(failure.value) == (
        "A crash before the worker commits run.completed (only) (boundary 5 of 6) changed the ending:\n"
        "  world has 2 items, not 1: ['Thank you.', 'Thank you.'], not ['Thank you.']"
    )


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        (lambda run: None, r"changed the ending:\n  runs\[0\].state.value is 2, not 1"),
        (lambda run: run.state.value == 1 or pytest.fail("Not the first."), "made the scenario fail.*Not the first"),
    ],
)
def test_a_state_that_depends_on_how_often_a_step_ran_is_found(agentflow, check, complaint):
    def scenario():
        numbers = itertools.count(1)

        def number(state, ctx):
            state.value = next(numbers)
            return done()

        check(agentflow.start(one_step(number)))
        return []

    with pytest.raises(AssertionError, match=f"A crash before the worker commits run.completed .*{complaint}"):
        agentflow.crash_everywhere(scenario)


def test_ids_and_times_may_differ_and_so_may_the_fields_that_are_named(agentflow):
    def stamp(state, ctx):
        state.value = {
            "at": ctx.now,
            "text": f"{ctx.run_id} at {ctx.now}",
            "id": uuid.uuid4(),
            "token": secrets.token_hex(4),
        }
        return done()

    def scenario():
        agentflow.start(one_step(stamp))
        return []

    with pytest.raises(AssertionError, match=r"second time, with no crash:\n  runs\[0\].state.value.token is .*\nMake"):
        agentflow.crash_everywhere(scenario)
    assert agentflow.crash_everywhere(scenario, ignore=["value.token"])


def test_an_id_of_the_scenarios_own_must_not_change(agentflow):
    customers = [uuid.uuid4(), uuid.uuid4()]

    def scenario():
        queue = iter(customers)
        agentflow.start(one_step(lambda state, ctx: done(str(next(queue)))))
        return []

    with pytest.raises(AssertionError, match=f"note is '<id 2>', not '{customers[0]}'"):
        agentflow.crash_everywhere(scenario)


def test_worlds_are_compared_through_objects_and_equal_ids_stay_equal():
    def world(first, second):
        return renumbered(plain(SimpleNamespace(keys={first: b"x"}, last=second, tags={2, 1})), (), ())

    one, two, three = (uuid.uuid4() for _ in range(3))
    assert list(differences(world(one, one), world(two, two))) == []
    assert list(differences(world(one, one), world(two, three))) == ["last is '<id 2>', not '<id 1>'"]


def test_a_scenario_that_could_show_nothing_is_refused(agentflow):
    workflow = one_step(lambda state, ctx: done())
    with pytest.raises(TypeError, match="must return what reached the world"):
        agentflow.crash_everywhere(lambda: agentflow.start(workflow) and None)
    with pytest.raises(TypeError, match="started no run"):
        agentflow.crash_everywhere(list)


@pytest.mark.parametrize("error", [NotDone("Closed."), ConnectionError()], ids=repr)
@pytest.mark.thorough
def test_an_action_that_raises_ends_the_same_way(agentflow, error):
    refund = define_refund()

    async def pay():
        raise error

    def scenario():
        run = agentflow.start(refund.workflow, {"amount": "5"})
        if not isinstance(error, NotDone):
            run.settle(happened=False)
        run.expect("completed", "not_done")
        return []

    agentflow.stand_in(refund.action, pay)
    assert "after the worker calls pay_back" in agentflow.crash_everywhere(scenario)


@pytest.mark.thorough
def test_signals_timers_and_a_cancellation_are_crashed_too(agentflow):
    def listen(state, ctx):
        state.value = [*(state.value or []), ctx.result]
        return wait_for("word", then="only", timeout=timedelta(days=1), timed_out="only")

    child, parent = one_step(listen), Workflow("parent", state=Kept, start="only")
    parent.step(name="only", to="only")(lambda state, ctx: spawn(child, {}, then="only"))

    def scenario():
        run = agentflow.start(parent)
        run.children[0].signal("word", "hello")
        agentflow.move_clock(hours=30)
        run.cancel()
        assert (run.children[0].status, run.children[0].state.value) == ("cancelled", [None, "hello", None])
        return []

    boundaries = "\n".join(agentflow.crash_everywhere(scenario))
    for commit in ("web server commits signal.received", "scheduler commits run.timed_out", "commits run.cancelled"):
        assert commit in boundaries


@pytest.mark.thorough
def test_a_crash_does_not_change_the_order_in_which_children_reach_the_world(agentflow):
    booked = []

    @action
    def book(room: int) -> None:
        booked.append(room)

    @one_step
    def child(state, ctx):
        room, state.value = state.value, None
        return perform(book.call(room), then="only") if room else done()

    trip = Workflow("trip", state=Kept, start="plan")
    trip.step(name="plan", to="end")(lambda state, ctx: spawn(child, [{"value": 1}, {"value": 2}], then="end"))
    trip.step(name="end")(lambda state, ctx: done())

    def scenario():
        booked.clear()
        agentflow.start(trip).expect("completed", "end")
        return booked

    assert agentflow.crash_everywhere(scenario).count("after the worker calls book") == 2


@pytest.mark.thorough
def test_a_rollback_undoes_once(agentflow):
    returned = []

    @action
    def take_back(order: str) -> None:
        returned.append(order)

    refund = define_refund(undo=take_back, bank=lambda calls: "R-1")

    def scenario():
        returned.clear()
        agentflow.start(refund.workflow, {"amount": "5"}).roll_back().expect("completed")
        return returned

    assert "after the worker calls take_back" in agentflow.crash_everywhere(scenario)


@pytest.mark.thorough
def test_the_support_agent_refunds_once(agentflow, monkeypatch):
    def scenario():
        payments = {}
        monkeypatch.setattr(sandbox, "pay", lambda key, **order: payments.setdefault(key, order) and "pay-1")
        run = agentflow.start(support, {"prompt": SAMPLE_COMPLAINTS[0]})
        run.approve()
        assert (run.state.output.refunded, len(payments)) == (249, 1)
        return payments

    assert agentflow.crash_everywhere(scenario).count("after the worker calls support.model") == 3


@pytest.mark.thorough
def test_an_invoice_is_paid_once(agentflow):
    name, content = samples.history(datetime.now(UTC).date())[0]

    def scenario():
        payments, notices, register = {}, {}, {}
        agentflow.stand_in(invoicing.enter_in_register, lambda run: register.setdefault(run, "waiting") and [])
        agentflow.stand_in(invoicing.mark_in_register, lambda run, status: register.update({run: status}))
        agentflow.stand_in(
            invoicing.pay_supplier, lambda amount, idempotency_key: str(payments.setdefault(idempotency_key, amount))
        )
        agentflow.stand_in(
            invoicing.send_remittance_notice, lambda text, idempotency_key: notices.setdefault(idempotency_key, text)
        )
        run = agentflow.start(pay_invoice, {"file": File.from_bytes(name, content)})
        run.approve()
        run.expect("completed", "paid")
        return payments, notices, register

    assert "after the worker calls pay_supplier" in agentflow.crash_everywhere(scenario)
