"""Hosts as network namespaces. Every link is inside one of them, so this machine's own network is never touched.

Each host has two links to the hub. `data` leads to PostgreSQL and Redis, and `outside` to the bank and the people.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

HUB = "hub"
HOSTS = ("web-1", "web-2", "worker-1", "worker-2", "scheduler-1", "scheduler-2")
PREFIX = "agentflow-trial-"

# Set aside for documentation, so that they are nobody's.
_SUBNETS = {"data": "192.0.2", "outside": "198.51.100"}
_KNOCK = """
import socket, sys
try:
    socket.create_connection((sys.argv[1], sys.argv[2]), timeout=1).close()
    print("open")
except TimeoutError:
    print("silent")
except OSError:
    print("refused")
"""


class Unavailable(Exception):
    """This machine, or this user, cannot make namespaces."""


def address(host, link):
    return f"{_SUBNETS[link]}.{_number(host)}"


@contextmanager
def built():
    if not shutil.which("ip"):
        raise Unavailable("The trial needs Linux and the `ip` command, from iproute2.")
    network = Network(PREFIX + secrets.token_hex(3))
    with ExitStack() as stack:
        try:
            for host in (HUB, *HOSTS):
                _ip("netns", "add", network.namespace(host))
                stack.callback(network.remove, host)
            network.wire()
        except subprocess.CalledProcessError as error:
            raise Unavailable(f"Network namespaces cannot be made, which takes root: {error.stderr.strip()}") from None
        yield network


class Network:
    def __init__(self, name):
        self.name = name

    def namespace(self, host):
        return f"{self.name}-{host}"

    def on(self, host, *command):
        return ["ip", "netns", "exec", self.namespace(host), *map(str, command)]

    def wire(self):
        for host in (HUB, *HOSTS):
            self._do(host, "link set dev lo up")
        for link in _SUBNETS:
            self._do(HUB, f"link add name {link} address {_mac(HUB, link)} type bridge", *_raise(HUB, link))
            for host in HOSTS:
                port, far_end = _port(host, link), f"name {link} address {_mac(host, link)}"
                self._do(
                    HUB,
                    f"link add name {port} type veth peer {far_end} netns {self.namespace(host)}",
                    f"link set dev {port} master {link} up",
                    _knowing(host, link),
                )
                self._do(host, *_raise(host, link), _knowing(HUB, link))

    def cut(self, host):
        """Its link stays up, and whatever is sent on it, either way, is lost without a word."""
        self._do(HUB, f"link set dev {_port(host, 'data')} nomaster")

    def mend(self, host):
        self._do(HUB, f"link set dev {_port(host, 'data')} master data")

    def packets_sent(self, host):
        """Towards PostgreSQL and Redis, by the kernel's count."""
        [link] = json.loads(_ip("-n", self.namespace(host), "-json", "-stats", "link", "show", "dev", "data"))
        return link["stats64"]["tx"]["packets"]

    def knock(self, host, url):
        """What a new connection from that host meets: "open", "silent" or "refused"."""
        command = self.on(host, sys.executable, "-S", "-c", _KNOCK, url.hostname, url.port)
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def remove(self, host):
        """With any process that is left in it, which only this trial can have started."""
        for pid in _ip("netns", "pids", self.namespace(host)).split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        _ip("netns", "delete", self.namespace(host))

    def _do(self, host, *commands):
        _ip("-n", self.namespace(host), "-batch", "-", given="\n".join(commands) + "\n")


def _raise(host, link):
    return f"address add {address(host, link)}/24 dev {link}", f"link set dev {link} up"


def _knowing(other, link):
    """For good. Otherwise ARP would fail during a cut, and tell the sender that the host is unreachable."""
    return f"neighbour add {address(other, link)} lladdr {_mac(other, link)} dev {link} nud permanent"


def _number(host):
    return (HUB, *HOSTS).index(host) + 1


def _port(host, link):
    return f"{link}{_number(host)}"


def _mac(host, link):
    return f"02:00:00:00:{list(_SUBNETS).index(link):02x}:{_number(host):02x}"


def _ip(*words, given=None):
    return subprocess.run(["ip", *words], input=given, capture_output=True, text=True, check=True).stdout
