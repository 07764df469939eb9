import re
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agentflow import Alert, Check, Facts, File, Reasoning, Table, Wording
from approvals import obligations
from approvals.models import Decision, Obligation
from tests.support.refunds import define_refund

HOSTILE = "<script>alert(1)</script>\"'{{ 7 }}\x00\u202e\ud800"


def open_one(title, hours=1, **changes):
    asked = {"asked_by": "a test", "started_by": "owner", "reviewers": ["finance"], **changes}
    return obligations.open_alone(obligations.Request(title=title, timeout=timedelta(hours=hours), **asked))


def titles(words):
    return re.findall(r"Item \w+", words)


def test_the_inbox_lists_the_readers_own_most_urgent_first_in_pages(cast, visitor):
    for hours in reversed(range(1, 31)):
        open_one(f"Item {hours}", hours)
    open_one("Item legal", reviewers=["legal"])
    reviewer = visitor(cast.reviewer)
    listed = titles(reviewer.read("/inbox/")), titles(reviewer.read("/inbox/", page=2))
    assert listed == ([f"Item {n}" for n in range(1, 26)], [f"Item {n}" for n in range(26, 31)])
    assert "27 of 30" in reviewer.read(Obligation.objects.get(title="Item 27").get_absolute_url())


def test_the_inbox_is_searched_and_filtered_from_its_address(engine, cast, visitor):
    plain, _, decided = (
        open_one("Item plain 100%"),
        open_one("Item alarming", evidence=[{"block": "alert", "text": "!"}]),
        open_one("Item decided"),
    )
    engine.decide(decided, cast.second_reviewer)
    reviewer = visitor(cast.reviewer)
    for query, found in [
        ({"q": "item PLAIN"}, "plain"),
        ({"q": "%"}, "plain"),
        ({"q": str(plain.id)[:8]}, "plain"),
        ({"alerts": "on"}, "alarming"),
        ({"status": "approved"}, "decided"),
    ]:
        assert titles(reviewer.read("/inbox/", **query)) == [f"Item {found}"]


def test_the_inbox_costs_the_same_queries_however_full_it_is(cast, visitor):
    reviewer, counts = visitor(cast.reviewer), []
    for _ in range(2):
        for _ in range(5):
            open_one("Item")
        with CaptureQueriesContext(connection) as queries:
            reviewer.read("/inbox/")
        counts.append(len(queries))
    assert counts[0] == counts[1] > 0


def test_the_page_leads_with_the_effect_then_its_arguments_the_evidence_and_each_outcome(engine, cast, visitor):
    evidence = [
        Reasoning("It looks fine", by="A sample model", confidence=0.62),
        Check("Totals add up"),
        Alert("The account is new", was="A", now="B"),
        Table("Lines", ["Item", "Net"], [["Desk", Decimal("1200.50")]], totals={"items": 1}),
    ]
    refund = define_refund(asking={"evidence": evidence, "wording": Wording(rejected="nothing is paid.")})
    [obligation] = engine.pending(engine.start(refund.workflow, {"amount": "1200.10"}))

    words = visitor(cast.reviewer).read(obligation.get_absolute_url())

    in_order = [
        "Refund 1200.10 on order A-1",
        "The account is new was A now B",
        "What will run pay_back Order A-1 Amount 1,200.10",
        "Checked by the system Passed: Totals add up",
        "The agent says A sample model · confidence 0.62 It looks fine",
        "Desk 1,200.50 items 1",
        "Approve and run pay_back",
        "If approved: pay_back runs once",
        "If rejected: nothing is paid.",
        "If nobody decides by",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), words), words


def test_the_receipt_says_only_what_is_committed(engine, cast, visitor):
    run = engine.start(define_refund().workflow)
    [obligation], reviewer = engine.pending(run), visitor(cast.reviewer)
    address = obligation.get_absolute_url()

    assert reviewer.post(address, {"decision": "approve", "digest": obligation.digest}).url == address
    approved = reviewer.read(address)
    engine.work()

    assert "Approved by sample-reviewer" in approved and "Waiting for a worker" in approved and "Done" not in approved
    assert re.search("Started pay_back.*Done.*Result receipt-1", reviewer.read(address))


@pytest.mark.parametrize(
    ("changes", "status", "says"),
    [
        ({"decision": "reject", "comment": " "}, 422, "Say why you reject"),
        ({"decision": "Approve "}, 422, "Choose one of the buttons"),
        ({"decision": "happened"}, 422, "must be approve or reject"),
        ({"digest": "stale"}, 409, "not the one that you saw"),
        ({"comment": "my words\x00"}, 422, "Null characters"),
    ],
)
def test_a_refused_decision_says_why_and_keeps_the_comment(cast, visitor, changes, status, says):
    obligation, reviewer = open_one("Item"), visitor(cast.reviewer)
    sent = {"decision": "approve", "digest": obligation.digest, "comment": "my words", **changes}
    response = reviewer.post(obligation.get_absolute_url(), sent)
    assert (response.status_code, Decision.objects.count()) == (status, 0)
    assert says in reviewer.words(response)
    assert f">{sent['comment']}</textarea>" in response.content.decode()


