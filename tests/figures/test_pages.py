"""What all the charts share: periods, zones, empty pages, bad addresses, and long lists."""

import pytest

from audit.pages import paging
from tests.figures.chores import define_chore
from tests.figures.looking import REVIEWS, RUNS, SPEND
from tests.privacy.erasing import ACME, OF_ACME, erase
from tests.support.paying import define_search
from tests.support.refunds import define_refund

LISTS = [f"{RUNS}events/", f"{RUNS}timings/", f"{REVIEWS}requests/", f"{SPEND}calls/"]


def test_a_page_with_no_data_says_so(operator):
    for address, what in [(RUNS, "runs"), (REVIEWS, "requests"), (SPEND, "costs")]:
        for query in ({}, {"workflow": "<never heard of>", "since": "2120-06-01"}):
            page = operator.look(address, **query)
            assert f"No {what} in this period" in page.words and not page.tiles
    assert all("There are none" in operator.open(address).words for address in LISTS)


def test_a_bad_address_is_refused_by_its_cause(operator):
    for query, cause in [
        ({"period": "soon"}, "soon is not one of the available choices"),
        ({"since": "5/3/2121"}, "Write a day as year-month-day"),
        ({"since": "2121-03-05", "until": "2121-03-04"}, "The period ends before it begins"),
        ({"since": "2122-01-01"}, "The period ends before it begins"),
        ({"since": "2100-01-01"}, "a year long at most"),
        ({"until": "9999-12-31"}, "Give a year from 2000 to 2999"),
        ({"workflow": "\x00"}, "Null characters"),
    ]:
        page = operator.open(RUNS, **query)
        assert "These filters cannot be used" in page.words and cause in page.words
    for address in LISTS:
        for query in ({"what": "else"}, {"since": "0001-01-01"}, {"since": "2122-01-01"}, {"workflow": "\x00"}):
            assert "This address cannot be used" in operator.open(address, **query).words
    assert "These filters cannot be used" in operator.open("/runs/", step="\x00").words
    assert "There are none" in operator.open(LISTS[3], before="9" * 30).words


def test_hours_are_in_the_readers_zone_and_days_in_utc(engine, operator):
    engine.start(define_chore())
    operator.client.cookies["zone"] = "Pacific/Marquesas"
    page = operator.look(RUNS)
    assert list(page.table("runs")) == ["5 Mar, 00:30"]
    page.check_counts("runs")
    assert list(operator.open(RUNS, period="30d").table("runs")) == ["Wed 5 Mar"]
    assert list(operator.open(RUNS, period="1y").table("runs")) == ["Week of 3 Mar 2121"]
    assert operator.open(RUNS, until="2121-03-05").tiles["started"] == "1"
    assert "No runs in this period" in operator.open(RUNS, until="2121-03-04").words


@pytest.mark.parametrize(("address", "tile"), [(RUNS, "started"), (REVIEWS, "waiting"), (SPEND, "spent")])
def test_a_long_list_is_paged_without_loss(engine, operator, monkeypatch, address, tile):
    monkeypatch.setattr(paging.newest, "__defaults__", (2, "pk"))
    workflow = define_search().flow if address == SPEND else define_refund().workflow
    for key in "abc":
        engine.start(workflow, {} if address == SPEND else {"order": key}, key=key)
    first = operator.look(address).behind_tile(tile)
    second = operator.open(first.path + first.main.find_class("last")[0].get("href"))
    assert [title[-1] for title in second.rows + first.rows] == ["a", "b", "c"]


def test_an_erased_run_still_counts_and_its_title_is_gone(engine, operator):
    engine.start(define_chore(), {"name": "Sample Person"}, **OF_ACME)
    before = operator.look(RUNS)
    erase(ACME)
    page = operator.look(RUNS)
    assert page.tiles == before.tiles
    for tile in ("started", "step-p95"):
        [title] = page.behind_tile(tile).rows
        assert "Sample Person" not in title
