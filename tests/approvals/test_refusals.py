"""A refused decision is an event. `test_every_way` tries each reason by each route."""

import uuid

import pytest

from agentflow.accounts import people, tokens
from approvals import deciding, refusals
from approvals.errors import Malformed, Refused
from approvals.models import Decision
from audit import sentences
from audit.models import Event
from tests.accounts.reading import bearer, data_of
from tests.approvals.test_every_way import signed_in
from tests.support import slack
from tests.support.refunds import define_refund
from tests.support.requests import open_one
from tests.support.waiting import together


def refused():
    return list(Event.objects.filter(kind__startswith="refusal.").order_by("id"))


def post(token, asked, **headers):
    body = {"decision": "approve", "digest": asked.digest}
    address = f"/api/v1/obligations/{asked.id}/decisions"
    return bearer(token).post(address, body, "application/json", headers=headers).status_code


def attempt(account, obligation_id=None):
    with pytest.raises(Refused):
        deciding.decide(obligation_id or uuid.uuid4(), account, "approve", "digest")


def test_it_survives_the_rollback_of_a_request_with_an_idempotency_key(cast):
    asked = open_one(reviewers=["legal"])
    # They see it, and have the role, so it is under the lock that they are refused.
    people.change(cast.admin, roles=["admin", "reviewer"])

    assert post(tokens.issue(cast.admin), asked, idempotency_key="k") == 403

    [event] = refused()
    assert sentences.say(event) == "sample-admin was refused a decision with a token: not allowed"
    assert (event.ref, data_of(event)["reason"]) == (asked.id, "Only members of legal can decide this now.")
    assert not Decision.objects.exists()


def test_a_token_without_the_scope_is_one(cast):
    asked = open_one()
    assert post(tokens.issue(cast.reviewer, scopes=["obligations:read"]), asked) == 403
    assert [(each.ref, "lacks the scope" in data_of(each)["reason"]) for each in refused()] == [(asked.id, True)]


def test_an_edit_is_one_and_a_look_at_its_changes_is_not(engine, cast):
    [asked] = engine.pending(engine.start(define_refund(asking={"editable": ["amount"]}).workflow))
    address, form = f"{asked.get_absolute_url()}edit/", {"digest": asked.digest, "decision": "approve"}

    signed_in(cast.outsider).post(address, {"digest": asked.digest})
    for who in (cast.outsider, cast.auditor):
        signed_in(who).post(address, form)

    assert [(each.actor, each.about) for each in refused()] == [
        ("sample-outsider", "on its page: not theirs to see"),
        ("sample-auditor", "on its page: not allowed"),
    ]


def test_a_click_by_a_stranger_in_slack_is_one(database):
    asked = open_one()
    slack.set_up()
    slack.send(slack.body_of("U0STRANGER", slack.button_for("U0STRANGER", asked)))
    assert [(each.actor, each.ref) for each in refused()] == [("slack:U0STRANGER", asked.id)]


def test_nothing_that_was_typed_is_kept(cast):
    asked = open_one()
    for choice, arguments in (("TYPED", None), ("approve", {"TYPED": 1})):
        with pytest.raises(Malformed):
            deciding.decide(asked.id, cast.reviewer, choice, asked.digest, comment="TYPED", arguments=arguments)
    refusals.record(refusals.Attempt(asked.id, cast.reviewer, "page"), Malformed("answer", "TYPED is too long"))

    assert ["TYPED" in str(data_of(each)) for each in refused()] == [False] * 3


def test_a_loop_cannot_flood_the_history_or_hide_anyone_else(engine, cast, monkeypatch):
    monkeypatch.setattr(refusals, "MOST", 6)
    same, agent = uuid.uuid4(), cast.agent

    together(*[lambda: attempt(agent, same)] * 6)
    assert len(refused()) == refusals.MOST_ALIKE
    for _ in range(10):
        attempt(agent)
    assert [each.kind for each in refused()] == [refusals.REFUSED] * 6 + [refusals.MUTED]

    attempt(cast.outsider)
    engine.move_clock(hours=1)
    attempt(agent, same)
    assert [each.actor for each in refused()[7:]] == ["sample-outsider", "sample-agent"]
