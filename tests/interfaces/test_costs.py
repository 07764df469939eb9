from tests.interfaces.conftest import Caller
from tests.support.paying import costing, define_batch, define_search


def test_a_run_has_its_cost_with_its_childrens_alone_and_in_a_list(engine, cast):
    run = engine.start(define_batch(define_search(costing(None), usd="0.10").flow), {"children": 3})
    operator = Caller(cast.operator)
    tokens = {"input_tokens": 140, "output_tokens": 60, "cache_read_tokens": 0, "cache_write_tokens": 0}
    assert operator.get(f"/runs/{run.id}").body["cost"] == {"usd": "0.2", "unknown_calls": 1, "calls": 3, **tokens}
    listed = [(each["cost"]["usd"], each["cost"]["unknown_calls"]) for each in operator.get("/runs").body["items"]]
    assert sorted(listed) == [("0", 1), ("0.1", 0), ("0.1", 0), ("0.2", 1)]
