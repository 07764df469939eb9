"""What a person waits on, and what repeats for ever, stays cheap, and reads what the ORM would."""

import itertools
import threading
import uuid
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel

from agentflow import Workflow, done, goto, sleep
from agentflow.engine import scheduler
from agentflow.engine.models import Effect, Run
from agentflow.engine.worker import claiming, crew, isolation, runner
from agentflow.workflow.undoing import RolledBack
from approvals import access
from approvals.models import OF_THE_POLICY, Decision, Kind, Obligation
from approvals.notifications.courier import Courier
from audit.access import as_it_is_now
from audit.database import rows, storing
from audit.models import Event
from tests.support import storage, telling


def statements(work):
    with CaptureQueriesContext(connection) as sent:
        work()
    return len(sent)


def fields(row):
    return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}


@pytest.fixture
def ready(engine):
    flow = Workflow("short", state=RolledBack, start="end")
    flow.step(name="end")(lambda state, ctx: done())
    return engine.start(flow, {"run": uuid.uuid4()}, labels={"team": "a"}, work=False)


def test_rows_are_read_as_the_orm_reads_them(engine, cast, ready):
    engine.decide(telling.ask(), cast.reviewer)
    for model in (Run, Obligation, Decision, Event):
        expected = model.objects.first()
        assert fields(rows.by_id(model, expected.pk)) == fields(expected)
    run, expected = rows.with_keyring(Run, ready.id), engine.fresh(ready)
    assert (fields(run), fields(run.keyring)) == (fields(expected), fields(expected.keyring))
    for read in (rows.by_id, rows.with_keyring):
        with pytest.raises(Run.DoesNotExist):
            read(Run, uuid.uuid4())


def test_finding_an_obligation_agrees_with_the_list_of_those_visible(cast):
    accounts = [cast.reviewer, cast.outsider, cast.operator, cast.auditor, cast.admin, cast.agent]
    cast.agent.groups.add(*cast.reviewer.groups.all())
    one, seen = Obligation.objects.filter(id=telling.ask().id), set()
    [(obligation_id, deadline)] = one.values_list("id", "deadline")
    for kind, owner_kind in itertools.product([Kind.APPROVAL, Kind.IN_DOUBT], ["", OF_THE_POLICY]):
        with storage.past_the_triggers():
            one.update(kind=kind, owner_kind=owner_kind, deadline=deadline if kind == Kind.APPROVAL else None)
        for account in map(as_it_is_now, accounts):
            seen.add(is_found := access.find(account, obligation_id) is not None)
            assert is_found == access.visible_to(account).exists(), (kind, owner_kind, account)
    assert seen == {True, False}


def test_an_idle_scheduler_looks_once_for_duties_and_once_for_messages(engine, cast):
    assert cast.reviewer and telling.ask()
    engine.work()
    assert statements(scheduler.tick) == len(["the time", "what is due", "the roster", "forgotten calls"])
    assert statements(Courier(threading.Event()).hand_out_if_due) == 1


def test_the_claim_itself_passes_over_a_run_that_has_lost_too_many_workers(engine, ready):
    Run.objects.update(lost_workers=2)
    with pytest.raises(claiming.Suspect) as passed_over:
        runner.advance(ready.id, engine.leases, unless_lost=2)
    assert (engine.fresh(ready).status, engine.fresh(ready).epoch) == ("ready", passed_over.value.epoch)
    assert runner.advance(ready.id, engine.leases, unless_lost=3)
    assert engine.fresh(ready).status == "completed"


def test_a_suspect_is_handed_to_a_process_of_its_own_at_its_epoch(engine, ready, monkeypatch):
    Run.objects.update(lost_workers=isolation.SUSPECT_AFTER, epoch=4)
    handed = []
    monkeypatch.setattr(isolation.Isolation, "advance", lambda _, *turn: handed.append(turn))
    crew.Crew(engine.leases, 1)._advance(claiming.Offer(ready.id))
    assert (handed, engine.fresh(ready).status) == ([(ready.id, 4)], "ready")


def test_a_run_that_is_offered_again_costs_the_claim_and_one_read(engine, ready):
    again, threads = claiming.Offer(engine.work(ready).id), crew.Crew(engine.leases, 1)
    assert statements(lambda: threads._advance(again)) == len(["the claim", "whether it is ready"])


@pytest.mark.parametrize(("model", "given"), [(Run, {"key": "a"}), (Effect, {"ordinal": 1}), (Event, {"seq": 1})])
def test_new_rows_are_as_the_orm_makes_them_and_share_nothing(model, given):
    one, other, expected = storing.new(model, **given), storing.new(model, **given), model(**given)

    assert fields(one) | {"id": None} == fields(expected) | {"id": None}
    assert (one._state.adding, type(one.id)) == (True, type(expected.id))
    changeable = [name for name, value in fields(one).items() if isinstance(value, dict | list | uuid.UUID)]
    assert not [name for name in changeable if getattr(one, name) is getattr(other, name)]


def test_a_claim_brings_what_proves_the_state(ready):
    run, _ = claiming.claim(ready.id, None)

    assert statements(run.read_proven_state) == 0


def test_a_state_is_proven_from_further_back_than_the_claim_brings(engine, cast):
    class Count(BaseModel):
        total: int = 0

    flow = Workflow("long", state=Count, start="add")

    @flow.step(to=["add"])
    def add(state, ctx):
        state.total += 1
        return (
            done() if state.total > 20 else sleep(timedelta(hours=1), then="add") if state.total == 20 else goto("add")
        )

    run = engine.start(flow, {})

    assert engine.after(run, hours=2).read_state().value == {"total": 21}
