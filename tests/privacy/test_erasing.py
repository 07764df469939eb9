from unittest import mock

import pytest
from django.db import IntegrityError

from agentflow import Namespace as Declared
from agentflow.engine import controls
from agentflow.engine.models import OnceKey, Run
from agentflow.engine.repairs import forks, rollback
from agentflow.engine.transition import IllegalTransition
from agentflow.memory.models import Entry, Mention, Namespace, Word
from agentflow.privacy import finishing, holds, ordering, planning, scopes, wiping
from agentflow.privacy.errors import Changed, Refused
from agentflow.privacy.models import Erasure
from agentflow.privacy.scopes import Label
from approvals import deciding
from approvals.rules.models import Share, Tally
from audit import sentences
from audit.models import Event
from audit.seals import sealing, witness
from audit.verification import verify
from tests.memory.errands import Clerk, define_facts
from tests.privacy.erasing import ACME, OF_ACME, define_note, define_parent, erase, erased, order, sweep, why_kept
from tests.support import policy
from tests.support.refunds import SMALL, answering, define_refund, frozen_in_its_call, settle_doubt
from tests.support.requests import DAY, approve, fresh, open_one


def test_the_history_verifies_and_says_who_erased_and_why(engine, cast):
    refund = define_refund().workflow
    run, other = engine.approve(engine.start(refund, **OF_ACME), cast.reviewer), engine.start(refund, SMALL)
    sealing.seal()
    erasure = erase(ACME, "Asked for in ticket 7")
    sealing.seal()
    last = Event.objects.filter(trail=run.id).latest("seq")
    assert (erased(run, other), verify().erased_trails) == ([True, False], 1)
    assert (sentences.say(last), last.ref) == ("sample-admin erased this run", erasure.id)
    assert Erasure.objects.get().terms["reason"] == "Asked for in ticket 7"
    assert "acme" not in repr([Erasure.objects.values().get(), erasure.terms, *witness.notes("erasures")])


def test_it_reaches_down_from_a_run_and_names_the_elder_that_stays(engine):
    parent = engine.start(define_parent(define_note()))
    fork = engine.work(forks.fork(parent.id, 1, "sample-operator"))
    undoing = engine.work(rollback.request(parent.id, "sample-operator"))
    assert [each.id for each in planning.plan_for(fork).elders] == [parent.id]
    erase(fork)
    assert erased(fork, fork.children.get(), parent) == [True, True, False]
    erase(parent)
    assert erased(parent, parent.children.get(), undoing) == [True] * 3
    assert verify().erased_trails == 5


def test_what_would_need_an_erased_relative_is_refused(engine):
    parent = engine.start(define_parent(define_note()))
    erase(parent.children.get())
    with pytest.raises(IllegalTransition, match="related run was erased"):
        forks.fork(parent.id, parent.seq, "sample-operator")
    with pytest.raises(IllegalTransition, match="child of this run was erased"):
        rollback.request(parent.id, "sample-operator")


def test_only_what_was_previewed_is_erased_and_confirming_twice_is_harmless(engine):
    note = define_note()
    first, seen = engine.start(note, **OF_ACME), planning.plan_for(ACME).code
    second = engine.start(note, **OF_ACME)
    with pytest.raises(Changed):
        ordering.order(ACME, seen, "Ticket 7", "sample-admin")
    assert not Run.objects.exclude(erased_at=None)
    code = planning.plan_for(ACME).code
    assert len({ordering.order(ACME, code, "Ticket 7", "sample-admin").id for _ in range(2)}) == 1
    sweep()
    assert erased(first, second) == [True, True]


@pytest.mark.parametrize("reason", ["", "  ", "ACME asked for it"])
def test_it_needs_a_reason_that_does_not_name_the_data_subject(engine, reason):
    run = engine.start(define_note(), **OF_ACME)
    with pytest.raises(Refused):
        erase(ACME, reason)
    assert erased(run) == [False]


def test_live_work_stays_and_the_rest_goes(engine):
    note = define_note()
    over, waiting = engine.start(note, **OF_ACME), engine.start(note, {"waits": True}, **OF_ACME)
    assert "is still waiting" in why_kept(ACME)
    assert (erase(ACME).terms["left"], erased(over, waiting)) == (1, [True, False])
    with pytest.raises(Refused, match="still waiting"):
        erase(ACME)
    with pytest.raises(IntegrityError):
        Run.objects.filter(id=waiting.id).update(erased_at=waiting.created_at)


