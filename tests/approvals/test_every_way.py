"""Every way to decide, against every way of not being allowed."""

from types import SimpleNamespace

import pytest
from django.test import Client

from agentflow import Alert
from agentflow.accounts import people, tokens
from agentflow.engine import controls
from approvals.inbox import claims
from approvals.models import Decision, Obligation
from audit.models import Event
from tests.support import policy, slack
from tests.support.refunds import define_refund
from tests.support.requests import approve, change, delegate, fresh, reviewer

HOST = {"host": "localhost"}


def signed_in(account):
    client = Client(headers=HOST)
    client.force_login(account)
    return client


# Each signs in, or gets its token, while the account is still allowed, and gives the click that comes later.
def page(account):
    client = signed_in(account)
    return lambda asked, digest: client.post(asked.get_absolute_url(), {"decision": "approve", "digest": digest})


def bulk(account):
    client = signed_in(account)
    return lambda asked, digest: client.post("/inbox/bulk/", {"decision": "approve", "item": f"{asked.id}:{digest}"})


def api(account):
    client = Client(headers=HOST | {"Authorization": f"Bearer {tokens.issue(account)}"})
    return lambda asked, digest: client.post(
        f"/api/v1/obligations/{asked.id}/decisions", {"decision": "approve", "digest": digest}, "application/json"
    )


def chat(account):
    slack.link(account)
    return lambda asked, digest: slack.click(account, asked, digest=digest)


# The route, who clicks, and of whom the reason is true. Whatever concerns groups is true of the member.
WAYS = {
    "page": (page, "member", "member"),
    "bulk": (bulk, "member", "member"),
    "API": (api, "member", "member"),
    "Slack": (chat, "member", "member"),
    "a delegate who is": (page, "stand_in", "stand_in"),
    "a delegate of one who is": (page, "stand_in", "member"),
}


def started_by_an_agent_of(person):
    agent = people.add("sample-assistant", ["agent"], person=person.username)
    return {"started_by": agent.username, "behind": agent.behind}


def counts_through_a_delegation(scene):
    # At the first stage, so that the click is no mere repeat of a vote of their own.
    delegate(scene.member, other := reviewer("other"))
    approve(scene.asked, other)


# What each reason changes: how the run is started, what is asked, or what happens before the click.
STARTS = {
    "the requester": lambda scene: {"requested_by": scene.subject.username},
    "the starter": lambda scene: {"started_by": scene.subject.username},
    "the person behind the agent": lambda scene: started_by_an_agent_of(scene.subject),
}
ASKS = {
    "in the wrong group": {"reviewers": "legal"},
    "at the wrong stage": {"reviewers": None, "stages": ["legal", "finance"]},
    "past their stage": {"reviewers": None, "stages": ["finance", "legal"]},
    "already counted": {"quorum": 2},
    "on a stale digest": {"quorum": 2, "editable": ["amount"]},
    "counted by a delegate": {"reviewers": None, "stages": ["finance", "finance"]},
}
EVENTS = {
    "an agent": lambda scene: change(scene.subject, roles=["reviewer", "agent"]),
    "out of the group by now": lambda scene: change(scene.member, groups=[]),
    "switched off": lambda scene: change(scene.subject, is_active=False),
    "without the role": lambda scene: change(scene.subject, roles=["auditor"]),
    "past their stage": lambda scene: approve(scene.asked, reviewer("other", "finance")),
    "already counted": lambda scene: approve(scene.asked, scene.subject),
    "counted by a delegate": counts_through_a_delegation,
    "behind another's claim": lambda scene: claims.claim(scene.asked, reviewer("other", "finance")),
    "too late": lambda scene: scene.engine.move_clock(days=2),
    "on a stale digest": lambda scene: approve(scene.asked, reviewer("other", "finance"), arguments={"amount": "900"}),
    "on a withdrawn request": lambda scene: controls.cancel(scene.asked.owner_id, "sample-operator"),
}


def attempt(engine, way, reason):
    """How many decisions the click recorded, how many calls were made, and whether it stands approved."""
    route, clicker, subject = WAYS[way]
    scene = SimpleNamespace(engine=engine, member=reviewer("member", "finance"))
    if clicker == "stand_in":
        scene.stand_in = delegate(scene.member, reviewer("stand-in")).delegate
    scene.subject, click = getattr(scene, subject), route(getattr(scene, clicker))
    refund = define_refund(asking={"disclose": True} | ASKS.get(reason, {}))
    [scene.asked] = engine.pending(engine.start(refund.workflow, **STARTS[reason](scene) if reason in STARTS else {}))
    if reason in EVENTS:
        EVENTS[reason](scene)
    before = Decision.objects.count()

    click(scene.asked, scene.asked.digest)

    engine.work()
    return Decision.objects.count() - before, len(refund.calls), fresh(scene.asked).status == "approved"


@pytest.mark.parametrize("way", WAYS)
def test_each_way_decides_for_someone_who_is_allowed(engine, way):
    assert attempt(engine, way, None) == (1, 1, True)
    assert not Event.objects.filter(kind="refusal.decision").exists()


@pytest.mark.parametrize("reason", {**STARTS, **ASKS, **EVENTS})
@pytest.mark.parametrize("way", WAYS)
def test_no_way_decides_for_someone_who_is(engine, way, reason):
    assert attempt(engine, way, reason) == (0, 0, False)
    # A repeat is no refusal. Nor is a click with a session or a token that has ended: it is nobody's.
    is_signed_out = reason == "switched off" and way in ("page", "bulk", "API", "a delegate who is")
    is_repeat = reason == "already counted" and way != "a delegate of one who is"
    assert Event.objects.filter(kind="refusal.decision").count() == (not is_signed_out and not is_repeat)


@pytest.mark.parametrize(
    ("asking", "declared", "approves"),
    [
        pytest.param({"by_rule": True}, {}, True, id="allowed"),
        pytest.param({}, {}, False, id="not allowed by the request"),
        pytest.param({"by_rule": True}, {"authority": lambda: "board"}, False, id="not allowed by the action"),
        pytest.param({"by_rule": True, "evidence": [Alert("A new account")]}, {}, False, id="with an alert"),
    ],
)
def test_a_rule_approves_only_where_it_is_allowed(engine, cast, asking, declared, approves):
    policy.enact(policy.SMALL)
    refund = define_refund(asking=asking, **declared)
    engine.start(refund.workflow)
    assert (Decision.objects.count(), len(refund.calls)) == (approves, approves)
    reader = Client(headers=HOST | {"Authorization": f"Bearer {tokens.issue(cast.auditor)}"})
    shown = reader.get(f"/api/v1/obligations/{Obligation.objects.get().id}").json()
    assert [each["rule"] for each in shown["decisions"]] == ["small (version 1)"] * approves
