import json
import shutil
from datetime import timedelta

import pytest
from django.db import connection
from pydantic import BaseModel

from agentflow import NotDone, Workflow, action, done, perform
from agentflow.cli.commands.obligations import print_request
from agentflow.engine.models import ForgottenCall, Stop
from agentflow.engine.obstacles import restores, stops
from agentflow.engine.repairs import rollback
from agentflow.engine.reviews import choices
from agentflow.interfaces.representations import describe_obligation
from agentflow.site import same_witness
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError
from agentflow.workflow.errors import InvalidInput
from audit import journals
from audit.seals import lines, sealing, witness, witnessing
from audit.seals.tree import BrokenSeal
from audit.verification import Fault, verify
from tests.support.refunds import SMALL, Refund, answering, define_refund, frozen_in_its_call, settle_doubt
from tests.support.restoring import then_restored
from tests.support.waiting import together

ADMIN = "sample-admin"


@pytest.fixture
def cast(cast):
    """Its accounts are made at first use, and must be in the backup."""
    assert cast.reviewer and cast.operator
    return cast


def accept():
    restores.look()
    restores.settle_as_reported(ADMIN)
    restores.finish(ADMIN)


def paid_and_forgotten(engine, cast, **options):
    """A request that the backup shows as pending."""
    refund = define_refund(**options)
    run = engine.start(refund.workflow)
    with then_restored():
        engine.approve(run, cast.reviewer)
    return refund, run


def test_a_call_that_was_approved_again_is_not_made_again(engine, cast, visitor):
    refund, run = paid_and_forgotten(engine, cast)
    assert restores.look().is_for_restore
    [call] = restores.unsettled()
    assert (call.key, call.action, call.word) == (refund.calls[0][2], "pay_back", "done")
    request = engine.pending(run)[0].get_absolute_url()
    assert "may have been made already" in visitor(cast.reviewer).read(request)
    restores.settle(call.id, ADMIN, happened=True, result="receipt-1")
    assert "Approving records it" in visitor(cast.reviewer).read(request)
    assert engine.approve(run, cast.reviewer).stand == "stopped"

    restores.finish(ADMIN)
    run = engine.work(run)
    assert (run.step, run.read_state().value["receipt"], len(refund.calls)) == ("refunded", "receipt-1", 1)
    assert (restores.look(), verify().erased_trails) == (None, 0)


def test_a_worker_notices_by_itself_before_its_first_call_on_other_files(engine, cast):
    refund, run = paid_and_forgotten(engine, cast)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM FULL audit_event")
    assert (engine.start(refund.workflow, SMALL).stand, restores.unsettled().count()) == ("stopped", 1)
    assert (engine.approve(run, cast.reviewer).stand, len(refund.calls)) == ("stopped", 1)


def test_a_database_that_has_forgotten_nothing_is_not_held(engine):
    refund = define_refund()
    engine.start(refund.workflow, SMALL)
    sealing.seal()
    restores.compared.incarnation = "before a restart"
    assert (engine.start(refund.workflow, SMALL).step, Stop.objects.count()) == ("refunded", 0)


def test_the_switch_stays_on_until_an_admin_has_settled_every_call(engine, cast):
    paid_and_forgotten(engine, cast)
    stop = restores.look()
    with pytest.raises(stops.Refused, match="must first settle"):
        stops.lift(stop.id, ADMIN)
    with pytest.raises(stops.Refused, match="still to be settled: 1"):
        restores.finish(ADMIN)
    accept()
    with pytest.raises(stops.Refused, match="no longer be changed"):
        restores.settle(ForgottenCall.objects.get().id, ADMIN, happened=False)
    said = ["stop.placed", "restore.noticed", "forgotten.happened", "stop.lifted", "restore.settled"]
    assert engine.kinds(journals.INSTALLATION) == said


def test_a_call_that_did_not_happen_is_made(engine, cast):
    refund, run = paid_and_forgotten(engine, cast, bank=answering(NotDone(), "paid"))
    accept()
    assert ForgottenCall.objects.get().happened is False
    assert (engine.approve(run, cast.reviewer).read_state().value["receipt"], len(refund.calls)) == ("paid", 2)


def test_a_call_without_a_word_is_left_to_the_admin(engine, cast):
    paid_and_forgotten(engine, cast, bank=answering(OSError()))
    restores.look()
    assert (restores.settle_as_reported(ADMIN), restores.unsettled().get().word) == (0, "")


