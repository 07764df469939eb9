import io
import json
import logging
import os

import pytest

from agentflow.telemetry import lines, tracing
from tests.telemetry.collector import Collector


@pytest.fixture(autouse=True)
def _nobody_elses_collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def traced(collector, monkeypatch):
    """The collector, with this process sending to it."""
    for name, value in collector.variables.items():
        monkeypatch.setenv(name, value)
    tracing.start("worker")
    yield collector
    tracing.stop()


@pytest.fixture
def logged(caplog):
    """Gives the lines so far, as JSON at the level info would have them."""
    caplog.set_level(logging.INFO, "agentflow")
    handler = logging.StreamHandler(written := io.StringIO())
    handler.setFormatter(lines.Json())
    logging.root.addHandler(handler)
    yield lambda: [json.loads(line) for line in written.getvalue().splitlines()]
    logging.root.removeHandler(handler)
