"""Awkward values, all the way: through a title, a call, a comment, a result and a crash, onto pages and into JSON."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import create_model

from agentflow import Workflow, action, ask, done
from agentflow.accounts import tokens
from agentflow.site.presentation import tags
from audit.models import Event
from audit.verification import verify
from tests.support.driving import Crash


class Colour(Enum):
    RED = "crimson"


@pytest.mark.parametrize(
    ("value", "shown", "in_json"),
    [
        ("a\x00b", "U+0000", "a\x00b"),
        (float("nan"), "Given NaN", "NaN"),
        (float("-inf"), "Given -Infinity", "-Infinity"),
        (Decimal("10.10"), "10.10", "10.10"),
        (datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")), "02:30", "2026-10-25T02:30:00+01:00"),
        (date(2026, 2, 28), "Given 2026-02-28", "2026-02-28"),
        (b"\x00\xff", "2 bytes", "AP8="),
        (Colour.RED, "crimson", "crimson"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_value_is_equal_after_a_crash_runs_once_and_breaks_no_page(engine, cast, visitor, value, shown, in_json):
    seen = []

    def echo(given):
        seen.append(given)
        return given

    echo.__annotations__ = {"given": type(value), "return": type(value)}
    echoing = action(echo)
    holder = create_model("Holder", value=(type(value), ...), result=(Any, None))
    flow = Workflow("flow", state=holder, start="review", title=lambda state: f"About {state.value}")

    @flow.step(to="finish")
    def review(state, ctx):
        ways = dict.fromkeys(("approved", "rejected", "timed_out"), "finish")
        return ask(echoing.call(state.value), title=f"Echo {value}", reviewers="finance", timeout=timedelta(1), **ways)

    @flow.step()
    def finish(state, ctx):
        if ctx.attempt == 1:
            raise Crash
        seen.extend([state.value, ctx.result])
        state.result = ctx.result
        return done(ctx.decision.comment)

    run = engine.start(flow, {"value": value})
    [obligation] = engine.pending(run)
    assert shown in visitor(cast.reviewer).read(obligation.get_absolute_url()).partition("What will run")[2]
    engine.decide(obligation, cast.reviewer, comment=f"Fine: {value}")
    run = engine.after(engine.work(run), seconds=16)
    assert (repr(seen), run.ending) == (repr([value] * 3), {"note": f"Fine: {value}"})

    auditor = visitor(cast.auditor)
    events = [f"/history/{run.id}/{event.seq}/" for event in Event.objects.filter(trail=run.id)]
    for address in (
        "/runs/",
        "/inbox/?status=all",
        "/history/",
        run.get_absolute_url(),
        obligation.get_absolute_url(),
        *events,
    ):
        assert auditor.get(address).status_code == 200, address
    answer = auditor.get(f"/api/v1/runs/{run.id}", headers={"Authorization": f"Bearer {tokens.issue(cast.auditor)}"})
    assert json.loads(answer.content, parse_constant=pytest.fail)["state"] == {"value": in_json, "result": in_json}
    verify()


def test_a_message_of_json_reads_as_rows_unless_they_would_hide_some_of_it():
    assert "<dt>Hire</dt><dd><span class='text'>&lt;H-1&gt;" in tags.message_text('{"hire": "<H-1>"}')
    for text in ('{"a": 1, "a": 2}', '{"a": 1.10}', "[" * 5000, "Hello"):
        assert "<dt>" not in tags.message_text(text)
