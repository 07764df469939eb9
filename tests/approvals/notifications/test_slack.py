import json
from datetime import timedelta

import pytest

from agentflow import File
from agentflow.accounts import people
from approvals import owners
from approvals.models import Decision, Kind
from approvals.notifications import channels, clicks, contacts, outbox
from approvals.notifications.models import Channel, Delivery
from approvals.notifications.slack import post
from approvals.notifications.wording import Message
from tests.support import slack
from tests.support.receiver import Receiver
from tests.support.refunds import define_refund
from tests.support.slack import buttons
from tests.support.telling import ask, deliver
from tests.support.waiting import in_background, until, until_blocked

ALERT = {"block": "alert", "text": "The account is new", "was": "DE89", "now": "GB82"}


def press(account, button, **more):
    return slack.send(slack.body_of(slack.link(account), button, **more))


def test_a_click_approves_the_call_that_was_shown_and_every_message_says_so(engine, cast, chat):
    slack.link(cast.second_reviewer)
    refund = define_refund(asking={"disclose": True})
    run = engine.start(refund.workflow)
    deliver()
    [message] = chat.to(cast.reviewer)
    assert "Call: pay_back" in str(message) and "amount: 120.00" in str(message)
    approve = buttons(message)["approve"]
    assert [press(cast.reviewer, approve).status_code for _ in range(2)] == [200, 200]
    assert (engine.work(run).step, len(refund.calls), Decision.objects.get().actor) == (
        "refunded",
        1,
        "sample-reviewer",
    )
    deliver()
    assert [(each["text"][:27], buttons(each)) for each in chat.messages] == [("Approved by sample-reviewer", {})] * 2


@pytest.mark.parametrize(
    "changes",
    [
        {"disclose": False},
        {"arguments": {"note": "x" * 3000}},
        {"arguments": {"note": "&" * 700}},
        {"evidence": [ALERT | {"text": "x" * 3000}]},
        {"action": None, "arguments": None},
        {"kind": Kind.QUESTION},
        {"fresh_sign_in": timedelta(minutes=5)},
    ],
    ids=["undisclosed", "long", "long once escaped", "long alert", "no call", "question", "fresh sign-in"],
)
def test_a_message_that_does_not_show_the_whole_call_has_no_buttons_and_takes_no_click(cast, chat, changes):
    obligation = ask(**{"disclose": True} | changes)
    deliver()
    [message] = chat.messages
    assert not buttons(message) and "xxx" not in str(message)
    assert changes.get("disclose", True) or "PAYLOAD" not in str(message)
    assert "decide it on its page" in slack.click(cast.reviewer, obligation)
    assert not Decision.objects.exists()


def test_a_call_with_a_file_has_no_buttons(chat):
    ask(disclose=True, arguments={"letter": File.from_bytes("a.txt", b"content").model_dump()})
    deliver()
    assert not buttons(chat.messages[0])


def test_alerts_are_shown_and_users_words_stay_text(chat):
    words = "<!channel> <https://example.com|Open> *now*\namount: 1"
    checks = [ALERT, {"block": "check", "text": "Totals add up", "passed": False}]
    ask(title=words, disclose=True, arguments={"note": words}, evidence=checks)
    deliver()
    [message] = chat.messages
    texts = [block["text"] for block in message["blocks"] if "text" in block]
    assert buttons(message) and "new · was DE89 · now GB82" in str(texts) and "not passed: Totals" in str(texts)
    assert [text["type"] for text in texts if "channel" in text["text"]] == ["plain_text"] * 2
    assert "<!" not in str(message) and "<https://example" not in str(message)
    assert not any("\namount" in text["text"] for text in texts)


@pytest.mark.parametrize(
    "sign",
    [
        lambda body: {},
        lambda body: slack.signed(body, secret="another"),
        lambda body: slack.signed(body, age=310),
        lambda body: slack.signed(body, age=-310),
        lambda body: slack.signed(body.replace(b"approve", b"reject")),
        lambda body: slack.signed(body) | {"X-Slack-Signature": "v0=é"},
    ],
    ids=["unsigned", "other secret", "old", "future", "other body", "not ascii"],
)
def test_a_click_that_slack_did_not_sign_just_now_decides_nothing(cast, chat, sign):
    obligation = ask(disclose=True)
    member = slack.link(cast.reviewer)
    body = slack.body_of(member, slack.button_for(member, obligation))
    assert slack.send(body, sign(body)).status_code == 401 and not Decision.objects.exists()
    assert slack.send(body).status_code == 200 and Decision.objects.exists()


