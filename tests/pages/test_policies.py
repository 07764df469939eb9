from datetime import datetime

import pytest

from agentflow.testing import storage
from approvals.models import Decision, Delegation
from tests.support.refunds import define_refund
from tests.support.requests import approve, delegate, fresh, open_one

AWAY = {"delegate": "sample-outsider", "first_day": "2030-03-30", "last_day": "2030-03-31"}


@pytest.fixture
def giver(cast, visitor):
    storage.set_clock("timestamptz '2030-03-01 12:00Z'")
    return cast.outsider and visitor(cast.reviewer)


def test_a_reviewer_names_a_delegate_for_days_in_their_zone_and_calls_it_off(cast, visitor, giver):
    giver.cookies["zone"] = "Europe/Berlin"
    assert [giver.post("/away/", AWAY).status_code for _ in range(2)] == [302, 302]
    given = Delegation.objects.get()
    assert [given.starts_at, given.ends_at] == [
        datetime.fromisoformat(each) for each in ("2030-03-30T00:00+01:00", "2030-04-01T00:00+02:00")
    ]
    assert "You stand in for sample-reviewer" in visitor(cast.outsider).read("/away/")
    assert visitor(cast.second_reviewer).post(f"/away/{given.id}/end").status_code == 404
    assert "stands in for you" not in giver.words(giver.post(f"/away/{given.id}/end", follow=True))
    auditor = visitor(cast.auditor)
    assert "sample-reviewer ended the delegation to sample-outsider" in auditor.read("/history/")
    assert "named sample-outsider" in auditor.read(given.get_absolute_url())


@pytest.mark.parametrize(
    ("typed", "mistake"),
    [
        ({"last_day": "2030-03-29"}, "Last day: It cannot be in the past, or before"),
        ({"first_day": "2030-02-01", "last_day": "2030-02-02"}, "Last day: It cannot be in the past"),
        ({"last_day": "2032-01-01"}, "Last day: A delegation can last up to a year"),
        ({"last_day": "9999-12-31"}, "Last day: Check the year"),
        ({"first_day": "03/04/2030"}, "First day: Give a date"),
        ({"delegate": "sample-reviewer"}, "Delegate: That is no longer"),
    ],
)
def test_a_mistake_names_its_field_and_keeps_what_was_typed(giver, typed, mistake):
    answer = giver.post("/away/", AWAY | typed)
    assert (answer.status_code, Delegation.objects.count()) == (422, 0)
    assert mistake in giver.words(answer) and (AWAY | typed)["last_day"] in answer.text


@pytest.mark.parametrize(
    ("who", "posted", "taker"),
    [
        ("reviewing_operator", {"person": "sample-second-reviewer"}, "second_reviewer"),
        ("admin", {"group": "legal", "stage": 0}, "outsider"),
    ],
)
def test_a_request_reassigned_while_its_page_is_open_is_judged_at_the_click(cast, visitor, who, posted, taker):
    first, second, obligation = visitor(cast.reviewer), visitor(getattr(cast, taker)), open_one()
    page, click = obligation.get_absolute_url(), {"decision": "approve", "digest": obligation.digest}
    assert "Reassign" in first.read(page)
    assert visitor(getattr(cast, who)).post(page + "reassign/", posted).status_code == 302
    assert (first.post(page, click).status_code, Decision.objects.count()) == (403, 0)
    assert (second.post(page, click).status_code, fresh(obligation).status) == (302, "approved")
    assert f"{getattr(cast, who).username} {'moved' if 'group' in posted else 'handed'} the request to" in visitor(
        cast.auditor
    ).read("/history/")
    late = visitor(getattr(cast, who)).post(page + "reassign/", posted)
    assert (late.status_code, "already approved" in first.words(late)) == (403, True)


def test_a_request_that_nobody_can_decide_says_so_everywhere(engine, cast, visitor):
    reviewer, operator = visitor(cast.reviewer), visitor(cast.operator)
    run = engine.start(define_refund(asking={"quorum": 2}).workflow)
    pages = [(reviewer, engine.pending(run)[0].get_absolute_url()), (operator, run.get_absolute_url())]
    pages.append((operator, "/dashboard/"))
    assert all("Too few people" in who.read(page) for who, page in pages)
    cast.second_reviewer and engine.work()
    assert not any("Too few people" in who.read(page) for who, page in pages)


def test_a_giver_is_offered_no_decision_once_their_delegate_has_approved(cast, visitor):
    delegate(cast.reviewer, cast.outsider)
    obligation, giver = open_one(quorum=2), visitor(cast.reviewer)
    assert "needed to reject" in giver.read(obligation.get_absolute_url())
    approve(obligation, cast.outsider)
    page = giver.read(obligation.get_absolute_url())
    assert "needed to reject" not in page and "Approved by sample-outsider for sample-reviewer" in page
