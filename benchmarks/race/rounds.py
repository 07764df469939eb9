"""One contender's turn: a database of its own on the shared server, and nothing else running."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import psycopg

from tests.support.installation import Installation
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]
_PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
_WORKFLOWS = "benchmarks.race.workflows,benchmarks.stopwatch"
_LONGEST_TURN_SECONDS = 1800


@contextmanager
def _new_database(servers):
    name = f"race_{uuid.uuid4().hex}"
    with psycopg.connect(servers.database_url, autocommit=True) as server:
        for setting in ("fsync", "synchronous_commit"):
            assert server.execute(f"SHOW {setting}").fetchone() == ("on",)
        server.execute(f"CREATE DATABASE {name}")
        yield f"{servers.database_url.rpartition('/')[0]}/{name}"
        # So that no vacuum of this turn's tables falls into the next.
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _measure(python, contender, works, environment):
    command = [python, "-m", f"benchmarks.race.on_{contender}", *works]
    printed = subprocess.check_output(command, cwd=ROOT, env=environment, timeout=_LONGEST_TURN_SECONDS)
    return json.loads(printed.splitlines()[-1])


def of_a_peer(servers, name, works):
    with _new_database(servers) as database:
        return _measure(_PEERS_PYTHON, name, works, os.environ | {"DATABASE_URL": database})


def of_agentflow(servers, works, *, workers=1):
    with _new_database(servers) as database, tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        variables = {"DATABASE_URL": database, "REDIS_URL": servers.redis_url, "PYTHONPATH": str(ROOT)}
        with Installation(folder, AGENTFLOW_WORKFLOWS=_WORKFLOWS, **variables) as site:
            site.launch("up")
            for _ in range(workers - 1):
                site.launch_other("worker")
            with psycopg.connect(database, autocommit=True) as server:
                hearing = "SELECT count(*) FROM engine_process WHERE role = 'worker' AND hearing"
                until(lambda: server.execute(hearing).fetchone()[0] == workers, "the workers")
            figures = _measure(sys.executable, "agentflow", works, site.environment | {"AGENTFLOW_URL": site.url})
            assert (verdict := site.run("audit", "verify")).returncode == 0, verdict.stdout
            return figures
