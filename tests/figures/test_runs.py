"""The charts of runs, against what the engine was really made to do."""

import pytest

from agentflow import NotDone, Retry, TryAgain
from agentflow.engine import controls
from agentflow.engine.repairs import retrying
from agentflow.workflow.definition import workflows
from tests.agents.scripted import calls
from tests.agents.test_steps import define_onboarding, signed
from tests.figures.chores import define_chore
from tests.figures.looking import RUNS, seconds, words
from tests.support.refunds import SMALL, answering, define_refund


def test_runs_started_and_finished_and_the_completion_rate(engine, operator):
    chore = define_chore()
    for name, does in [("a", "complete"), ("b", "complete"), ("c", "fail")]:
        engine.start(chore, {"name": name, "does": does})
    waiting = engine.start(chore, {"name": "d", "does": "wait"})
    engine.move_clock(hours=2)
    controls.cancel(waiting.id, "sample-operator")
    engine.start(define_chore(name="other"), {"name": "e"})
    engine.start(chore, {"name": "f", "does": "wait"})

    page = operator.look(RUNS)
    assert page.tiles.items() >= {"started": "6", "finished": "5", "completion": "60%"}.items()
    assert page.table("runs") == {"5 Mar, 10:00": ["4", "2", "1", "0"], "5 Mar, 12:00": ["2", "1", "0", "1"]}
    assert page.table("completion") == {"5 Mar, 10:00": ["66.7%", "3"], "5 Mar, 12:00": ["50%", "2"]}
    assert page.table("by-workflow") == {
        "chore": ["5", "2", "1", "1", "50%", "0", "0"],
        "other": ["1", "1", "0", "0", "100%", "0", "0"],
    }
    page.check_counts("runs")
    page.check_counts("by-workflow")
    assert page.behind_tile("completion").rows == ["a", "b", "c", "d", "e"]

    bars = page.main.xpath("//*[@id='chart-runs']//*[@class='plot']//rect")
    assert {words(each): float(each.get("height")) for each in bars} == {
        "5 Mar, 10:00 · Completed: 2": 70,
        "5 Mar, 10:00 · Failed: 1": 35,
        "5 Mar, 12:00 · Completed: 1": 35,
        "5 Mar, 12:00 · Cancelled: 1": 35,
    }
    assert page.follow(bars[1].getparent()).rows == ["c"]

    chosen = operator.open(RUNS, workflow="chore", period="1h")
    assert chosen.table("runs") == {"5 Mar, 12:00": ["1", "0", "0", "1"]}
    assert chosen.behind_tile("started").rows == ["f"]


def test_retries_and_recoveries(engine, operator):
    chore = define_chore()
    bank = answering(TryAgain(), TryAgain(), "paid", NotDone(), OSError())
    refund = define_refund(bank=bank, retry=Retry(attempts=5)).workflow
    engine.start(chore, {"name": "stumbled", "does": "stumble"})
    engine.start(chore, {"name": "crashed", "does": "crash"})
    retrying.retry(engine.start(chore, {"name": "failed", "does": "fail"}).id, "sample-operator")
    paid = engine.start(refund, SMALL | {"order": "paid"})
    for _ in range(2):
        paid = engine.after(paid, minutes=1)
    # Neither of these two is tried again.
    refused, doubted = (engine.start(refund, SMALL) for _ in range(2))
    assert (paid.status, refused.step, doubted.stand) == ("completed", "not_done", "doubt")

    page = operator.look(RUNS)
    assert (page.tiles["retries"], page.tiles["recoveries"]) == ("4", "1")
    assert page.table("retries") == {"5 Mar, 10:00": ["1", "2", "1", "1"]}
    assert page.behind_tile("retries").rows == ["Refund of paid", "Refund of paid", "failed", "stumbled"]
    assert page.behind_tile("recoveries").rows == ["crashed"]
    page.check_counts("retries")


