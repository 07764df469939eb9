"""How a log record is written: as text for a person, or as one JSON object on one line."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

from agentflow.telemetry import ids, tracebacks

OURS = ("agentflow", "approvals", "audit")
FIELDS = "agentflow_fields"
"""The one name in a record's `extra` that is written. Libraries put whole requests and arguments under others."""

_NOT_THE_AUTHORS = (*OURS, "django", "uvicorn", "celery", "asyncio")
# Some lines are written after the run is let go of, or by a process that never held it.
_NAMED = re.compile(r"\b(run|obligation) ([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b", re.IGNORECASE)


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = _message_of(record)
        line = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname} {message}"
        known = _fields_of(record)
        for name in ("run_id", "obligation_id", "trace_id"):
            if name in known and known[name] not in message:
                line += f" {name}={known[name]}"
        return "\n".join(filter(None, [line, self._traceback_of(record), record.stack_info]))

    def _traceback_of(self, record: logging.LogRecord) -> str | None:
        if record.name.partition(".")[0] in _NOT_THE_AUTHORS:
            return _bare_traceback_of(record)
        return record.exc_text or (record.exc_info and self.formatException(record.exc_info)) or None


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = _message_of(record)
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": message,
            **{f"{kind.lower()}_id": named for kind, named in _NAMED.findall(message)},
            **_fields_of(record),
        }
        if error := _error_of(record):
            line["error"] = tracebacks.type_of(error)
        if trace := _bare_traceback_of(record) or record.stack_info:
            line["traceback"] = trace
        return json.dumps(line, separators=(",", ":"), default=str)


def _fields_of(record: logging.LogRecord) -> dict[str, Any]:
    return {**ids.current(), **getattr(record, FIELDS, {})}


def _message_of(record: logging.LogRecord) -> str:
    # Django names a request by its address, which can hold a secret, and quotes what a suspicious one sent.
    if record.name == "django.request":
        return f"{ids.current().get('route', 'A request')} answered {getattr(record, 'status_code', 'with an error')}."
    if record.name.startswith("django.security.") and record.name != "django.security.DisallowedHost":
        return f"A request was refused as {record.name.rpartition('.')[2]}."
    try:
        message = record.getMessage()
    except (TypeError, ValueError, KeyError):
        # Logging would report the mistake, with the arguments.
        return str(record.msg)
    # After its first words, asyncio quotes a callback's arguments or a task's exception.
    return re.split(r"[(<\n]", message, maxsplit=1)[0] if record.name == "asyncio" else message


def _error_of(record: logging.LogRecord) -> BaseException | None:
    return record.exc_info[1] if record.exc_info else None


def _bare_traceback_of(record: logging.LogRecord) -> str | None:
    if error := _error_of(record):
        return tracebacks.without_messages(error)
    return tracebacks.places_in(record.exc_text) if record.exc_text else None
