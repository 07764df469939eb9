import pytest

from agentflow.accounts import tokens
from agentflow.interfaces.rest.api import api as described
from tests.outside.desk import ASKED

CALLERS = (None, "reviewer", "outsider", "operator", "auditor", "admin", "agent", "second_agent")
# The run is the first agent's, and waits for finance. A 409 has passed the check of access.
TABLE = {
    "GET /workflows": (401, 403, 403, 200, 200, 200, 200, 200),
    "GET /events": (401, 403, 403, 403, 200, 200, 403, 403),
    "POST /runs": (401, 403, 403, 201, 403, 403, 201, 201),
    "GET /runs": (401, 200, 200, 200, 200, 200, 200, 200),
    "GET /runs/{run}": (401, 404, 404, 200, 200, 200, 200, 404),
    "GET /runs/{run}/events": (401, 404, 404, 200, 200, 200, 200, 404),
    "GET /runs/{run}/state": (401, 404, 404, 200, 200, 200, 200, 404),
    "POST /runs/{run}/signals/{name}": (401, 404, 404, 202, 403, 403, 202, 404),
    "POST /runs/{run}/pause": (401, 404, 404, 200, 403, 403, 403, 404),
    "POST /runs/{run}/resume": (401, 404, 404, 409, 403, 403, 403, 404),
    "POST /runs/{run}/retry": (401, 404, 404, 409, 403, 403, 403, 404),
    "POST /runs/{run}/cancel": (401, 404, 404, 200, 403, 403, 200, 404),
    "GET /runs/{run}/compare": (401, 404, 404, 200, 200, 200, 200, 404),
    "POST /runs/{run}/rollback": (401, 404, 404, 201, 403, 403, 403, 404),
    "POST /runs/{run}/fork": (401, 404, 404, 201, 403, 403, 403, 404),
    "POST /runs/{run}/corrections": (401, 404, 404, 403, 403, 409, 403, 404),
    "POST /runs/{run}/reveal": (401, 404, 404, 403, 200, 200, 200, 404),
    "POST /obligations/{id}/reveal": (401, 200, 404, 404, 200, 200, 200, 404),
    "POST /retries": (401, 403, 403, 200, 403, 403, 403, 403),
    "POST /obligations": (401, 403, 403, 403, 403, 403, 201, 201),
    "POST /calls": (401, 403, 403, 403, 403, 403, 200, 200),
    **{
        f"POST /obligations/{{id}}/{verb}": (401, 403, 404, 404, 403, 403, 409, 404)
        for verb in ("redeem", "outcome", "withdraw", "close")
    },
    "GET /obligations": (401, 200, 200, 200, 200, 200, 200, 200),
    "GET /obligations/{id}": (401, 200, 404, 404, 200, 200, 200, 404),
    "POST /obligations/{id}/decisions": (401, 200, 404, 404, 403, 403, 403, 404),
}


@pytest.fixture
def run(engine, cast, refund):
    return engine.start(refund.workflow, started_by=cast.agent.username, key="ticket-1")


@pytest.mark.parametrize("route", TABLE)
def test_each_role_gets_what_it_may(api, engine, run, route):
    [obligation] = engine.pending(run)
    method, template = route.split()
    path = template.format(run=run.id, id=obligation.id, name="go")
    bodies = {"runs": {"workflow": "refund"}, "decisions": {"decision": "approve", "digest": obligation.digest}}
    bodies |= {"fork": {"at": 1}, "corrections": {"seq": 1, "changes": {}, "reason": "?"}, "retries": {"matching": {}}}
    bodies |= {"obligations": ASKED, "calls": {"action": "read"}, "outcome": {"outcome": "done"}}
    body, query = bodies.get(path.rpartition("/")[2], b""), {"from": 1} if path.endswith("/compare") else {}
    answers = [api(name).post(path, body) if method == "POST" else api(name).get(path, **query) for name in CALLERS]
    assert tuple(each.status_code for each in answers) == TABLE[route]
    assert answers[0]["WWW-Authenticate"].startswith("Bearer")


def test_the_table_has_every_route_and_the_description_every_status():
    paths = described.get_openapi_schema(path_prefix="")["paths"]
    routes = {f"{method.upper()} {path}": each for path in paths for method, each in paths[path].items()}
    assert routes.keys() == TABLE.keys()
    assert all(set(TABLE[route]) <= routes[route]["responses"].keys() for route in TABLE)


def test_lists_hold_only_what_the_account_may_see(api, run):
    def counts(path, **query):
        return [len(api(name).get(path, **query).body["items"]) for name in CALLERS[1:]]

    assert counts("/runs") == counts("/runs", key="ticket-1") == [0, 0, 1, 1, 1, 1, 0]
    assert counts("/obligations") == counts("/obligations", run="ticket-1") == [1, 0, 0, 1, 1, 1, 0]


def test_what_is_not_visible_looks_like_what_does_not_exist(api, run):
    stranger = api("second_agent")
    assert stranger.get(f"/runs/{run.id}").body == stranger.get("/runs/ticket-1").body == stranger.get("/runs/x").body


@pytest.mark.parametrize(("name", "sees"), [("operator", False), ("auditor", True), ("admin", True), ("agent", True)])
def test_state_is_only_for_auditors_and_whoever_started_the_run(api, run, name, sees):
    caller = api(name)
    answers = [caller.get(f"/runs/{run.id}{tail}").body for tail in ("", "/state", "/state?at=1")]
    answers += caller.get("/runs").body["items"]
    if name in ("operator", "agent"):
        answers += [caller.post(f"/runs/{run.id}/{verb}").body for verb in ("signals/go", "cancel")]
    assert {each["state"] is not None for each in answers} == {sees}


def test_a_session_is_no_token(client, cast, run):
    client.force_login(cast.operator)
    assert client.get("/api/v1/runs").status_code == 401
    assert client.post(f"/api/v1/runs/{run.id}/cancel").status_code == 401


def test_a_token_ends_when_it_is_revoked_or_its_account_is_closed(api, cast):
    operator, auditor = api("operator"), api("auditor")
    tokens.revoke_all(cast.operator)
    cast.auditor.is_active = False
    cast.auditor.save()
    assert (operator.get("/runs").status_code, auditor.get("/runs").status_code) == (401, 401)
