from unittest import mock

import pytest

from agentflow.engine import controls
from agentflow.engine.models import Message
from agentflow.engine.repairs import forks
from agentflow.memory.models import Entry
from agentflow.privacy import holds, periods, retention, upkeep
from agentflow.privacy.errors import Refused
from agentflow.privacy.models import Erasure, Periods, Tag
from audit import journals
from audit.verification import verify
from tests.agents.scripted import PROMPT, define_shop, output
from tests.evidence.bundling import export
from tests.memory.errands import Clerk, define_facts
from tests.privacy.erasing import ACME, OF_ACME, define_note, define_parent, erase, erased, sweep, why_kept
from tests.support.requests import approve, fresh, open_one


def keep(workflow, days=None, **more):
    periods.change(Periods(workflow, keep_days=days, **more), "sample-admin")


def later(engine, days):
    engine.move_clock(days=days)
    sweep()


def test_a_period_counts_from_a_runs_end_and_spares_live_and_failed_work(engine):
    note = define_note()
    over, other = engine.start(note), engine.start(define_note("other"))
    waiting, ended_late, failed = (engine.start(note, {each: True}) for each in ("waits", "waits", "fails"))
    keep("note", 30)
    later(engine, 29)
    controls.cancel(ended_late.id, "sample-operator")
    assert erased(over) == [False]
    later(engine, 2)
    assert erased(over, other, waiting, ended_late, failed) == [True, False, False, False, False]
    assert (Erasure.objects.get().terms["reason"], verify().erased_trails) == ("Runs of note are kept for 30 days.", 1)


def test_a_family_goes_together_once_its_longest_period_is_over(engine):
    parent = engine.start(define_parent(define_note()))
    child = parent.children.get()
    keep("parent", 1)
    keep("note", 10)
    later(engine, 2)
    assert erased(parent, child) == [False, False]
    keep("note")
    sweep()
    assert erased(parent, child) == [True, True]


def test_a_minimum_period_blocks_erasure_of_a_run_and_its_children_and_says_until_when(engine):
    parent = engine.start(define_parent(define_note()))
    child = parent.children.get()
    keep("parent", minimum_days=10)
    keep("note", 1)
    later(engine, 9)
    assert "parent has a minimum period of 10 days, which ends on" in why_kept(child)
    with pytest.raises(Refused, match="minimum period"):
        erase(parent)
    later(engine, 2)
    assert erased(parent, child) == [False, True]


def test_what_is_held_neither_goes_nor_holds_up_the_rest(engine):
    note = define_note()
    held = [engine.start(note, **OF_ACME) for _ in range(2)]
    engine.move_clock(seconds=1)
    free = [engine.start(note) for _ in range(3)]
    hold = holds.place(ACME, "Matter 1", "sample-admin")
    keep("note", 1)
    with mock.patch.object(retention, "BATCH", 2):
        later(engine, 2)
    assert (erased(*held, *free), Erasure.objects.count()) == ([False, False, True, True, True], 2)
    holds.lift(hold.id, "Settled", "sample-admin")
    sweep()
    assert erased(*held) == [True, True]


def test_one_scheduler_goes_on_with_its_sweep_and_then_begins_another(engine):
    note, scheduler = define_note(), upkeep.Upkeep()
    runs = [engine.start(note) for _ in range(2)]
    engine.move_clock(days=2)
    scheduler.erase_what_is_due()
    keep("note", 1)
    with mock.patch.object(retention, "BATCH", 1):
        for count in (1, 2):
            scheduler.erase_what_is_due(seconds=0)
            assert sum(erased(*runs)) == count
    newer = engine.start(note)
    engine.move_clock(days=2)
    scheduler.erase_what_is_due()
    assert erased(newer) == [True]


def test_a_transcript_expires_before_the_record_which_still_works(engine, cast, visitor, tmp_path):
    shop = define_shop("Only the transcript has this.", "Again.")
    run = engine.start(shop.agent, PROMPT)
    keep("shop", 100, transcript_days=7, minimum_days=50)
    later(engine, 8)
    expired = engine.fresh(run)
    assert (expired.keyring.is_context_erased, Message.objects.count(), erased(run)) == (True, 0, [False])
    assert (output(expired), expired.updated_at) == (output(run), run.updated_at)
    for page in ("", "shown/1/"):
        assert "erased at the end of their retention period" in visitor(cast.auditor).read(f"/runs/{run.id}/{page}")
    assert export(run).verified(tmp_path).messages == 0
    assert output(engine.work(forks.fork(run.id, 1, "sample-operator"))) == "Again."
    later(engine, 101)
    assert (erased(run), verify().erased_trails) == ([True], 2)


def test_memories_outlive_a_period_and_are_still_found_by_their_label(engine):
    Clerk(engine, customer="acme").write(define_facts(), "Likes tea")
    keep("clerk", 1)
    later(engine, 2)
    assert (verify().erased_trails, Entry.objects.all().kept().count()) == (1, 1)
    hold = holds.place(ACME, "Matter 1", "sample-admin")
    assert "legal hold" in why_kept(ACME)
    holds.lift(hold.id, "Settled", "sample-admin")
    assert erase(ACME).terms["erased"]["memories"] == 1
    assert (Entry.objects.all().kept().count(), Tag.objects.count()) == (0, 0)


def test_free_standing_requests_are_kept_by_the_periods_of_whoever_asked(engine, cast):
    settled, pending = approve(open_one(), cast.reviewer), open_one()
    keep("a test", 1)
    later(engine, 2)
    assert [fresh(each).keyring.is_erased for each in (settled, pending)] == [True, False]


def test_setting_and_lifting_periods_are_events(engine):
    define_note()
    for days in (5, 5, None):
        keep("note", days)
    assert [kind for kind in engine.kinds(journals.INSTALLATION) if "retention" in kind] == [
        "retention.set",
        "retention.lifted",
    ]


@pytest.mark.parametrize(
    "wanted",
    [Periods("nothing", 1), Periods("note", 0), Periods("note", 5, 6), Periods("note", 5, None, 6), Periods("\0", 1)],
    ids=["unknown", "zero", "transcripts", "minimum", "nul"],
)
def test_periods_that_make_no_sense_are_refused(database, wanted):
    define_note()
    with pytest.raises(Refused):
        periods.change(wanted, "sample-admin")
