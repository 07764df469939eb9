from unittest import mock

import pytest
from django.db import OperationalError, transaction

from agentflow.engine import transition
from agentflow.engine.models import Run
from agentflow.interfaces.rest.models import Reply
from approvals.models import Obligation
from tests.support.waiting import in_background, until_blocked

START = {"workflow": "refund", "input": {"order": "secret-order"}}


def test_the_same_request_gets_the_first_answer_again(api, engine, refund):
    first = api("agent").post("/runs", START, key="k")
    engine.work()
    again = api("agent").post("/runs", START, key="k")
    assert (again.status_code, again.content, again["Location"]) == (201, first.content, first["Location"])
    assert (first.get("Idempotent-Replayed"), again["Idempotent-Replayed"]) == (None, "true")
    assert Run.objects.count() == 1


def test_another_body_under_the_same_key_is_refused(api, refund):
    api("agent").post("/runs", START, key="k")
    assert api("agent").post("/runs", {"workflow": "refund"}, key="k").fields == ["Idempotency-Key"]
    assert Run.objects.count() == 1


def test_a_key_belongs_to_one_account_and_one_route(api, engine, refund, listener):
    assert len({api(name).post("/runs", START, key="k").body["id"] for name in ("agent", "second_agent")}) == 2
    for workflow in (refund.workflow, listener):
        run = engine.start(workflow, key="both")
        for verb, status in (("pause", "paused"), ("cancel", "cancelled")):
            answer = api("operator").post(f"/runs/both/{verb}?workflow={workflow.name}", key="k").body
            assert (answer["id"], answer["status"]) == (str(run.id), status)


def test_a_decision_is_replayed(api, asked):
    path, body = f"/obligations/{asked.id}/decisions", {"decision": "approve", "digest": asked.digest}
    first, again = (api("reviewer").post(path, body, key="k") for _ in range(2))
    assert (again.content, again["Idempotent-Replayed"]) == (first.content, "true")


def test_twins_that_arrive_together_do_the_work_once(api, engine, listener):
    run, operator = engine.start(listener), api("operator")
    with transaction.atomic():
        transition.lock(run.id)
        twins = [in_background(lambda: operator.post(f"/runs/{run.id}/signals/other", 1, key="k")) for _ in range(2)]
        until_blocked(2)
    one, other = (twin.result(30) for twin in twins)
    assert (one.status_code, other.status_code, one.content) == (202, 202, other.content)
    assert engine.kinds(run).count("signal.received") == 1


def test_work_whose_answer_cannot_be_stored_is_not_done(api, refund):
    with mock.patch.object(Reply, "save", side_effect=OperationalError):
        assert api("agent").post("/runs", START, key="k").status_code == 503
    assert not Run.objects.exists()


def test_a_refusal_does_not_use_up_the_key(api, asked):
    operator = api("operator")
    assert operator.post("/runs/ticket-1/resume", key="k").status_code == 409
    operator.post("/runs/ticket-1/pause")
    assert operator.post("/runs/ticket-1/resume", key="k").status_code == 200


@pytest.mark.parametrize("key", [None, "k"])
def test_an_expiry_that_a_late_decision_noticed_is_kept(api, engine, asked, key):
    engine.move_clock(days=2)
    body = {"decision": "approve", "digest": asked.digest}
    assert api("reviewer").post(f"/obligations/{asked.id}/decisions", body, key=key).status_code == 409
    assert Obligation.objects.get().status == "expired"


def test_an_account_that_lost_its_role_gets_no_replay(api, cast, refund):
    api("agent").post("/runs", START, key="k")
    cast.agent.groups.clear()
    assert api("agent").post("/runs", START, key="k").status_code == 403


def test_nothing_is_stored_in_the_clear(api, refund):
    api("agent").post("/runs", START, key="secret-key")
    reply = Reply.objects.get()
    assert b"secret" not in b"".join([reply.fingerprint, reply.body_fingerprint, reply.answer_box])
    assert "secret-order" in Run.objects.get().cipher.read(reply.answer_box, reply.place)["content"]


def test_a_key_is_forgotten_after_a_week(api, engine, refund):
    agent = api("agent")
    first, _ = (agent.post("/runs", START, key=key) for key in ("k", "other"))
    engine.move_clock(days=6, hours=23)
    assert agent.post("/runs", START, key="k").body == first.body
    engine.move_clock(hours=1)
    assert agent.post("/runs", START, key="k").body["id"] != first.body["id"]
    assert Reply.objects.count() == 1
