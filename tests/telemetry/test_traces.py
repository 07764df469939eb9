import subprocess
import sys
import threading

import pytest
from opentelemetry.sdk.trace import TracerProvider

from agentflow import Retry, Workflow, done, spawn
from agentflow.engine import starting
from agentflow.engine.repairs import forks, rollback
from agentflow.telemetry import tracing
from agentflow.telemetry.errors import WrongSetting
from tests.agents.provider import chat, error, serving
from tests.agents.scripted import define_shop
from tests.support.markers import MARKER
from tests.support.refunds import SMALL, Refund, answering, define_refund
from tests.support.waiting import until


def holds_no_payload(collector):
    return not any(MARKER.encode() in request.body for request in collector.requests)


def test_a_decision_days_later_is_linked_with_the_trace_of_its_run(engine, cast, traced):
    with tracing.span("request"):
        run = starting.start(define_refund().workflow, {}, started_by="owner")[0]
    [asked] = engine.pending(engine.work(run))
    engine.move_clock(days=1)
    with tracing.span("click"):
        engine.decide(asked, cast.reviewer)
    engine.work()

    traced.named("advance refund", 2)
    call, click, decision = (traced.one(name) for name in ("call pay_back", "click", "decision.approve"))
    assert traced.path_to(call) == ["request", "start refund", "advance refund", "call pay_back"]
    assert traced.one("check pay_back").parent == call.parent
    assert traced.path_to(decision) == ["request", "start refund", "decision.approve"]
    assert click.trace != call.trace and (click.links, decision.links) == ([decision.id], [click.id])
    assert call.attributes["agentflow.obligation.id"] == decision.attributes["agentflow.obligation.id"] == str(asked.id)
    assert "effect.done" in call.events and not any(span.has_failed for span in traced.spans)


def test_a_child_is_below_the_step_that_spawned_it(engine, traced):
    child, parent = (Workflow(name, state=Refund, start=name) for name in ("child", "parent"))
    child.step(name="child")(lambda state, ctx: done())
    parent.step(name="parent", to="end")(lambda state, ctx: spawn(child, {}, then="end"))
    parent.step(name="end")(lambda state, ctx: done())
    engine.start(parent)

    traced.named("advance parent", 2)
    assert traced.path_to(traced.one("step child")) == [
        *("start parent", "advance parent", "step parent"),
        *("start child", "advance child", "step child"),
    ]
    assert len({span.trace for span in traced.spans}) == 1


def test_a_fork_and_a_rollback_are_in_the_trace_of_what_ordered_them(engine, traced):
    run = engine.start(define_refund().workflow, SMALL)
    with tracing.span("forking"):
        fork = forks.fork(run.id, 1, "owner", paused=True)
    with tracing.span("undoing"):
        undoing = rollback.request(run.id, "owner")

    assert [each.trace.split("-")[1] for each in (fork, undoing)] == [
        traced.one(name).trace for name in ("forking", "undoing")
    ]


def test_an_authors_span_is_below_the_call_and_is_not_sent_by_us(engine, traced):
    theirs, tracer = [], TracerProvider(shutdown_on_exit=False).get_tracer("shop")

    def bank(calls):
        with tracer.start_as_current_span("theirs") as span:
            theirs.append(f"{span.parent.span_id:016x}")
        return "receipt"

    engine.start(define_refund(bank=bank).workflow, SMALL)

    traced.one("advance refund")
    assert theirs == [traced.one("call pay_back").id] and "theirs" not in [span.name for span in traced.spans]


def test_a_run_that_was_started_without_a_trace_has_one_from_its_first_step(engine, cast, request):
    run = engine.start(define_refund().workflow, work=False)
    traced = request.getfixturevalue("traced")
    engine.approve(engine.work(run), cast.reviewer)

    first, second = traced.named("advance refund", 2)
    assert (first.parent, second.trace, second.parent) == ("", first.trace, first.id)


