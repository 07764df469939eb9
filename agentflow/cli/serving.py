"""The commands that are one process each, and those that prepare for them."""

import os
import signal
import socket
import sys
import threading
from argparse import Namespace

from agentflow.site import bootstrap, environment
from agentflow.site.errors import SetupError

_WORKER_THREADS = 64


def check_workflows(options: Namespace) -> None:
    bootstrap.load_workflows()


def migrate(options: Namespace) -> None:
    bootstrap.connect(migrate=True)
    print("The database is up to date.")


def prepare(options: Namespace) -> None:
    bootstrap.connect(migrate=True)
    from django.contrib.auth import get_user_model

    from agentflow.engine import presence

    presence.forget_this_host()
    if not get_user_model().objects.exists() and not os.environ.get("AGENTFLOW_DEMO"):
        print("There is no account yet. Add one with: agentflow user add NAME --role admin operator", file=sys.stderr)


def web(options: Namespace) -> None:
    import uvicorn

    host = f"[{options.host}]" if ":" in options.host else options.host
    os.environ.setdefault("AGENTFLOW_URL", f"http://{host}:{options.port}")
    bootstrap.connect()
    from agentflow.engine import doorbell
    from agentflow.site import asgi

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            asgi.holding.listener.close()
            await super().shutdown(sockets)

    # The first message of a process is slow, and must not be a reviewer's.
    doorbell.ping()
    config = uvicorn.Config(
        asgi.application, lifespan="off", ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=3
    )
    Server(config).run([_listen(options.host, options.port)])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise SetupError(f"Cannot listen on {host}:{port} ({cause}): choose another with --host or --port.") from None
    # Inherited by each connection. Without it, a body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def worker(options: Namespace) -> None:
    threads = max(1, int(environment.positive_number("AGENTFLOW_WORKER_THREADS", _WORKER_THREADS)))
    bootstrap.connect()
    bootstrap.load_workflows()
    from agentflow.engine import worker

    worker.serve(threads)


def scheduler(options: Namespace) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    bootstrap.connect()
    from agentflow.engine import scheduler

    scheduler.serve(stop)
