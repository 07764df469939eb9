"""Working through the inbox: what it lists, what comes next, snoozes, saved filters and similar requests."""

import re
from datetime import timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agentflow.accounts import people
from approvals import access
from approvals.inbox import claims, similar
from approvals.inbox.queue import Queue
from approvals.models import Decision, Delegation, Obligation, SavedFilter
from audit import clock
from audit.access import as_it_is_now
from audit.database import repeating
from audit.encryption import keys
from audit.pages import paging
from tests.pages.test_inbox import open_one, titles
from tests.support import telling
from tests.support.policy import SMALL, enact
from tests.support.refunds import define_refund

TWO_STAGES = [{"reviewers": ["finance"], "quorum": 1}, {"reviewers": ["legal"], "quorum": 1}]


def listed(client, **query):
    """The inbox's rows, which the count at the top must agree with."""
    page = client.get("/inbox/", query).content.decode()
    rows = re.findall(r'class="row-link"[^>]*>Item (\w+)', page)
    assert query or re.findall(r'class="count">(\d+)', page) == ([str(len(rows))] if rows else [])
    return rows


def stand_in(giver, delegate):
    now, keyring = clock.now(), keys.new_keyring(Delegation().id)
    keyring.save()
    times = {"starts_at": now, "ends_at": now + timedelta(days=1)}
    Delegation.objects.create(id=keyring.id, keyring=keyring, giver=giver, delegate=delegate, **times)


def approve_from_inbox(client, obligation, query=""):
    decision = {"decision": "approve", "digest": obligation.digest}
    return client.post(f"{obligation.get_absolute_url()}?{query}from=inbox", decision).url


def snooze(client, obligation, length="1 day"):
    sent = {"length": length, "digest": obligation.digest}
    return client.words(client.post(f"{obligation.get_absolute_url()}snooze", sent, follow=True))


def test_the_inbox_leaves_out_what_one_has_approved_and_ones_own(engine, cast, visitor):
    engine.decide(open_one("Item half", 1, quorum=2), cast.reviewer)
    open_one("Item own", 2, barred=["SAMPLE-Reviewer"])
    open_one("Item open", 3)
    assert listed(visitor(cast.reviewer)) == ["open"]
    assert listed(visitor(cast.second_reviewer)) == ["half", "own", "open"]
    assert listed(visitor(cast.reviewer), status="all") == ["open", "own", "half"]


def test_a_delegate_is_shown_only_what_the_giver_could_decide(engine, cast, visitor):
    engine.decide(open_one("Item spent", quorum=2), cast.reviewer)
    open_one("Item givers", barred=[cast.reviewer.username])
    open_one("Item lent")
    stand_in(cast.reviewer, cast.outsider)
    assert listed(visitor(cast.outsider)) == ["lent"]
    assert "standing in for sample-reviewer" in visitor(cast.outsider).read("/inbox/")


def test_a_change_of_rules_counts_for_the_other_admin_who_can_discuss_but_not_claim_it(cast, visitor):
    other = visitor(people.add("sample-second-admin", ["admin"]))
    enact(by=cast.admin, second_admin=True)
    address = enact(SMALL, by=cast.admin).get_absolute_url()
    assert ['class="count">1' in each.get("/inbox/").text for each in (visitor(cast.admin), other)] == [False, True]
    assert "Why now?" in other.words(other.post(f"{address}comments", {"text": "Why now?"}, follow=True))
    assert "Only a request to a group" in other.words(other.post(f"{address}claim", follow=True))


def test_a_row_says_where_its_request_stands(engine, cast, visitor):
    staged = open_one("Item", asked_stages=TWO_STAGES)
    engine.decide(staged, cast.reviewer)
    claims.claim(staged, cast.outsider)
    Obligation.objects.update(is_escalated=True, is_undecidable=True)
    open_one("Item asking", 2, kind="question", reviewers=["legal"])
    outsider = visitor(cast.outsider)
    in_order = "stage 2.*Escalated Too few can decide Claimed by you.*Item asking.*Question"
    assert re.search(in_order, outsider.read("/inbox/"))
    assert listed(outsider, kind="question") == listed(outsider, claimed="nobody") == ["asking"]


