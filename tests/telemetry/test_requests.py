import asyncio
import uuid
from unittest import mock

import httpx
import pytest

from agentflow.accounts import tokens
from tests.support.markers import MARKER
from tests.support.refunds import SMALL, define_refund

TRACE, CALLER = "a" * 32, "b" * 16


@pytest.fixture
def ask(cast):
    """Through all the layers of the web application, as an operator."""
    from agentflow.site.asgi import application

    async def ask(method, path, headers, options):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://127.0.0.1") as client:
            return await client.request(method, path, headers=headers, **options)

    bearer = {"Authorization": f"Bearer {tokens.issue(cast.operator)}"}
    return lambda method, path, headers=(), **options: asyncio.run(ask(method, path, bearer | dict(headers), options))


def requests_in(lines):
    return [line for line in lines if line["logger"] == "agentflow.telemetry.requests"]


def test_a_request_is_known_by_its_route_and_its_ids_and_never_by_its_address(ask, engine, traced, logged):
    run, obligation = engine.start(define_refund().workflow, SMALL, key=MARKER), uuid.uuid4()
    for path in ("/healthz", "/static/agentflow/site.css", f"/live/{MARKER}"):
        ask("GET", path)
    for path in (f"runs/{run.id}?q={MARKER}", f"runs/{MARKER}", f"obligations/{obligation}"):
        ask("GET", f"/api/v1/{path}")
    ask(MARKER, f"/{MARKER}")

    fields = ("method", "route", "status", "run_id", "obligation_id")
    assert [tuple(map(line.get, fields)) for line in requests_in(logged())] == [
        ("GET", "/api/v1/runs/{run}", 200, str(run.id), None),
        ("GET", "/api/v1/runs/{run}", 200, None, None),
        ("GET", "/api/v1/obligations/{id}", 404, None, str(obligation)),
        ("_OTHER", None, 404, None, None),
    ]
    traced.one("HTTP")
    served = [span for span in traced.spans if span.kind == "server"]
    assert [span.trace for span in served] == [line["trace_id"] for line in requests_in(logged())]
    assert MARKER not in str(logged()).lower() + str(traced.spans).lower()


def test_a_started_run_is_in_the_callers_trace(ask, engine, traced):
    define_refund()
    headers = {"traceparent": f"00-{TRACE}-{CALLER}-01", "tracestate": f"a={MARKER}", "baggage": f"b={MARKER}"}
    assert ask("POST", "/api/v1/runs", headers, json={"workflow": "refund", "input": SMALL}).status_code == 201
    engine.work()

    traced.one("advance refund")
    request, path = traced.one("POST /api/v1/runs"), traced.path_to(traced.one("call pay_back"))
    assert (request.trace, request.parent, request.attributes["http.response.status_code"]) == (TRACE, CALLER, 201)
    assert path == ["POST /api/v1/runs", "start refund", "advance refund", "call pay_back"]
    assert not any(MARKER.encode() in each.body for each in traced.requests)


def test_a_server_error_has_its_route_and_its_place_but_no_address_or_message(ask, traced, logged):
    with mock.patch("agentflow.engine.access.visible_to", side_effect=RuntimeError(MARKER)):
        assert ask("GET", f"/api/v1/runs/{MARKER}").status_code == 500

    [line] = [line for line in logged() if line["level"] == "error"]
    assert (line["message"], line["error"]) == ("/api/v1/runs/{run} answered 500.", "RuntimeError")
    assert "rest/runs.py" in line["traceback"] and MARKER not in str(logged())
    assert traced.one("GET /api/v1/runs/{run}").has_failed


def test_a_request_that_never_reaches_django_is_logged_too(ask, logged):
    assert ask("POST", "/webhooks/shop", content=bytes(2**20 + 1)).status_code == 413
    assert [(line["method"], line["status"]) for line in requests_in(logged())] == [("POST", 413)]
