"""Rolling back, retrying in bulk, following children, travelling in time, forking and correcting."""

import re
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel

from agentflow import NotDone, Workflow, ask, done
from agentflow.engine import controls, signals
from agentflow.engine.repairs import batches, corrections
from tests.browser.trips import define_trips
from tests.support.refunds import define_refund


@pytest.fixture
def trips():
    return define_trips()


@pytest.fixture
def run(engine, trips):
    return engine.start(trips.trip, {"guest": "SECRET"})


def test_a_rollback_is_shown_beforehand_and_linked_afterwards(engine, cast, visitor, trips, run):
    operator, address = visitor(cast.operator), f"/runs/{run.id}/rollback/"
    plan = "post_letter.*Cannot be undone.*book_room.*by release_room.*charge_card.*refund_card , once finance approves"
    assert re.search(plan, operator.read(address))
    assert engine.fresh(run).status == "waiting"

    trips.hotel["closed"] = False
    undoing = operator.post(address).url
    assert "already begun" in operator.words(operator.post(address, follow=True))
    engine.approve(engine.work(run.rollbacks.get()), cast.reviewer)

    page = operator.get(undoing)
    assert "Still standing: post_letter (1)" in operator.words(page)
    assert "trip/rollback" not in operator.words(page) + operator.read("/runs/")
    assert page.context["drawing"] and f'href="{run.get_absolute_url()}"' in page.content.decode()
    original = operator.get(run.get_absolute_url())
    assert "charge_card Undone book_room Undone post_letter Done" in operator.words(original)
    assert f'href="{undoing}"' in original.content.decode()
    assert [each.rolls_back_id for each in operator.get("/runs/?workflow=trip/rollback").context["page"].rows] == [
        run.id
    ]


def test_failed_runs_are_retried_by_choice_or_by_filter_a_batch_at_a_time(engine, cast, visitor, trips, monkeypatch):
    def refuse(calls):
        raise NotDone

    monkeypatch.setattr(batches, "MOST_AT_A_TIME", 2)
    other = engine.start(define_refund(bank=refuse, failed=None).workflow, {"amount": 1})
    seats = [engine.start(trips.seat, {"number": 2}) for _ in range(4)]
    completed, operator = engine.start(trips.seat), visitor(cast.operator)
    assert "Retry 2 of the 4" in operator.read("/runs/", status="failed", cause="failed")
    assert "Retry" not in visitor(cast.auditor).read("/runs/", status="failed")

    def retry(query, **sent):
        return operator.words(operator.post(f"/runs/retry?{query}", sent, follow=True))

    assert "No run was chosen" in retry("status=failed", which="chosen")
    words = retry("status=failed", which="chosen", run=[seats[0].id, completed.id])
    assert f"Retried 1 run. 1 run was not retried ({str(completed.id)[:8]}). Only a failed run" in words
    assert "Retried 0 runs" in retry("parent=mistyped", which="all")
    assert "Retried 2 runs. That leaves 1" in retry("status=failed&cause=failed", which="all")
    assert [engine.fresh(each).status for each in [other, *seats]] == ["failed", "ready", "ready", "ready", "failed"]


def test_a_parent_shows_its_childrens_progress_in_as_many_queries_however_many(engine, cast, visitor, trips):
    operator, counts = visitor(cast.operator), []
    for seats in (9, 40):
        tour = engine.start(trips.tour, {"seats": seats})
        with CaptureQueriesContext(connection) as queries:
            words = operator.read(tour.get_absolute_url())
        counts.append(len(queries))
        assert f"4 of {seats} completed Completed 4 Failed 2 Waiting 2 {seats - 8} not started yet" in words
    assert counts[0] == counts[1] > 0
    assert re.findall(r"Seat \d+", operator.read("/runs/", parent=tour.id, status="waiting")) == ["Seat 7", "Seat 3"]
    controls.cancel(tour.id, "x")
    assert "Completed 4 Cancelled 4 32 never started" in operator.read(tour.get_absolute_url())

    ended = engine.start(trips.tour, {"seats": 3})
    assert (ended.status, "2 of 3 completed" in operator.read(ended.get_absolute_url())) == ("completed", True)


