"""The charts of reviews, against what people were really asked and decided."""

import secrets
from decimal import Decimal

import pytest

from agentflow.engine import controls
from tests.figures.looking import REVIEWS, seconds
from tests.support import policy, telling
from tests.support.refunds import SMALL, answering, define_refund


def test_the_backlog_by_age_and_group(engine, cast, operator):
    refund = define_refund(bank=answering(OSError())).workflow
    telling.ask(reviewers=["legal", "audit"], title="Only for its reviewers")
    engine.move_clock(hours=25)
    engine.start(refund, {"order": "old"})
    engine.approve(engine.start(refund), cast.reviewer)
    engine.move_clock(hours=2)
    for order in "ab":
        engine.start(refund, {"order": order})

    page = operator.look(REVIEWS, period="1h")
    assert page.tiles["waiting"] == "5"
    assert page.table("backlog") == {"Under 1 h": ["2"], "1 to 4 h": ["2"], "1 to 3 d": ["1"]}
    assert page.table("backlog-by-group") == {
        "finance": ["3", "2", "1", "0", "0", "0", "0"],
        "legal, audit": ["1", "0", "0", "0", "1", "0", "0"],
        "operators": ["1", "0", "1", "0", "0", "0", "0"],
    }
    assert page.behind("backlog-by-group", "finance", "1 to 4 h").rows == ["Refund 120.00 on order old"]
    outside = page.behind("backlog-by-group", "legal, audit", "In all")
    assert "A request from outside to run pay" in outside.words and "Only for its reviewers" not in outside.words

    chosen = operator.open(REVIEWS, workflow="refund")
    assert chosen.tiles["waiting"] == "4"
    chosen.check_counts("backlog")
    chosen.check_counts("backlog-by-group")


def test_the_shares_of_outcomes(engine, cast, operator):
    refund = define_refund(asking={"editable": ["amount"], "returned": "declined"}).workflow
    names = ["yes 1", "yes 2", "yes 3", "edit", "no 1", "no 2", "back", "late", "withdrawn"]
    runs = {name: engine.start(refund, {"order": name}) for name in names}
    asked = {name: engine.pending(run)[0] for name, run in runs.items()}
    for name in names[:3]:
        engine.decide(asked[name], cast.reviewer)
    engine.decide(asked["edit"], cast.reviewer, arguments={"order": "edit", "amount": Decimal(60)})
    for name, choice in [("no 1", "reject"), ("no 2", "reject"), ("back", "return")]:
        engine.decide(asked[name], cast.reviewer, choice, comment="No.")
    controls.cancel(runs["withdrawn"].id, "sample-operator")
    engine.work()
    engine.after(None, days=3)

    page = operator.look(REVIEWS, period="30d")
    shares = {"approved": "37.5%", "edited": "12.5%", "rejected": "25%", "returned": "12.5%", "expired": "12.5%"}
    assert page.tiles.items() >= (shares | {"decided": "7", "waiting": "0"}).items()
    assert page.table("outcomes") == {"Wed 5 Mar": ["3", "1", "2", "1", "0"], "Sat 8 Mar": ["0", "0", "0", "0", "1"]}
    assert page.table("shares")["Wed 5 Mar"] == ["42.9%", "14.3%", "28.6%", "14.3%", "0%"]
    page.check_counts("outcomes")
    assert page.behind_tile("expired").rows == ["Refund 120.00 on order late"]
    assert [title.split()[-1] for title in page.behind_tile("edited").rows] == ["edit"]
    assert operator.open(REVIEWS).tiles["expired"] == "100%"


def test_time_to_decision_by_group_leaves_out_rules_and_expiries(engine, cast, operator):
    refund = define_refund().workflow
    runs = [engine.start(refund, {"order": order}) for order in "abc"]
    legal = telling.ask(reviewers=["legal"])
    engine.start(refund, SMALL)
    engine.start(refund, {"order": "never"})
    for run, minutes in zip(runs, [10, 20, 270], strict=True):
        engine.move_clock(minutes=minutes)
        engine.approve(run, cast.reviewer)
    engine.move_clock(hours=43)
    engine.decide(legal, cast.outsider, "reject", comment="No.")
    policy.enact(policy.SMALL)
    assert policy.request(10).status == "approved"
    engine.after(None, minutes=1)

    page = operator.look(REVIEWS, period="7d")
    groups = {name: [int(count), *map(seconds, times)] for name, (count, *times) in page.table("by-group").items()}
    assert groups == {
        "finance": pytest.approx([3, 30 * 60, 5 * 3600], rel=0.06),
        "legal": pytest.approx([1, 48 * 3600, 48 * 3600], rel=0.06),
    }
    overall = [int(page.tiles["decided"]), seconds(page.tiles["decision-p50"]), seconds(page.tiles["decision-p95"])]
    assert overall == pytest.approx([4, 30 * 60, 48 * 3600], rel=0.06)
    assert (page.tiles["approved"], page.tiles["expired"]) == ("66.7%", "16.7%")
    assert [cells[2] for cells in page.table("decisions").values()] == ["2", "1", "1"]
    finance = page.behind("by-group", "finance", "p95")
    assert len(finance.rows) == 3 and all(f"took {each}" in finance.words for each in ("10 min", "30 min", "5 h"))


def test_a_request_to_very_many_groups_does_not_stop_the_counting(engine, cast, operator):
    stages = [{"reviewers": ["finance", *(secrets.token_hex(70) for _ in range(13))], "quorum": 1} for _ in range(2)]
    asked = telling.ask(asked_stages=stages)
    for reviewer in (cast.reviewer, cast.second_reviewer):
        engine.decide(asked, reviewer)
    page = operator.look(REVIEWS)
    [groups] = page.table("by-group")
    assert "took" in page.behind("by-group", groups, "Decided").words
