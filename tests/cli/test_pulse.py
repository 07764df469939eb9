"""Which silence makes a process count as frozen, and which does not."""

import os
from contextlib import closing
from types import SimpleNamespace

import pytest

from agentflow.cli.supervising import pulse as pulses
from agentflow.cli.supervising.pulse import Pulse


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pulses, "time", clock)
    return clock


@pytest.fixture
def pulse(clock):
    with closing(Pulse(patience=30)) as pulse:
        yield pulse


@pytest.fixture
def stops_within(pulse, clock):
    def watch(seconds):
        for _ in range(seconds * 10):
            clock.now += 0.1
            if pulse.has_stopped():
                return True
        return False

    return watch


def beat(pulse):
    os.write(pulse.descriptor, b".")


def test_only_unbroken_silence_counts(pulse, stops_within):
    for _ in range(3):
        beat(pulse)
        assert not stops_within(29)
    assert stops_within(2)


def test_a_machine_that_slept_has_no_frozen_process(pulse, clock, stops_within):
    beat(pulse)
    assert not stops_within(1)
    clock.now += 8 * 3600
    assert not stops_within(25)


def test_a_slow_start_is_no_freeze_even_after_one_that_beat(pulse, stops_within):
    assert not stops_within(100)
    beat(pulse)
    pulse.reset()
    assert not stops_within(100)
