"""The system under test, as seen from the hub: the servers and the bank there, and one process on each host."""

import os
import secrets
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import httpx
import psycopg

from agentflow.cli.servers import embedded_servers, postgres
from agentflow.cli.supervising import ports
from agentflow.examples.sandbox import client as bank
from agentflow.examples.sandbox.server import Sandbox
from agentflow.site.configuration.home import Home
from agentflow.testing.installation import forget_other_installations
from tests.chaos import bills, marks, sabotage
from tests.chaos.plan import BANK_DELAY_SECONDS, LEASE_SECONDS
from tests.cluster.network import HOSTS, HUB, address
from tests.support.installation import AGENTFLOW, UNLIMITED
from tests.support.waiting import until

PUBLIC_NAME = "agentflow.test"
WEBS = {host: f"http://{address(host, 'outside')}:8000" for host in HOSTS if host.startswith("web")}

_REPOSITORY = Path(__file__).resolve().parents[2]
_START_SECONDS = 120
_ACCOUNTS = {
    "sample-operator": ("--role", "operator"),
    "sample-reviewer-1": ("--role", "reviewer", "--group", "finance"),
    "sample-reviewer-2": ("--role", "reviewer", "--group", "finance"),
}


def prepare(folder):
    """Outside the hub, since the servers' programs may have to be downloaded. It takes over the environment."""
    forget_other_installations()
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]
    home = Home(folder / HUB)
    with embedded_servers(home), (home.path / "postgres" / "pg_hba.conf").open("a") as access:
        access.write("host all all samenet scram-sha-256\n")


@contextmanager
def running(folder, network, sabotaged):
    (folder / "marks").mkdir()
    with ExitStack() as stack:
        # They listen on the link itself, so that PostgreSQL meets a lost client as it would in production.
        with (
            mock.patch.object(ports, "LOOPBACK", address(HUB, "data")),
            mock.patch.dict(postgres._SETTINGS, listen_addresses=address(HUB, "data")),
        ):
            servers = stack.enter_context(embedded_servers(Home(folder / HUB)))
        os.environ |= UNLIMITED | {
            "PYTHONPATH": str(_REPOSITORY),
            "DATABASE_URL": servers.database_url,
            "REDIS_URL": servers.redis_url,
            "AGENTFLOW_HOME": str(folder / HUB),
            "AGENTFLOW_URL": f"http://{PUBLIC_NAME}",
            "AGENTFLOW_WITNESS": str(folder / "witness"),
            "AGENTFLOW_WORKFLOWS": "tests.chaos.workflow",
            "AGENTFLOW_LEASE_SECONDS": str(LEASE_SECONDS),
            "AGENTFLOW_LOG_FORMAT": "json",
            "AGENTFLOW_SANDBOX_KEY": secrets.token_urlsafe(),
            marks.VARIABLE: str(folder / "marks"),
            bills.VARIABLE: str(folder / "bills.txt"),
            sabotage.VARIABLE: sabotaged or "",
        }
        stack.enter_context(_bank_without_keys(folder / "bank"))
        system = System(folder, network)
        stack.callback(system.kill_all)
        system.install()
        yield system


class _Bank(Sandbox):
    def server_bind(self):
        self.server_address = address(HUB, "outside"), 0
        super().server_bind()


@contextmanager
def _bank_without_keys(folder):
    with _Bank(0, folder, os.environ["AGENTFLOW_SANDBOX_KEY"], honours_keys=False) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["AGENTFLOW_SANDBOX_URL"] = f"http://{address(HUB, 'outside')}:{server.port}"
        bank.set_delay(BANK_DELAY_SECONDS)
        try:
            yield
        finally:
            server.shutdown()


class System:
    """Nothing starts a process again but the rolling restart, so one that a fault ends is noticed."""

    def __init__(self, folder, network):
        self.network, self.processes = network, {}
        self._folder = folder
        self.servers = [urlsplit(os.environ[name]) for name in ("DATABASE_URL", "REDIS_URL")]

    def install(self):
        _command("migrate")
        os.environ["AGENTFLOW_MASTER_KEY"] = (self._folder / HUB / "master.key").read_text().strip()
        for host in HOSTS:
            self.start(host)
        with ThreadPoolExecutor() as pool:
            self.tokens = list(pool.map(_add_account, _ACCOUNTS))
        for host in HOSTS:
            self.wait_for(host)

    def start(self, host):
        role = host.partition("-")[0]
        options = ["--host", address(host, "outside"), "--port", "8000"] if role == "web" else []
        with (self._folder / f"{host}.log").open("a") as log:
            self.processes[host] = subprocess.Popen(
                self.network.on(host, AGENTFLOW, role, *options),
                env=os.environ | {"AGENTFLOW_HOME": str(self._folder / host)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_for(self, host):
        process = self.processes[host]
        until(lambda: process.poll() is not None or self.is_serving(host), f"{host} to serve", _START_SECONDS)
        assert process.poll() is None, f"{host} ended with {process.returncode}: see {host}.log."

    def kill_all(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def is_serving(self, host):
        if host not in WEBS:
            return self.seconds_silent(host) < 3
        try:
            return httpx.get(f"{WEBS[host]}/readyz", headers={"Host": PUBLIC_NAME}, trust_env=False).is_success
        except httpx.TransportError:
            return False

    def seconds_silent(self, host):
        """Since its last heartbeat. A worker's counts only if it hears Redis too."""
        beats = self.query(
            "SELECT extract(epoch FROM now() - seen_at) FROM engine_process "
            "WHERE name LIKE %s AND (hearing OR role = 'scheduler')",
            f"%:{self.processes[host].pid}",
        )
        return float(beats[0][0]) if beats else float("inf")

    def count_namespaces(self):
        return len({Path(f"/proc/{process.pid}/ns/net").readlink() for process in self.processes.values()})

    def count_events(self):
        return Counter(dict(self.query("SELECT kind, count(*) FROM audit_event GROUP BY kind")))

    def verify_history(self):
        result = subprocess.run([AGENTFLOW, "audit", "verify"], capture_output=True, text=True)
        return [(result.stdout + result.stderr).strip()] if result.returncode else []

    def connect(self):
        return psycopg.connect(os.environ["DATABASE_URL"], connect_timeout=10)

    def query(self, sql, *values):
        with self.connect() as connection:
            return connection.execute(sql, values).fetchall()


def _add_account(name):
    _command("user", "add", name, *_ACCOUNTS[name])
    return _command("token", "add", name)


def _command(*words):
    result = subprocess.run([AGENTFLOW, *words], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