def test_a_live_parent_or_fork_keeps_a_run_that_has_ended(engine):
    note = define_note()
    assert "may need this" in why_kept(engine.start(define_parent(note), {"waits": True}).children.get())
    original = engine.start(note)
    forks.fork(original.id, 1, "sample-operator", paused=True)
    assert "is still paused" in why_kept(original)


def test_a_doubt_keeps_a_cancelled_run_until_its_call_can_no_longer_land(engine, cast):
    run = engine.start(define_refund(bank=answering(OSError())).workflow, SMALL)
    controls.cancel(run.id, "sample-operator")
    assert "in doubt" in why_kept(run)
    settle_doubt(engine, run, cast.operator, happened=False)
    assert "may yet arrive" in why_kept(run)
    engine.move_clock(days=1)
    assert why_kept(run) == ""


def test_a_failed_run_is_cancelled_and_keeps_its_relatives_until_then(engine):
    parent = engine.start(define_parent(define_note()), {"fails": True})
    assert (parent.status, "A retry would need this" in why_kept(parent.children.get())) == ("failed", True)
    erase(parent)
    engine.work()
    assert set(Run.objects.values_list("status", "stand")) == {("cancelled", "")}
    assert verify().erased_trails == 2


def test_a_business_key_outlives_its_run_and_a_runs_own_key_does_not(engine):
    refund = define_refund(once=lambda order: order)
    first = engine.start(refund.workflow, SMALL, key="ticket-1")
    erase(first)
    again = engine.start(refund.workflow, SMALL, key="ticket-1")
    assert (again.id != first.id, again.read_state().value["error"], len(refund.calls)) == (True, "duplicate", 1)


def test_a_success_that_is_reported_after_the_erasure_still_takes_its_business_key(engine, cast):
    with frozen_in_its_call(engine, once=lambda order: order) as refund:
        run = settle_doubt(engine, engine.after(refund.run, days=1), cast.operator, happened=False)
        erase(run)
        assert not OnceKey.objects.exists()
    assert (OnceKey.objects.count(), verify().erased_trails) == (1, 1)


def test_a_repeated_start_is_told_of_the_erasure_and_starts_nothing(engine, api):
    define_note()
    agent = api("agent")
    run = engine.work(Run(id=agent.post("/runs", {"workflow": "note"}, key="once").body["id"]))
    erase(run)
    again = agent.post("/runs", {"workflow": "note"}, key="once")
    assert (again.status_code, "erased" in again.body["detail"], Run.objects.count()) == (410, True, 1)


def test_a_free_standing_request_goes_with_its_follower_once_its_approval_has_lapsed(engine, cast):
    first = open_one(**OF_ACME)
    assert "pending" in why_kept(ACME)
    deciding.decide(first.id, cast.reviewer, "reject", first.digest, comment="No.")
    second = approve(open_one(previous=fresh(first), valid_for=DAY), cast.reviewer)
    assert "can be used until" in why_kept(fresh(first))
    engine.move_clock(days=2)
    erase(fresh(first))
    assert [(fresh(each).keyring.is_erased, fresh(each).labels) for each in (first, second)] == [(True, {})] * 2
    assert verify().erased_trails == 2


def test_memories_go_from_shared_namespaces_too_and_a_label_can_come_back(engine):
    clerk, own = Clerk(engine), define_facts(per="customer")
    shared = Declared("lore", readers="clerk", writers="clerk", by_meaning=False)
    clerk.all(own.remember.call("Likes tea"), shared.remember.call("Tea is popular"), customer="acme")
    clerk.all(shared.remember.call("Coffee"), customer="other")
    assert erase(ACME).terms["erased"] == {"runs": 1, "memories": 2}
    assert [each.text for each in Entry.objects.all().kept()] == ["Coffee"]
    assert (
        Word.objects.count(),
        Mention.objects.count(),
        Namespace.objects.filter(title__contains="acme").count(),
    ) == (1, 1, 0)
    clerk.labels = {"customer": "acme"}
    clerk.write(own, "Likes water")
    assert (clerk.texts(own, "likes"), Namespace.objects.filter(title="facts/acme").count()) == (["Likes water"], 1)
    verify()


