"""Reviewers working side by side: claims and comments."""

import pytest

from approvals import owners
from approvals.errors import NotAllowed, Outdated
from approvals.inbox import claims
from approvals.models import Obligation
from audit.models import Event
from tests.pages.test_inbox import open_one
from tests.support.refunds import define_refund
from tests.support.waiting import in_background, until_blocked


def send(client, obligation, what, **form):
    return client.words(client.post(obligation.get_absolute_url() + what, form, follow=True))


def test_a_claim_keeps_others_out_until_it_is_taken_over_or_released(engine, cast, visitor):
    run = engine.start(define_refund().workflow)
    [obligation], first, second = engine.pending(run), visitor(cast.reviewer), visitor(cast.second_reviewer)

    assert "Claimed by you" in send(first, obligation, "claim")
    assert "Claimed by sample-reviewer" in second.read("/inbox/")
    with pytest.raises(NotAllowed, match="has claimed"):
        engine.decide(obligation, cast.second_reviewer)
    assert "in the meantime" in send(second, obligation, "claim", holder="")
    assert "Claimed by you" in send(second, obligation, "claim", holder="sample-reviewer")
    assert "in the meantime" in send(first, obligation, "claim", holder="sample-reviewer", release="")
    assert "Claimed by" not in send(first, obligation, "claim", holder="sample-second-reviewer", release="")

    events = Event.objects.filter(trail=run.id, ref=obligation.id).order_by("seq")
    assert list(events.values_list("kind", "actor", "about"))[1:] == [
        ("obligation.claimed", "sample-reviewer", ""),
        ("obligation.taken_over", "sample-second-reviewer", "sample-reviewer"),
        ("obligation.released", "sample-reviewer", "sample-second-reviewer"),
    ]
    assert engine.approve(run, cast.second_reviewer).step == "refunded"


def test_of_two_claims_at_once_one_wins(engine, cast):
    seen, rivals = open_one("Item"), [cast.reviewer, cast.second_reviewer]
    with owners.locked(seen):
        attempts = [in_background(lambda account=account: claims.claim(seen, account)) for account in rivals]
        until_blocked(2)
    refusals = {account.username: attempt.exception(30) for account, attempt in zip(rivals, attempts, strict=True)}
    assert refusals.pop(Obligation.objects.get().assignee) is None
    assert [type(each) for each in refusals.values()] == [Outdated]
    assert engine.kinds(seen) == ["obligation.opened", "obligation.claimed"]


def test_only_someone_who_could_decide_can_claim(engine, cast, visitor):
    own, half, settled = open_one("Item", barred=["sample-reviewer"]), open_one("Item", quorum=2), open_one("Item")
    for each in (half, settled):
        engine.decide(each, cast.reviewer)
    for each, why in [(own, "your own request"), (half, "already counts"), (settled, "already approved")]:
        assert why in send(visitor(cast.reviewer), each, "claim")
    assert not Obligation.objects.exclude(assignee="").exists()


def test_a_comment_is_an_encrypted_event_that_changes_no_digest(engine, cast, visitor):
    refund = define_refund()
    run = engine.start(refund.workflow)
    [obligation], reviewer = engine.pending(run), visitor(cast.reviewer)

    send(visitor(cast.second_reviewer), obligation, "comments", text="<b>Rang the customer</b>")

    assert "sample-second-reviewer just now <b>Rang the customer</b>" in reviewer.read(obligation.get_absolute_url())
    assert b"Rang" not in bytes(Event.objects.get(kind="obligation.commented", trail=run.id).payload)
    engine.decide(obligation, cast.reviewer)
    assert (engine.work(run).step, len(refund.calls)) == ("refunded", 1)
    assert "Afterwards" in send(reviewer, obligation, "comments", text="Afterwards")
    assert engine.kinds(run).count("obligation.commented") == 2


@pytest.mark.parametrize(
    ("barred", "text", "status", "why"),
    [(["sample-reviewer"], "My words", 403, "Only those who may decide"), ([], "x" * 10_001, 422, "at most 10000")],
    ids=["by the requester", "too long"],
)
def test_a_refused_comment_says_why_and_keeps_the_words(engine, cast, visitor, barred, text, status, why):
    obligation = open_one("Item", barred=barred)
    response = visitor(cast.reviewer).post(f"{obligation.get_absolute_url()}comments", {"text": text})
    assert (response.status_code, engine.kinds(obligation)) == (status, ["obligation.opened"])
    assert why in response.text and f">{text}</textarea>" in response.text