def test_step_time_and_call_time(engine, operator, take):
    chore = define_chore(take)
    for length in [*range(11, 29), 40, 600]:
        engine.start(chore, {"name": f"took {length}", "seconds": length})
        if length == 20:
            operator.look(RUNS)
    engine.start(define_refund(bank=lambda calls: take(0.25) or "paid").workflow, SMALL)

    page = operator.look(RUNS, workflow="chore")
    p50, p95, count = page.table("step")["5 Mar, 10:00"]
    assert (seconds(p50), seconds(p95), count) == (pytest.approx(20, rel=0.05), pytest.approx(40, rel=0.05), "20")
    assert (page.tiles["step-p50"], page.tiles["step-p95"]) == (p50, p95)
    assert page.table("by-step")["work"][:3] == ["20", p50, p95]
    longest = page.behind_tile("step-p95")
    assert longest.rows == sorted(f"took {each}" for each in [*range(21, 29), 40, 600])
    assert "20 in all" in longest.words and "10 min" in longest.words
    assert page.behind("by-step", "work", "Step time, p95").rows == longest.rows
    assert "No call was made in this period" in page.words

    page = operator.open(RUNS, workflow="refund")
    assert page.tiles["step-p95"] == "under 1 ms"
    assert seconds(page.table("call")["5 Mar, 10:00"][0]) == pytest.approx(0.25, rel=0.05)


def test_queue_lag_is_the_wait_for_a_worker_and_not_for_a_person(engine, cast, operator):
    chore = define_chore()
    engine.start(chore, {"name": "longest"}, work=False)
    engine.move_clock(minutes=40)
    engine.start(chore, work=False)
    asking = engine.start(define_refund().workflow, work=False)
    engine.after(None, minutes=10)
    engine.move_clock(hours=5)
    engine.decide(engine.pending(asking)[0], cast.reviewer)
    engine.after(None, minutes=10)

    page = operator.look(RUNS)
    assert seconds(page.tiles["lag-p50"]) == pytest.approx(600, rel=0.08)
    assert seconds(page.tiles["lag-p95"]) == pytest.approx(3000, rel=0.06)
    assert [cells[2] for cells in page.table("lag").values()] == ["3", "1"]
    assert words(page.behind_tile("lag-p95").main.find_class("row-link")[0]) == "longest"


def test_the_drawing_shows_how_many_runs_stand_at_each_step(engine, operator):
    chore = define_chore()
    runs = [engine.start(chore, {"name": name, "does": "wait"}) for name in "abcd"]
    controls.pause(runs[0].id, "sample-operator")
    controls.cancel(runs[3].id, "sample-operator")
    engine.start(chore, {"name": "e", "does": "fail"})
    engine.start(chore, {"name": "f", "does": "tidy"})
    engine.start(define_chore(name="other"), {"does": "wait"})

    page = operator.look(RUNS)
    nodes = page.main.find_class("node")
    assert list(map(words, nodes)) == ["work · 1", "listen · 3", "tidy"]
    assert page.follow(nodes[1]).rows == ["a", "b", "c"]
    assert page.table("standing") == {"work": ["1", "0", "0", "0", "0", "1"], "listen": ["3", "0", "0", "2", "1", "0"]}
    page.check_counts("standing")
    assert page.follow(page.main.get_element_by_id("unfinished")).rows == ["a", "b", "c", "e"]

    del workflows.entries["other", 1]
    [chip] = [each for row in page.main.find_class("chips") for each in row if words(each).startswith("other")]
    other = page.follow(chip)
    assert "it cannot be drawn" in other.words and list(other.table("standing")) == ["listen"]


def test_an_agents_step_is_drawn_with_the_runs_at_its_parts(engine, operator):
    assert signed(engine, define_onboarding(calls("welcome"), calls("provision"))).step == "it.call"
    page = operator.look(RUNS)
    [node] = page.main.find_class("visited")
    assert (words(node), len(page.follow(node).rows)) == ("it · 1", 1)


def test_retrying_all_of_one_steps_failed_runs_leaves_the_others(engine, operator):
    failed = engine.start(define_chore(), {"does": "fail"})
    assert "1 failed run" in operator.open("/runs/", status="failed", step=["work", "tidy"]).words
    operator.client.post("/runs/retry?status=failed&step=tidy", {"which": "all"})
    assert engine.fresh(failed).status == "failed"
    operator.client.post("/runs/retry?status=failed&step=work&step=tidy", {"which": "all"})
    assert engine.fresh(failed).status == "ready"
