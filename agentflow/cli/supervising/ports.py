"""Checking the port that a user asked for, and choosing ports for the processes behind it."""

import errno
import json
import os
import random
import socket

from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

LOOPBACK = "127.0.0.1"
_REMEMBERED = "ports.json"
# Below the range that systems lend to outgoing connections, one of which could take a port while its server restarts.
_CANDIDATES = range(20000, 32000)


def claim_port(home: Home, name: str, host: str, port: int) -> None:
    """Check that `name` can listen on this port, and keep `choose_port` from handing it out."""
    if not 0 < port < 65536:
        raise SetupError(f"There is no port {port}: choose one from 1 to 65535 with --port.")
    try:
        _try_listening(host, port)
    except (OSError, TypeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} is in use: stop what listens on it, or choose another with --port."
            ) from None
        cause = error.strerror if isinstance(error, OSError) else "not a host name"
        raise SetupError(f"Cannot listen on {host}, port {port} ({cause}): choose another host or port.") from None
    home.write(_REMEMBERED, json.dumps(_remembered(home) | {name: port}))


def choose_port(home: Home, name: str) -> int:
    """A free loopback port for `name`: the one it had last time, if that is free."""
    others = _remembered(home)
    last = [others.pop(name)] if name in others else []
    for port in last + random.sample(_CANDIDATES, 200):
        if port in others.values():
            continue
        try:
            _try_listening(LOOPBACK, port)
        except OSError:
            continue
        home.write(_REMEMBERED, json.dumps(others | {name: port}))
        return port
    raise SetupError(f"No port of {LOOPBACK} is free for {name}: check that the loopback interface is up.")


def url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_listening(port: int) -> bool:
    try:
        socket.create_connection((LOOPBACK, port), timeout=1).close()
    except OSError:
        return False
    return True


def _try_listening(host: str, port: int) -> None:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((host, port))
        probe.listen()


def _remembered(home: Home) -> dict[str, int]:
    try:
        return dict(json.loads((home.path / _REMEMBERED).read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise SetupError(f"Cannot listen on {host}:{port} ({cause}): choose another with --host or --port.") from None
    # Inherited by each connection. Without it, a body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
