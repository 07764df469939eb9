from datetime import UTC, datetime
from types import SimpleNamespace

import pytest


@pytest.fixture
def operator(engine, cast):
    """It is Wednesday 5 March 2121, 10:01 UTC, and timings are gathered as in a worker."""
    from agentflow.engine.worker import timings
    from agentflow.figures import gathering
    from audit import clock
    from tests.figures.looking import Operator

    engine.move_clock(seconds=(datetime(2121, 3, 5, 10, 1, tzinfo=UTC) - clock.now()).total_seconds())
    gatherer = gathering.Gatherer()
    timings.listeners.append(gatherer.note)
    yield Operator(cast.operator, gatherer)
    timings.listeners.remove(gatherer.note)


@pytest.fixture
def take(monkeypatch):
    """Called in a step or an action, it has that take so many seconds. Anything else takes none."""
    passed = [0.0]
    monkeypatch.setattr("agentflow.engine.worker.timings.time", SimpleNamespace(monotonic=lambda: sum(passed)))
    return passed.append
