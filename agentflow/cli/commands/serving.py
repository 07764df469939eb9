"""The commands that are one process each, and those that prepare for them."""

import gc
import importlib
import logging
import os
import signal
import socket
import sys
import threading
from argparse import Namespace
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

from agentflow.cli.supervising import ports, pulse, reloading
from agentflow.site import bootstrap, same_witness
from agentflow.site.configuration import checking, environment, variables
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError
from agentflow.telemetry import tracing
from agentflow.workflow.errors import DefinitionError

logger = logging.getLogger(__name__)

_EXIT_SECONDS = 2
_NOTED_SECONDS = 1
_WITH_UPKEEP = ("privacy", "figures", "schedules", "attention", "outside", "interfaces.callbacks")
_SHORTEST_PATIENCE = timedelta(seconds=5)


def check_workflows(options: Namespace) -> None:
    checking.refuse_problems(in_depth=True)
    known = set(sys.modules)
    try:
        bootstrap.load_workflows()
    finally:
        if options.list_folders:
            reloading.note_folders(known, Path(options.list_folders))


def migrate(options: Namespace) -> None:
    _configure()
    bootstrap.connect(migrate=True)
    from agentflow.privacy import upkeep

    upkeep.undo_a_restore()
    print("The database is up to date.")


def prepare(options: Namespace) -> None:
    _keep_to_the_witness()
    bootstrap.connect(migrate=True)
    from django.contrib.auth import get_user_model

    from agentflow.engine import presence
    from agentflow.privacy import upkeep

    upkeep.undo_a_restore()
    presence.forget_this_host()
    if not get_user_model().objects.exists() and not variables.flag("AGENTFLOW_DEMO"):
        print("There is no account yet. Add one with: agentflow user add NAME --role admin operator", file=sys.stderr)


def web(options: Namespace) -> int:
    os.environ["AGENTFLOW_URL"] = variables.read("AGENTFLOW_URL") or ports.url(options.host, options.port)
    _configure()
    _connect("web")
    from agentflow.engine import doorbell
    from agentflow.site.web.server import Server

    # The first message of a process is slow, and must not be a reviewer's.
    doorbell.ping()
    _settle(options)
    Server().run([ports.listen(options.host, options.port)])
    return _exit_soon(0)


def worker(options: Namespace) -> int:
    _configure(in_depth=True)
    _load_to_run()
    from agentflow.engine.worker import queues
    from agentflow.engine.worker.process import Worker

    try:
        queues.served()
    except DefinitionError as error:
        raise SetupError(str(error)) from None
    _settle(options)
    return _exit_soon(Worker(environment.worker_threads()).serve())


def advance_alone(options: Namespace) -> int:
    # It is part of a worker that is already running, and that goes on through an upgrade until it is replaced.
    _load_to_run(may_be_newer=True)
    from agentflow.engine.worker import isolation

    isolation.advance_alone(socket.socket(fileno=options.line))
    return _exit_soon(0)


def _load_to_run(*, may_be_newer: bool = False) -> None:
    _connect("worker", may_be_newer=may_be_newer)
    from agentflow.engine.calls import credentials
    from agentflow.workflow import redacting

    redacting.guard_output()
    credentials.watch_environment()
    bootstrap.load_workflows()


def _settle(options: Namespace) -> None:
    # What has been loaded stays to the end. Searching it for garbage would stop all threads for tens of ms.
    gc.freeze()
    if options.pulse is not None:
        pulse.keep_beating(options.pulse)


def _exit_soon(status: int) -> int:
    """Python waits for every thread as it exits, but those in the author's code may never end."""
    last_resort = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    last_resort.daemon = True
    last_resort.start()
    return status


def scheduler(options: Namespace) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    _configure()
    from django.urls import reverse

    from agentflow.accounts import changes
    from agentflow.engine import scheduler
    from agentflow.engine.worker import routines

    _connect("scheduler", lock_timeout=scheduler.LOCK_TIMEOUT)
    # Its messages and alerts hold addresses. Loading them takes a second, in which no deadline would be noticed.
    reverse("inbox")
    with routines.repeating(changes.record_noted, _NOTED_SECONDS), ExitStack() as upkeep:
        for part in _WITH_UPKEEP:
            upkeep.enter_context(importlib.import_module(f"agentflow.{part}.upkeep").running())
        _settle(options)
        scheduler.serve(stop)


def _configure(*, in_depth: bool = False) -> None:
    """Refuse every wrong setting at once, also one that only another kind of process reads."""
    is_supervised = variables.read(variables.SUPERVISED)
    checking.refuse_problems(in_depth=in_depth and not is_supervised)
    _keep_to_the_witness()
    bootstrap.check_redis()
    for doubt in [] if is_supervised else variables.misspellings():
        logger.warning(doubt)


def _keep_to_the_witness() -> None:
    bootstrap.configure()
    from django.conf import settings

    same_witness.require(Home.default(), settings.AUDIT_WITNESS)


def _connect(role: str, *, may_be_newer: bool = False, **limits: timedelta) -> None:
    bootstrap.configure()
    from django.conf import settings

    from agentflow.site.database import timeouts

    with environment.as_setup_error():
        tracing.start(role)
    # A process that freezes in a transaction would otherwise keep its runs locked, past any lease.
    patience = max(settings.AGENTFLOW_LEASE, _SHORTEST_PATIENCE)
    timeouts.limit(idle_in_transaction_session_timeout=patience, **limits)
    bootstrap.connect(may_be_newer=may_be_newer)
