import json
import re
import uuid
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from agentflow import NotDone
from agentflow.accounts import people
from agentflow.engine import controls
from approvals import delegating, happenings, owners, reassigning
from approvals.models import Delegation, Kind, Obligation
from approvals.notifications import contacts, outbox
from approvals.notifications.models import Contact
from audit import clock
from audit.encryption import keys
from audit.verification import verify
from tests.support.cast import PASSWORD
from tests.support.refunds import SMALL, answering, define_refund, frozen_in_its_call
from tests.support.requests import DAY, change
from tests.support.slack import buttons, link
from tests.support.telling import ask, give_addresses

NEEDED, WRONG = "Approval needed", "A call that you approved went wrong"


@pytest.fixture
def everyone(smtp, cast):
    give_addresses(cast.second_reviewer, cast.outsider, cast.operator, cast.admin, cast.auditor, cast.agent)


def announce(obligation, what):
    with owners.locked(obligation) as (trail, locked):
        happenings.announce(trail, locked, what)


def test_only_those_who_can_decide_are_asked(smtp, everyone):
    ask(barred=["sample-second-reviewer"])
    assert smtp.take() == [("reviewer", NEEDED)]


def test_a_delegate_is_asked_too(smtp, cast, everyone):
    keyring, now = keys.new_keyring(uuid.uuid4()), clock.now()
    keyring.save()
    times = {"starts_at": now, "ends_at": now + timedelta(days=1)}
    Delegation.objects.create(id=keyring.id, keyring=keyring, giver=cast.reviewer, delegate=cast.outsider, **times)
    ask()
    assert [who for who, _ in smtp.take()] == ["outsider", "reviewer", "second-reviewer"]


def test_a_delegate_hears_what_already_waits_when_the_delegation_begins(engine, smtp, chat, hook, cast, everyone):
    waiting, begins = ask(disclose=True, timeout=10 * DAY), clock.now() + DAY
    link(cast.outsider)
    delegating.give(cast.reviewer, cast.outsider, begins, begins + DAY)
    called_off = delegating.give(cast.reviewer, cast.second_reviewer, begins, begins + DAY)
    delegating.end(called_off.id, cast.reviewer)
    assert smtp.take() == [("reviewer", NEEDED), ("second-reviewer", NEEDED)]
    engine.move_clock(days=1)
    assert (smtp.take(), smtp.take()) == ([("outsider", "You are standing in")], [])
    mail, [message] = smtp.offered[-1], chat.to(cast.outsider)
    assert "for sample-reviewer" in mail["Subject"] and "PAYLOAD" not in mail.text
    assert str(waiting.id) in mail.text and str(waiting.id) in json.dumps(message)
    assert len(hook.requests) == 1


def test_times_follow_the_browser_until_a_zone_is_chosen(smtp, cast, visitor):
    def zone_after_signing_in():
        browser = visitor()
        browser.cookies["zone"] = "Asia/Tokyo"
        assert browser.post("/sign-in/", {"username": cast.reviewer.username, "password": PASSWORD}).status_code == 302
        ask()
        smtp.take()
        shown = re.search(r'value="([\w/]+)" selected', browser.get("/notifications/").text)[1]
        return shown, re.search(r"Expires .*\((.*)\)", smtp.offered[-1].text)[1]

    assert zone_after_signing_in() == ("Asia/Tokyo", "Asia/Tokyo")
    contacts.choose(cast.reviewer, by_mail=True, by_slack=True, digest_hour=None, zone="UTC")
    assert zone_after_signing_in() == ("UTC", "UTC")
    verify()


def test_each_stage_is_asked_in_its_turn(engine, smtp, cast, everyone):
    obligation = ask(asked_stages=[{"reviewers": [group], "quorum": 1} for group in ("legal", "finance")])
    assert smtp.take() == [("outsider", NEEDED)]
    engine.decide(obligation, cast.outsider)
    assert smtp.take() == [("reviewer", NEEDED), ("second-reviewer", NEEDED)]


def test_a_reminder_goes_only_to_those_who_still_owe_and_never_once_it_is_settled(engine, smtp, cast, everyone):
    obligation = ask(quorum=2)
    engine.decide(obligation, cast.reviewer)
    announce(obligation, "reminded")
    assert smtp.take() == [("second-reviewer", NEEDED), ("second-reviewer", "Still waiting")]
    announce(obligation, "reminded")
    engine.decide(obligation, cast.second_reviewer, "reject")
    announce(ask(timeout=timedelta(seconds=1)), "reminded")
    engine.after(None, seconds=2)
    assert smtp.take() == []