def test_a_failure_shows_by_its_type_and_never_by_its_message(engine, traced):
    def step(state, ctx):
        raise LookupError(MARKER)

    broken = Workflow("broken", state=Refund, start="step")
    broken.step(retry=Retry(attempts=1))(step)
    engine.start(broken)
    engine.start(define_refund(bank=answering(RuntimeError(MARKER))).workflow, SMALL)
    with pytest.raises(LookupError), tracing.span("escaping"):
        step(None, None)

    traced.one("escaping")
    failed = {span.name: span.attributes["error.type"] for span in traced.spans if span.has_failed}
    assert failed == {"step step": "LookupError", "call pay_back": "effect.unknown", "escaping": "LookupError"}
    assert holds_no_payload(traced)


def test_each_request_to_a_model_is_a_span_by_the_conventions_for_generative_ai(engine, traced, monkeypatch):
    with serving(monkeypatch) as provider:
        provider.answers = [error(429, "rate_limit_exceeded", MARKER), chat(MARKER)]
        agent = define_shop(model="openai-chat:busy", fallback="openai-chat:sample").agent
        assert engine.start(agent, {"prompt": MARKER}).status == "completed"

    traced.named(f"advance {agent.name}")
    refused, answered = traced.one("chat busy"), traced.one("chat sample")
    assert (refused.has_failed, refused.attributes["error.type"]) == (True, "429")
    assert (answered.kind, traced.path_to(answered)[-2]) == ("client", f"call {agent.name}.model")
    assert answered.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "sample",
        "gen_ai.response.model": "sample-1",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "gen_ai.usage.cache_creation.input_tokens": 0,
    }
    assert holds_no_payload(traced)


def test_a_run_that_was_not_sampled_stays_so(engine, traced):
    with tracing.span("request", parent=f"00-{'a' * 32}-{'b' * 16}-00"):
        run = starting.start(define_refund().workflow, SMALL, started_by="owner")[0]
    assert engine.work(run).status == "completed"
    with tracing.span("last", parent="not a traceparent"):
        pass

    assert [traced.one("last")] == traced.spans


def test_a_collector_that_never_answers_holds_up_neither_a_run_nor_the_exit(engine, traced):
    released = threading.Event()
    traced.before = released.wait
    try:
        workflow = define_refund().workflow
        engine.start(workflow, SMALL)
        until(lambda: traced.requests, "the first spans")
        assert engine.start(workflow, SMALL).status == "completed"
        tracing.stop()
        assert len(traced.requests) == 1
    finally:
        released.set()


def test_a_collector_that_refuses_spans_is_reported_once_and_so_is_its_return(traced, logged):
    traced.script = [(400, {})] * 3
    for sent in range(4):
        with tracing.span("one"):
            pass
        until(lambda sent=sent: len(traced.requests) > sent, "a batch")

    until(lambda: "again" in str(logged()), "the collector's return")
    assert [line["message"][:28] for line in logged()] == [
        "The collector takes no spans",
        "The collector takes spans ag",
    ]


def test_while_off_nothing_of_opentelemetry_is_imported():
    script = """
import sys
from agentflow.telemetry import logs, requests, tracing
tracing.start("web")
with tracing.span("any") as span:
    print(repr(span.traceparent), [name for name in sys.modules if name.startswith(("opentelemetry", "django"))])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "'' []\n"


@pytest.mark.parametrize(("variable", "value"), [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")])
def test_the_standard_switches_turn_it_off(collector, monkeypatch, variable, value):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv(variable, value)
    tracing.start("web")
    assert not tracing.is_on()


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:port"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1"),
    ],
)
def test_a_wrong_setting_is_named(collector, monkeypatch, variable, value):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv(variable, value)
    with pytest.raises(WrongSetting, match=variable):
        tracing.start("web")
    assert not tracing.is_on()


def test_asking_for_traces_without_the_extra_says_what_to_install(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.delitem(sys.modules, "agentflow.telemetry.recording", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(WrongSetting, match=r"OTEL_EXPORTER_OTLP_ENDPOINT asks for traces.*\[tracing\]"):
        tracing.start("web")
