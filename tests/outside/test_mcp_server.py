import asyncio

import httpx
import httpx2
import pytest

from agentflow.accounts import tokens
from agentflow.engine import starting
from tests.interfaces.conftest import listener  # noqa: F401
from tests.outside.desk import ASKED
from tests.support.refunds import define_refund
from tests.support.waiting import in_background
from tests.support.web import Web


def using(web, token, work, mode="auto"):
    """With the official client, on a connection of its own."""
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async def visit():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(f"{web.url}/mcp", http_client=http), mode=mode) as client,
        ):
            return await work(client)

    return asyncio.run(visit())


@pytest.fixture
def call(site):
    def call(tool, token=site.token, web=site, mode="auto", **arguments):
        result = using(web, token, lambda client: client.call_tool(tool, arguments), mode)
        return result.content[0].text if result.is_error else result.structured_content

    return call


@pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])
def test_an_approval_is_asked_for_at_one_process_and_waited_for_at_another(call, desk, mode):
    handle = call("request_approval", mode=mode, **ASKED)["handle"]
    assert "not approved" in call("redeem_approval", handle=handle)
    other = Web().start()
    try:
        waiting = in_background(lambda: call("check", web=other, mode=mode, handle=handle, wait_seconds=60))
        desk.decide()
        assert waiting.result(60)["status"] == "approved"
    finally:
        other.stop()
    assert call("redeem_approval", handle=handle)["arguments"] == ASKED["arguments"]
    assert "redeemed already" in call("redeem_approval", handle=handle)
    assert call("report_outcome", handle=handle, outcome="done", result=7)["call"]["result"] == 7
    assert desk.fault() is None


def test_a_workflow_is_listed_started_answered_and_checked_on(call, engine, listener):  # noqa: F811
    assert "listener" in [each["name"] for each in call("list_workflows")["workflows"]]
    handle = call("start_workflow", workflow="listener", input={"count": 10**30})["handle"]
    engine.work()
    assert call("check", handle=handle)["signals"] == ["go"]
    call("signal_run", handle=handle, name="go", payload="yes")
    engine.work()
    told = call("check", handle=handle)
    assert (told["status"], told["state"]["anything"], told["state"]["count"]) == ("completed", "yes", 10**30)


def test_no_tool_decides_and_a_handle_is_only_its_callers(site, call, cast, engine):
    names = {each.name for each in using(site, site.token, lambda client: client.list_tools()).tools}
    assert names == {
        *("request_approval", "check", "redeem_approval", "report_outcome", "withdraw_request"),
        *("list_workflows", "start_workflow", "signal_run"),
    }
    define_refund()
    handles = [call("request_approval", **ASKED)["handle"], call("start_workflow", workflow="refund")["handle"]]
    for token in map(tokens.issue, (cast.second_agent, cast.reviewing_operator, cast.admin)):
        for handle in (*handles, "request_nothing"):
            assert call("check", token, handle=handle, wait_seconds=0) == "There is no such handle."
    narrow = tokens.issue(cast.agent, scopes=["runs:read"])
    assert "lacks the scope obligations:ask" in call("request_approval", narrow, **ASKED)


def test_errors_name_the_callers_mistake_and_nothing_of_ours(call, monkeypatch):
    assert call("request_approval", **ASKED | {"quorum": 0}).startswith("quorum: ")
    assert "There is no workflow 'other'" in call("start_workflow", workflow="other")
    monkeypatch.setattr(starting, "find_workflow", lambda name: {}["an inner secret"])
    assert call("start_workflow", workflow="other") == "Something went wrong on the server. Its log says what."


@pytest.mark.parametrize("route", ["/mcp", "/a2a"])
@pytest.mark.parametrize(
    ("headers", "content", "status"),
    [
        ({"Authorization": ""}, b"{}", 401),
        ({"Authorization": "Bearer wrong"}, bytes(2**20 + 1), 401),
        ({"Origin": "https://other.example"}, b"{}", 403),
        ({"Host": "other.example"}, b"{}", 400),
        ({}, b"{", None),
        ({}, b"[" * 100_000, None),
        ({}, b'{"jsonrpc": "2.0", "id": 1, "method": "decide"}', None),
    ],
    ids=["no token", "large", "origin", "host", "cut", "deep", "method"],
)
def test_a_refusal_is_in_json_rpcs_form(site, route, headers, content, status):
    usual = {"Authorization": f"Bearer {site.token}", "Content-Type": "application/json", "Accept": "application/json"}
    usual["A2A-Version"] = "1.0"
    answer = httpx.post(site.url + route, content=content, headers=usual | headers, trust_env=False)
    assert answer.status_code == status if status else answer.status_code < 500
    assert (answer.json()["error"]["code"] < -32000, "Traceback" in answer.text) == (True, False)
    assert answer.headers["cache-control"].startswith("no-")


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-11-25", "2026-07-28"])
def test_a_get_is_not_held_open_for_news_that_never_comes(site, revision):
    headers = {"Authorization": f"Bearer {site.token}", "Accept": "text/event-stream", "MCP-Protocol-Version": revision}
    with httpx.stream("GET", f"{site.url}/mcp", headers=headers, trust_env=False) as answer:
        assert (answer.status_code, answer.headers.get("allow")) == (405, "POST")


def test_a_cursor_that_was_never_given_out_is_refused(site):
    from mcp import MCPError

    async def second_page(client):
        with pytest.raises(MCPError) as refusal:
            await client.list_tools(cursor="2")
        return refusal.value.code

    assert using(site, site.token, second_page) == -32602