def test_someone_who_has_left_the_group_since_is_not_sent_what_waited_for_them(smtp, cast):
    ask()
    outbox.address_notices([smtp.channel])
    people.change(cast.reviewer, roles=None, groups=[], is_active=None)
    assert smtp.take() == []


def test_operators_hear_of_their_kinds_and_with_admins_of_what_nobody_can_decide(smtp, everyone):
    ask(kind=Kind.IN_DOUBT, reviewers=[], timeout=None)
    assert smtp.take() == [("operator", "An operator is needed")]
    stuck = ask(reviewers=["nobody"])
    if Obligation.objects.filter(id=stuck.id, is_undecidable=False).update(is_undecidable=True):
        announce(stuck, "undecidable")
    assert smtp.take() == [("admin", "Nobody can decide"), ("operator", "Nobody can decide")]


def test_the_other_admin_is_asked_about_a_change_to_the_policy(smtp, cast, everyone, visitor):
    give_addresses(people.add("sample-second-admin", ["admin"]))
    admin, setting = visitor(cast.admin), {"second_admin": "on", "do": "save"}
    for version in (0, 1):
        admin.post("/rules/settings/", setting | {"based_on": version, "wait_hours": 24 + version})
    assert smtp.take() == [("second-admin", NEEDED)]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"bank": answering(NotDone("PAYLOAD"))}, [("reviewer", WRONG)]),
        ({"precondition": lambda: False}, [("reviewer", WRONG)]),
        ({"bank": answering(OSError("PAYLOAD"))}, [("operator", "An operator is needed"), ("reviewer", WRONG)]),
        ({}, []),
    ],
    ids=["failed", "dropped", "in doubt", "done"],
)
def test_approvers_hear_if_their_call_goes_wrong(engine, smtp, cast, everyone, options, told):
    engine.approve(engine.start(define_refund(**options).workflow), cast.reviewer)
    assert smtp.take() == told
    assert not any("PAYLOAD" in mail.text for mail in smtp.offered)


def test_nobody_hears_of_the_failure_of_a_call_that_was_never_approved(engine, smtp, cast):
    workflow = define_refund(bank=answering(NotDone("No.")), asking={"quorum": 2}).workflow
    engine.start(workflow, SMALL)
    half_approved = engine.start(workflow)
    engine.approve(half_approved, cast.reviewer)
    controls.cancel(half_approved.id, "owner")
    assert engine.work(half_approved).status == "cancelled"
    assert smtp.take() == []


def test_a_digest_stands_in_for_single_mails_once_a_day_and_only_if_something_waits(engine, smtp, cast):
    contacts.choose(cast.reviewer, by_mail=True, by_slack=True, digest_hour=(clock.now().hour + 3) % 24, zone="UTC")
    waiting = [ask(title="First", disclose=True), ask(title="Second")]
    ask(title="Their own", barred=["sample-reviewer"])
    assert smtp.take() == []
    engine.move_clock(hours=3)
    assert (smtp.take(), smtp.take()) == ([("reviewer", "Daily digest")], [])
    [mail] = smtp.offered
    assert "2 requests wait" in mail["Subject"] and all(str(each.id) in mail.html for each in waiting)
    assert "PAYLOAD" not in mail.text and "Their own" not in mail.text
    for each in waiting:
        engine.decide(each, cast.reviewer)
    engine.move_clock(days=1)
    assert smtp.take() == []


@pytest.mark.parametrize(
    ("hour", "now", "then"),
    [(8, "03-28T07:00", "03-29T06:00"), (2, "03-28T12:00", "03-29T01:00"), (2, "10-25T00:00", "10-26T01:00")],
)
def test_a_digest_keeps_its_local_hour_when_the_clocks_change(hour, now, then):
    now, then = (datetime.fromisoformat(f"2026-{each}").replace(tzinfo=UTC) for each in (now, then))
    assert contacts.next_digest(Contact(digest_hour=hour, zone="Europe/Berlin"), now) == then


def test_a_person_chooses_their_channels_and_never_their_address(smtp, chat, cast, visitor):
    chosen = {"by_slack": "on", "zone": "Asia/Tokyo", "slack_id": "U999", "address": "other@example.com"}
    assert visitor(cast.reviewer).post("/notifications/", chosen).status_code == 302
    ask()
    assert (smtp.take(), len(chat.to(cast.reviewer))) == ([], 1)
    assert contacts.of(cast.reviewer).address == "sample-reviewer@example.com"


