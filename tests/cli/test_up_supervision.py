"""What `up` does with its children, which are stand-ins here and use no server."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest

from agentflow.cli.supervising import ports
from agentflow.cli.supervising.processes import Process, read_processes
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.examples.sandbox import keys as sandbox_keys
from agentflow.site.configuration.home import Home
from tests.support.waiting import until

STAND_IN = Path(__file__).with_name("stand_in.py")


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
def port(tmp_path):
    return ports.choose_port(Home(tmp_path / "ports"), "web")


@pytest.fixture
def start_up(home, port, tmp_path):
    started = []

    def start(*workflows, port=port, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AGENTFLOW_")}
        environment |= {
            "AGENTFLOW_HOME": str(home.path),
            "DATABASE_URL": "dbname=none",
            "REDIS_URL": "redis://none",
            **variables,
        }
        command = [sys.executable, STAND_IN, "up", str(port), *workflows]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=environment, cwd=tmp_path, **pipes))
        return started[-1]

    yield start
    for up in started:
        with up:
            up.terminate()
    with Supervisor(home):  # Ends any orphans.
        pass


def seen_by(home, name):
    until((home.path / f"{name}.seen").exists)
    return json.loads((home.path / f"{name}.seen").read_text())


def family(up):
    return [Process.identify(child.pid) for child in psutil.Process(up.pid).children(recursive=True)]


def refusal(up):
    """Its standard error, which closes only once every child has ended too."""
    _, errors = up.communicate(timeout=30)
    assert up.returncode == 1
    return errors


def test_children_and_other_commands_get_the_same_variables(start_up, home, port, tmp_path):
    up = start_up("flows/refund.py", "agentflow.examples", AGENTFLOW_WORKFLOWS="billing, agentflow.examples")

    assert f"ready at http://127.0.0.1:{port} " in up.stdout.readline()
    sandbox_port = seen_by(home, "sandbox")["arguments"][1]
    assert home.running() == {
        "AGENTFLOW_HOME": str(home.path),
        "AGENTFLOW_URL": f"http://127.0.0.1:{port}",
        "AGENTFLOW_WORKFLOWS": f"{tmp_path}/flows/refund.py,agentflow.examples,billing",
        "AGENTFLOW_WORKFLOWS_DIR": str(tmp_path),
        "AGENTFLOW_SANDBOX_URL": f"http://127.0.0.1:{sandbox_port}",
        "AGENTFLOW_SANDBOX_KEY": home.secret("sandbox.key"),
        **sandbox_keys.as_credentials(home.secret("sandbox.key")),
        "ONBOARDING_SECRET": mock.ANY,
        "DATABASE_URL": "dbname=none",
        "REDIS_URL": "redis://none",
        "EXTRA": "given",
    }
    for name in ("prepare", "web", "worker", "scheduler", "sandbox"):
        assert home.running().items() <= seen_by(home, name)["environment"].items()
    assert read_processes(home) == {
        name: seen_by(home, name)["pid"] for name in ("web", "worker", "scheduler", "sandbox")
    }


@pytest.mark.parametrize(
    ("during", "stop"),
    [("check-workflows", signal.SIGINT), ("prepare", signal.SIGHUP), ("web", signal.SIGTERM), ("seed", signal.SIGINT)],
)
def test_a_signal_at_any_moment_stops_everything_quietly(start_up, home, during, stop):
    if stop == signal.SIGHUP and signal.getsignal(stop) == signal.SIG_IGN:
        stop = signal.SIGTERM  # Under nohup, `up` rightly ignores it too.
    up = start_up(STAND_IN_HANGS=during)
    seen_by(home, during)
    children = family(up)

    up.send_signal(stop)

    assert up.communicate(timeout=30) == ("", "")
    assert up.returncode == 0
    assert children
    assert not any(child.is_alive() for child in children)
    assert home.running() is None


def test_a_killed_worker_is_restarted_while_the_samples_are_being_made(start_up, home):
    start_up(STAND_IN_HANGS="seed")
    seen_by(home, "seed")
    killed = read_processes(home)["worker"]

    os.kill(killed, signal.SIGKILL)

    until(lambda: seen_by(home, "worker")["pid"] == read_processes(home).get("worker") != killed)


def test_a_frozen_worker_is_replaced(start_up, home):
    up = start_up(STAND_IN_FREEZES="worker", AGENTFLOW_LEASE_SECONDS="0.1")
    assert "ready" in up.stdout.readline()
    before = read_processes(home)

    os.kill(before["worker"], signal.SIGSTOP)

    until(lambda: read_processes(home).get("worker", before["worker"]) != before["worker"], "another worker", 20)
    assert up.stderr.readline() == "The worker process is frozen; killing it.\n"
    assert read_processes(home) | {"worker": 0} == before | {"worker": 0}


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, loopback has only one address.")
def test_it_is_ready_on_an_address_that_is_not_the_one_that_people_use(start_up):
    up = start_up(STAND_IN_HOST="127.0.0.2", AGENTFLOW_URL="https://agentflow.example.com")
    assert select.select([up.stdout], [], [], 20)[0] and "ready at https://" in up.stdout.readline()


def test_the_next_up_takes_the_port_back_from_orphans(start_up):
    first = start_up()
    assert "ready" in first.stdout.readline()
    orphans = family(first)
    first.kill()
    first.wait()

    assert "ready" in start_up().stdout.readline()
    assert len(orphans) == 3
    assert not any(orphan.is_alive() for orphan in orphans)


def test_a_second_up_names_the_first_and_leaves_it_running(start_up, home, port):
    assert "ready" in start_up().stdout.readline()
    before = read_processes(home)

    assert refusal(start_up(port=port + 1)).startswith(f"agentflow is already running at http://127.0.0.1:{port} ")
    assert read_processes(home) == before
    assert home.running()


def test_a_busy_port_is_one_sentence(start_up, port):
    with socket.create_server(("127.0.0.1", port)):
        errors = refusal(start_up())
    assert errors == f"Port {port} is in use: stop what listens on it, or choose another with --port.\n"


@pytest.mark.parametrize(
    ("part", "sentence"),
    [
        ("check-workflows", "A warning.\nSomething is wrong with check-workflows.\n"),
        ("prepare", "A warning.\nSomething is wrong with prepare.\n"),
        ("web", "The web process exited with status 1 while starting: see its output above.\n"),
        ("seed", "The samples could not be made.\n"),
    ],
)
def test_a_part_that_fails_at_start_ends_up_with_a_sentence(start_up, home, part, sentence):
    assert refusal(start_up(STAND_IN_FAILS=part)).endswith(sentence)
    assert read_processes(home) == {}
