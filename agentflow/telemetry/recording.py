"""Spans as OpenTelemetry's SDK records and sends them. Only this module needs the extra `tracing`."""

import importlib.metadata
import logging
import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentflow.telemetry import ids, tracebacks, tracing
from agentflow.telemetry.errors import WrongSetting
from agentflow.telemetry.tracing import Attributes, Kind

logger = logging.getLogger(__name__)

_LAST_SECONDS = 1.0
_W3C = TraceContextTextMapPropagator()


class Recorder:
    """Its provider is not the global one, or any library that traces itself would send users' data along."""

    def __init__(self, role: str) -> None:
        version = importlib.metadata.version("agentflow")
        ours: dict[str, str | int] = {
            "service.name": "agentflow",
            "service.version": version,
            "host.name": socket.gethostname(),
            "process.pid": os.getpid(),
            "agentflow.role": role,
        }
        # It would log each retry. `_Exporter` says once that the collector is away.
        logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)
        try:
            resource = Resource.create(ours).merge(OTELResourceDetector().detect())
            self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            self._provider.add_span_processor(BatchSpanProcessor(_Exporter()))
        except (ValueError, OSError) as error:
            named = ", ".join(sorted(name for name in os.environ if name.startswith("OTEL_")))
            raise WrongSetting(f"OpenTelemetry refuses one of {named}: {error}") from None
        self._tracer = self._provider.get_tracer("agentflow", version)
        # Started now, since Python may refuse to start a thread while it exits.
        self._closing = threading.Event()
        self._closer = threading.Thread(target=self._close_when_told, name="last-spans", daemon=True)
        self._closer.start()

    @contextmanager
    def span(self, name: str, attributes: Attributes, kind: Kind, parent: str | None) -> Iterator[tracing.Span]:
        above = None if parent is None else _context_of(parent)
        span = _Span(self._tracer.start_span(name, above, trace.SpanKind[kind.upper()], _given(attributes)))
        _, trace_id, span_id, _ = span.traceparent.split("-")
        token = tracing.current.set(span)
        try:
            # The SDK would record an exception's message.
            with (
                trace.use_span(span.recorded, record_exception=False, set_status_on_exception=False),
                ids.Naming(trace_id=trace_id, span_id=span_id),
            ):
                yield span
        except BaseException as error:
            span.fail(tracebacks.type_of(error))
            raise
        finally:
            tracing.current.reset(token)
            if span.is_wanted:
                span.recorded.end()

    def close(self) -> None:
        """The SDK would wait half a minute for a silent collector."""
        self._closing.set()
        self._closer.join(_LAST_SECONDS)

    def _close_when_told(self) -> None:
        self._closing.wait()
        self._provider.shutdown()


class _Span(tracing.Span):
    def __init__(self, recorded: trace.Span) -> None:
        self.recorded, self.is_wanted, self._has_failed = recorded, True, False
        own = recorded.get_span_context()
        self.traceparent = f"00-{own.trace_id:032x}-{own.span_id:016x}-{own.trace_flags:02x}"

    def describe(self, attributes: Attributes, *, name: str | None = None) -> None:
        self.recorded.set_attributes(_given(attributes))
        if name:
            self.recorded.update_name(name)

    def note(self, what: str, attributes: Attributes) -> None:
        self.recorded.add_event(what, _given(attributes))

    def link(self, traceparent: str) -> None:
        if (other := trace.get_current_span(_context_of(traceparent)).get_span_context()).is_valid:
            self.recorded.add_link(other)

    def fail(self, error_type: str) -> None:
        if not self._has_failed:
            self._has_failed = True
            self.recorded.set_status(trace.StatusCode.ERROR)
            self.recorded.set_attribute("error.type", error_type)

    def discard(self) -> None:
        self.is_wanted = False


class _Exporter(OTLPSpanExporter):
    _was_taken = True

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        is_taken = result == SpanExportResult.SUCCESS
        if self._was_taken and not is_taken:
            logger.warning("The collector takes no spans, so they are dropped: check it and the OTEL_ variables.")
        elif is_taken and not self._was_taken:
            logger.warning("The collector takes spans again.")
        self._was_taken = is_taken
        return result


def _context_of(traceparent: str) -> Context:
    return _W3C.extract({"traceparent": traceparent})


def _given(attributes: Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
