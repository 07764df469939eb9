"""How long work took, and waited. A worker only announces it, so that measuring costs a step no statement."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Literal

from agentflow.engine.models import Run

Kind = Literal["lag", "step", "call"]

listeners: list[Callable[[Kind, Run, str, datetime, float], None]] = []
"""Each is given what `note` is, on the thread that holds the run, and must not raise."""


def note(kind: Kind, run: Run, step: str, at: datetime, seconds: float) -> None:
    for listener in listeners:
        listener(kind, run, step, at, max(seconds, 0.0))


class Timing:
    """Notes how long its block took."""

    def __init__(self, kind: Kind, run: Run, at: datetime) -> None:
        self._what = kind, run, run.step, at

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        note(*self._what, time.monotonic() - self._began)
