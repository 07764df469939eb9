"""Edits, conditions, stages and answers, sent as a browser would send their forms."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from lxml import html
from pydantic import BaseModel

from agentflow import File, Stage
from agentflow.accounts import people
from agentflow.engine import scheduler, signals
from agentflow.workflow import files
from agentflow.workflow.definition import workflows
from approvals import obligations
from approvals.filling import fields, uploads
from approvals.models import Decision, Delegation, KeptUpload
from approvals.rules.models import Share
from audit import clock
from audit.models import Attachment
from tests.browser.leasing import SIGNED, TERMS, define_lease, define_papers
from tests.support import policy


def send(client, page, typed=(), **buttons):
    """The page's form of a decision, an edit or an answer, with `typed` in place of what it shows."""
    [form] = html.fromstring(page.content.decode()).xpath("//main//form[.//*[@name='decision' or @name='zone']]")
    for area in form.iter("textarea"):
        area.text = (area.text or "").removeprefix("\n").replace("\n", "\r\n")
    return client.post(page.request["PATH_INFO"], {**dict(form.form_values()), **dict(typed), **buttons})


def shown(page, name):
    return html.fromstring(page.content.decode()).xpath("//*[@name=$name]", name=name)[0].value


@pytest.fixture
def lease(engine, cast, visitor):
    class Desk:
        reviewer = visitor(cast.reviewer)

        def open(self, **options):
            self.run = engine.start(define_lease(**options))
            self.address = engine.pending(self.run)[0].get_absolute_url()
            return self

        def review(self, **typed):
            typed = {f"arguments.{name.replace('__', '.')}": text for name, text in typed.items()}
            return send(self.reviewer, self.reviewer.get(self.address + "edit/"), typed)

        def approve(self, page):
            assert send(self.reviewer, page, decision="approve").status_code == 302
            return engine.work(self.run).read_state().value["signed"]

    return Desk()


def test_an_edit_is_shown_as_read_before_it_runs_and_what_was_not_touched_is_exact(lease):
    page = lease.open().review(rent="1.234,50")
    assert "Your changes Rent was 120.00 now 1,234.50 Comment" in lease.reviewer.words(page)
    assert not Decision.objects.exists()
    signed = {"rent": Decimal("1234.50"), "terms": TERMS, "handover": SIGNED, "fees": [Decimal("1.250")]}
    assert str(lease.approve(page)["rent"]) == "1234.50"
    again = send(lease.reviewer, page, decision="approve")
    assert "not recorded" not in lease.reviewer.read(again.url)
    assert (lease.run.effects.get().outcome["result"], Decision.objects.count()) == (signed, 1)


def test_nothing_is_approved_that_was_not_reviewed(lease):
    page = send(lease.reviewer, lease.open().review(rent="80"), {"arguments.rent": "800"}, decision="approve")
    assert "nothing is approved yet. Check these, and approve again. Rent was 120.00 now 800" in lease.reviewer.words(
        page
    )
    assert "Nothing is changed" in lease.reviewer.words(lease.review())
    assert not Decision.objects.exists()


@pytest.mark.parametrize(
    ("name", "typed", "mistake"),
    [
        ("rent", "1,234", "Rent: 1,234 can be read in two ways"),
        ("rent", "", "Rent: Fill this in"),
        ("starts", "31/02/2030", "Starts: Type a date"),
        ("fees.0.amount", "-1", "Fees, Item 1, Amount: Input should be greater than 0"),
        ("handover", "2030-03-31T02:30", "Handover: The clocks skip this time in Europe/Berlin"),
        ("handover", "2030-10-27T02:30", "Type 2030-10-27T02:30+02:00 or 2030-10-27T02:30+01:00"),
    ],
)
def test_a_mistake_names_its_field_and_keeps_what_was_typed(lease, name, typed, mistake):
    lease.reviewer.cookies["zone"] = "Europe/Berlin"
    page = lease.open().review(**{name: typed, "plan": "1"})
    assert (page.status_code, shown(page, f"arguments.{name}"), shown(page, "arguments.plan")) == (422, typed, "1")
    assert mistake in lease.reviewer.words(page)


