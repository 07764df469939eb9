"""How long work took, and waited. A worker only announces it, so that measuring costs a step no statement."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

from django.dispatch import Signal

from agentflow.engine.models import Run

Kind = Literal["lag", "step", "call"]

measured = Signal()
"""Sent with `kind`, `run`, `step`, `at` and `seconds`, on the thread that holds the run."""


def note(kind: Kind, run: Run, step: str, at: datetime, seconds: float) -> None:
    measured.send_robust(sender=Run, kind=kind, run=run, step=step, at=at, seconds=max(seconds, 0.0))


@contextmanager
def timing(kind: Kind, run: Run, at: datetime) -> Iterator[None]:
    step, began = run.step, time.monotonic()
    try:
        yield
    finally:
        note(kind, run, step, at, time.monotonic() - began)
