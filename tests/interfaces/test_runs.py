import base64
from decimal import Decimal
from urllib.parse import quote

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel, field_validator

from agentflow import Workflow, done, fail
from agentflow.engine.models import Run
from agentflow.interfaces.rest import paging
from agentflow.interfaces.rest.schemas import RunOut
from audit.models import Attachment
from tests.support import storage


class Empty(BaseModel):
    pass


def test_a_run_is_started_and_read_back(api, engine, refund):
    operator = api("operator")
    given = {"workflow": "refund", "input": {"order": "B-2"}, "requested_by": "pat", "labels": {"team": "north"}}
    started = operator.post("/runs", given)
    assert (started.status_code, started.body["status"], started.body["seq"]) == (201, "ready", 1)
    assert started["Location"] == f"/api/v1/runs/{started.body['id']}"

    engine.work()

    run = operator.get(f"/runs/{started.body['id']}").body
    assert RunOut.model_validate(run).model_dump().keys() == run.keys()
    assert (run["status"], run["step"], run["waiting_for"]) == ("waiting", "review", "approval")
    assert (run["started_by"], run["requested_by"], run["labels"]) == ("sample-operator", "pat", {"team": "north"})
    assert (run["state"]["order"], run["state"]["amount"]) == ("B-2", "120.00")


@pytest.mark.parametrize("written", ["10.10", "0.12345678901234567890123", "12345678901234567890.50"])
def test_a_number_reaches_a_decimal_field_digit_for_digit(api, refund, written):
    run = api("operator").post("/runs", b'{"workflow": "refund", "input": {"amount": %s}}' % written.encode()).body
    assert run["state"]["amount"] == written
    assert Run.objects.get().read_state().value["amount"].as_tuple() == Decimal(written).as_tuple()


@pytest.mark.parametrize("content", [{"text": "né"}, {"base64": base64.b64encode("né".encode()).decode()}])
def test_a_file_is_sent_with_its_content_and_stored_beside_the_state(api, listener, content):
    run = api("agent").post("/runs", {"workflow": "listener", "input": {"file": {"name": "a.txt", **content}}}).body
    assert (run["state"]["file"]["name"], run["state"]["file"]["size"], Attachment.objects.count()) == ("a.txt", 3, 1)


def test_the_same_key_gives_the_same_run_but_only_to_whoever_may_see_it(api, refund):
    given = {"workflow": "refund", "key": "ticket-1"}
    first, again = api("agent").post("/runs", given), api("agent").post("/runs", given)
    assert (first.status_code, again.status_code, again.body) == (201, 200, first.body)
    assert api("operator").post("/runs", given).body == first.body | {"state": None}

    taken = api("second_agent").post("/runs", given)
    assert taken.status_code == 409
    assert first.body["id"] not in taken.content.decode()
    assert Run.objects.count() == 1


@pytest.mark.parametrize("key", ["ticket 7", "Größe 💶", "2026/03/17", "a//b/", "50%?#", "0" * 32, "events"])
def test_a_key_stands_in_for_the_id(api, engine, refund, key):
    run, caller = engine.start(refund.workflow, key=key), api("reviewing_operator")
    path = f"/runs/{quote(key, safe='')}"
    assert caller.get(path).body["id"] == str(run.id)
    assert len(caller.get(f"{path}/events").body["items"]) == run.seq
    assert caller.get(f"{path}/state").body["seq"] == run.seq
    assert [each["run"] for each in caller.get("/obligations", run=key).body["items"]] == [str(run.id)]
    assert [each["id"] for each in caller.get("/runs", key=key).body["items"]] == [str(run.id)]
    assert caller.post(f"{path}/signals/cancel").body["status"] == "waiting"
    assert caller.post(f"{path}/cancel").body["status"] == "cancelled"


def test_a_key_that_two_workflows_use_needs_the_workflow(api, engine, refund, listener):
    engine.start(refund.workflow, key="both", started_by="sample-agent")
    run, operator = engine.start(listener, key="both"), api("operator")
    assert operator.get("/runs/both").status_code == 409
    assert operator.post("/runs/both/cancel").status_code == 409
    assert api("auditor").get("/obligations", run="both").status_code == 409
    assert len(api("auditor").get("/obligations", run="both", workflow="refund").body["items"]) == 1
    assert operator.post("/runs/both/cancel?workflow=listener").body["id"] == str(run.id)
    assert api("agent").get("/runs/both").body["workflow"] == "refund"


def test_a_key_cannot_stand_in_front_of_another_runs_id(api, engine, refund):
    run = engine.start(refund.workflow)
    engine.start(refund.workflow, key=str(run.id))
    assert api("operator").get(f"/runs/{run.id}").body["id"] == str(run.id)


def test_events_say_what_happened_and_carry_no_payload(api, engine, cast, refund):
    run = engine.approve(engine.start(refund.workflow), cast.reviewer)
    pages = api("operator").pages(f"/runs/{run.id}/events", limit=4)
    events = [event for page in pages for event in page]
    assert [len(page) for page in pages] == [4, 4, 1]
    assert [(event["seq"], event["kind"]) for event in events] == list(enumerate(engine.kinds(run), 1))
    assert events[3].keys() == {"seq", "kind", "at", "actor", "step", "text"}
    assert (events[3]["actor"], events[3]["text"]) == ("sample-reviewer", "sample-reviewer approved")


