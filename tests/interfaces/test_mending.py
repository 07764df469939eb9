from typing import Annotated

import pytest
from django.db import connection
from pydantic import AfterValidator, BaseModel

from agentflow import Workflow, action, done, perform
from agentflow.engine import controls
from tests.browser.trips import define_trips


@pytest.fixture
def trips():
    return define_trips()


@pytest.fixture
def run(engine, trips):
    return engine.start(trips.trip, key="trip-1")


def test_a_run_is_rolled_back_once_and_a_failed_undo_is_answered(api, engine, run):
    operator = api("operator")
    first, again = (operator.post("/runs/trip-1/rollback", key="k") for _ in range(2))
    assert (first.status_code, first.body["rolls_back"], again.body) == (201, str(run.id), first.body)
    assert operator.post("/runs/trip-1/rollback").status_code == 409
    engine.work()
    assert [each["waiting_for"] for each in operator.get("/runs", rolls_back=run.id).body["items"]] == ["operator"]

    [asked] = operator.get("/obligations", kind="undo_failed").body["items"]
    leave = next(each["answer"] for each in asked["choices"] if each["label"] == "Leave it, and go on")
    operator.post(
        f"/obligations/{asked['id']}/decisions", {"decision": "answer", "digest": asked["digest"], "answer": leave}
    )
    engine.work()
    [approval] = api("reviewer").get("/obligations").body["items"]
    assert (approval["action"], approval["reversible"], approval["choices"]) == ("refund_card", False, [])
    operator.post(f"/runs/{first.body['id']}/cancel")
    withdrawn = api("reviewer").get(f"/obligations/{approval['id']}").body
    assert withdrawn["withdrawn_because"] == "The run was cancelled by sample-operator."


def test_a_fork_and_a_comparison_show_an_operator_no_state(api, run):
    operator = api("operator")
    fork = operator.post("/runs/trip-1/fork", {"at": 1, "key": "trip-2", "paused": True}).body
    assert (fork["forked_from"], fork["status"], fork["state"]) == (str(run.id), "paused", None)
    assert operator.post("/runs/trip-1/fork", {"at": 999}).fields == ["at"]
    assert operator.get("/runs/trip-1/compare", **{"from": 1}).body["changes"] is None

    compared = api("auditor").get("/runs/trip-1/compare", **{"from": 1, "to": run.seq}).body
    assert (compared["from"], compared["to"]["step"]) == ({"seq": 1, "step": "charge"}, "wait")
    assert compared["changes"][0] == {"field": "bookings.0", "new": "charge-1"}
    assert api("auditor").get("/runs/trip-1/compare", **{"from": 1, "to": 999}).fields == ["to"]


def test_a_correction_is_validated_replayed_and_refused_if_stale(api, run):
    admin, path = api("admin"), "/runs/trip-1/corrections"
    body = {"seq": controls.pause(run.id, "x").seq, "changes": {"price": "10.10"}, "reason": "A slip."}
    assert admin.post(path, body | {"changes": {"price": 0}}).fields == ["changes.price"]
    assert admin.post(path, body | {"reason": " "}).fields == ["reason"]
    first, again = (admin.post(path, body, key="k") for _ in range(2))
    assert (first.body["state"]["price"], again.body, again["Idempotent-Replayed"]) == ("10.10", first.body, "true")
    assert admin.post(path, body | {"changes": {"price": 5}}).status_code == 409


def test_runs_are_retried_in_bulk(api, engine, trips):
    tour, operator = engine.start(trips.tour), api("operator")
    alone = engine.start(trips.seat, {"number": 2})
    failed = {each["id"] for each in operator.get("/runs", parent=tour.id, cause="failed").body["items"]}
    for careless in ({}, {"runs": []}, {"matching": {"parent": None}}, {"matching": {"workflow": ""}}):
        assert operator.post("/retries", careless).status_code == 422
    first = operator.post("/retries", {"matching": {"parent": str(tour.id)}}, key="k").body
    assert (len(failed), set(first["retried"]), engine.fresh(alone).status) == (2, failed, "failed")
    assert operator.post("/retries", {"matching": {"parent": str(tour.id)}}, key="k").body == first

    chosen = operator.post("/retries", {"runs": [str(alone.id), str(tour.id)]}).body
    assert (chosen["retried"], [each["run"] for each in chosen["refused"]]) == ([str(alone.id)], [str(tour.id)])


def test_an_idempotency_key_puts_no_authors_code_inside_a_transaction(api, engine):
    inside = []
    Watched = Annotated[str, AfterValidator(lambda text: inside.append(connection.in_atomic_block) or text)]

    class State(BaseModel):
        text: Watched = ""

    @action
    def hang_up() -> Watched:
        raise ConnectionResetError

    flow = Workflow("watched", state=State, start="call", signals={"note": Watched})
    flow.step(name="call", to="end")(lambda state, ctx: perform(hang_up.call(), then="end"))
    flow.step(name="end")(lambda state, ctx: done())
    run = engine.start(flow)
    [doubt], seq = engine.pending(run), controls.pause(run.id, "x").seq
    answer = {"decision": "answer", "digest": doubt.digest, "answer": {"happened": True, "result": "x"}}
    for name, path, body in [
        ("admin", f"/runs/{run.id}/corrections", {"seq": seq, "changes": {"text": "x"}, "reason": "x"}),
        ("operator", f"/runs/{run.id}/signals/note", "x"),
        ("operator", f"/obligations/{doubt.id}/decisions", answer),
    ]:
        inside.clear()
        assert api(name).post(path, body, key="k").status_code < 300
        assert set(inside) == {False}, path