def test_a_total_of_its_own_goes_and_a_shared_one_makes_no_room(engine):
    everyone = {**policy.TODAY, "name": "everyone", "per": ""}
    policy.enact({**policy.NEVER, "when": "totals.everyone > 25"}, totals=[policy.TODAY, everyone])
    refund = define_refund().workflow
    for customer in ("acme", "other"):
        engine.start(refund, SMALL, labels={"customer": customer})
    erase(ACME)
    assert (Tally.objects.count(), Share.objects.count()) == (2, 2)
    assert engine.start(refund, SMALL, labels={"customer": "third"}).step == "not_done"


def test_an_amount_that_was_given_back_leaves_a_shared_total_when_it_is_erased(engine, cast):
    policy.enact({**policy.NEVER, "when": "totals.today > 150"}, totals=[{**policy.TODAY, "per": ""}])
    refund = define_refund().workflow
    engine.start(refund, SMALL)
    erase(controls.cancel(engine.start(refund).id, "sample-operator"))
    assert engine.start(refund).status == "waiting"


def test_a_crash_half_way_is_finished_by_the_scheduler(engine):
    note = define_note()
    runs = [engine.start(note, **OF_ACME) for _ in range(3)]
    erasure = order(ACME)
    crash = mock.patch.object(wiping, "_clear_round", side_effect=[None, SystemExit])
    with mock.patch.object(finishing, "BATCH", 1), crash, pytest.raises(SystemExit):
        finishing.finish(erasure.id)
    assert (sum(erased(*runs)), verify().erased_trails) == (1, 1)
    sweep()
    assert (erased(*runs), bool(Erasure.objects.get().finished_at), verify().erased_trails) == ([True] * 3, True, 3)


def test_nothing_is_destroyed_until_the_witness_has_a_note(engine, settings, tmp_path):
    run, folder = engine.start(define_note()), settings.AUDIT_WITNESS
    settings.AUDIT_WITNESS = tmp_path / "a file"
    settings.AUDIT_WITNESS.touch()
    with pytest.raises(finishing.Unwitnessed, match="AGENTFLOW_WITNESS"):
        erase(run)
    assert erased(run) == [False]
    settings.AUDIT_WITNESS = folder
    sweep()
    assert erased(run) == [True]


def test_a_hold_on_a_label_covers_later_runs_and_its_wording_goes_with_them(engine):
    hold = holds.place(ACME, "Acme against us", "sample-admin")
    run = engine.start(define_note(), **OF_ACME)
    with pytest.raises(Refused, match="legal hold"):
        erase(run)
    holds.lift(hold.id, "Settled", "sample-admin")
    assert engine.kinds(hold) == ["hold.placed", "hold.lifted"]
    assert erase(ACME).terms["erased"] == {"runs": 1, "lifted holds": 1}
    assert verify().erased_trails == 2
    with pytest.raises(Refused, match="nothing left"):
        holds.place(run, "Too late", "sample-admin")


def test_a_hold_on_a_run_covers_its_relatives(engine):
    parent = engine.start(define_parent(define_note()))
    holds.place(parent, "Matter 1", "sample-admin")
    assert "legal hold" in why_kept(parent.children.get())


def test_what_to_erase_is_read_as_people_type_it(engine):
    run = engine.start(define_refund().workflow, labels={"customer": " a=b ", "1": "x"})
    asked = engine.pending(run)[0]
    for typed in (f" {run.id} ", str(run.id)[:8].upper(), f"http://localhost/inbox/{asked.id}/?seen=1"):
        assert scopes.read(typed) == run
    for typed in ("customer = a=b", "1=x"):
        assert [each.subject for each in planning.plan_for(scopes.read(typed)).kept] == [run]
    assert planning.other_spellings(Label("customer", "A=B")) == ["customer=a=b"]
    for typed in ("acme", "customer=", "customer=\0", "abcdef12", ""):
        with pytest.raises(Refused):
            scopes.read(typed)