def test_the_scheduler_reminds_and_then_tells_the_wider_circle_of_an_escalation(engine, smtp, cast, everyone, hook):
    obligation = ask(timeout=timedelta(days=4), quorum=2, escalate_to=["legal"])
    smtp.take()
    engine.decide(obligation, cast.reviewer)
    engine.after(None, days=2)
    assert smtp.take() == [("second-reviewer", "Still waiting")]
    engine.after(None, days=1)
    assert smtp.take() == [("outsider", "Escalated"), ("second-reviewer", "Escalated")]
    engine.after(None, hours=12)
    assert smtp.take() == []
    types = [json.loads(each.body)["type"] for each in hook.requests]
    assert types == ["obligation.addressed", "obligation.reminded", "obligation.escalated"]


def test_only_those_to_whom_it_is_reassigned_are_told_and_the_others_lose_their_buttons(smtp, chat, cast, everyone):
    obligation = ask(disclose=True)
    smtp.take()
    reassigning.hand(obligation, cast.reviewer, cast.second_reviewer)
    assert smtp.take() == [("second-reviewer", "Yours to decide")]
    assert [(each["text"], buttons(each)) for each in chat.messages] == [("Passed on to others: Pay INV-1", {})]
    reassigning.move(obligation, cast.admin, "legal", stage=0)
    assert smtp.take() == [("outsider", NEEDED)]


def test_a_claim_by_someone_who_has_left_keeps_no_reminder_from_the_others(engine, smtp, cast, everyone):
    reassigning.hand(ask(), cast.reviewer, cast.second_reviewer)
    smtp.take()
    change(cast.second_reviewer, is_active=False)
    engine.after(None, days=2)
    assert smtp.take() == [("reviewer", "Still waiting")]


def test_whoever_joins_and_so_makes_a_request_decidable_is_asked_and_nobody_twice(engine, smtp, cast, everyone):
    ask(quorum=3)
    smtp.take()
    change(cast.outsider, groups=["finance"])
    engine.work()
    assert smtp.take() == [("outsider", NEEDED)]


def test_a_request_that_comes_back_says_so_without_the_reason(engine, smtp, cast):
    earlier = ask(returnable=True)
    engine.decide(earlier, cast.second_reviewer, "return", comment="CONFIDENTIAL")
    ask(previous=Obligation.objects.get(id=earlier.id))
    smtp.take()
    [mail] = smtp.offered
    assert "sample-second-reviewer sent this back before" in mail.text and "CONFIDENTIAL" not in mail.text + mail.html


def test_an_edit_is_marked_without_disclosing_it(engine, smtp, cast, everyone):
    contacts.choose(cast.second_reviewer, by_mail=True, by_slack=True, digest_hour=None, zone="Asia/Tokyo")
    obligation = ask(quorum=2, editable=["iban"])
    engine.decide(obligation, cast.reviewer, arguments={"iban": "OTHER"})
    smtp.take()
    [mail] = smtp.offered
    assert mail["Subject"] == "Approval needed: [Edited] Pay INV-1" and "sample-reviewer has edited" in mail.html
    assert not any(word in mail.text + mail.html for word in ("PAYLOAD", "OTHER"))
    assert f"{obligation.deadline.astimezone(UTC) + timedelta(hours=9):%H:%M} (Asia/Tokyo)" in mail.text


def test_approvers_and_operators_hear_of_a_call_that_lands_after_it_was_written_off(engine, smtp, cast, everyone):
    with frozen_in_its_call(engine, approver=cast.reviewer) as refund:
        [doubt] = engine.pending(engine.after(refund.run, seconds=16))
        engine.decide(doubt, cast.operator, "answer", answer={"happened": False})
        assert engine.work(refund.run).status == "completed" and smtp.take()
    assert smtp.take() == [("operator", "An operator is needed"), ("reviewer", "A call that you approved did happen")]


def test_word_that_nobody_can_decide_names_the_group_and_links_to_what_its_reader_may_open(engine, smtp, cast, visitor):
    give_addresses(cast.operator, cast.admin)
    engine.start(define_refund(asking={"reviewers": "nobody"}).workflow)
    assert len(smtp.take()) == 2
    for mail in smtp.offered:
        reader = visitor(people.find(mail["To"].partition("@")[0]))
        page = reader.read(urlsplit(re.search(r"Open it: (\S+)", mail.text)[1]).path)
        assert "It still needs: nobody." in mail.text and "Too few people" in page