def test_a_decision_leads_to_the_next_in_the_same_filter_and_at_last_to_the_inbox(cast, visitor):
    first, _, claimed, last = (open_one(f"Item {name}", n) for n, name in enumerate(["a1", "b", "a2", "a3"], 1))
    claims.claim(claimed, cast.second_reviewer)
    reviewer = visitor(cast.reviewer)
    open_one("Item a4", 9, barred=[cast.reviewer.username])
    Obligation.objects.exclude(title="Item b").update(action="wanted")
    assert f'href="{first.get_absolute_url()}?q=wanted&amp;from=inbox"' in reviewer.get("/inbox/?q=wanted").text

    onward = approve_from_inbox(reviewer, first, "q=wanted&")
    assert onward == f"{last.get_absolute_url()}?q=wanted&from=inbox&last={first.id}"
    assert re.search("You approved Item a1 Approved .* 2 of 2", reviewer.words(reviewer.get(onward)))
    assert approve_from_inbox(reviewer, first, "q=wanted&") == onward
    assert Decision.objects.count() == 1
    assert approve_from_inbox(reviewer, last, "q=wanted&") == f"/inbox/?q=wanted&last={last.id}"


def test_a_request_with_an_alert_ends_on_its_own_receipt(cast, visitor):
    alarming, _ = open_one("Item", evidence=[{"block": "alert", "text": "!"}]), open_one("Item next")
    assert approve_from_inbox(visitor(cast.reviewer), alarming) == f"{alarming.get_absolute_url()}?from=inbox"


def test_the_receipt_of_the_last_says_only_what_this_account_did_and_is_committed(engine, cast, visitor):
    [obligation], reviewer = engine.pending(engine.start(define_refund().workflow)), visitor(cast.reviewer)
    assert "You approved" not in reviewer.read("/inbox/", last=obligation.id)
    engine.decide(obligation, cast.reviewer)
    assert "You approved Refund 120.00 on order A-1 Waiting for a worker" in reviewer.read(
        "/inbox/", last=obligation.id
    )
    engine.work()
    assert "on order A-1 Done" in reviewer.read("/inbox/", last=obligation.id)
    for other in (cast.second_reviewer, cast.outsider):
        assert "Refund" not in visitor(other).read("/inbox/", last=obligation.id)
    assert "You approved" not in reviewer.read("/inbox/", last="\x00")


def test_a_snooze_is_private_and_ends_on_time(engine, cast, visitor):
    obligation, reviewer = open_one("Item later", 72), visitor(cast.reviewer)
    assert "Snoozed until" in snooze(reviewer, obligation)
    assert (listed(reviewer), listed(reviewer, status="snoozed")) == ([], ["later"])
    assert listed(visitor(cast.second_reviewer)) == ["later"]
    assert "Snoozed" not in visitor(cast.second_reviewer).read(obligation.get_absolute_url())
    assert engine.kinds(obligation) == ["obligation.opened"]
    engine.move_clock(hours=24)
    assert listed(reviewer) == ["later"]
    snooze(reviewer, obligation)
    reviewer.post(f"{obligation.get_absolute_url()}snooze", {"wake": ""})
    assert listed(reviewer) == ["later"]


def test_a_snooze_leaves_an_hour_before_the_deadline(engine, cast, visitor):
    obligation, reviewer = open_one("Item soon", 3), visitor(cast.reviewer)
    snooze(reviewer, obligation, "1 week")
    assert listed(reviewer) == []
    engine.move_clock(hours=2)
    assert "cannot be snoozed" in snooze(reviewer, obligation)
    assert listed(reviewer) == ["soon"]


@pytest.mark.parametrize("change", [{}, {"arguments": {"amount": 2}}], ids=["an approval", "an edit"])
def test_a_change_ends_a_snooze(engine, cast, visitor, change):
    obligation = open_one("Item changed", 72, quorum=2, arguments={"amount": 1}, editable=["amount"])
    reviewer = visitor(cast.reviewer)
    snooze(reviewer, obligation)
    assert listed(reviewer) == []
    engine.decide(obligation, cast.second_reviewer, **change)
    assert listed(reviewer) == ["changed"]
    assert ("has changed since you saw it" in snooze(reviewer, obligation)) == bool(change)


