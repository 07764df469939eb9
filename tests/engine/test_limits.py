"""Sizes and nesting past the stated limits, and a database that is away for a while."""

from datetime import timedelta
from typing import Any

import pytest
from django.db import OperationalError
from pydantic import BaseModel

from agentflow import Facts, File, InvalidInput, Workflow, action, ask, done, goto, perform, wait_for
from agentflow.engine import signals
from agentflow.engine.repairs import retrying
from agentflow.engine.transition import IllegalTransition
from agentflow.workflow import limits
from audit import attachments
from audit.verification import verify
from tests.support.refunds import SMALL, define_refund

TOO_LONG = "x" * (limits.MAX_VALUE_BYTES + 1)


class Holder(BaseModel):
    value: Any = None
    file: File | None = None


def flow_of(function):
    flow = Workflow("flow", state=Holder, start="go")
    flow.step(name="go", to="go")(function)
    return flow


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_an_input_past_the_limit_is_refused_by_name(engine):
    with pytest.raises(InvalidInput, match=r"The state takes 16\.0 MB, and the limit is 16 MB"):
        engine.start(flow_of(lambda state, ctx: done()), {"value": TOO_LONG})


@pytest.mark.parametrize("what", ["The state", "The call", "The request", "The note"])
def test_a_step_that_makes_something_too_large_fails_at_once_and_stores_none_of_it(engine, what):
    send = action(name="send")(lambda text: None)
    asking = {
        "title": "?",
        "reviewers": "a",
        "timeout": timedelta(1),
        "approved": "go",
        "rejected": "go",
        "timed_out": "go",
    }
    steps = {
        "The state": lambda state, ctx: setattr(state, "value", TOO_LONG) or goto("go"),
        "The call": lambda state, ctx: perform(send.call(TOO_LONG), then="go"),
        "The request": lambda state, ctx: ask(None, evidence=[Facts("All", {"text": TOO_LONG})], **asking),
        "The note": lambda state, ctx: done(TOO_LONG),
    }
    run = engine.start(flow_of(steps[what]))
    assert (run.cause, run.ending["message"].startswith(what), engine.kinds(run)) == (
        "limit",
        True,
        ["run.started", "run.failed"],
    )


def test_a_result_past_the_limit_counts_as_done_and_is_never_made_again(engine):
    refund = define_refund(bank=lambda calls: TOO_LONG)
    run = engine.start(refund.workflow, SMALL)
    assert (run.cause, "the limit is 16 MB" in run.ending["message"]) == ("unstorable", True)
    assert (engine.work(retrying.retry(run.id, "sample-operator")).status, len(refund.calls)) == ("completed", 1)


@pytest.mark.parametrize(
    ("payload", "says"), [(TOO_LONG, "limit is 16 MB"), (nested(100), "nested more than 100")], ids=["long", "deep"]
)
def test_a_payload_past_a_limit_is_refused_by_name(engine, payload, says):
    run = engine.start(flow_of(lambda state, ctx: wait_for("news", then="go")))
    with pytest.raises(InvalidInput, match=says):
        signals.send(run.id, "news", payload, "sample-operator")


def test_the_deepest_payload_that_is_accepted_reaches_its_step(engine):
    run = engine.start(
        flow_of(lambda state, ctx: done(str(len(str(ctx.result)))) if ctx.signal else wait_for("news", then="go"))
    )
    signals.send(run.id, "news", nested(98), "sample-operator")
    assert engine.work(run).ending == {"note": "198"}
    verify()


def test_signals_that_nothing_consumes_do_not_pile_up_for_ever(engine, monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUEUED_SIGNALS", 2)
    run = engine.start(flow_of(lambda state, ctx: done() if ctx.signal else wait_for("news", then="go")))
    for _ in range(2):
        signals.send(run.id, "noise", None, "sample-operator")
    with pytest.raises(IllegalTransition, match="2 signals queued"):
        signals.send(run.id, "noise", None, "sample-operator")
    signals.send(run.id, "news", None, "sample-operator")
    assert engine.work(run).status == "completed"


def test_a_database_lost_while_an_action_reads_a_file_does_not_put_the_call_in_doubt(engine, monkeypatch):
    really_read, outages = attachments.read, [OperationalError()]

    def read(*arguments):
        if outages:
            raise outages.pop()
        return really_read(*arguments)

    @action
    def send(file: File) -> str:
        return file.read().decode()

    monkeypatch.setattr(attachments, "read", read)
    flow = flow_of(lambda state, ctx: done(ctx.result) if ctx.result else perform(send.call(state.file), then="go"))
    assert engine.start(flow, {"file": {"name": "a", "text": "content"}}).ending == {"note": "content"}


@pytest.mark.parametrize("depth", [90, 93, 96, 99])
@pytest.mark.parametrize("where", ["arguments", "evidence"])
def test_a_deep_value_in_a_request_is_either_refused_by_name_or_goes_all_the_way(engine, cast, where, depth):
    send = action(name="send")(lambda value: None)
    asking = {
        "title": "?",
        "reviewers": "finance",
        "timeout": timedelta(1),
        "approved": "go",
        "rejected": "go",
        "timed_out": "go",
    }
    deep = {where: nested(depth)}

    def go(state, ctx):
        evidence = [Facts("All", {"value": deep.get("evidence")})]
        return done() if ctx.decision else ask(send.call(deep.get("arguments")), evidence=evidence, **asking)

    run = engine.start(flow_of(go))
    if depth == 90 or run.status == "waiting":
        assert engine.approve(run, cast.reviewer).status == "completed"
    else:
        assert "nested more than" in run.ending["message"]
