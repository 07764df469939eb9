"""What is logged, and in which format, as the environment chooses."""

import logging
import os
import sys
import threading
import warnings
from types import TracebackType
from typing import Any

from agentflow.telemetry import lines
from agentflow.telemetry.errors import WrongSetting

logger = logging.getLogger(__name__)

_LEVELS = ("debug", "info", "warning", "error", "critical")


def configuration() -> dict[str, Any]:
    """Django's `LOGGING`. Raises `WrongSetting`. The package's docstring says what else a process needs."""
    is_json = _choice("AGENTFLOW_LOG_FORMAT", ("text", "json"), "text") == "json"
    level = _choice("AGENTFLOW_LOG_LEVEL", _LEVELS, "info" if is_json else "warning").upper()

    def at_least(floor: int) -> int:
        return max(floor, logging.getLevelNamesMapping()[level])

    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": _take_over_as_json if is_json else lines.Text}},
        "filters": {
            # Being unavailable is an answer, which `up` asks for ten times a second while it starts.
            "not_503": {"()": lambda: lambda record: getattr(record, "status_code", None) != 503}
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line", "filters": ["not_503"]}},
        # Below a warning, libraries log addresses and the bodies of requests.
        "root": {"handlers": ["stderr"], "level": at_least(logging.WARNING)},
        "loggers": {
            **{name: {"level": level} for name in lines.OURS},
            "django": {"handlers": [], "level": at_least(logging.ERROR)},
            "psycopg.pool": {"level": at_least(logging.ERROR)},
            "celery.worker.consumer": {"level": "CRITICAL"},
        },
    }


def _choice(variable: str, choices: tuple[str, ...], default: str) -> str:
    written = os.environ.get(variable, "").strip("\"' \t\r\n")
    chosen = {"": default, "warn": "warning"}.get(written.lower(), written.lower())
    if chosen not in choices:
        raise WrongSetting(f"{variable} must be {', '.join(choices[:-1])} or {choices[-1]}, not {written!r}.")
    return chosen


def _take_over_as_json() -> logging.Formatter:
    """Python writes these to standard error by itself, over many lines and with whatever they quote."""
    warnings.showwarning = _log_warning
    sys.excepthook = _log_uncaught
    threading.excepthook = _log_stray
    sys.unraisablehook = _log_stray
    return lines.Json()


def _log_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    logger.warning("%s at %s:%s.", category.__name__, filename, lineno)


def _log_uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    logger.critical("This process ends on %s.", kind.__name__, exc_info=error)


def _log_stray(caught: Any) -> None:
    if not issubclass(caught.exc_type, SystemExit):
        logger.error("Nothing caught %s.", caught.exc_type.__name__, exc_info=caught.exc_value)