def test_saved_filters_are_private(cast, visitor):
    reviewer, other = visitor(cast.reviewer), visitor(cast.second_reviewer)
    reviewer.post("/inbox/filters?alerts=on&q=big&page=3&junk=1", {"name": "Risky"})
    assert '<a href="/inbox/?q=big&amp;alerts=on" data-key="1">Risky</a>' in reviewer.get("/inbox/").text
    assert "Risky" not in other.read("/inbox/")
    other.post("/inbox/filters?alerts=on&q=big", {"forget": ""})
    assert "up to 40 characters" in other.words(other.post("/inbox/filters?q=a", {"name": "\x00"}, follow=True))
    assert SavedFilter.objects.count() == 1
    reviewer.post("/inbox/filters?alerts=on&q=big", {"forget": ""})
    assert SavedFilter.objects.count() == 0


def paying(name, amount, to="A", **changes):
    return open_one(f"Item {name}", **{"action": "pay", "arguments": {"to": to, "amount": Decimal(amount)}, **changes})


def test_similar_requests_are_the_nearest_that_the_reader_may_see(engine, cast, visitor):
    engine.decide(paying("near", 110), cast.second_reviewer, "reject", comment="No order for it")
    for name, amount, to in [("same", 100, "A"), ("far", 9000, "A"), ("stranger", 90, "B")]:
        engine.decide(paying(name, amount, to), cast.second_reviewer)
    engine.decide(paying("secret", 100, reviewers=["legal"]), cast.outsider)
    engine.decide(paying("other", 100, action="refund"), cast.second_reviewer)
    paying("undecided", 100)

    words = visitor(cast.reviewer).read(paying("present", 100).get_absolute_url()).partition("similar requests")[2]

    assert titles(words) == ["Item same", "Item near", "Item far"]
    assert re.search("the very same arguments.*Rejected By sample-second-reviewer.*differs in amount No order", words)


def test_an_old_request_with_a_like_title_is_found_behind_newer_ones(engine, cast, monkeypatch):
    monkeypatch.setattr(similar, "COMPARED", 4)
    engine.decide(paying("old for Sample 100%", 100), cast.second_reviewer)
    for number in range(5):
        engine.decide(paying(f"{number} for Other", 7, "B"), cast.second_reviewer)
    found = similar.to(paying("new for Sample 100%", 100), people.find(cast.reviewer.username))
    assert [each.obligation.title for each in found] == [
        "Item old for Sample 100%",
        "Item 4 for Other",
        "Item 3 for Other",
    ]


def test_a_request_that_its_author_keeps_out_of_bulk_has_no_tick_box(cast, visitor):
    usual, _ = paying("usual", 1), paying("single", 1, bulk=False)
    assert re.findall('id="choose-([^"]+)', visitor(cast.reviewer).get("/inbox/").text) == [str(usual.id)]


def test_similar_requests_cost_the_same_however_many_there_are(engine, cast, monkeypatch):
    monkeypatch.setattr(similar, "COMPARED", 8)
    present, reviewer, counts = paying("present", 100), people.find(cast.reviewer.username), []
    similar.to(present, reviewer)
    for amounts in ([100], [1, 2, 3, 4]):
        for amount in amounts:
            engine.decide(paying(str(amount), amount), reviewer)
        with CaptureQueriesContext(connection) as queries:
            found = [
                (each.obligation.title, each.obligation.current_decisions[0].words)
                for each in similar.to(present, reviewer)
            ]
        counts.append(len(queries))
    assert counts[0] == counts[1]
    assert [title for title, _ in found] == ["Item 4", "Item 3", "Item 2"]