def test_a_time_is_read_in_the_zone_in_which_it_was_shown(lease):
    lease.reviewer.cookies["zone"] = "Asia/Tokyo"
    page = lease.reviewer.get(lease.open().address + "edit/")
    assert shown(page, "arguments.handover") == "2030-01-15T21:00:30"
    assert "15 Jan 2030, 21:00:30 JST" in lease.reviewer.read(lease.address)
    lease.reviewer.cookies["zone"] = "America/New_York"
    page = send(lease.reviewer, page, {"arguments.handover": "2030-01-16T09:00"})
    assert lease.approve(page)["handover"] == datetime(2030, 1, 16, tzinfo=UTC)


def test_hidden_characters_show_in_the_form_and_the_diff_and_a_text_keeps_its_line_endings(lease):
    typed = shown(lease.reviewer.get(lease.open().address + "edit/"), "arguments.terms").removeprefix("\n")
    assert "No pets⟨U+202E⟩." in typed
    page = lease.review(terms=typed + "Pay\u200b me")
    assert "Added: Pay⟨U+200B⟩ me" in lease.reviewer.words(page)
    assert not {"\u202e", "\u200b"} & set(page.content.decode())
    assert lease.approve(page)["terms"] == TERMS + "Pay\u200b me"


def test_items_are_added_and_removed_and_a_mistake_is_put_on_the_right_one(lease):
    page = send(lease.reviewer, lease.reviewer.get(lease.open().address + "edit/"), add="arguments.fees")
    typed = {"arguments.fees.0:remove": "on", "arguments.fees.1.name": "Paint", "arguments.fees.1.amount": "0"}
    page = send(lease.reviewer, page, typed)
    assert "Fees, Item 2, Amount: Input should be greater" in lease.reviewer.words(page)
    assert lease.approve(send(lease.reviewer, page, {"arguments.fees.1.amount": "7,5"}))["fees"] == [Decimal("7.5")]


def test_later_reviewers_see_who_changed_what_and_an_open_page_is_told(engine, cast, visitor, lease):
    lease.open(quorum=2)
    [seen], second = engine.pending(lease.run), visitor(cast.second_reviewer)
    stale = second.get(lease.address + "edit/")
    engine.decide(seen, cast.reviewing_operator)
    page = lease.review(rent="6000")
    assert "it needs 2 approvals from finance 1 approval from board" in lease.reviewer.words(page)
    lease.approve(page)

    words = second.read(lease.address)
    assert "Edited by sample-reviewer Rent was 120.00 now 6,000 The title, the checks and the evidence were" in words
    assert "Now finance: 1 of 2 approvals Then board: 0 of 1 approval sign_lease requires it" in words
    assert "Approved by sample-reviewing-operator, before an edit, so it no longer counts" in words
    assert "while you had it open" not in words
    assert "sample-reviewer edited this request while you had it open" in second.read(lease.address, seen=seen.digest)
    assert f"?seen={seen.digest}" not in second.get(lease.address).content.decode()
    assert send(second, stale, {"arguments.plan": "1"}, decision="approve").status_code == 409

    engine.decide(engine.pending(lease.run)[0], cast.second_reviewer, arguments={"furnished": True})
    assert "now 6,000 Edited by sample-second-reviewer Furnished was No now Yes" in second.read(lease.address)


def test_the_review_of_an_edit_says_what_the_rules_make_of_it_and_counts_towards_no_total(lease):
    total = {"name": "today", "actions": "sign_lease", "amount": "args.rent"}
    to_legal = policy.TO_LEGAL | {"actions": "sign_lease", "when": "args.rent > 200"}
    policy.enact(policy.NEVER | {"when": "args.rent > 900"}, to_legal, totals=[total])
    lease.open()
    [share] = Share.objects.values()
    assert "1 approval from finance 1 approval from legal" in lease.reviewer.words(lease.review(rent="300"))
    assert "The rule “never” rejects the call as edited" in lease.reviewer.words(lease.review(rent="950"))
    assert list(Share.objects.values()) == [share]


