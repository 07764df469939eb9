import time

import httpx
import pytest

from tests.support.waiting import in_background


@pytest.fixture
def served(web, api):
    with httpx.Client(base_url=f"{web}/api/v1", headers=api("auditor").authorization, trust_env=False, timeout=30) as c:
        yield c


def held(served, path):
    """A long wait that is under way: a short one, sent after it, has run to its timeout."""
    waiting = in_background(lambda: served.get(path, params={"wait": 100}))
    sent = time.monotonic()
    short = served.get(path, params={"wait": 0.5})
    assert (short.status_code, time.monotonic() - sent >= 0.5, waiting.done()) == (200, True, False)
    assert not [name for name in short.headers if name.startswith("x-agentflow")]
    return short.json(), waiting


def test_a_request_for_an_obligation_is_held_until_the_decision_commits(served, engine, cast, asked):
    at_timeout, waiting = held(served, f"/obligations/{asked.id}")
    engine.decide(asked, cast.reviewer)
    assert (at_timeout["status"], waiting.result(20).json()["status"]) == ("pending", "approved")


def test_a_request_for_a_run_is_held_until_it_comes_to_rest(served, engine, refund):
    engine.start(refund.workflow, key="2026/7 é", work=False)
    at_timeout, waiting = held(served, "/runs/2026%2F7%20%C3%A9")
    engine.work()
    assert (at_timeout["status"], waiting.result(20).json()["status"]) == ("ready", "waiting")


def test_nothing_is_held_that_has_come_to_rest_and_no_wait_is_longer_than_five_minutes(api, asked):
    auditor = api("auditor")
    assert "x-agentflow-hold" not in auditor.get("/runs/ticket-1", wait=10)
    assert "x-agentflow-hold" not in auditor.get(f"/obligations/{asked.id}")
    assert auditor.get(f"/obligations/{asked.id}", wait=1e9)["x-agentflow-hold"] == f"{asked.owner_id} 300"