@pytest.mark.parametrize(("hours", "calls", "receipt"), [(1, 2, "receipt-1"), (24, 1, None)])
def test_an_idempotent_call_gets_its_result_only_while_its_key_holds(engine, cast, hours, calls, receipt):
    refund, run = paid_and_forgotten(engine, cast, bank=answering("receipt-1"), idempotent=True)
    accept()
    engine.move_clock(hours=hours)
    assert engine.approve(run, cast.reviewer).read_state().value["receipt"] == receipt
    assert (len(refund.calls), len({key for *_, key in refund.calls})) == (calls, 1)


def test_the_age_of_a_replayed_key_counts_from_its_forgotten_use(engine, cast):
    bank = answering("paid", OSError())
    refund, run = paid_and_forgotten(engine, cast, bank=bank, idempotent=True, key_lifetime=timedelta(hours=2))
    accept()
    engine.move_clock(minutes=90)
    engine.approve(run, cast.reviewer)
    assert (engine.after(run, minutes=60).stand, len(refund.calls)) == ("doubt", 2)


def test_a_business_key_outlives_a_run_that_is_gone(engine):
    refund = define_refund(once=lambda order: order)
    with then_restored():
        engine.start(refund.workflow, SMALL)
    accept()
    engine.move_clock(days=400)
    assert engine.start(refund.workflow, {"amount": "11"}).read_state().value["error"] == "duplicate"
    assert (engine.start(refund.workflow, {**SMALL, "order": "A-2"}).step, len(refund.calls)) == ("refunded", 2)


@pytest.mark.parametrize(("again", "key"), [(SMALL, None), ({"amount": "11"}, "ticket-1")])
def test_a_run_that_is_started_anew_asks_an_operator_first(engine, cast, again, key):
    refund = define_refund()
    with then_restored():
        engine.start(refund.workflow, SMALL, key=key)
    accept()
    assert engine.start(refund.workflow, {"amount": "12"}).step == "refunded"
    run = engine.start(refund.workflow, again, key=key)
    assert (engine.pending(run)[0].kind, len(refund.calls)) == ("repeat", 2)
    run = settle_doubt(engine, run, cast.operator, happened=True, result="receipt-1")
    assert (run.step, len(refund.calls)) == ("refunded", 2)
    third = engine.start(refund.workflow, SMALL)
    assert (settle_doubt(engine, third, cast.operator, happened=False, retry=True).step, len(refund.calls)) == (
        "refunded",
        3,
    )


def test_whoever_reviews_an_invoice_that_was_sent_again_is_told(engine, cast, visitor):
    refund = define_refund(once=lambda order: order)
    with then_restored():
        engine.approve(engine.start(refund.workflow), cast.reviewer)
    accept()
    [again], [other] = (engine.pending(engine.start(refund.workflow, {"order": each})) for each in ("A-1", "A-2"))
    told = ["Another run made this" in visitor(cast.reviewer).read(each.get_absolute_url()) for each in (again, other)]
    assert told == [True, False]


def test_a_call_that_was_edited_before_the_restore_is_not_made_as_first_asked(engine, cast):
    refund = define_refund(asking={"editable": ["amount"]})
    run = engine.start(refund.workflow)
    with then_restored():
        engine.decide(engine.pending(run)[0], cast.reviewer, arguments={"order": "A-1", "amount": "80"})
        engine.work()
    accept()
    assert (engine.pending(engine.approve(run, cast.reviewer))[0].kind, len(refund.calls)) == ("repeat", 1)


@pytest.mark.parametrize("had_asked", [True, False])
def test_operators_hear_of_a_call_whose_request_is_rejected_the_second_time(engine, cast, had_asked):
    run = engine.start(define_refund().workflow, work=had_asked)
    with then_restored():
        engine.approve(engine.work(run), cast.reviewer)
    accept()
    engine.work()
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="Not ours")
    assert engine.work(run).step == "declined"
    [told] = engine.pending(engine.work(run))
    assert "before the database was restored" in told.request["wording"]["situation"]
    assert engine.pending(settle_doubt(engine, run, cast.operator, happened=True)) == []
    verify()


class Receipt(BaseModel):
    number: int


