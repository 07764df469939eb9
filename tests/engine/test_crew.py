"""How many runs a worker begins at once."""

import threading
import uuid

from agentflow.engine.worker import crew, runner
from agentflow.engine.worker.claiming import Offer
from tests.support.waiting import until


def test_few_begin_at_once_and_more_as_they_prove_to_wait_and_a_decision_never_waits(engine, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(runner, "advance", lambda *_, **__: release.wait(60))
    monkeypatch.setattr(crew, "_WAITS_AFTER_SECONDS", 1000)
    threads = crew.Crew(engine.leases, 40)
    try:
        for _ in range(50):
            threads.offer(Offer(uuid.uuid4()))
        assert threads.busy == crew._FEW
        threads.offer(Offer(uuid.uuid4(), is_urgent=True))
        assert threads.busy == crew._FEW + 1
        monkeypatch.setattr(crew, "_WAITS_AFTER_SECONDS", 0)
        until(lambda: threads.look_for_work() or threads.busy == 40, "every thread to be busy")
    finally:
        release.set()
    until(lambda: not threads.busy, "the backlog to be worked off")
