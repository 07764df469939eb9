"""OpenTelemetry traces, if the standard variables ask for them. Otherwise a span does nothing and imports nothing."""

import atexit
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from agentflow.telemetry.errors import WrongSetting

if TYPE_CHECKING:
    from agentflow.telemetry.recording import Recorder

Attributes = Mapping[str, str | int | float | Sequence[str] | None]
"""Those that are None are left out."""
Kind = Literal["internal", "server", "client", "producer", "consumer"]

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")


class Span:
    """As it is while tracing is off."""

    traceparent = ""

    def describe(self, attributes: Attributes, *, name: str | None = None) -> None:
        pass

    def note(self, what: str, attributes: Attributes) -> None:
        pass

    def link(self, traceparent: str) -> None:
        pass

    def fail(self, error_type: str) -> None:
        """The first cause is kept."""

    def discard(self) -> None:
        pass


_OFF = Span()
_NO_SPAN = nullcontext(_OFF)
current = ContextVar("telemetry_span", default=_OFF)
_recorder: "Recorder | None" = None


def is_on() -> bool:
    return _recorder is not None


def span(
    name: str, attributes: Attributes | None = None, *, kind: Kind = "internal", parent: str | None = None
) -> AbstractContextManager[Span]:
    """Below the current span, or below the traceparent `parent`. With one that is empty or invalid, a trace begins."""
    return _NO_SPAN if _recorder is None else _recorder.span(name, attributes or {}, kind, parent)


def start(role: str) -> None:
    """Call once Django is set up, with "web", "worker" or "scheduler". Raises `WrongSetting`.

    A web process also needs the two layers in `requests`: see the package's docstring.
    """
    global _recorder
    if _recorder is not None or not (asker := _asked_for_by()):
        return
    _check_collector()
    try:
        from agentflow.telemetry.recording import Recorder
    except ImportError:
        raise WrongSetting(
            f'{asker} asks for traces, which need an extra: run `pip install ".[tracing]"` in agentflow\'s folder, '
            "or set OTEL_TRACES_EXPORTER=none."
        ) from None
    _recorder = Recorder(role)
    atexit.register(stop)


def stop() -> None:
    """Send the spans that are left. It blocks, for a second at most."""
    global _recorder
    recorder, _recorder = _recorder, None
    if recorder is not None:
        recorder.close()


def _asked_for_by() -> str | None:
    exporter = _read("OTEL_TRACES_EXPORTER")
    if _read("OTEL_SDK_DISABLED").lower() == "true" or exporter.lower() == "none":
        return None
    if exporter.lower() not in ("", "otlp"):
        raise WrongSetting(f"OTEL_TRACES_EXPORTER must be otlp or none, not {exporter!r}.")
    return next(filter(_read, (*_ENDPOINTS, "OTEL_TRACES_EXPORTER")), None)


def _check_collector() -> None:
    if (variable := next(filter(_read, _PROTOCOLS), None)) and _read(variable).lower() != "http/protobuf":
        raise WrongSetting(f"{variable} must be http/protobuf, which collectors take on port 4318.")
    if (variable := next(filter(_read, _ENDPOINTS), None)) and not _is_address(os.environ[variable]):
        # Not quoted, since it can hold a password.
        raise WrongSetting(f"{variable} must be an address such as http://localhost:4318.")


def _is_address(written: str) -> bool:
    try:
        parts = urlsplit(written)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in written
    except ValueError:
        return False


def _read(variable: str) -> str:
    return os.environ.get(variable, "").strip()