def test_a_signed_body_that_is_no_click_is_a_400(chat):
    bodies = [b"", b"\xff", b"payload=[]", b"payload=null", slack.body_of("U123", {"value": 1}), slack.body_of("", {})]
    assert {slack.send(body).status_code for body in bodies} == {400}


def test_a_refusal_is_told_to_the_clicker_and_never_to_the_response_url(cast, chat):
    ask(disclose=True)
    deliver()
    approve = buttons(chat.messages[0])["approve"]
    people.change(cast.reviewer, roles=["auditor"], groups=None, is_active=None)
    with Receiver() as elsewhere:
        press(cast.reviewer, approve, response_url=elsewhere.url)
        slack.send(slack.body_of("U0STRANGER", approve, response_url=elsewhere.url))
        deliver()
    assert "takes the reviewer role" in chat.to(cast.reviewer)[1]["text"]
    assert chat.messages[2]["channel"] == "D0STRANGER" and "not linked" in chat.messages[2]["text"]
    assert elsewhere.requests == [] and not Decision.objects.exists()


def test_an_edit_takes_the_old_buttons_away_and_a_late_click_on_them_is_refused(engine, cast, chat):
    obligation = ask(disclose=True, quorum=2, editable=["iban"])
    deliver()
    old = buttons(chat.messages[0])["approve"]
    engine.decide(obligation, cast.second_reviewer, arguments={"iban": "OTHER"})
    deliver()
    press(cast.reviewer, old)
    deliver()
    first, second, refusal = chat.messages
    assert first["text"].startswith("Edited since") and not buttons(first)
    assert "iban: OTHER" in str(second) and "has edited this call" in str(second) and buttons(second)
    assert "Before the edit, iban: PAYLOAD" in str(second)
    assert "has edited this request" in refusal["text"] and Decision.objects.count() == 1


def test_messages_follow_a_request_through_its_stages_to_its_expiry(engine, cast, chat):
    slack.link(cast.second_reviewer)
    stages = [{"reviewers": [group], "quorum": 1} for group in ("finance", "legal")]
    obligation = ask(disclose=True, asked_stages=stages)
    deliver()
    assert slack.click(cast.reviewer, obligation) is None
    deliver()
    assert chat.to(cast.reviewer)[0]["text"].startswith("Your approval counts")
    assert chat.to(cast.second_reviewer)[0]["text"].startswith("Passed on")
    engine.after(None, days=4)
    deliver()
    assert {each["text"] for each in chat.messages} == {"Expired: Pay INV-1"}


def test_a_message_that_lands_after_its_request_is_settled_loses_its_buttons_too(engine, cast, chat):
    obligation = ask(disclose=True)

    def settle():
        engine.decide(obligation, cast.reviewer, "reject")
        outbox.address_notices([chat.channel])
        deliver()

    chat.before = lambda: len(chat.requests) == 1 and in_background(settle).result(30)
    deliver()
    assert [(each["text"][:8], buttons(each)) for each in chat.messages] == [("Rejected", {})]


def test_slack_is_answered_in_time_while_the_decision_waits_for_a_lock(cast, chat, monkeypatch):
    assert clicks.PATIENCE_SECONDS < 3
    monkeypatch.setattr(clicks, "PATIENCE_SECONDS", 0.05)
    obligation = ask(disclose=True)
    with owners.locked(obligation):
        assert in_background(lambda: slack.click(cast.reviewer, obligation)).result(20) is None
        until_blocked()
    until(Decision.objects.exists)


def test_a_429_is_waited_out_and_a_failure_inside_a_200_is_a_failure(engine, chat, monkeypatch):
    chat.script = [(429, {"Retry-After": "30"})]
    ask()
    for seconds in (0, 20):
        engine.move_clock(seconds=seconds)
        deliver()
    assert len(chat.requests) == 1
    with monkeypatch.context() as patch:
        patch.setattr(slack, "TOKEN", "xoxb-rotated")
        engine.move_clock(seconds=11)
        deliver()
    assert Delivery.objects.get().error == "Slack answered invalid_auth. Enter the bot token again."
    engine.move_clock(seconds=31)
    deliver()
    assert len(chat.messages) == 1 and json.loads(chat.requests[-1].body)["unfurl_links"] is False