def test_someone_who_may_not_decide_cannot_edit(cast, visitor, lease):
    auditor = visitor(cast.auditor)
    page = send(auditor, lease.open().review(rent="80"), decision="approve")
    assert "Your edit was not recorded. Deciding takes the reviewer role" in auditor.read(page.url)
    assert not Decision.objects.exists()


def test_conditions_hold_the_call_and_are_never_dropped_in_silence(engine, lease):
    reviewer, page = lease.reviewer, lease.reviewer.get(lease.open().address)
    assert "Conditions: Say what must be met" in reviewer.words(send(reviewer, page, decision="conditional"))
    page = send(reviewer, page, conditions="Deposit\r\n\r\nInsurance", decision="approve")
    assert "Conditions: Approve with these conditions, or clear them" in reviewer.words(page)
    send(reviewer, page, decision="conditional")
    engine.work()
    assert "Deposit Insurance Held until the workflow has seen the conditions met" in reviewer.read(lease.address)
    signals.send(lease.run.id, "deposit", None, "sample-operator")
    engine.work()
    assert "Started sign_lease" in reviewer.read(lease.address)


def test_a_request_that_comes_back_shows_what_changed(engine, lease):
    reviewer, page = lease.reviewer, lease.reviewer.get(lease.open().address)
    assert "Comment: Say what must change" in reviewer.words(send(reviewer, page, decision="return"))
    send(reviewer, page, decision="return", comment="Too dear.")
    assert "Sent back by sample-reviewer" in reviewer.read(lease.address)
    words = reviewer.read(engine.pending(engine.work(lease.run))[0].get_absolute_url())
    assert "sample-reviewer sent it back" in words
    assert "for EUR 100.00 Rent was 120.00 now 100.00 What will run" in words


def test_the_receipt_names_a_delegate_and_a_rule(engine, cast, lease):
    [asked] = engine.pending(lease.open(reviewers=None, stages=["finance", Stage("legal")]).run)
    delegate, now = people.add("sample-delegate", ["reviewer"]), clock.now()
    span = {"starts_at": now, "ends_at": now + timedelta(days=1)}
    Delegation.objects.create(giver=cast.reviewer, delegate=delegate, keyring=asked.keyring, **span)
    engine.decide(asked, delegate)
    assert "Now legal: 0 of 1 approval Approved by sample-delegate for sample-reviewer" in lease.reviewer.read(
        lease.address
    )
    policy.enact(policy.SMALL)
    assert "Approved by the rule small (version 1)" in lease.reviewer.read(policy.request(10).get_absolute_url())


def test_arguments_without_a_schema_get_fields_from_their_values(cast, visitor):
    arguments = {"to": {"a.b": 1, "tags": ["x"]}, "rate": 0.1, "extra": {}}
    terms = {"asked_by": "a test", "started_by": "owner", "reviewers": ["finance"], "timeout": timedelta(1)}
    asked = obligations.open_alone(
        obligations.Request(title="Send", action="send", arguments=arguments, editable=list(arguments), **terms)
    )
    reviewer = visitor(cast.reviewer)
    typed = {"arguments.to.a%2Eb": "1 000", "arguments.extra": '{"n": 1}'}
    page = send(reviewer, reviewer.get(asked.get_absolute_url() + "edit/"), typed)
    assert "Your changes To, a.b was 1 now 1000 Extra, N was Not there now 1 Comment" in reviewer.words(page)


ANSWER = {"answer.income": "2 500,00", "answer.since": "2020-01-31", "answer.employed": "0"}


def upload(content=b"<script>slip</script>"):
    return {"answer.payslip": SimpleUploadedFile("slip.html", content, "text/html")}


