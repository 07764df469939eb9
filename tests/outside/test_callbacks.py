import json
import socket

import pytest
from django.test import Client
from standardwebhooks import Webhook

from agentflow.interfaces.callbacks import allowing, upkeep
from agentflow.interfaces.callbacks.models import AllowedAddress, Callback
from tests.outside.desk import ASKED
from tests.support.policy import NEVER, enact
from tests.support.receiver import Receiver
from tests.webhooks.sending import SECRET


@pytest.fixture
def receiver(database):
    with Receiver() as receiver:
        allowing.allow(f"{receiver.url}/hooks", "sample-admin")
        yield receiver


def ask(agent, url, secret=SECRET):
    return agent.post("/obligations", ASKED | {"callback": {"url": url, "secret": secret}})


@pytest.mark.parametrize("how", ["approved", "expired", "rejected"])
def test_the_agent_is_told_once_with_a_signature(agent, desk, engine, receiver, how):
    if how == "rejected":
        enact(NEVER)
    asked = ask(agent, f"{receiver.url}/hooks/1").body
    if how != "rejected":
        upkeep.deliver_all()
        assert receiver.requests == []
        desk.decide() if how == "approved" else engine.after(None, hours=1)
    upkeep.deliver_all()
    upkeep.deliver_all()
    [sent] = receiver.requests
    told = Webhook(SECRET).verify(sent.body, dict(sent.headers))
    assert told["data"] == {"id": asked["id"], "status": how, "url": asked["url"]}


def test_a_redirect_is_not_followed_and_the_message_is_tried_again_under_its_id(agent, desk, engine, receiver, cast):
    receiver.script = [(307, {"Location": f"{receiver.url}/hooks/elsewhere"})]
    ask(agent, f"{receiver.url}/hooks")
    desk.decide()
    upkeep.deliver_all()
    (admin := Client()).force_login(cast.admin)
    assert "redirects are not followed" in admin.get("/callbacks/").content.decode()
    engine.move_clock(seconds=5)
    upkeep.deliver_all()
    assert [each.path for each in receiver.requests] == ["/hooks"] * 2
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == 1


def test_the_list_is_read_again_when_connecting(agent, desk, receiver):
    ask(agent, f"{receiver.url}/hooks")
    desk.decide()
    allowing.remove(f"{receiver.url}/hooks", "sample-admin")
    upkeep.deliver_all()
    assert (receiver.requests, "not on the list" in Callback.objects.get().error) == ([], True)


@pytest.mark.parametrize("is_internal", [False, True])
def test_a_name_that_leads_inside_is_reached_only_if_the_admin_said_so(agent, desk, receiver, monkeypatch, is_internal):
    look_up, url = socket.getaddrinfo, receiver.url.replace("127.0.0.1", "agent.example")
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **more: look_up(host.replace("agent.example", "127.0.0.1"), *rest, **more),
    )
    allowing.allow(url, "sample-admin", is_internal=is_internal)
    ask(agent, url)
    desk.decide()
    upkeep.deliver_all()
    assert [json.loads(each.body)["type"] for each in receiver.requests] == ["obligation.settled"] * is_internal


@pytest.mark.parametrize(
    ("found", "if_internal"),
    [("10.0.0.1", True), ("::ffff:10.0.0.1", True), ("64:ff9b::10.0.0.1", True), ("fe80::1", False)],
)
def test_which_addresses_a_name_may_lead_to(found, if_internal):
    assert [allowing.may_reach(AllowedAddress(is_internal=each), found) for each in (False, True)] == [
        False,
        if_internal,
    ]


def test_only_what_lies_below_an_allowed_address_is_taken(agent):
    allowing.allow(" HTTPS://Agent.Example:443/hooks/ ", "sample-admin")
    beside = [
        "http://agent.example/hooks",
        "https://agent.example:8443/hooks",
        "https://agent.example.other.example/hooks",
        "https://agent.example@other.example/hooks",
        "https://agent.example/hooks-2",
        "https://agent.example/hooks/../admin",
        "https://agent.example/hooks/%2e%2e/admin",
        "https://agent.example/hooks/\r\nA: b",
        "https://[",
    ]
    assert [ask(agent, url).fields for url in beside] == [["callback.url"]] * len(beside)
    assert ask(agent, "https://agent.example/hooks", "short").fields == ["callback.secret"]
    assert ask(agent, "https://agent.example/hooks/1?a=b").status_code == 201


def test_an_admin_keeps_the_list(cast, desk):
    (admin := Client()).force_login(cast.admin)
    assert "no * and no ?" in admin.post("/callbacks/", {"address": "https://*.example.com"}).content.decode()
    assert admin.post("/callbacks/", {"address": "agent.example"}).status_code == 422
    shown = admin.post("/callbacks/", {"address": "https://agent.example/"}, follow=True).content.decode()
    assert "<code>https://agent.example</code>" in shown
    admin.post("/callbacks/", {"remove": "https://agent.example"})
    assert (desk.kinds("callback."), AllowedAddress.objects.count()) == (["callback.allowed", "callback.removed"], 0)
