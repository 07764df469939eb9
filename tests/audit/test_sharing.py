"""A long history is checked in shares, by two processes, with the verdict that one process would give."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from agentflow.site.bootstrap import SETTINGS
from audit import verification
from audit.models import Event
from audit.seals import sealing
from audit.verification import Fault, sharing, trails, verify
from tests.audit.happenings import happen
from tests.support import storage
from tests.support.refunds import define_refund


def count_events():
    return os.getpid(), Event.objects.count()


def die_unless_first():
    if multiprocessing.parent_process():
        os._exit(9)
    return "done here"


@pytest.fixture(autouse=True)
def _environment_of_a_command(variables, monkeypatch):
    for name, value in (variables | {"DJANGO_SETTINGS_MODULE": SETTINGS}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def runs(engine, cast, monkeypatch):
    monkeypatch.setattr(verification, "_EVENTS_A_SHARE", 3)
    workflow = cast.reviewer and define_refund().workflow
    runs = [engine.approve(engine.start(workflow), cast.reviewer) for _ in range(4)]
    sealing.seal()
    return runs


@pytest.mark.parametrize("count", [1, 2, 3, 101])
def test_every_id_is_in_one_share(count):
    firsts, lasts = zip(*((first.int, last.int) for first, last in trails.shares(count)), strict=True)
    assert [*firsts, 2**128] == [0, *(last + 1 for last in lasts)]


@pytest.mark.parametrize("worth_a_process", [10**9, pytest.param(0, marks=pytest.mark.thorough)])
def test_the_earliest_fault_is_named_whichever_share_holds_it(runs, monkeypatch, caplog, worth_a_process):
    monkeypatch.setattr(verification, "_WORTH_A_PROCESS", worth_a_process)
    assert verify().events == Event.objects.count()
    with storage.past_the_triggers():
        Event.objects.filter(trail__in=[run.id for run in runs[1:]], seq=4).update(payload=b"another")
    with pytest.raises(Fault, match="does not open") as found:
        verify()
    assert (found.value.trail, found.value.seq) == (runs[1].id, 4)
    assert "ended early" not in caplog.text


def test_the_second_process_reads_the_same_snapshot(database):
    happen()
    with sharing.snapshot():
        before = Event.objects.count()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(lambda: (happen(), connection.close())).result()
        with sharing.findings([count_events], in_two_processes=True) as findings:
            [(_, (process, counted))] = findings
    assert process != os.getpid()
    assert counted == before < Event.objects.count()


@pytest.mark.thorough
def test_the_checks_of_a_second_process_that_died_are_still_made(database):
    with sharing.snapshot(), sharing.findings([die_unless_first] * 5, in_two_processes=True) as findings:
        assert sorted(findings) == [(index, "done here") for index in range(5)]
