"""A whole agentflow, run as its users run it: real processes, in a home of its own."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil

from agentflow.cli.supervising.processes import read_processes
from agentflow.examples.pay_invoice.sample_xml import Item, Sample, Supplier, as_ubl
from agentflow.site.configuration.home import Home
from tests.support.waiting import until

AGENTFLOW = str(Path(sys.executable).with_name("agentflow"))
SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
# Tests ask again and again from one address, so on a quick machine they could meet the limit by chance.
UNLIMITED = {"AGENTFLOW_REQUESTS_PER_MINUTE": "999999"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def sample_invoice(number, supplier="Sample Test Supplier"):
    """An invoice for EUR 119.00."""
    seller = Supplier(supplier, "test", "DE", "EUR", 19, "DE89 3704 0044 0532 0130 00")
    return as_ubl(Sample(seller, number, 0, [Item("Desk", 2, "50.00")]), datetime.now(UTC).date())


class Installation:
    def __init__(self, folder, program=AGENTFLOW, **variables):
        self.folder, self.program = Path(folder), program
        self.home, self.port = Home(self.folder / "home"), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {**os.environ, **UNLIMITED, "AGENTFLOW_HOME": str(self.home.path), **variables}
        self._log = self.folder / "output.txt"
        self._clients, self._others = [], []
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.end_others()
        if self.process and self.process.poll() is None:
            self.stop()
        print(self.output)

    @property
    def output(self):
        return self._log.read_text() if self._log.exists() else ""

    def launch(self, *words):
        """Run `up` or `demo` until it says that it is ready."""
        self._log.write_text("")
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [self.program, *words, "--port", str(self.port)],
                cwd=self.folder,
                env=self.environment,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(lambda: "Ctrl-C" in self.output or self.process.poll() is not None, "agentflow to start", 180)
        assert self.process.poll() is None, self.output
        return self

    def launch_other(self, *words, **variables):
        """One more process beside those of `up`, such as a second worker. Nothing restarts it."""
        with self._log.open("a") as log:
            options = {"cwd": self.folder, "env": self.environment | variables, "stdout": log, "stderr": log}
            self._others.append(subprocess.Popen([self.program, *words], stdin=subprocess.DEVNULL, **options))
        return self._others[-1]

    def end_others(self):
        while self._others:
            with self._others.pop() as other:
                other.kill()

    def pid(self, name):
        return until(lambda: read_processes(self.home).get(name), name)

    def stop(self, number=signal.SIGTERM):
        """Gives the processes that are left."""
        started = self.processes()
        os.killpg(self.process.pid, number)
        self.process.wait(60)
        return [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]

    def processes(self):
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def kill(self, name, number=signal.SIGKILL):
        """Kill one part, and wait for the supervisor to start it again."""
        pid = self.pid(name)
        os.kill(pid, number)
        until(lambda: read_processes(self.home).get(name, pid) != pid, f"a new {name}")

    def kill_everything(self):
        for each in self.processes():
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.wait(10)

    def run(self, *words, stdin="", seconds=180):
        command = [self.program, *map(str, words)]
        options = {"cwd": self.folder, "env": self.environment, "capture_output": True, "text": True}
        return subprocess.run(command, input=stdin, timeout=seconds, **options)

    def start_runs(self, *words):
        return [json.loads(line) for line in self.run("start", *words, "--wait", "--json").stdout.splitlines()]

    def write_invoice(self, number, **options):
        path = self.folder / f"invoice-{len(list(self.folder.glob('invoice-*')))}.xml"
        path.write_bytes(sample_invoice(number, **options))
        return path

    def password_of(self, name):
        return re.search(rf"{name} .* password +(\S+)", self.output)[1]

    def api(self, name, *role_and_groups):
        """A client for an account, which is added first if its roles are given."""
        if role_and_groups:
            assert self.run("user", "add", name, *role_and_groups).returncode == 0
        return self.api_with(self.run("token", "add", name).stdout.strip())

    def api_with(self, token):
        return self._client(f"{self.url}/api/v1", token)

    def bank(self):
        variables = self.home.running()
        return self._client(variables["AGENTFLOW_SANDBOX_URL"], variables["AGENTFLOW_SANDBOX_KEY"])

    def _client(self, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        self._clients.append(httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False))
        return self._clients[-1]


def approve(reviewer, obligation):
    decision = {"decision": "approve", "digest": obligation["digest"]}
    return reviewer.post(f"/obligations/{obligation['id']}/decisions", json=decision)


def pending(reviewer, run=None):
    filters = {"status": "pending", "limit": 1000, **({"run": run["id"]} if run else {})}
    return reviewer.get("/obligations", params=filters).json()["items"]
