import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise

import pytest

from agentflow.cli.supervising import ports, processes
from agentflow.cli.supervising.child import Program, Tier
from agentflow.cli.supervising.processes import Process, read_processes
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

STAND_IN = """
import os, pathlib, signal, subprocess, sys, time
folder, name = pathlib.Path(sys.argv[1]), sys.argv[2]
def stop(*_):
    with (folder / "stopped").open("a") as stopped:
        print(name, file=stopped)
    sys.exit()
signal.signal(signal.SIGTERM, signal.SIG_IGN if name == "stubborn" else stop)
(folder / "draft").with_suffix(f".{name}").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
(folder / "draft").with_suffix(f".{name}").rename(folder / name)
time.sleep(600)
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def start(supervisor, name, tier=Tier.APP):
    """Start a stand-in, which starts a helper of its own, and return both."""
    folder = supervisor.home.path
    child = supervisor.start_service(Program(name, [sys.executable, "-c", STAND_IN, str(folder), name], tier=tier))
    assert supervisor.wait_until((folder / name).exists, timeout=20)
    return child.process, Process.identify(int((folder / name).read_text()))


def ends(process):
    deadline = time.monotonic() + 20
    while process.is_alive() and time.monotonic() < deadline:
        time.sleep(0.01)
    return not process.is_alive()


def test_a_killed_service_is_restarted_without_its_helpers(home, capsys):
    with Supervisor(home) as supervisor:
        worker, helper = start(supervisor, "worker")
        supervisor.begin_restarting()
        assert read_processes(home) == {"worker": worker.pid}

        worker.send(signal.SIGKILL)

        assert supervisor.wait_until(lambda: read_processes(home).get("worker", worker.pid) != worker.pid, timeout=20)
        assert ends(helper)
    assert capsys.readouterr().err == "The worker process was killed by signal 9; restarting it.\n"


def test_a_service_that_keeps_dying_is_restarted_ever_more_slowly(home):
    starts = []
    with Supervisor(home) as supervisor:
        supervisor.begin_restarting()
        supervisor.start_service(Program("worker", ["false"], before_start=lambda: starts.append(time.monotonic())))
        assert supervisor.wait_until(lambda: len(starts) == 4, timeout=20)

    pauses = [later - earlier for earlier, later in pairwise(starts)]
    assert all(pause >= least for pause, least in zip(pauses, [0.1, 0.2, 0.4], strict=True))


def test_a_service_that_fails_at_first_start_is_explained_from_its_log(home):
    with Supervisor(home) as supervisor:
        supervisor.start_service(Program("redis", ["sh", "-c", "echo no room >&2; exit 3"], stderr=supervisor.log("r")))
        with pytest.raises(SetupError, match=r"redis process exited with status 3 while starting: .* 'no room'"):
            supervisor.wait_until(lambda: False, timeout=20)


def test_services_stop_before_what_they_depend_on(home):
    with Supervisor(home) as supervisor:
        started = [
            *start(supervisor, "sandbox", Tier.SANDBOX),
            *start(supervisor, "worker", Tier.APP),
            *start(supervisor, "database", Tier.SERVER),
        ]

    assert (home.path / "stopped").read_text().split() == ["worker", "sandbox", "database"]
    assert all(map(ends, started))


def test_a_service_that_will_not_drain_is_killed(home):
    with Supervisor(home, drain_seconds=0.1) as supervisor:
        started = start(supervisor, "stubborn")

    assert all(map(ends, started))


def test_a_stranger_that_got_a_recorded_pid_is_left_alone(home):
    with subprocess.Popen(["sleep", "600"]) as stranger, subprocess.Popen(["sleep", "600"]) as orphan:
        try:
            home.create()
            earlier = replace(Process.identify(os.getpid()), pid=stranger.pid)
            processes.record(home, {}, [earlier, Process.identify(orphan.pid)])

            with Supervisor(home):
                assert orphan.poll() == -signal.SIGKILL
                assert stranger.poll() is None
        finally:
            stranger.kill()
            orphan.kill()


def test_a_port_is_kept_from_one_start_to_the_next_while_it_is_free(home):
    port = ports.choose_port(home, "sandbox")
    assert ports.choose_port(home, "sandbox") == port
    with socket.create_server((ports.LOOPBACK, port)):
        assert ports.choose_port(home, "sandbox") != port
