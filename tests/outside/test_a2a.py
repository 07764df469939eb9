import asyncio
import base64
import json
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest
from pydantic import BaseModel

from agentflow import Agent, File, Sensitive, Workflow, done, spawn, wait_for
from agentflow.accounts import tokens
from agentflow.engine.models import Run
from agentflow.interfaces.callbacks import allowing, delivering, upkeep
from agentflow.live.listening import Listener
from tests.agents.scripted import Script
from tests.outside.a2a_caller import Caller, message, states_in
from tests.support.installation import Installation, approve, pending
from tests.support.receiver import Receiver
from tests.support.refunds import define_refund
from tests.support.waiting import in_background, together, until

NOT_FOUND, NOT_CANCELABLE, UNSUPPORTED, CONTENT_TYPE, INVALID = -32001, -32002, -32004, -32005, -32602
WRONG_VERSION = -32009


class Claim(BaseModel):
    what: str
    count: int = 0
    card: Sensitive[str] = ""
    photo: File | None = None
    answers: list[str] = []


@pytest.fixture
def claim():
    workflow = Workflow("claim", state=Claim, start="ask", description="Asks twice.")

    @workflow.step(to=["ask"])
    def ask(state, ctx):
        state.answers += [ctx.result] if ctx.signal else []
        if state.what == "boom":
            raise KeyError("an inner secret")
        return (
            done("Filed.") if state.answers[1:] else wait_for("answer", then="ask", asking=f"Why {len(state.answers)}?")
        )

    return workflow


@pytest.fixture
def a2a(site):
    return Caller(site.url, site.token)


def refund_message():
    return message({"data": {"amount": "120.10"}}, skill="refund")


def test_the_card_names_workflows_only_to_who_may_start_them(site, a2a, claim, cast):
    def skills(**headers):
        card = httpx.get(f"{site.url}/.well-known/agent-card.json", headers=headers, trust_env=False).json()
        return [each["id"] for each in card["skills"]]

    assert skills() == skills(Authorization=f"Bearer {tokens.issue(cast.reviewer)}") == ["workflows"]
    assert "claim" in skills(**a2a.headers) == [each["id"] for each in a2a("GetExtendedAgentCard")["skills"]]


def test_a_card_is_cached_by_its_caller_alone(site, a2a, claim):
    address = f"{site.url}/.well-known/agent-card.json"
    first = httpx.get(address, headers=a2a.headers, trust_env=False)
    known = {"If-None-Match": first.headers["etag"]}
    again = [httpx.get(address, headers=known | each, trust_env=False).status_code for each in (a2a.headers, {})]
    assert (first.headers["cache-control"], again) == ("private, max-age=60", [304, 200])


def test_the_official_client_waits_for_a_reviewer_across_a_restart_and_cannot_approve(site, a2a, engine, desk):
    refund, heard, later = define_refund(), [], []
    streaming = in_background(lambda: a2a.stream(heard, sent=refund_message()))
    until(lambda: heard or (streaming.done() and streaming.result()))
    engine.work()
    until(lambda: "AUTH_REQUIRED" in states_in(heard))
    task = heard[0]["task"]
    assert a2a.send(message({"data": {"decision": "approve"}}, taskId=task["id"])) == UNSUPPORTED
    site.stop()
    streaming.result(30)
    site.start()
    streaming = in_background(lambda: a2a.stream(later, task_id=task["id"]))
    until(lambda: later)
    desk.decide()
    engine.work()
    streaming.result(30)
    assert (states_in(heard)[0], states_in(later)[0], states_in(later)[-1]) == (
        "SUBMITTED",
        "AUTH_REQUIRED",
        "COMPLETED",
    )
    assert (later[-2]["artifactUpdate"]["artifact"]["parts"][0]["data"]["amount"], len(refund.calls)) == ("120.10", 1)


@pytest.mark.thorough
def test_and_across_a_kill_of_a_whole_real_installation(tmp_path, pytestconfig):
    (tmp_path / "refunds.py").write_text("from tests.support.refunds import define_refund\n\ndefine_refund()\n")
    with Installation(tmp_path, PYTHONPATH=str(pytestconfig.rootpath)) as site:
        reviewer = site.launch("up", "--workflows", "refunds.py").api(
            "sample-reviewer", "--role", "reviewer", "--group", "finance"
        )
        token = site.api("sample-agent", "--role", "agent").headers["Authorization"].split()[1]
        a2a, heard, later = Caller(site.url, token), [], []
        streaming = in_background(lambda: a2a.stream(heard, sent=refund_message()))
        until(lambda: "AUTH_REQUIRED" in states_in(heard))
        site.kill_everything()
        streaming.exception(30)
        site.launch("up", "--workflows", "refunds.py")
        streaming = in_background(lambda: a2a.stream(later, task_id=heard[0]["task"]["id"]))
        until(lambda: later)
        approve(reviewer, pending(reviewer)[0])
        streaming.result(60)
        assert (states_in(later)[0], states_in(later)[-1]) == ("AUTH_REQUIRED", "COMPLETED")


