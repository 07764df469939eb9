"""The metrics of a scenario whose answer is known, who may read them, and the alert rules that rest on them."""

import re
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
from prometheus_client.openmetrics import parser as openmetrics
from prometheus_client.parser import text_string_to_metric_families

from agentflow.accounts import tokens
from agentflow.attention.line import Kind
from agentflow.engine import controls
from agentflow.engine.worker import timings
from agentflow.figures import gathering, summing
from audit import clock
from tests.attention.scenes import beat, define_shop
from tests.support.refunds import SMALL, define_refund

ROOT = Path(__file__).resolve().parents[2]
RULES = (ROOT / "deploy/alerts.yml").read_text()


def bearer(account, **options):
    return {"Authorization": f"Bearer {tokens.issue(account, **options)}"}


def samples_in(text):
    """By name and label values, as in `runs refund waiting`."""
    found = [each for family in text_string_to_metric_families(text) for each in family.samples]
    named = [[each.name.removeprefix("agentflow_"), *(v for _, v in sorted(each.labels.items()))] for each in found]
    return {" ".join(name): each.value for name, each in zip(named, found, strict=True)}


@pytest.fixture
def scrape(cast, visitor):
    headers = bearer(cast.operator, scopes=["metrics:read"])
    return lambda: visitor().get("/metrics", headers=headers).text


@pytest.fixture
def known_day(engine, cast):
    refund = cast.reviewer and define_refund(asking={"valid_for": timedelta(hours=2)})
    shop = define_shop(title=lambda state: "PAYLOAD")
    with gathering.running():
        runs = [engine.start(refund.workflow, given) for given in (SMALL, SMALL, {}, {}, {})]
        engine.decide(engine.pending(controls.pause(runs[2].id, "x"))[0], cast.reviewer)
        failed = engine.start(shop.workflow, {"error": "PAYLOAD"}, key="PAYLOAD")
        for seconds in (0.05, 0.7, 0.7, 45):
            timings.note("call", failed, "order", clock.now(), seconds)
    summing.catch_up()
    beat(busy=3)


def test_the_metrics_of_a_known_day(engine, known_day, scrape):
    text = scrape()
    found = samples_in(text)
    expected = {
        "flowing": 1,
        "processes worker": 1,
        "processes scheduler": 1,
        "worker_threads": 8,
        "worker_threads_busy": 3,
        "runs waiting refund": 2,
        "runs paused refund": 1,
        "runs ready refund": 0,
        "runs failed shop": 1,
        "attention failed": 1,
        "attention not_run": 1,
        "attention in_doubt": 0,
        "approved_calls_waiting paused": 1,
        "approved_calls_waiting stopped": 0,
        "approvals_pending": 2,
        "approvals_total approved refund": 1,
        "cost_usd_total refund": 0,
        "run_events_total started refund": 5,
        "run_events_total completed refund": 2,
        "run_events_total failed refund": 0,
        "run_events_total failed shop": 1,
        "step_seconds_count refund": 7,
        "queue_lag_seconds_count shop": 1,
        "call_seconds_count refund": 2,
        "call_seconds_bucket 0.025 shop": 0,
        "call_seconds_bucket 0.5 shop": 1,
        "call_seconds_bucket 1.0 shop": 3,
        "call_seconds_bucket 30.0 shop": 3,
        "call_seconds_bucket +Inf shop": 4,
        "unsealed_age_seconds": 0,
    }
    assert {name: found[name] for name in expected} == expected
    assert found["call_seconds_sum shop"] == pytest.approx(46.45, rel=0.05)
    assert 3600 < found["approval_lapses_in_seconds paused"] <= 7200 and "PAYLOAD" not in text

    engine.move_clock(days=400), summing.forget_fine_sums()
    later = samples_in(scrape())
    totals = [name for name in found if re.match(r"\w+_(total|bucket|count)\b", name)]
    assert [later[name] for name in totals] == [found[name] for name in totals] and later["flowing"] == 0


def test_prometheus_is_answered_in_the_stricter_format_that_it_asks_for(known_day, cast, visitor, scrape):
    accept = {"Accept": "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2"}
    answer = visitor().get("/metrics", headers=bearer(cast.operator) | accept)
    assert answer["Content-Type"].startswith("application/openmetrics-text; version=1.0.0")
    families = openmetrics.text_string_to_metric_families(answer.text)
    assert sum(len(each.samples) for each in families) == len(samples_in(scrape()))


def test_more_runs_and_more_errors_make_no_further_series(engine, scrape):
    shop = define_shop()
    engine.start(shop.workflow), summing.catch_up()
    before = samples_in(scrape()).keys()
    for letter in "abcdefgh":
        engine.start(shop.workflow, {"error": f"No {letter}"}, labels={letter: letter})
    summing.catch_up()
    assert samples_in(scrape()).keys() == before and samples_in(scrape())["attention failed"] == 9


def test_only_a_token_with_the_scope_and_a_role_that_sees_all_runs_reads_them(cast, visitor):
    def status(account, **options):
        return visitor().get("/metrics", headers=bearer(account, **options)).status_code

    assert [status(getattr(cast, who)) for who in ("operator", "auditor", "admin")] == [200] * 3
    assert [status(cast.reviewer), status(cast.agent), status(cast.operator, scopes=["runs:read"])] == [403] * 3
    wrong = {"Authorization": "Bearer af_wrong"}
    for refused in (visitor(cast.operator).get("/metrics"), visitor().get("/metrics", headers=wrong)):
        assert (refused.status_code, refused["WWW-Authenticate"][:6]) == (401, "Bearer")
    assert visitor().get("/api/v1/runs", headers=bearer(cast.operator, scopes=["metrics:read"])).status_code == 403


def test_prometheus_gets_the_format_that_it_asks_for(cast, visitor):
    asked = "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5"
    answer = visitor().get("/metrics", headers={**bearer(cast.operator), "Accept": asked})
    assert answer["Content-Type"].startswith("application/openmetrics-text") and answer.text.endswith("# EOF\n")
    odd = visitor().get("/metrics", headers={**bearer(cast.operator), "Accept": "text/plain;version=x.y;;=,é"})
    assert "agentflow_flowing 0" in odd.text


def test_the_rules_and_the_manual_name_the_metrics_that_there_are(known_day, scrape):
    families = list(text_string_to_metric_families(scrape()))
    samples = [each for family in families for each in family.samples]
    asked = re.findall(r'(agentflow_\w+)(?:\{(\w+)=~?"([\w|]+)"})?', RULES)
    assert len(asked) > 15
    for name, label, values in asked:
        there = {each.labels.get(label, "") for each in samples if each.name == name}
        assert there >= set(values.split("|")), name
    kinds = {kind for _, label, values in asked if label == "kind" for kind in values.split("|")}
    assert set(Kind) - kinds == {"not_run"}, "That has rules of its own, by why."
    manual = (ROOT / "docs/operating/alerts.md").read_text()
    documented = {name.removesuffix("_total") for name in re.findall(r"`(agentflow_\w+)", manual)}
    assert documented == {family.name for family in families}
    assert [kind for kind in Kind if f"`{kind}`" not in manual] == []


@pytest.mark.skipif(not shutil.which("promtool"), reason="It needs promtool, as from Debian's package prometheus.")
def test_promtool_accepts_the_metrics_and_passes_the_tests_of_the_rules(known_day, scrape):
    for words in ("check metrics", "check rules alerts.yml", "test rules alerts_test.yml"):
        command = ["promtool", *words.split()]
        done = subprocess.run(command, input=scrape(), cwd=ROOT / "deploy", capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