def test_a_long_list_is_counted_only_so_far_and_can_still_be_paged(cast, monkeypatch):
    monkeypatch.setattr(paging, "MOST_COUNTED", 3)
    for _ in range(7):
        telling.ask()
    pages = [paging.numbered(Obligation.objects.order_by("id"), 2, number) for number in ("x", "2", "3", "4", "99")]
    assert [(each.number, len(each), each.has_next(), each.paginator.count.shown) for each in pages] == [
        (1, 2, True, "3+"),
        (2, 2, True, "4+"),
        (3, 2, True, "6+"),
        (4, 1, False, "7"),
        (4, 1, False, "7"),
    ]


def test_the_queue_holds_exactly_what_access_lets_each_person_decide(engine, cast):
    # By a name as it is barred, the account's own. Only folding, and no lowering, makes most of these equal.
    names = {"SAMPLE-Zoë": "sample-ZOË", "sample-STRASSE": "sample-straße", "Sample-Weiß": "sample-weiss"}
    names |= {"sample-ΟΔΟΣ": "sample-οδοσ", "sample-İpek": "sample-İPEK", "sample-\u212aim": "sample-kim"}
    barred = [people.add(name, ["reviewer"], ["finance"]) for name in names.values()]
    type(cast.reviewer).objects.filter(pk=cast.reviewer.pk).update(email="Sample@Example.com")
    for name in [*names, "sample@EXAMPLE.com", "sample-ipek", "NULL", 'a "b", {c}\\']:
        open_one(f"Barring {name}", barred=["a customer", name])
    engine.decide(open_one("Half", quorum=2), cast.reviewer)
    engine.decide(open_one("Passed on", asked_stages=TWO_STAGES), cast.second_reviewer)
    engine.decide(open_one("Settled"), cast.reviewer)
    telling.ask(kind="in_doubt", timeout=None, barred=[cast.operator.username])
    admin = people.add("sample-second-admin", ["admin", "reviewer"], ["finance"])
    agent = people.add("sample-reviewing-agent", ["agent", "reviewer"], ["finance"])
    delegates = [people.add(f"sample-delegate-{n}", ["reviewer"]) for n in range(3)]
    for giver, delegate in zip([barred[1], admin, agent, cast.reviewer], [*delegates, cast.outsider], strict=True):
        stand_in(giver, delegate)
    others = [cast.reviewer, cast.outsider, cast.operator, cast.reviewing_operator, cast.auditor, cast.admin]
    enact(by=cast.admin, second_admin=True)
    enact(SMALL, by=cast.admin, second_admin=True)

    for account in map(as_it_is_now, [*barred, *delegates, *others, admin, agent]):
        owed = access.owed_by(account).filter(status="pending")
        decidable = {each.title for each in owed if claims.could_decide(account, each)}
        assert {each.title for each in Queue(account).waiting()} == decidable, account.username


def test_a_page_looks_for_delegations_and_snoozes_once(cast, visitor, monkeypatch):
    reviewer, asked, fetch = visitor(cast.reviewer), [], repeating.fetch
    monkeypatch.setattr(repeating, "fetch", lambda sql, *values: asked.append(sql) or fetch(sql, *values))
    for address in ("/inbox/", open_one("Item").get_absolute_url()):
        asked.clear()
        reviewer.read(address)
        assert sum("approvals_snooze" in sql for sql in asked) == 1


def test_an_inbox_of_over_a_thousand_says_so_and_can_be_paged_to_its_end(cast, visitor):
    first = open_one("Item first")
    stored = {each.attname: getattr(first, each.attname) for each in Obligation._meta.concrete_fields}
    later = {"title": "Item later", "deadline": first.deadline + timedelta(hours=1)}
    Obligation.objects.bulk_create(Obligation(**stored | later | {"id": uuid4()}) for _ in range(1030))
    reviewer = visitor(cast.reviewer)
    assert "999+ requests, most urgent first" in (front := reviewer.read("/inbox/")) and "Page 1 Next" in front
    assert 'class="count">99+<' in reviewer.get("/inbox/").content.decode()
    assert "1 of 999+" in reviewer.read(first.get_absolute_url())
    assert "1,031 requests" in (end := reviewer.read("/inbox/", page=42)) and "Page 42 of 42" in end