def define_receipted(made, **options):
    @action(**options)
    def pay() -> Receipt:
        made.append(1)
        return Receipt(number=len(made))

    flow = Workflow("receipted", state=Refund, start="pay")
    flow.step(name="pay", to="end")(lambda state, ctx: perform(pay.call(), then="end"))
    flow.step(name="end")(lambda state, ctx: done(f"Receipt {ctx.result.number}"))
    return flow


def test_a_result_that_the_run_needs_is_checked_or_asked_for(engine, cast):
    made = []
    flow = define_receipted(made)
    given, asked = (engine.start(flow, work=False) for _ in range(2))
    with then_restored():
        engine.work()
    restores.look()
    call = restores.unsettled().get(run_id=given.id)
    with pytest.raises(InvalidInput, match="JSON object with number"):
        restores.settle(call.id, ADMIN, happened=True, result="seven")
    restores.settle(call.id, ADMIN, happened=True, result='{"number": 7}')
    accept()
    assert engine.work(given).ending["note"] == "Receipt 7"
    asked = settle_doubt(engine, asked, cast.operator, happened=True, result={"number": 8})
    assert (asked.ending["note"], len(made)) == ("Receipt 8", 2)


def test_a_recalled_call_can_be_undone(engine, cast):
    undone = []
    _, run = paid_and_forgotten(engine, cast, undo=action(name="take_back")(lambda order: undone.append(order)))
    accept()
    engine.approve(run, cast.reviewer)
    engine.work(rollback.request(run.id, ADMIN))
    assert undone == ["A-1"]


def test_the_same_backup_restored_twice_forgets_both_times(engine, cast):
    refund = define_refund()
    with then_restored():
        with then_restored():
            engine.start(refund.workflow, SMALL)
        accept()
        engine.start(refund.workflow, {"amount": "11"})
    restores.look()
    assert restores.unsettled().count() == 2


def test_processes_that_notice_together_list_each_call_once(engine, cast, monkeypatch):
    monkeypatch.setattr(restores, "_LOOKED_UP_AT_ONCE", 2)
    monkeypatch.setattr(lines, "_BLOCK", 100)
    refund = define_refund(bank=answering(OSError(), "paid"), idempotent=True)
    engine.start(define_receipted([]))
    with then_restored():
        for amount in range(1, 6):
            engine.start(refund.workflow, {"amount": amount})
        engine.after(None, minutes=1)
    assert sum(isinstance(found, Stop) for found in together(*[restores.look] * 3)) == 1
    assert sorted((len(call.marks), call.word) for call in restores.unsettled()) == [(1, "done")] * 4 + [(2, "done")]


def test_a_worker_does_not_move_a_run_that_went_backwards_under_it(engine):
    flow, seen = Workflow("twice", state=Refund, start="first"), []
    restoring = then_restored()
    note = action(name="note")(lambda: seen.append(1))
    flow.step(name="first", to="second")(
        lambda state, ctx: restoring.__enter__() or perform(note.call(), then="second")
    )
    flow.step(name="second")(lambda state, ctx: restoring.__exit__(None, None, None) or done())
    run = engine.advance(engine.start(flow, work=False))
    assert (run.status, run.step, seen) == ("running", "first", [1])


def test_sealing_goes_on_once_an_admin_has_given_up_the_lost_events(engine):
    refund = define_refund()
    sealing.seal()
    with then_restored():
        engine.start(refund.workflow)
        sealing.seal()
    assert (restores.look().is_for_restore, restores.look(), restores.unsettled().count()) == (True, None, 0)
    with pytest.raises(Fault, match="restored"):
        verify()
    # Whoever has only the database cannot give them up.
    Stop.objects.update(lifted_at=Stop.objects.get().placed_at)
    with pytest.raises(BrokenSeal):
        sealing.seal()
    Stop.objects.update(lifted_at=None)
    restores.finish(ADMIN)
    sealing.seal()
    [kept] = witnessing.lost()
    assert ({each.name for each in kept.iterdir()}, restores.look()) == ({"seals", "checkpoint"}, None)
    assert verify().witnessed == verify().events > 0


def test_a_restore_that_was_announced_holds_calls_though_nothing_is_forgotten(engine):
    restores.announce()
    assert restores.look()
    restores.finish(ADMIN)
    assert (restores.look(), restores.holding()) == (None, None)