def test_a_run_without_a_migration_says_that_it_goes_on_by_itself(engine, cast, visitor, trips, run):
    trips.trip.steps = {"charge": replace(trips.trip.steps["charge"], to=())}
    signals.send(run.id, "arrived", {"nights": 1}, "x")
    assert "goes on by itself" in visitor(cast.operator).read(engine.work(run).get_absolute_url())


def test_a_call_that_is_being_looked_for_is_not_said_to_have_failed(engine, cast, visitor):
    refund = define_refund(bank=lambda calls: 1 / 0, reconcile=lambda: None, timeout=timedelta(hours=1))
    run = engine.start(refund.workflow, {"amount": 1})
    words = visitor(cast.operator).read(run.get_absolute_url())
    assert run.not_before and "is being asked whether it happened" in words and "attempt failed" not in words


@pytest.mark.parametrize(
    ("name", "payload", "says"),
    [
        ("arrived", '{"nights": "many"}', "Payload: nights: Input should be a valid integer"),
        ("arrived", '{"nights": ', "Payload: This is not valid JSON"),
        ("left", "", "Name: The workflow 'trip' takes only the signals arrived, remark"),
        ("arrived", '{"nights": 2}', "sent the signal arrived"),
        ("remark", "12", "sent the signal remark"),
    ],
)
def test_the_signal_form_knows_the_declared_signals(cast, visitor, run, name, payload, says):
    operator = visitor(cast.operator)
    assert "arrived takes a JSON object with nights, room (optional)" in operator.read(run.get_absolute_url())
    sent = operator.post(f"/runs/{run.id}/signal", {"name": name, "payload": payload}, follow=True)
    assert says in operator.words(sent)


def test_any_two_events_are_compared_by_field(engine, cast, visitor, trips):
    run, starter = engine.start(trips.trip, started_by="sample-operator"), visitor(cast.operator)
    changes = f"from event 1 to event {run.seq}.*bookings.0 Before Not there After charge-1 bookings.1"
    assert re.search(changes, starter.read(f"/runs/{run.id}/events/1/", against=run.seq))
    assert re.search(changes, visitor(cast.auditor).read(f"/history/{run.id}/{run.seq}/", against=1))
    assert "The events go from 1 to" in starter.read(f"/runs/{run.id}/events/1/", against=run.seq + 1)
    assert "Entry" not in starter.read(run.get_absolute_url())


def test_an_operator_forks_and_sees_no_state_on_the_way(engine, cast, visitor, run):
    operator, entered = visitor(cast.operator), engine.kinds(run).index("step.entered") + 1
    address = f"/runs/{run.id}/events/{entered + 1}/fork/"
    assert f"The step book , with the state as of event {entered} ." in operator.read(address)
    fork = operator.post(address, {"key": "again", "paused": "on"}).url
    assert "Key (optional): This key is taken" in operator.words(operator.post(address, {"key": "again"}))
    assert list(run.forks.values_list("step", "status", "key")) == [("book", "paused", "again")]
    assert f'href="{fork}"' in operator.get(run.get_absolute_url()).content.decode()

    seen = [address, fork, f"{fork}events/1/", f"/runs/{run.id}/rollback/"]
    seen += [f"/runs/{run.id}/events/{seq}/" for seq in range(1, run.seq + 1)]
    assert [each for each in seen if re.search("SECRET|charge-1", operator.read(each, against=1))] == []
    assert "SECRET" in visitor(cast.auditor).read(f"{fork}events/1/")


def as_shown(admin, run):
    """What a browser would send back."""
    form = admin.get(f"/runs/{run.id}/correct/").context["form"]
    return {field.name: str(field.value() or "").replace("\n", "\r\n") for field in form} | {"reason": "A slip."}


