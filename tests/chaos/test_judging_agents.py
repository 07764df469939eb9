"""Each count of the judge of agent runs can be other than 0."""

import pytest

from tests.chaos.bills import Bill
from tests.chaos.judge import Counted, judge_agents

KEPT = [Bill("a", own, tuple("wxyz"[:turn])) for turn, own in enumerate("wxyz")]
LOST = Bill("a", "lost", ("w",))


def broken(bills, replies=4, leases_lost=0, usd="0.04", unknown=0, status="completed"):
    run = {"key": "a", "workflow": "errand", "status": status, "state": {"output": "w x y z"}}
    runs = [run | {"cost": {"usd": usd, "unknown_calls": unknown}}]
    return [
        name for name, cases in judge_agents(["a"], bills, runs, {"a": Counted(replies, leases_lost)}).items() if cases
    ]


def test_one_repeat_for_each_lost_lease_passes():
    assert broken(KEPT) == broken([*KEPT, LOST], leases_lost=1, unknown=1) == []


@pytest.mark.parametrize(
    ("bills", "said", "found"),
    [
        ([*KEPT, LOST], {"unknown": 1}, "more repeats than lost leases"),
        ([*KEPT, LOST], {"leases_lost": 1}, "costs that differ from the bills"),
        (KEPT, {"usd": "0.05"}, "costs that differ from the bills"),
        ([*KEPT, LOST], {"leases_lost": 1, "unknown": 1, "replies": 5}, "committed model calls made again"),
        (
            [*KEPT, LOST, Bill("a", "next", ("w", "lost"))],
            {"leases_lost": 2, "unknown": 2},
            "committed model calls made again",
        ),
        (KEPT, {"status": "failed"}, "agent runs stuck"),
    ],
)
def test_each_harm_is_found(bills, said, found):
    assert broken(bills, **said) == [found]