def test_the_witness_hears_of_a_call_before_it_is_made_and_of_no_payload(engine):
    with frozen_in_its_call(engine, {"amount": "12.34", "order": "SECRET"}, once=lambda order: order) as refund:
        [file] = (witness.folder() / "calls").iterdir()
        assert json.loads(file.read_text())["run"] == str(refund.run.id)
    assert not any(value in file.read_text() for value in ("SECRET", '12.34"', "late"))


def test_no_call_is_made_that_the_witness_has_not_heard_of(engine):
    refund = define_refund()
    witness.folder().mkdir(parents=True, exist_ok=True)
    (witness.folder() / "calls").write_text("in the way")
    run = engine.start(refund.workflow, SMALL)
    for _ in range(12):
        engine.after(run, minutes=6)
    restores.keep_watch()
    assert (engine.after(run, minutes=6).status, refund.calls) == ("ready", [])
    shutil.rmtree(witness.folder())
    assert (engine.after(run, minutes=6).step, len(refund.calls)) == ("refunded", 1)


def test_damaged_notes_and_another_installations_are_passed_over(engine):
    refund = define_refund()
    with then_restored():
        engine.start(refund.workflow, SMALL)
    [file] = (witness.folder() / "calls").iterdir()
    note = next(lines.read(file))
    extra = [note | {"of": "other", "started": "00", "call": "x"}, note | {"run": "?"}, [1]]
    file.write_text(file.read_text() + "\n".join(map(json.dumps, extra)) + '\n{"started": "cut sh')
    restores.look()
    assert restores.unsettled().count() == 1


def test_an_admin_lands_on_the_list_and_clears_it(engine, cast, visitor):
    admin = visitor(cast.admin)
    assert "No restore is on record" in admin.read("/restores/")
    refund = define_refund(bank=answering("paid", OSError()))
    with then_restored():
        engine.start(refund.workflow, SMALL)
        engine.start(refund.workflow, {"amount": "11"})
    restores.look()
    assert "2 forgotten calls are settled" in admin.words(admin.get("/", follow=True))
    assert "Only an admin" in visitor(cast.operator).read("/restores/")
    assert "still to be settled: 2" in admin.words(admin.post("/restores/finish", follow=True))
    admin.post("/restores/settle", {"answer": "as_reported"})
    admin.post("/restores/settle", {"answer": "did_not_happen", "call": restores.unsettled().get().id})
    assert "accepted this restore" in admin.words(admin.post("/restores/finish", follow=True))
    assert sorted(ForgottenCall.objects.values_list("word", "happened")) == [("", False), ("done", True)]


def test_overruling_a_reported_success_takes_more_than_a_click(engine, cast, visitor):
    paid_and_forgotten(engine, cast)
    restores.look()
    admin, said = visitor(cast.admin), {"answer": "did_not_happen", "call": restores.unsettled().get().id}
    admin.post("/restores/settle", said)
    assert ("tick the box" in admin.read("/restores/"), restores.unsettled().count()) == (True, 1)
    admin.post("/restores/settle", said | {"overruling": "on"})
    assert "1 call that a worker reported as made will be made again" in admin.read("/restores/")


def test_a_call_that_recurs_is_asked_about_once(engine, cast):
    refund = define_refund()
    with then_restored():
        for _ in range(2):
            engine.start(refund.workflow, SMALL)
    accept()
    first = engine.start(refund.workflow, SMALL)
    assert "fork" not in str(choices.offer(engine.pending(first)[0]))
    settle_doubt(engine, first, cast.operator, happened=False, retry=True)
    assert (engine.start(refund.workflow, SMALL).step, len(refund.calls)) == ("refunded", 4)


def test_the_terminal_and_the_api_say_that_a_call_was_made_already(engine, cast, capsys):
    _, run = paid_and_forgotten(engine, cast)
    accept()
    told = describe_obligation(request := engine.pending(run)[0], alone=True)
    print_request(request, told)
    assert "made already" in told["notes"][0] and "made already" in capsys.readouterr().out


def test_a_home_does_not_leave_its_witness_by_mistake(tmp_path):
    home, first, second = Home(tmp_path / "home"), tmp_path / "first", tmp_path / "second"
    same_witness.require(home, first)
    (first / "calls").mkdir(parents=True)
    with pytest.raises(SetupError, match="Set AGENTFLOW_WITNESS"):
        same_witness.require(home, second)
    first.rename(second)
    same_witness.require(home, second)
    with pytest.raises(SetupError, match=f"is in {second}"):
        same_witness.require(home, first)
