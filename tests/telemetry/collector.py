"""An OTLP receiver on loopback, which decodes what it is sent with OpenTelemetry's own schema."""

from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support.receiver import Receiver
from tests.support.waiting import until


class Collector(Receiver):
    @property
    def variables(self):
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "20", "no_proxy": "127.0.0.1"}

    @property
    def spans(self):
        """Oldest first."""
        sent = [each.body for each in self.requests.copy() if each.path == "/v1/traces"]
        batches = [batch for body in sent for batch in ExportTraceServiceRequest.FromString(body).resource_spans]
        found = [
            _read(span, batch.resource) for batch in batches for scope in batch.scope_spans for span in scope.spans
        ]
        return sorted(found, key=lambda span: span.began)

    def named(self, name, count=1):
        """Waits for that many."""

        def enough():
            found = [span for span in self.spans if span.name == name]
            return len(found) >= count and found

        return until(enough, f"{count} of the span {name}")

    def one(self, name):
        [span] = self.named(name)
        return span

    def path_to(self, span):
        """The names of its ancestors that were sent here, and its own."""
        above = [each for each in self.spans if (each.trace, each.id) == (span.trace, span.parent)]
        return [*(self.path_to(above[0]) if above else ()), span.name]


def _read(span, resource):
    return SimpleNamespace(
        name=span.name,
        kind=Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_").lower(),
        trace=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex(),
        began=span.start_time_unix_nano,
        has_failed=span.status.code == Status.STATUS_CODE_ERROR,
        attributes=_mapping(span.attributes),
        resource=_mapping(resource.attributes),
        events=[event.name for event in span.events],
        links=[link.span_id.hex() for link in span.links],
    )


def _mapping(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(held):
    value = getattr(held, held.WhichOneof("value"))
    return [_value(each) for each in value.values] if held.HasField("array_value") else value
