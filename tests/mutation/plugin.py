"""Runs the tests once, to learn which reach each guard, and then those tests again without that guard."""

import functools
import signal
import sys
import time
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from tests.mutation.mutants import Switchboard

GUARDS = tomllib.loads(Path(__file__).with_name("guards.toml").read_text())
_HANGS_AFTER_SECONDS, _SECONDS_FOR_A_MUTANT = 5, 4
_board = Switchboard([])


def pytest_addoption(parser):
    parser.addoption("--guards", choices=GUARDS["parts"], required=True)
    parser.addoption("--only", type=Path, help="--only=FILE: those that it names, as in an earlier run's output")


def pytest_load_initial_conftests(early_config, args):
    part = GUARDS["parts"][early_config.known_args_namespace.guards]
    _board.modules = part["modules"]
    sys.meta_path.insert(0, _board)
    if not early_config.known_args_namespace.file_or_dir:
        args += part["tests"]


def pytest_runtestloop(session):
    say = functools.partial(print, file=sys.__stdout__, flush=True)
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("It hangs."))
    seconds = {}
    for _board.test in session.items:
        began = time.monotonic()
        if _passes(_board.test, patience=120):
            seconds[_board.test] = time.monotonic() - began
        else:
            say(f"fails as it is: {_board.test.nodeid}")
    _board.test, outcomes, only = None, Counter(), session.config.option.only
    for mutant in _board.mutants:
        if only and mutant.name not in only.read_text():
            continue
        outcome = "harmless" if mutant.name in GUARDS["harmless"] else _try(mutant, seconds)
        outcomes[outcome] += 1
        if outcome not in ("killed", "harmless"):
            say(f"{outcome}, line {mutant.line}: {mutant.name}")
            session.testsfailed += 1
    say(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return True


def _try(mutant, seconds):
    """Tests of single guards come first. Then the quickest of each file, since those of one file tend to be alike."""
    place, order = Counter(), []
    for test in sorted(mutant.reached_by & seconds.keys(), key=seconds.get):
        place[test.path] += 1
        order.append((place[test.path] * (test.path.name != "test_guards.py"), seconds[test], test))
    end = time.monotonic() + _SECONDS_FOR_A_MUTANT
    for *_, test in sorted(order, key=lambda each: each[:2]):
        if time.monotonic() > end:
            return "survived the quicker tests"
        _board.active = mutant
        is_noticed = not _passes(test, _HANGS_AFTER_SECONDS + seconds[test])
        _board.active = None
        # Or what an earlier mutant left behind would count against this one.
        if is_noticed and _passes(test, _HANGS_AFTER_SECONDS + seconds[test]):
            return "killed"
    return "survived" if order else "not reached"


def _passes(test, patience):
    signal.setitimer(signal.ITIMER_REAL, patience, patience)
    try:
        # The session as the next item keeps its fixtures, and no others.
        return not any(report.failed for report in runtestprotocol(test, log=False, nextitem=test.session))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