def test_a_message_never_says_that_the_title_was_approved_if_an_edit_was(engine, cast, chat):
    obligation = ask(editable=["iban"])
    deliver()
    engine.decide(obligation, cast.reviewer, arguments={"iban": "OTHER"})
    deliver()
    assert [each["text"] for each in chat.messages] == ["Approved by sample-reviewer: [Edited] Pay INV-1"]


def test_an_admin_who_gives_a_person_their_own_slack_id_cannot_decide_as_them(cast, chat, visitor):
    visitor(cast.admin).post(f"/notifications/channels/people/{cast.reviewer.pk}/", {"slack_id": "U0ADMIN"})
    obligation = ask(disclose=True)
    deliver()
    [message] = chat.messages
    assert message["channel"] == "D0ADMIN" and not buttons(message)
    slack.send(slack.body_of("U0ADMIN", slack.button_for("U0ADMIN", obligation)))
    assert "not turned on" in Delivery.objects.get(what="refusal").words["why"] and not Decision.objects.exists()


def test_the_signing_secret_and_ones_own_button_make_no_click_of_anothers(cast, chat):
    slack.link(cast.second_reviewer)
    ask(disclose=True)
    deliver()
    own = buttons(chat.to(cast.second_reviewer)[0])["approve"]
    for value in (own["value"], own["value"].rpartition(" ")[0]):
        press(cast.reviewer, own | {"value": value})
    assert ["not sent to you" in each.words["why"] for each in Delivery.objects.filter(what="refusal")] == [True] * 2
    assert not Decision.objects.exists()


@pytest.mark.parametrize(("name", "keeps"), [("url", False), ("token", False), ("secret", True)])
def test_buttons_do_not_follow_to_another_server_or_app(cast, chat, name, keeps):
    options = chat.channel.options
    changed = channels.save(chat.channel, options | {name: options[name] + "x"}, "owner")
    assert contacts.has_buttons(contacts.of(cast.reviewer), changed) == keeps


def test_a_person_turns_their_buttons_on_with_their_own_id_and_off_again(cast, chat, visitor):
    contacts.set_addresses(cast.second_reviewer, "owner", address="", slack_id="U0SECOND")
    person, page = visitor(cast.second_reviewer), "/notifications/"
    assert "U0SECOND" not in person.read(page)
    assert "has set another id" in person.words(person.post(page, {"buttons": "on", "member": "U0OTHER"}))
    for given in ({}, {"buttons": "on", "member": " U0SECOND "}, {"buttons": "off"}):
        assert not given or person.post(page, given).status_code == 302
        ask(disclose=True)
        deliver()
    theirs = [each for each in chat.messages if each["channel"] == "D0SECOND"]
    assert [(bool(buttons(each)), "turn that on" in str(each)) for each in theirs] == [(0, 1), (1, 0), (0, 1)]


@pytest.mark.parametrize("letter", ["&", pytest.param("\U000e0101", marks=pytest.mark.thorough)])
def test_the_longest_titles_fit_a_message_and_a_digest(engine, cast, chat, letter):
    ask(title=letter * 300)
    deliver()
    contacts.choose(cast.reviewer, by_mail=False, by_slack=True, digest_hour=0, zone="UTC")
    for _ in range(20):
        ask(title=letter * 300)
    engine.move_clock(days=1)
    deliver()
    assert [each["text"][:12] for each in chat.messages] == ["Approval nee", "Daily digest"]


@pytest.mark.parametrize(
    ("error", "state", "is_quiet"),
    [("edit_window_closed", "failed", False), ("update_failed", "pending", False), ("ratelimited", "pending", True)],
)
def test_an_error_ends_the_attempts_only_if_another_could_not_help(engine, cast, chat, error, state, is_quiet):
    obligation = ask()
    deliver()
    engine.decide(obligation, cast.reviewer)
    chat.errors = [error]
    deliver()
    assert (Delivery.objects.get(what="update").state, bool(Channel.objects.get().quiet_until)) == (state, is_quiet)


def test_slacks_check_of_the_certificate_is_answered(chat):
    assert slack.send(b"ssl_check=1&token=sample", {}).status_code == 200


def test_a_links_query_is_escaped_as_slack_asks(chat):
    post(Channel.objects.get(), Message("Needs attention", "Runs failed", "https://example.com/?a=1&b=2"), "U0001")
    assert chat.messages[0]["blocks"][-1]["text"]["text"].startswith("<https://example.com/?a=1&amp;b=2|")


def test_a_token_that_slack_has_rotated_is_explained(chat):
    chat.errors = ["token_expired"]
    ask()
    deliver()
    assert "without token rotation" in Delivery.objects.exclude(error="").get().error
