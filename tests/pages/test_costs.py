from agentflow import Budget, TryAgain, report_cost
from tests.support.driving import Crash
from tests.support.paying import costing, define_batch, define_search, raising


def test_costs_add_up_by_label_workflow_and_model(engine, cast, visitor):
    search = define_search(lambda: report_cost(None, model="<b>odd</b>"), usd="0.60")
    engine.start(define_batch(search.flow), {"children": 3}, labels={"customer": "<i>A</i>", "0": "zero"})
    engine.start(search.flow, labels={"customer": "B"})
    engine.start(search.flow)
    auditor = visitor(cast.auditor)

    page = auditor.read("/costs/", label="customer")
    assert "In all $2.40 + 1 call of unknown cost" in page
    assert "<i>A</i> $1.20 + 1 call of unknown cost 3 140 60 B $0.60 1 70 30 Without this label $0.60 1 70 30" in page
    assert "searching $2.40 + 1 call of unknown cost 5 280 120" in page
    assert "search $2.40 4 280 120 <b>odd</b> 1 call of unknown cost 1 0 0" in page
    assert "zero $1.20" in auditor.read("/costs/")

    engine.move_clock(days=31)
    assert "No costs in this period" in auditor.read("/costs/")
    assert "In all $2.40" in auditor.read("/costs/", days="all")
    for bad in ({"days": "soon"}, {"label": "\x00"}):
        assert "These filters cannot be used" in auditor.words(auditor.get("/costs/", bad))


def test_a_runs_page_shows_its_cost_what_retries_lost_and_what_resuming_saved(engine, cast, visitor):
    script = [costing("2"), costing("0.25", TryAgain()), raising(Crash())]
    batch = define_batch(define_search(*script).flow, budget=Budget(usd=50, reviewers="finance"))
    run = engine.start(batch, {"children": 1, "calls": 2})
    for _ in range(3):
        run = engine.after(run, minutes=1)
    operator = visitor(cast.operator)

    page = operator.read(run.get_absolute_url())
    assert "In all $3.25 + 1 call of unknown cost Of that, child runs $3.25 + 1 call of unknown cost" in page
    assert "Lost to retries $0.25 + 1 call of unknown cost" in page
    assert "Saved by resuming $2.00 against starting afresh after 1 interruption" in page
    assert "The run's budget $5.25 of $50.00" in page
    calls = "search $2.00 done search $0.25 failed search unknown lost attempt 2 search $1.00 done attempt 3 70 30"
    assert calls in operator.read(run.children.get().get_absolute_url())


def test_every_run_that_waits_for_a_grant_leads_to_the_one_request(engine, cast, visitor):
    batch = define_batch(define_search().flow, budget=Budget(usd=1, reviewers="finance"))
    run = engine.start(batch, {"children": 3})
    first, second = run.children.filter(stand="budget")
    address = first.awaited_grant.get_absolute_url()
    for child in (first, second):
        assert address in visitor(cast.auditor).get(child.get_absolute_url()).content.decode()
    page = visitor(cast.reviewer).read(address)
    assert "Spent $1.00 of $1.00 A yes allows in all $2.00" in page
    assert "Allow a further $1.00" in page