def test_a_correction_changes_only_the_fields_that_were_edited(engine, cast, visitor, trips):
    run = engine.start(trips.trip, {"guest": " two\nlines ", "note": "\x00\r\u202e"})
    before, admin = controls.pause(run.id, "x").read_state().value, visitor(cast.admin)
    sent = as_shown(admin, run)
    assert "No field was changed" in admin.words(admin.post(f"/runs/{run.id}/correct/", sent))

    wrong = admin.post(f"/runs/{run.id}/correct/", sent | {"state.price": "-1.50", "state.bookings": "[1]"})
    assert (wrong.status_code, wrong.context["form"].errors.keys()) == (422, {"state.price", "state.bookings"})
    assert 'value="-1.50"' in wrong.content.decode()

    saved = admin.post(
        f"/runs/{run.id}/correct/", sent | {"state.price": "10.10", "state.insured": "True"}, follow=True
    )
    assert engine.fresh(run).read_state().value == before | {"price": Decimal("10.10"), "insured": True}
    assert re.search("sample-admin corrected the state.*A slip", admin.words(saved))


def test_a_corrected_amount_is_read_as_people_type_it_and_never_guessed_at(engine, cast, visitor, run):
    admin, address = visitor(cast.admin), f"/runs/{controls.pause(run.id, 'x').id}/correct/"
    sent = as_shown(admin, run)
    assert "1.500 can be read in two ways" in admin.words(admin.post(address, sent | {"state.price": "1.500"}))
    assert engine.fresh(run).read_state().value["price"] == 480
    admin.post(address, sent | {"state.price": "1.500,10"})
    assert str(engine.fresh(run).read_state().value["price"]) == "1500.10"


def test_a_correction_that_a_pending_sign_off_rules_out_says_so(engine, cast, visitor):
    class Draft(BaseModel):
        text: str = "first"

    ways = dict.fromkeys(("approved", "rejected", "timed_out"), "end")
    flow, terms = Workflow("draft", state=Draft, start="sign"), {"reviewers": "finance", "timeout": timedelta(days=1)}
    flow.step(name="sign", to=["end"])(lambda state, ctx: ask(None, title="Sign it", **terms, **ways))
    flow.step(name="end")(lambda state, ctx: done())
    run, admin = controls.pause(engine.start(flow, {}).id, "x"), visitor(cast.admin)
    refused = admin.post(f"/runs/{run.id}/correct/", as_shown(admin, run) | {"state.text": "second"})
    assert refused.status_code == 409 and "A sign-off is pending" in admin.words(refused)


def test_a_stale_correction_is_refused_and_would_not_put_old_values_back(engine, cast, visitor, run):
    paused, admin, address = controls.pause(run.id, "x"), visitor(cast.admin), f"/runs/{run.id}/correct/"
    sent = as_shown(admin, run) | {"state.price": "1"}
    corrections.correct(run.id, {"guest": "newer"}, seq=paused.seq, reason="First.", actor="x")
    refused = admin.post(address, sent)
    assert (refused.status_code, engine.fresh(run).read_state().value["price"]) == (409, 480)
    admin.post(address, {field.name: field.value() for field in refused.context["form"]})
    state = engine.fresh(run).read_state().value
    assert (state["guest"], state["price"]) == ("newer", 1)
    assert {admin.post(address, sent | {"seq": seq}).status_code for seq in ("", "0", "999", "²")} == {400}


def test_a_correction_says_that_a_stored_call_does_not_change(engine, cast, visitor):
    run, admin = engine.start(define_refund().workflow), visitor(cast.admin)
    assert "Only a paused or failed run" in admin.read(f"/runs/{run.id}/correct/")
    controls.pause(run.id, "x")
    assert "that does not change" in admin.read(f"/runs/{run.id}/correct/")


def test_runs_can_be_filtered_only_by_rollbacks_that_there_have_been(engine, cast, visitor, trips, run):
    operator = visitor(cast.operator)
    assert "(rollback)" not in operator.read("/runs/")
    operator.post(f"/runs/{run.id}/rollback/")
    page = operator.get("/runs/").text
    assert 'value="trip/rollback"' in page and 'value="tour/rollback"' not in page
