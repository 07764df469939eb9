"""Callers of the API, the workflows that they call, and a real web process."""

import json
import os
import socket
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from typing import Any

import httpx
import pytest
from django.test import Client
from pydantic import BaseModel

from agentflow import File, Workflow, done, wait_for
from tests.support.refunds import define_refund

# Shared, since each new client loads the middleware again. The API sets no cookie for it to keep.
_client = Client(enforce_csrf_checks=True)


class Caller:
    """Calls as one account, and holds every answer to what is true of all: strict ASCII JSON, errors as problems."""

    def __init__(self, account):
        # Imported late: pytest may read this file before Django is configured.
        from agentflow.accounts import tokens

        self.authorization = {"Authorization": f"Bearer {tokens.issue(account)}"} if account else {}

    def get(self, path, **query):
        return self.send("GET", path, query_params=query)

    def post(self, path, body=b"", *, key=None, **options):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.send("POST", path, content, headers={} if key is None else {"Idempotency-Key": key}, **options)

    def send(self, method, path, content=b"", *, content_type="application/json", headers=None, **options):
        response = _client.generic(
            method, "/api/v1" + path, content, content_type, headers=self.authorization | (headers or {}), **options
        )
        response.body = json.loads(response.content.decode("ascii"), parse_constant=pytest.fail)
        if response.status_code >= 400:
            assert response["Content-Type"] == "application/problem+json"
            assert response.body["status"] == response.status_code
            assert response.body["detail"]
            response.fields = [error["field"] for error in response.body.get("errors", [])]
            assert bool(response.fields) == (response.status_code == 422)
        return response

    def pages(self, path, **query):
        pages = [self.get(path, **query).body]
        while cursor := pages[-1]["next"]:
            pages.append(self.get(path, **query, cursor=cursor).body)
        return [page["items"] for page in pages]


@pytest.fixture
def api(cast):
    """`api("operator")` calls as that member of the cast, and `api(None)` without a token."""
    return lambda name: Caller(name and getattr(cast, name))


@pytest.fixture
def refund():
    return define_refund()


@pytest.fixture
def asked(engine, refund):
    """The approval that a refund waits for."""
    [obligation] = engine.pending(engine.start(refund.workflow, key="ticket-1"))
    return obligation


class Note(BaseModel):
    text: str = ""
    count: int = 0
    amount: Decimal | None = None
    anything: Any = None
    file: File | None = None


@pytest.fixture
def listener():
    """Waits for the signal `go`, and keeps its payload."""
    workflow = Workflow("listener", state=Note, start="listen", description="Waits for a signal.")

    @workflow.step(to=["heard"])
    def listen(state, ctx):
        return wait_for("go", then="heard", timeout=timedelta(days=1), timed_out="heard")

    @workflow.step()
    def heard(state, ctx):
        state.anything = ctx.result
        return done()

    return workflow


@pytest.fixture(scope="session")
def web(variables, _migrated, tmp_path_factory):
    """The address of a real web process that knows the refund workflow."""
    from tests.support.waiting import until

    source = tmp_path_factory.mktemp("workflows") / "served_refund.py"
    source.write_text("from tests.support.refunds import define_refund\n\nrefund = define_refund().workflow\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    environment = os.environ | variables | {"AGENTFLOW_WORKFLOWS": str(source)}
    process = subprocess.Popen([sys.executable, "-m", "agentflow", "web", "--port", str(port)], env=environment)

    def answers():
        assert process.poll() is None, "The web process ended."
        try:
            return httpx.get(f"{url}/healthz", trust_env=False).raise_for_status()
        except httpx.TransportError:
            return False

    try:
        until(answers, "the web process")
        yield url
    finally:
        process.terminate()
        process.wait(30)
