"""Committed events, by the header that they keep in the clear: a line for each, and a mark in its run's trace."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agentflow.telemetry import ids, lines, tracing
from audit.database.outages import DATABASE_LOST
from audit.models import Event

logger = logging.getLogger(__name__)

_OF_AN_OBLIGATION = re.compile(r"(obligation|decision|question)\.|.*\.opened$|budget\.reached$|run\.proceeded$")
_FAILURES = ("step.failed", "effect.missed", "effect.unknown", "effect.in_doubt", "effect.failed", "run.failed")


def on_committed(subjects: Any, events: Sequence[Event]) -> None:
    if logger.isEnabledFor(logging.INFO):
        for event in events:
            _log(event)
    if tracing.is_on() and events:
        _trace(subjects, events)


def _log(event: Event) -> None:
    header = {"step": event.step, "about": event.about, "actor": event.actor, "ref": event.ref}
    fields = {"event": event.kind, "seq": event.seq, **{name: str(value) for name, value in header.items() if value}}
    said = " ".join(f"{name}={fields[name]!r}" for name in ("step", "about", "actor") if name in fields)
    # A worker may be holding another run, as when a child's commit tells its parent.
    is_anothers = event.subject == "run" and not ids.holds(event.trail)
    with ids.Naming(**dict.fromkeys(ids.OF_A_HELD_RUN if is_anothers else ())):
        extra = {lines.FIELDS: fields | _ids_of(event)}
        logger.info("%s of %s %s: %s", event.kind, event.subject, event.trail, said, extra=extra)


def _ids_of(event: Event) -> dict[str, str]:
    named = {f"{event.subject}_id": str(event.trail)}
    if event.ref and _OF_AN_OBLIGATION.match(event.kind):
        named["obligation_id"] = str(event.ref)
    elif event.ref and event.kind.startswith("effect."):
        named["effect_id"] = str(event.ref)
    return named


def _trace(subjects: Any, events: Sequence[Event]) -> None:
    first, cause = events[0], tracing.current.get()
    if first.subject != "run" or first.kind == "run.started" or ids.holds(first.trail):
        _note(cause, events)
        return
    # A decision, a signal or a deadline comes from another trace, perhaps days later. Each side links to the other.
    with suppress(*DATABASE_LOST):
        if parent := subjects.objects.filter(id=first.trail).values_list("trace", flat=True).first():
            with tracing.span(first.kind, _attributes_of(first), parent=parent) as span:
                _note(span, events)
                span.link(cause.traceparent)
                cause.link(span.traceparent)


def _note(span: tracing.Span, events: Sequence[Event]) -> None:
    for event in events:
        span.note(event.kind, _attributes_of(event) | {"agentflow.seq": event.seq})
        if event.kind in _FAILURES:
            span.fail(event.kind)


def _attributes_of(event: Event) -> dict[str, str | int]:
    return {f"agentflow.{name.removesuffix('_id')}.id": value for name, value in _ids_of(event).items()}
