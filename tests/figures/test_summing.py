"""Each event and each timing is counted once, whoever counts and whenever it commits."""

import os
import subprocess
import sys
import threading
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from agentflow.figures import bins, gathering, summing, sums, upkeep
from agentflow.figures.models import Progress, Report, Sum
from agentflow.live import hints
from tests.figures.chores import define_chore
from tests.figures.looking import RUNS
from tests.support.waiting import in_background


def test_an_event_that_commits_after_a_later_one_is_counted(engine, operator):
    chore, inserted, released = define_chore(), threading.Event(), threading.Event()

    def start_slowly():
        with transaction.atomic():
            engine.start(chore, {"name": "slow"}, work=False)
            inserted.set()
            assert released.wait(30)

    slow = in_background(start_slowly)
    assert inserted.wait(30)
    engine.start(chore, {"name": "quick"}, work=False)
    assert [operator.look(RUNS).tiles["started"] for _ in range(2)] == ["1", "1"]
    released.set()
    slow.result(30)
    page = operator.look(RUNS)
    assert (page.tiles["started"], page.behind_tile("started").rows) == ("2", ["quick", "slow"])
    summing.catch_up()
    assert Progress.objects.get().gaps == []


def test_a_second_scheduler_leaves_a_batch_to_the_first(engine, operator, monkeypatch):
    chore, store, others = define_chore(), sums.store, []
    engine.start(chore)
    summing.catch_up()
    engine.start(chore)

    def meanwhile(*arguments):
        monkeypatch.undo()
        others.append(in_background(summing.add_some).result(30))
        store(*arguments)

    monkeypatch.setattr(sums, "store", meanwhile)
    assert (operator.look(RUNS).tiles["started"], others) == ("2", [0])


def test_a_batch_that_is_cut_short_is_counted_once_afterwards(engine, operator, monkeypatch):
    engine.start(define_chore())
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "save", lambda *_, **options: 1 / 0)
        Progress.objects.bulk_create([Progress(id=1)])
        with pytest.raises(ZeroDivisionError):
            operator.look(RUNS)
    page = operator.look(RUNS)
    assert (page.tiles["started"], page.table("step")["5 Mar, 10:00"][2]) == ("1", "1")


def test_earlier_history_is_counted_in_batches_and_the_page_says_so_until_then(engine, operator, monkeypatch):
    chore = define_chore()
    for days in (0, 200, 50, 3):
        engine.move_clock(days=days)
        engine.start(chore)
    assert "These figures are behind" in operator.open(RUNS).words
    monkeypatch.setattr(summing, "_MOST_EVENTS", 3)
    pages = [operator.look(RUNS, period=each) for each in ("1h", "24h", "7d", "30d", "90d", "1y")]
    assert [page.tiles["started"] for page in pages] == ["1", "1", "2", "2", "3", "4"]
    assert [len(page.behind_tile("started").rows) for page in pages] == [1, 1, 2, 2, 3, 4]
    assert "These figures are behind" not in pages[0].words


def test_fine_sums_are_forgotten_and_their_days_stay(engine, operator):
    engine.start(define_chore())
    bar = operator.look(RUNS, period="1h").main.xpath("//*[@id='table-runs']//a")[0]
    engine.move_clock(days=102)
    summing.forget_fine_sums()
    assert set(Sum.objects.values_list("span", flat=True)) == {0, 86_400, 7 * 86_400}
    page = operator.open(RUNS, since="2121-03-05", until="2121-03-05")
    assert page.table("runs") == {"Wed 5 Mar": ["1", "1", "0", "0"]}
    assert page.follow(bar).rows == ["chore"]


def test_gathering_costs_a_step_no_statement_and_loses_nothing_to_an_outage(engine, operator, monkeypatch):
    chore = define_chore()
    with CaptureQueriesContext(connection) as sent:
        engine.start(chore)
    assert not any("figures_" in each["sql"] for each in sent)

    def lose_the_database(*_, **options):
        raise OperationalError

    with monkeypatch.context() as patch:
        patch.setattr(Report, "save", lose_the_database)
        with pytest.raises(OperationalError):
            operator.look(RUNS)
    engine.start(chore)
    assert operator.look(RUNS).table("step")["5 Mar, 10:00"][2] == "2"
    assert not Report.objects.exists()


def test_what_is_gathered_is_handed_in_at_the_end(engine, monkeypatch):
    monkeypatch.setattr(gathering, "_PAUSE_SECONDS", 3600)
    with gathering.running():
        engine.start(define_chore())
    summing.catch_up()
    assert sum(Sum.objects.get(span=300, measure="step", part="work", workflow="*").amounts.values()) == 1


@pytest.mark.thorough
def test_a_real_worker_hands_in_its_last_timings_as_it_stops(engine, variables, monkeypatch):
    monkeypatch.setattr(gathering, "_PAUSE_SECONDS", gathering._PAUSE_SECONDS)
    from tests.figures import leaving

    engine.start(leaving.leaving, work=False)
    environment = os.environ | variables | {"AGENTFLOW_WORKFLOWS": leaving.__file__}
    subprocess.run([sys.executable, "-m", "agentflow", "worker"], env=environment, timeout=120, check=True)
    summing.catch_up()
    counts = {each.measure: sum(each.amounts.values()) for each in Sum.objects.filter(span=300, part="leave")}
    assert counts == {"lag": 1, "step": 1}


def test_however_many_schedulers_add_pages_get_one_hint_in_a_while(engine, monkeypatch):
    monkeypatch.setattr(upkeep, "HINT_EVERY", timedelta(minutes=1))
    chore, schedulers = define_chore(), [upkeep.Upkeep(), upkeep.Upkeep()]
    monkeypatch.setattr(hints, "hint", (told := []).append)
    for each in schedulers * 2:
        engine.start(chore)
        each.add_to_the_figures()
    assert told.count({upkeep.TOPIC}) == 1
    # What came after that hint is still owed one, and then nothing is.
    for _ in range(2):
        engine.move_clock(minutes=2)
        schedulers[0].add_to_the_figures()
        assert told.count({upkeep.TOPIC}) == 2


@given(st.lists(st.floats(0.0011, 4e7), min_size=1, max_size=60), st.sampled_from([50, 95]))
def test_a_percentile_is_within_5_per_cent_of_the_true_one(times, percent):
    true = min(each for each in times if 100 * sum(other <= each for other in times) >= percent * len(times))
    counts = {name: list(map(bins.of, times)).count(name) for name in map(bins.of, times)}
    assert bins.percentile(counts, percent) == pytest.approx(true, rel=0.05)
