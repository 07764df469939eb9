"""The charts of spend, against what actions really reported."""

from agentflow import NotDone, TryAgain, report_cost
from agentflow.engine.models import Cost
from tests.figures.chores import define_chore
from tests.figures.looking import SPEND
from tests.support.driving import Crash
from tests.support.paying import costing, define_search, raising
from tests.support.waiting import in_background


def test_tokens_cost_per_completed_run_and_spend_lost_to_retries(engine, operator):
    def large():
        report_cost("2.5", model="<b>large</b>", input_tokens=1000, output_tokens=200)

    search = define_search(large, costing("0.25", TryAgain()), costing("0.75"), costing("0.5", NotDone())).flow
    engine.start(search, key="large")
    engine.after(engine.start(search, key="retried"), minutes=1)
    engine.move_clock(hours=1)
    assert engine.start(search, key="refused").status == "failed"
    engine.start(search, key="usual")
    engine.start(define_chore())

    page = operator.look(SPEND)
    tokens = {"tokens-in": "1,070", "tokens-out": "230"}
    assert page.tiles == {"spent": "$5.00", "per-run": "$1.25", "wasted": "$0.75", **tokens}
    assert page.table("spend") == {"5 Mar, 10:00": ["$3.25", "$0.25"], "5 Mar, 11:00": ["$1.00", "$0.50"]}
    assert page.table("tokens") == {"5 Mar, 10:00": ["1,000", "200", "0"], "5 Mar, 11:00": ["70", "30", "0"]}
    assert page.table("per-run") == {"5 Mar, 10:00": ["$1.75", "$3.50", "2"], "5 Mar, 11:00": ["$0.75", "$1.50", "2"]}
    assert page.table("by-workflow") == {"searching": ["$5.00", "$0.75", "5", "1,070", "230", "3", "$1.67"]}
    assert page.table("by-source") == {
        "<b>large</b>": ["$2.50", "$0.00", "1", "1,000", "200"],
        "search": ["$2.50", "$0.75", "4", "70", "30"],
    }
    assert page.behind_tile("wasted").rows == ["searching refused", "searching retried"]
    assert page.behind("spend", "5 Mar, 11:00", "Put to use").rows == ["searching usual"]
    page.check_counts("wasted")
    page.check_counts("per-run")
    page.check_counts("by-source", "Calls")
    assert operator.open(SPEND, workflow="searching").tiles["per-run"] == "$1.67"
    assert "No costs in this period" in operator.open(SPEND, workflow="chore").words


def test_an_unknown_cost_is_never_shown_as_nothing(engine, operator):
    engine.after(engine.start(define_search(raising(Crash())).flow), minutes=1)
    engine.after(None, minutes=1)
    page = operator.look(SPEND)
    assert page.tiles.items() >= {"spent": "≥ $1.00", "per-run": "≥ $1.00", "wasted": "Unknown"}.items()
    unknown = page.follow(page.main.get_element_by_id("unknown"))
    assert len(unknown.rows) == 1 and "lost" in unknown.words


def test_a_lost_call_that_reports_after_all_is_counted_once(engine, operator):
    seen = []

    def overtaken():
        in_background(lambda: (engine.move_clock(minutes=1), engine.work())).result()
        seen.append(in_background(lambda: operator.look(SPEND).tiles["wasted"]).result())
        report_cost("0.40")

    engine.after(engine.start(define_search(overtaken).flow), minutes=1)
    assert sorted(Cost.objects.values_list("outcome", flat=True)) == ["done", "late"]
    page = operator.look(SPEND)
    assert (seen, page.tiles["spent"], page.tiles["wasted"]) == (["Unknown"], "$1.40", "$0.40")
