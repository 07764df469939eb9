import json
import shutil

from agentflow.engine import signals
from agentflow.memory.models import Entry
from agentflow.privacy import holds, periods, upkeep
from agentflow.privacy.models import Erasure, Periods
from agentflow.privacy.scopes import Label
from audit.encryption import rotation
from audit.seals import sealing, witness
from audit.verification import verify
from tests.audit.test_rotation import file
from tests.memory.errands import Clerk, define_facts
from tests.privacy.erasing import ACME, OF_ACME, define_note, define_parent, erase, erased, sweep, why_kept
from tests.support.refunds import SMALL, answering, define_refund, settle_doubt
from tests.support.requests import approve, fresh, open_one
from tests.support.restoring import then_restored

__all__ = ["file"]


def test_a_running_scheduler_erases_again_what_a_restore_brought_back(engine):
    clerk, scheduler = Clerk(engine, customer="acme"), upkeep.Upkeep()
    clerk.write(define_facts(per="customer"), "Likes tea")
    other, hold = engine.start(define_note()), holds.place(ACME, "Matter 1", "sample-admin")
    with then_restored():
        holds.lift(hold.id, "Settled", "sample-admin")
        first = erase(ACME, "Ticket 7")
        scheduler.erase_what_is_due()
    assert erased(clerk.run) == [False]
    scheduler.erase_what_is_due(seconds=600)
    again = Erasure.objects.get()
    assert (erased(clerk.run, other), Entry.objects.all().kept().count()) == ([True, False], 0)
    assert (again.id, again.ordered_by, again.terms["reason"]) == (first.id, "sample-admin", "Ticket 7")
    assert engine.kinds(again) == ["erasure.reapplied", "erasure.finished"]
    assert (verify().erased_trails, upkeep.catch_up()) == (2, 0)


def test_what_the_backup_shows_as_live_is_stopped_and_not_done_twice(engine, cast, agentflow):
    run, asked = engine.start(define_parent(define_note()), {"waits": True}, **OF_ACME), open_one(**OF_ACME)
    with then_restored():
        signals.send(run.id, "go", None, "sample-operator")
        approve(asked, cast.reviewer)
        engine.work()
        erase(ACME)
    assert agentflow("migrate")[0] == 0
    assert (engine.fresh(run).status, fresh(asked).status, verify().erased_trails) == ("cancelled", "withdrawn", 3)


def test_a_doubt_that_comes_back_is_settled_first(engine, cast, agentflow):
    run, operator = engine.start(define_refund(bank=answering(OSError())).workflow, SMALL), cast.operator
    with then_restored():
        erase(settle_doubt(engine, run, operator, happened=True, result="paid"))
    status, said = agentflow("privacy", "catch-up")
    assert (status, "doubt" in said, erased(run)) == (1, True, [False])
    settle_doubt(engine, run, operator, happened=True, result="paid")
    sweep()
    assert (erased(run), verify().erased_trails) == ([True], 1)


def test_a_note_that_was_altered_erases_nothing(engine):
    run, other = engine.start(note := define_note()), engine.start(note)
    with then_restored():
        erase(run)
    notes = witness.folder() / "erasures.jsonl"
    notes.write_text(notes.read_text().replace(str(run.id), str(other.id)) + json.dumps({"erasure": 1}) + "\n")
    assert (upkeep.catch_up(), erased(other)) == (0, [False])


def test_no_period_erases_while_a_restore_may_have_dropped_a_hold(engine, cast, visitor):
    held, other = engine.start(note := define_note(), **OF_ACME), engine.start(note)
    periods.change(Periods("note", keep_days=1), "sample-admin")
    sealing.seal()
    with then_restored():
        holds.place(ACME, "Matter 1", "sample-admin")
        sealing.seal()
    engine.move_clock(days=2)
    sweep()
    assert erased(held, other) == [False, False]
    admin = visitor(cast.admin)
    for page in (admin.get("/privacy/"), admin.get(f"/privacy/erase/?what={held.id}")):
        assert "may have forgotten legal holds" in page.text

    holds.place(ACME, "Matter 1", "sample-admin")
    (witness.folder() / "checkpoint").unlink()
    shutil.rmtree(witness.folder() / "seals")
    sealing.seal()
    sweep()
    assert (erased(held, other), verify().erased_trails) == ([False, True], 1)
    assert "may have forgotten" not in admin.get("/privacy/").text


def test_a_new_master_key_undoes_no_erasure_and_no_hold(engine, file):
    note, other = define_note(), Label("customer", "other")
    gone, held = engine.start(note, **OF_ACME), engine.start(note, labels={"customer": "other"})
    forgotten = engine.start(note)
    erase(ACME)
    holds.place(other, "Matter 1", "sample-admin")
    with then_restored():
        erase(forgotten)
    assert not rotation.rotate("owner").damaged
    assert (upkeep.catch_up(), erased(gone, held, forgotten)) == (1, [True, False, True])
    assert ("legal hold" in why_kept(other), verify().erased_trails) == (True, 2)


def test_an_erasure_that_was_noted_in_another_folder_reaches_the_schedulers_witness(engine, settings, tmp_path):
    run, schedulers = engine.start(define_note()), settings.AUDIT_WITNESS
    with then_restored():
        settings.AUDIT_WITNESS = tmp_path / "of the web process"
        erase(run)
        settings.AUDIT_WITNESS = schedulers
        sweep()
        sweep()
    assert len(list(witness.notes("erasures"))) == 1
    assert (upkeep.catch_up(), erased(run)) == (1, [True])
