"""The embedded Redis. It stores nothing on disk: losing every message loses no work."""

import socket
from itertools import chain
from pathlib import Path

from agentflow.cli.servers.programs import Need, installed
from agentflow.cli.supervising import ports
from agentflow.cli.supervising.child import Program, Tier
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

PACKAGE = "redis-server"
MAJOR = 8
_CONFIG = "redis.conf"
_START_SECONDS = 30


def need(home: Home) -> Need:
    return Need(
        title="Redis",
        variable="REDIS_URL",
        package=PACKAGE,
        major=MAJOR,
        program="redis-server",
        find_installed=lambda: next(chain(installed("redis-server"), installed("valkey-server")), None),
        has_run_before=(home.path / _CONFIG).exists(),
    )


def start(supervisor: Supervisor, server: Path) -> str:
    """Start Redis, and return its URL once it answers."""
    home, log = supervisor.home, supervisor.log("redis")
    port = ports.choose_port(home, "redis")
    password = home.secret("redis.password").rstrip("=")
    home.write(_CONFIG, f'bind {ports.LOOPBACK}\nport {port}\nrequirepass {password}\nsave ""\nappendonly no\n')
    supervisor.start_service(
        Program(
            "redis",
            [str(server), _CONFIG],
            environment={"LC_ALL": "C"},
            tier=Tier.SERVER,
            stdout=log,
            stderr=log,
            popen_options={"cwd": home.path},
        )
    )
    if not supervisor.wait_until(lambda: _accepts(port, password), timeout=_START_SECONDS):
        raise SetupError(f"Redis did not answer within {_START_SECONDS} seconds: see {log}.")
    return f"redis://:{password}@{ports.LOOPBACK}:{port}/0"


def _accepts(port: int, password: str) -> bool:
    try:
        with socket.create_connection((ports.LOOPBACK, port), timeout=1) as connection:
            connection.sendall(f"AUTH {password}\r\n".encode())
            return connection.recv(16).startswith(b"+OK")
    except OSError:
        return False