def test_an_answer_and_its_file_are_on_the_receipt_and_the_file_is_encrypted_and_inert(engine, cast, visitor):
    run, reviewer = engine.start(define_papers()), visitor(cast.reviewer)
    address = engine.pending(run)[0].get_absolute_url()
    page = send(reviewer, reviewer.get(address), {"answer.income": "2,500", **upload()})
    for mistake in ("Income: 2,500 can be", "Since: Fill this in", "Employed: Choose one", "Use slip.html, chosen"):
        assert mistake in reviewer.words(page)
    assert not any(b"slip" in bytes(each.content_box) + bytes(each.name_box) for each in KeptUpload.objects.all())
    page = send(reviewer, page, add="answer.references")
    assert send(reviewer, page, ANSWER).status_code == 302

    assert engine.work(run).ending == {"note": "<script>slip</script>"}
    assert "Income 2,500.00 Since 2020-01-31 Employed Yes Payslip slip.html" in reviewer.read(address)
    [link] = html.fromstring(reviewer.get(address).content).xpath("//*[@id='given-answer']//a/@href")
    file = reviewer.get(link)
    assert (file.content, file["Content-Type"]) == (b"<script>slip</script>", "application/octet-stream")
    assert not any(b"slip" in bytes(each.content) for each in Attachment.objects.all())


@pytest.mark.parametrize(("size", "mistake"), [(0, "is empty"), (files.MAX_BYTES + 1, "is larger than the limit")])
def test_a_file_that_is_empty_or_too_large_is_refused_by_name(engine, cast, visitor, size, mistake):
    reviewer, [asked] = visitor(cast.reviewer), engine.pending(engine.start(define_papers()))
    page = send(reviewer, reviewer.get(asked.get_absolute_url()), ANSWER | upload(b"x" * size))
    assert (f"Payslip: slip.html {mistake}" in reviewer.words(page), fields.MAX_FILE) == (True, files.MAX_BYTES)


@pytest.mark.parametrize("mishap", ["a day passes", "another sends it", "its key is wrong", "newer files crowd it out"])
def test_a_kept_file_that_cannot_be_had_is_asked_for_again(engine, cast, visitor, monkeypatch, mishap):
    monkeypatch.setattr(uploads, "ROOM", 30)
    reviewer, [asked] = visitor(cast.reviewer), engine.pending(engine.start(define_papers()))
    page, typed = send(reviewer, reviewer.get(asked.get_absolute_url()), upload()), ANSWER
    if mishap == "a day passes":
        engine.move_clock(hours=25)
        scheduler.tidy()
    elif mishap == "another sends it":
        reviewer = visitor(cast.second_reviewer)
    elif mishap == "its key is wrong":
        typed = ANSWER | {"answer.payslip:kept": f"{KeptUpload.objects.get().id}.{'00' * 32}"}
    else:
        send(reviewer, page, upload())
    assert f"Payslip: {uploads.LOST}" in reviewer.words(send(reviewer, page, typed))


def test_a_new_file_takes_the_place_of_a_kept_one(engine, cast, visitor):
    run, reviewer = engine.start(define_papers()), visitor(cast.reviewer)
    page = send(reviewer, reviewer.get(engine.pending(run)[0].get_absolute_url()), upload())
    send(reviewer, page, ANSWER | {"answer.payslip": SimpleUploadedFile("other.txt", b"The second")})
    assert engine.work(run).ending == {"note": "The second"}


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


class Everything(BaseModel):
    size: Size
    count: int = 3
    note: str | None
    main: Part
    spare: Part | None = None
    anything: Any = None
    photos: list[File] = []


def test_a_form_can_be_made_for_nested_optional_and_recursive_types(engine, cast, visitor):
    run, reviewer = engine.start(define_papers(Everything)), visitor(cast.reviewer)
    page = reviewer.get(engine.pending(run)[0].get_absolute_url())
    assert "Main, Name: Fill this in" in reviewer.words(send(reviewer, page))
    photos = [SimpleUploadedFile(name, b"x") for name in "ab"]
    send(
        reviewer, page, {"answer.size": "1", "answer.main.name": "A", "answer.anything": "[1]", "answer.photos": photos}
    )
    given = engine.work(run).read_state().value["signed"]
    assert [photo["name"] for photo in given.pop("photos")] == ["a", "b"]
    main = {"name": "A", "parts": []}
    assert given == {"size": 2, "count": 3, "note": None, "main": main, "spare": None, "anything": [1]}


@pytest.fixture
def shared(engine, cast, visitor):
    """Gives a question's run, and a function that makes a new link to it."""
    run, reviewer = engine.start(define_papers()), visitor(cast.reviewer)
    address = engine.pending(run)[0].get_absolute_url()

    def make_link():
        link = html.fromstring(reviewer.post(address + "link", {"days": "1"}).content).get_element_by_id("link").text
        assert link.partition("#")[2] not in reviewer.get(address).content.decode()
        return link

    return run, make_link


