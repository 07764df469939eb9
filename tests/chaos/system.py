"""The system under test: `agentflow up` and further workers, beside a bank that no fault touches."""

import os
import secrets
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

import httpx
import psycopg
import redis

from agentflow.cli.supervising.processes import Process, children, read_processes
from agentflow.examples.sandbox import client as bank
from tests.chaos import bills, marks, sabotage
from tests.chaos.judge import Counted
from tests.chaos.plan import BANK_DELAY_SECONDS, LEASE_SECONDS
from tests.support.installation import AGENTFLOW, Installation
from tests.support.waiting import until

_REPOSITORY = Path(__file__).resolve().parents[2]
_KEPT_FROM_OUTSIDE = ("AGENTFLOW_CACHE", "AGENTFLOW_CONDA_CHANNEL")
_ACCOUNTS = {
    "sample-operator": ("--role", "operator"),
    "sample-reviewer-1": ("--role", "reviewer", "--group", "finance"),
    "sample-reviewer-2": ("--role", "reviewer", "--group", "finance"),
}


@contextmanager
def running(folder, workers, sabotaged):
    """Takes over this process's environment, which everything that it starts inherits."""
    # The faults must never be led to anyone's real servers.
    for name in list(os.environ):
        if name.startswith(("AGENTFLOW_", "DATABASE_URL", "REDIS_URL")) and name not in _KEPT_FROM_OUTSIDE:
            del os.environ[name]
    (folder / "marks").mkdir()
    os.environ |= {
        "PYTHONPATH": str(_REPOSITORY),
        "AGENTFLOW_LEASE_SECONDS": str(LEASE_SECONDS),
        "AGENTFLOW_SANDBOX_KEY": secrets.token_urlsafe(),
        marks.VARIABLE: str(folder / "marks"),
        bills.VARIABLE: str(folder / "bills.txt"),
        "AGENTFLOW_PRICES": bills.PRICES,
        sabotage.VARIABLE: sabotaged or "",
    }
    with ExitStack() as stack:
        _start_bank(stack, folder)
        site = Installation(folder)
        stack.callback(_stop_quietly, site)
        site.launch("up", "--workflows", "tests.chaos.workflow")
        system = System(site, workers)
        stack.callback(system.stop_workers)
        system.prepare()
        yield system


def _start_bank(stack, folder):
    command = [sys.executable, "-m", "agentflow.examples.sandbox", "--port", "0", "--data", folder / "bank"]
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(process.kill)
    os.environ["AGENTFLOW_SANDBOX_URL"] = process.stderr.readline().split()[-1]
    bank.set_delay(BANK_DELAY_SECONDS)


def _stop_quietly(site):
    """Its output stays in the folder."""
    with redirect_stdout(None):
        site.__exit__()


class System:
    def __init__(self, site, workers):
        self._site, self._variables = site, site.home.running()
        self._further_workers = dict.fromkeys(f"worker-{number}" for number in range(2, workers + 1))
        self._lock = threading.Lock()
        self.worker_names = ["worker", *self._further_workers]

    def prepare(self):
        self.keep_workers_running()
        with ThreadPoolExecutor() as pool:
            self.operator, *self.reviewers = pool.map(lambda name: self._site.api(name, *_ACCOUNTS[name]), _ACCOUNTS)
        until(lambda: all(map(self.is_serving, self.worker_names)), "the workers to start")

    def keep_workers_running(self):
        """`up` restarts its own."""
        with self._lock, (self._site.folder / "workers.txt").open("a") as log:
            for name, worker in self._further_workers.items():
                if worker is None or worker.poll() is not None:
                    self._further_workers[name] = subprocess.Popen(
                        [AGENTFLOW, "worker"], env=self._site.environment, stdout=log, stderr=log
                    )

    def stop_workers(self):
        for worker in filter(None, self._further_workers.values()):
            worker.send_signal(signal.SIGKILL)
            worker.wait()

    def process(self, name):
        """The living process of that name, if there is one. It is always one of this run's own."""
        if name in self._further_workers:
            parent, pid = os.getpid(), self._further_workers[name].pid
        else:
            parent, pid = self._site.process.pid, read_processes(self._site.home).get(name)
        if pid and (process := Process.identify(pid)).is_alive() and pid in children(parent):
            return process
        return None

    def is_serving(self, name):
        """Whether it has finished starting."""
        if not (process := self.process(name)):
            return False
        try:
            if name == "web":
                return httpx.get(f"{self._site.url}/healthz", trust_env=False).is_success
            if name == "redis":
                with self.redis() as server:
                    return server.ping()
            beating = self._query("SELECT name FROM engine_process WHERE seen_at > now() - interval '10 seconds'")
            return name == "postgres" or any(each.endswith(f":{process.pid}") for (each,) in beating)
        except (httpx.TransportError, redis.ConnectionError, psycopg.OperationalError):
            return False

    def redis(self):
        return redis.Redis.from_url(self._variables["REDIS_URL"], socket_timeout=10)

    def count_events(self):
        """By kind. They show how hard the engine was pressed, and the judge does not use them."""
        return Counter(dict(self._query("SELECT kind, count(*) FROM audit_event GROUP BY kind")))

    def count_in_errands(self):
        """For each agent run, the replies that it committed and the leases that it lost."""
        counted = self._query("""
            SELECT key, count(*) FILTER (WHERE kind = 'effect.done' AND about = 'errand.model'),
                count(*) FILTER (WHERE kind = 'run.orphaned')
            FROM engine_run JOIN audit_event ON trail = engine_run.id WHERE workflow = 'errand' GROUP BY key
        """)
        return {key: Counted(*counts) for key, *counts in counted}

    def verify_history(self):
        """What is wrong with it, if anything."""
        result = self._site.run("audit", "verify")
        return [(result.stdout + result.stderr).strip()] if result.returncode else []

    def _query(self, sql):
        with psycopg.connect(self._variables["DATABASE_URL"], connect_timeout=5) as connection:
            return connection.execute(sql).fetchall()