def test_a_caller_answers_each_question_once(a2a, engine, claim):
    photo = {"raw": base64.b64encode(b"\xff").decode(), "filename": "a.png"}
    first = message(
        "A dent", {"data": {"count": 3, "card": "4111 1111 1111 1111"}}, photo, skill="claim", contextId="c"
    )
    task = a2a.send(first)
    assert (a2a.send(first)["id"], a2a.send({**first, "parts": [{"text": "Other"}]})) == (task["id"], INVALID)
    engine.work()
    status = a2a("GetTask", id=task["id"])["status"]
    assert (status["state"], status["message"]["parts"]) == ("TASK_STATE_INPUT_REQUIRED", [{"text": "Why 0?"}])
    racing = together(
        *[lambda: Caller(a2a.url, a2a.headers["Authorization"][7:]).send(message("Hail", taskId=task["id"]))] * 3
    )
    assert racing.count(UNSUPPORTED) == 2
    engine.work()
    blocking = in_background(lambda: a2a.send(message("Bad luck", taskId=task["id"]), returnImmediately=False))
    until(lambda: Run.objects.filter(status="ready").exists())
    engine.work()
    note, result = (ended := blocking.result(30))["artifacts"][0]["parts"]
    assert (note["text"], result["data"]["answers"], result["data"]["photo"]["size"]) == (
        "Filed.",
        ["Hail", "Bad luck"],
        1,
    )
    assert (ended["contextId"], len(ended["history"]), "4111 1111" in json.dumps(ended)) == ("c", 3, False)
    assert a2a.send(message("More", taskId=task["id"])) == a2a("SubscribeToTask", id=task["id"]) == UNSUPPORTED


def test_a_conversation_with_one_of_our_agents_is_a_question_each_turn(a2a, engine):
    Agent("chat", instructions="Chat.", model=Script("Which order?", "Thanks.").model, conversation=timedelta(days=1))
    task = a2a.send(message("Hello", skill="chat"))
    engine.work()
    assert a2a("GetTask", id=task["id"])["status"]["message"]["parts"] == [{"text": "Which order?"}]
    a2a.send(message("A-1", taskId=task["id"]))
    engine.after(None, seconds=1)
    engine.after(None, days=1)
    assert a2a("GetTask", id=task["id"])["artifacts"][0]["parts"][-1] == {"text": "Thanks."}


def test_tasks_are_listed_and_cancelled_by_their_own_caller_alone(site, a2a, engine, claim, cast):
    refund, parent = define_refund(), Workflow("parent", state=Claim, start="begin")
    parent.step(name="begin", to="end")(lambda state, ctx: spawn(refund.workflow, {}, then="end"))
    parent.step(name="end")(lambda state, ctx: done())
    tasks = [
        a2a.send(message(what, skill=skill, contextId=skill))
        for what, skill in [("a", "parent"), ("boom", "claim"), ("c", "claim")]
    ]
    engine.work()
    for _ in range(5):
        engine.after(None, hours=1)
    assert [a2a.state(each) for each in tasks] == ["AUTH_REQUIRED", "FAILED", "INPUT_REQUIRED"]
    assert "secret" not in json.dumps(a2a("GetTask", id=tasks[1]["id"]))

    def listed(caller=a2a, **filters):
        return [each["id"] for each in caller("ListTasks", **filters)["tasks"]]

    first = a2a("ListTasks", pageSize=2)
    assert (first["totalSize"], len(listed(pageToken=first["nextPageToken"]))) == (3, 1)
    assert listed(contextId="parent") == listed(status="TASK_STATE_AUTH_REQUIRED") == [tasks[0]["id"]]
    for other in (Caller(site.url, tokens.issue(each)) for each in (cast.second_agent, cast.operator)):
        asked = [other(method, id=tasks[2]["id"]) for method in ("GetTask", "CancelTask", "SubscribeToTask")]
        asked += [
            other.send(message("a", taskId=tasks[2]["id"])),
            other("ListTaskPushNotificationConfigs", taskId=tasks[2]["id"]),
        ]
        assert (set(asked), listed(other)) == ({NOT_FOUND}, [])
    assert a2a("CancelTask", id=tasks[0]["id"])["status"]["state"] == "TASK_STATE_CANCELED"
    assert a2a("CancelTask", id=tasks[0]["id"]) == NOT_CANCELABLE