def test_an_outsider_sees_only_the_question_and_answers_once(engine, visitor, shared):
    run, make_link = shared
    stranger, link = visitor(), make_link()
    address = stranger.post("/answer/", {"link": link}).url
    page = stranger.get(address, ANSWER)
    assert "Send proof of income" in stranger.words(page) and not Decision.objects.exists()
    for private in (link.partition("#")[2], "finance", "/inbox/", str(run.id), "sample-"):
        assert private not in address + page.content.decode()
    [image] = html.fromstring(page.content).xpath("//img/@src")
    addresses = [address, image, image.replace("images", "files")]
    assert [stranger.get(each).status_code for each in addresses] == [200] * 3
    assert [visitor().get(each).status_code for each in addresses] == [404] * 3

    assert send(stranger, page, ANSWER | upload(b"first")).url == address
    assert "was not recorded" in stranger.words(send(stranger, page, ANSWER | upload(b"second")))
    assert "This link has been used" in stranger.read(address)
    assert (engine.work(run).ending, stranger.get(image).status_code) == ({"note": "first"}, 404)


@pytest.mark.parametrize(
    ("how", "said"), [("time", "link has expired"), ("replaced", "does not work"), ("answered", "question is closed")]
)
def test_a_link_that_has_ended_says_so_and_takes_no_answer(engine, cast, visitor, shared, how, said):
    run, make_link = shared
    stranger = visitor()
    page = stranger.post("/answer/", {"link": make_link()}, follow=True)
    if how == "time":
        engine.move_clock(days=1)
    elif how == "replaced":
        make_link()
    else:
        send(
            visitor(cast.reviewer),
            visitor(cast.reviewer).get(engine.pending(run)[0].get_absolute_url()),
            ANSWER | upload(),
        )
    assert said in stranger.words(send(stranger, page, ANSWER | upload()))
    assert not Decision.objects.filter(account=None).exists()


def test_a_link_opens_no_other_question_and_only_a_reviewer_makes_one(engine, cast, visitor, shared):
    run, make_link = shared
    [other], stranger = engine.pending(engine.start(workflows.get(run.workflow, 1))), visitor()
    stranger.post("/answer/", {"link": make_link()})
    assert "Send proof" not in stranger.get(f"/answer/{other.id}/").content.decode()
    refused = visitor(cast.auditor).post(other.get_absolute_url() + "link", {"days": "1"}, follow=True)
    assert "No link was made. Deciding takes the reviewer role" in stranger.words(refused)


@pytest.mark.parametrize("conditions", [[], ["The deposit is paid"]])
def test_the_page_says_what_this_approval_leads_to(lease, engine, cast, visitor, conditions):
    words = lease.open(reviewers=None, stages=["finance", "legal"]).reviewer.read(lease.address)
    assert "Approve and run" not in words and "If you approve: it still waits for others" in words
    assert "Once all have approved: sign_lease runs once" in words
    engine.decide(engine.pending(lease.run)[0], cast.reviewer, conditions=conditions)
    words = visitor(cast.outsider).read(lease.address)
    assert ("Approve and run" in words, "If approved: sign_lease runs once" in words) == (not conditions,) * 2
    assert ("If approved: conditions have been set, so sign_lease is held" in words) == bool(conditions)


def test_an_edited_request_is_marked_in_the_inbox(lease, engine, cast, visitor):
    lease.open(quorum=2)
    other = visitor(cast.second_reviewer)
    assert "edited since" not in other.read("/inbox/")
    engine.decide(engine.pending(lease.run)[0], cast.reviewer, arguments={"rent": Decimal(90)})
    assert "(edited since this title was written)" in other.read("/inbox/")


def test_an_earlier_decision_by_a_rule_says_so(cast, visitor):
    policy.enact(policy.SMALL)
    policy.request(10)
    assert "By the rule small (version 1)" in visitor(cast.reviewer).read(policy.request(900).get_absolute_url())