def test_a_requester_is_told_why_they_cannot_decide_and_is_refused(engine, cast, visitor):
    run = engine.start(define_refund().workflow, requested_by=cast.reviewer.username)
    [obligation], requester = engine.pending(run), visitor(cast.reviewer)
    assert "This is your own request" in requester.read(obligation.get_absolute_url())
    response = requester.post(obligation.get_absolute_url(), {"decision": "approve", "digest": obligation.digest})
    assert (response.status_code, Decision.objects.count()) == (403, 0)


def test_an_operator_settles_a_doubt_on_its_page(engine, cast, visitor):
    run = engine.start(define_refund(bank=lambda calls: 1 / 0).workflow, {"amount": 1})
    [doubt], operator = engine.pending(run), visitor(cast.operator)
    assert "Did pay_back happen in “Refund of A-1”?" in operator.read("/inbox/")
    assert f"Key {run.id}-1" in operator.read(doubt.get_absolute_url())
    operator.post(doubt.get_absolute_url(), {"decision": "happened", "digest": doubt.digest, "result": "found-1"})
    assert engine.work(run).read_state().value["receipt"] == "found-1"
    assert "sample-operator found that it happened" in operator.read(doubt.get_absolute_url())


def test_any_text_stays_text_on_every_page_and_hides_nothing(engine, cast, visitor):
    text = HOSTILE.removesuffix("\ud800")
    file = File.from_bytes(text + "\r\n.html", b"<script>")
    evidence = [Alert(text, text, text), Facts(text, {text: [HOSTILE, {HOSTILE: float("nan")}]}), file]
    refund = define_refund(asking={"title": HOSTILE, "evidence": evidence, "wording": Wording(text)})
    run = engine.start(refund.workflow, {"order": text}, labels={"<script>": "<script>"})
    [obligation] = engine.pending(run)
    pending_page = visitor(cast.reviewer).get(obligation.get_absolute_url())
    engine.decide(obligation, cast.reviewer, comment=HOSTILE)
    run, auditor = engine.work(run), visitor(cast.auditor)

    addresses = ["/inbox/?status=all", "/runs/", "/history/", run.get_absolute_url(), obligation.get_absolute_url()]
    addresses += [f"/history/{run.id}/{seq}/" for seq in range(1, run.seq + 1)]
    for response in [pending_page, *map(auditor.get, addresses), visitor(cast.operator).get("/dashboard/")]:
        page = response.content.decode()
        assert response.status_code == 200
        assert "&lt;script&gt;" in page and "⟨U+202E⟩" in page
        assert not re.search("<script>|[\x00\u202e]", page)

    download = auditor.get(f"{obligation.get_absolute_url()}files/{file.id}")
    assert (download.content, download["Content-Type"]) == (b"<script>", "application/octet-stream")
    assert download["Content-Disposition"].startswith("attachment;")


@pytest.mark.parametrize(
    "page", ["/inbox/", "/runs/", "/history/", "/runs/{run}/", "/history/{run}/99999999999999999999/"]
)
@pytest.mark.parametrize("junk", ["\x00", "9" * 40, "-1", "²", "0001-01-01", "9999-12-31", "%_\\"])
def test_no_address_gets_a_500(engine, cast, visitor, page, junk):
    address, auditor = page.format(run=engine.start(define_refund().workflow).id), visitor(cast.auditor)
    auditor.cookies["zone"] = "Pacific/Auckland"
    for name in ("q", "status", "group", "page", "before", "workflow", "actor", "kind", "run", "since", "until"):
        assert auditor.get(address, {name: junk}).status_code in (200, 404)


def test_a_pending_request_says_that_its_duplicate_has_run_meanwhile(engine, cast, visitor):
    refund, reviewer = define_refund(once=lambda order: order), visitor(cast.reviewer)
    first, copy = engine.start(refund.workflow), engine.start(refund.workflow)
    address = engine.pending(copy)[0].get_absolute_url()
    assert "duplicate" not in reviewer.read(address)
    engine.approve(first, cast.reviewer)
    assert "Approving this one runs nothing" in reviewer.read(address)


def test_the_inbox_counts_the_checks_that_did_not_pass(cast, visitor):
    open_one("Item", evidence=[{"block": "check", "text": "?", "passed": passed} for passed in (True, False, False)])
    assert "2 warnings" in visitor(cast.reviewer).read("/inbox/")