def test_each_change_is_pushed_to_an_allowed_address(a2a, engine, desk):
    define_refund()

    def pushed():
        delivering.notice_changes()
        upkeep.deliver_all()
        return states_in(json.loads(each.body) for each in receiver.requests)

    with Receiver() as receiver:
        config = {
            "id": "1",
            "url": receiver.url,
            "token": "t",
            "authentication": {"scheme": "Bearer", "credentials": "c"},
        }
        assert (a2a.send(refund_message(), taskPushNotificationConfig=config), Run.objects.count()) == (INVALID, 0)
        allowing.allow(receiver.url, "sample-admin")
        task = a2a.send(refund_message(), taskPushNotificationConfig=config)
        engine.work()
        assert pushed() == pushed() == ["AUTH_REQUIRED"]
        second = a2a("CreateTaskPushNotificationConfig", taskId=task["id"], url=receiver.url)
        assert a2a("GetTaskPushNotificationConfig", taskId=task["id"], id="1")["authentication"] == {"scheme": "Bearer"}
        a2a("DeleteTaskPushNotificationConfig", taskId=task["id"], id=second["id"])
        assert a2a("CreateTaskPushNotificationConfig", taskId=task["id"], url=receiver.url, token="a\r\nb") == INVALID
        desk.decide()
        engine.work()
        assert pushed() == ["AUTH_REQUIRED", "COMPLETED"]
    headers = receiver.requests[-1].headers
    assert (headers["Authorization"], headers["X-A2A-Notification-Token"]) == ("Bearer c", "t")


@pytest.mark.parametrize(
    ("sent", "code", "why"),
    [
        (message("a"), INVALID, "Name the skill"),
        (message("a", skill="other"), INVALID, "There is no workflow"),
        (message(skill="claim"), INVALID, ""),
        (message("a", skill="claim", role="ROLE_AGENT"), INVALID, "ROLE_USER"),
        (message({"data": {"what": "a", "count": "x"}}, skill="claim"), INVALID, "input.count"),
        (message({"data": {"what": "a", "count": 2**60}}, skill="claim"), INVALID, "as a string"),
        (message({"data": [1]}, skill="claim"), INVALID, "must be an object"),
        (message("a", metadata={"skill": "claim", "requestedBy": 0}), INVALID, "requested_by"),
        (message("a", metadata={"skill": "claim", "labels": [1]}), INVALID, "labels"),
        (message({"url": "https://example.com/a"}, skill="claim"), CONTENT_TYPE, "No address is fetched"),
        (message("Refund it", skill="refund"), CONTENT_TYPE, "as a data part"),
        (message("a", taskId="nothing"), NOT_FOUND, "no such task"),
    ],
)
def test_a_bad_message_starts_nothing(a2a, claim, sent, code, why):
    define_refund()
    assert (a2a.send(sent), why in a2a.error, Run.objects.count()) == (code, True, 0)


@pytest.mark.parametrize(
    ("version", "method", "code"),
    [
        ("", "tasks/get", WRONG_VERSION),
        ("0.3", "message/send", WRONG_VERSION),
        ("1.1", "GetTask", WRONG_VERSION),
        ("1.0.3", "GetTask", NOT_FOUND),
    ],
)
def test_a_client_of_another_version_is_told_so_whatever_it_calls_its_methods(site, a2a, version, method, code):
    body = {"jsonrpc": "2.0", "id": "first", "method": method, "params": {"id": "none"}}
    headers = a2a.headers | ({"A2A-Version": version} if version else {})
    answer = httpx.post(f"{site.url}/a2a", json=body, headers=headers, trust_env=False).json()
    assert (answer["id"], answer["error"]["code"]) == ("first", code)


def test_a_wait_ends_when_its_caller_hangs_up_and_the_task_stays(site, a2a, claim, monkeypatch):
    waits = []

    async def wait(*_):
        waits.append(asyncio.current_task())
        await asyncio.sleep(20)

    monkeypatch.setattr(Listener, "wait", wait)
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message("Dent", skill="claim")}}
    headers = a2a.headers | {"A2A-Version": "1.0", "Content-Type": "application/json"}
    with closing(HTTPConnection(urlsplit(site.url).netloc)) as line:
        line.request("POST", "/a2a", json.dumps(body), headers)
        until(lambda: waits)
    until(waits[0].done, "the wait to end", 10)
    assert Run.objects.get().status == "ready"