def test_the_state_is_rebuilt_as_of_any_event(api, engine, cast, refund):
    run, auditor = engine.approve(engine.start(refund.workflow), cast.reviewer), api("auditor")
    first, last = (auditor.get(f"/runs/{run.id}/state", **query).body for query in ({"at": 1}, {}))
    assert (first["step"], first["state"]["receipt"]) == ("review", None)
    assert last == {"seq": run.seq, "step": "refunded", "state": auditor.get(f"/runs/{run.id}").body["state"]}
    assert auditor.get(f"/runs/{run.id}/state", at=run.seq + 1).fields == ["at"]


def test_runs_are_listed_newest_first_and_filtered(api, engine, refund, listener):
    waiting, paid = engine.start(refund.workflow), engine.start(refund.workflow, {"amount": 5})
    listening, operator = engine.start(listener), api("operator")

    def listed(**filters):
        return [each["id"] for each in operator.get("/runs", **filters).body["items"]]

    assert listed() == [str(listening.id), str(paid.id), str(waiting.id)]
    assert listed(workflow="refund", status="waiting") == [str(waiting.id)]
    assert listed(workflow="unknown") == []


def test_pages_skip_and_repeat_nothing_when_runs_share_an_instant_or_arrive_meanwhile(api, engine, refund):
    storage.set_clock("'2020-01-01T00:00:00.123456Z'::timestamptz")
    ids = {str(engine.start(refund.workflow, work=False).id) for _ in range(5)}
    storage.set_clock("statement_timestamp()")
    operator = api("operator")
    first = operator.get("/runs", limit=2).body
    engine.start(refund.workflow, work=False)
    rest = operator.get("/runs", cursor=first["next"], limit=3).body
    assert sorted(each["id"] for each in first["items"] + rest["items"]) == sorted(ids)
    assert rest["next"] is None
    assert operator.get("/obligations", cursor=first["next"]).fields == ["cursor"]


def test_a_page_is_never_longer_than_the_maximum(api, engine, asked, monkeypatch):
    monkeypatch.setattr(paging, "MAX_LIMIT", 2)
    assert [len(page) for page in api("auditor").pages("/runs/ticket-1/events", limit=10**30)] == [2, 1]


@pytest.mark.parametrize("path", ["/runs", "/obligations"])
def test_a_longer_list_costs_no_more_queries(api, engine, cast, refund, path):
    auditor, counts = api("auditor"), []
    # A token's first use is noted.
    auditor.get(path)
    for _ in range(3):
        engine.approve(engine.start(refund.workflow), cast.reviewer)
        with CaptureQueriesContext(connection) as queries:
            auditor.get(path)
        counts.append(len(queries))
    assert counts[0] == counts[-1] > 0


@pytest.mark.parametrize("payload", [{"a": [1, None]}, [], "a\x00\ud800", 10**30, False, None, {"$decimal": "1"}])
def test_a_signal_carries_any_json(api, engine, listener, payload):
    run = engine.start(listener)
    assert api("operator").post(f"/runs/{run.id}/signals/go", payload).status_code == 202
    engine.work()
    assert api("auditor").get(f"/runs/{run.id}").body["state"]["anything"] == payload


def test_an_empty_signal_is_null_and_a_finished_run_takes_none(api, engine, listener):
    run, operator = engine.start(listener, {"anything": "before"}), api("operator")
    assert operator.post(f"/runs/{run.id}/signals/go").status_code == 202
    assert engine.work(run).read_state().value["anything"] is None
    assert operator.post(f"/runs/{run.id}/signals/go").status_code == 409


def test_a_run_is_paused_resumed_and_cancelled_and_an_illegal_move_is_a_conflict(api, asked):
    operator = api("operator")
    verbs = ("resume", "retry", "pause", "resume", "cancel", "pause")
    answers = [operator.post(f"/runs/ticket-1/{verb}") for verb in verbs]
    assert [each.body["status"] for each in answers] == [409, 409, "paused", "waiting", "cancelled", 409]
    assert api("reviewer").get(f"/obligations/{asked.id}").body["status"] == "withdrawn"


def test_a_failed_run_says_why_and_is_retried(api, engine):
    workflow, moves = Workflow("flaky", state=Empty, start="work"), [done(), fail("Not yet.")]
    workflow.step(name="work")(lambda state, ctx: moves.pop())
    run, operator = engine.start(workflow), api("operator")
    assert operator.get(f"/runs/{run.id}").body["error"]["message"] == "Not yet."
    assert operator.post(f"/runs/{run.id}/retry", {}).body["status"] == "ready"
    assert engine.work(run).status == "completed"


def test_workflows_are_listed_with_the_input_that_they_take(api, refund, listener):
    listed = {each["name"]: each for page in api("agent").pages("/workflows", limit=1) for each in page}
    assert listed["refund"]["input_schema"]["properties"]["order"]["type"] == "string"
    assert listed["listener"]["steps"] == {"listen": ["heard"], "heard": []}
    assert listed["listener"]["input_schema"]["$defs"]["File"]["properties"].keys() == {"name", "base64", "text"}


def test_an_authors_validator_runs_outside_any_transaction_and_may_raise_anything(api):
    in_transaction = []

    class Share(BaseModel):
        parts: int

        @field_validator("parts")
        @classmethod
        def divides(cls, parts):
            in_transaction.append(connection.in_atomic_block)
            return 1 // parts

    Workflow("share", state=Share, start="end").step(name="end")(lambda state, ctx: done())
    assert api("agent").post("/runs", {"workflow": "share", "input": {"parts": 1}}, key="k").status_code == 201
    assert set(in_transaction) == {False}
    refused = api("agent").post("/runs", {"workflow": "share", "input": {"parts": 0}})
    assert (refused.fields, "ZeroDivisionError" in refused.body["detail"]) == (["input"], True)
