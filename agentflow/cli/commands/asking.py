"""`agentflow ask`: show a command to reviewers, wait, and run exactly that command. It needs only the API."""

import getpass
import logging
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from argparse import Namespace
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from agentflow.cli import remote
from agentflow.client import CallFailed, ClientError, Expired, InDoubt, NotApproved, carrying, gates
from agentflow.client.api import Api, Outcome
from agentflow.client.functions import finish
from agentflow.client.line import BlockingLine, Line
from agentflow.client.records import Approval, Obligation
from agentflow.workflow.errors import NotDone
from audit.text import revealed

REJECTED, EXPIRED, IN_DOUBT, NOT_ASKED, NOT_RUNNABLE, NOT_FOUND = 120, 121, 122, 125, 126, 127


def ask(options: Namespace) -> int:
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not words:
        return _say("Name the command after --, as in: agentflow ask --reviewers ops -- ./deploy.sh 1.4", NOT_ASKED)
    if (program := shutil.which(words[0])) is None:
        return _say(f"{words[0]} is not a program that can be run here. Nobody was asked.", NOT_FOUND)
    try:
        return finish(_ask(remote.line(BlockingLine), options, words, program))
    except Expired as error:
        return _say(error, EXPIRED)
    except NotApproved as error:
        return _say(error, REJECTED)
    except InDoubt as error:
        return _say(error, IN_DOUBT)
    except CallFailed as error:
        result = error.obligation and error.obligation.call and error.obligation.call.result
        return _say(error, result.get("exit_code") or 1 if isinstance(result, dict) else 1)
    except ClientError as error:
        return _say(error, NOT_ASKED)
    except NotDone as error:
        return _say(error, NOT_RUNNABLE)


async def _ask(line: Line, options: Namespace, words: list[str], program: str) -> int:
    arguments = {"command": shlex.join(words), "program": str(Path(program).absolute()), "directory": str(Path.cwd())}
    obligation = await Api(line).ask(
        options.title or f"Run {Path(words[0]).name} on {socket.gethostname()}",
        options.action,
        arguments,
        evidence=[{"block": "facts", "title": "Where", "values": {"Host": socket.gethostname(), "User": _user()}}],
        wording={"button": "Approve and run", "approved": "the command runs once, where it was asked."},
        key=options.key or gates.digest([options.action, arguments, socket.gethostname(), options.reviewers]),
        reusable_key=not options.key,
        **remote.terms(options),
    )
    obligation = await _wait(line, obligation)
    ending = await carrying.carry_out(line, obligation, _run, report_within=options.report_within, judge=_judge)
    if isinstance(ending, carrying.MadeEarlier):
        return _say(f"This command has run already, and was not run again. See {obligation.url}", 0)
    return 128 - ending.value if ending.value < 0 else ending.value


async def _wait(line: Line, obligation: Obligation) -> Obligation:
    """Ctrl-C takes the request back. Any other end leaves it, for the same command to find again."""
    if obligation.has_ended:
        return obligation
    try:
        _say(f"Waiting for {' or '.join(obligation.reviewers)}: {obligation.url}", 0)
        return await Api(line).wait(obligation)
    except KeyboardInterrupt:
        with suppress(ClientError):
            await Api(line.with_patience(timedelta(seconds=2))).withdraw(obligation)
            _say("The request is withdrawn.", 0)
        raise


async def _run(approval: Approval) -> int:
    """From the approved text, with no shell. It gets no input, which nobody has seen, and not the token."""
    approved = approval.arguments
    environment = {name: value for name, value in os.environ.items() if name != "AGENTFLOW_TOKEN"}
    try:
        process = subprocess.Popen(
            shlex.split(approved["command"]),
            executable=approved["program"],
            cwd=approved["directory"],
            stdin=subprocess.DEVNULL,
            env=environment | {"AGENTFLOW_EFFECT_KEY": approval.effect_key},
        )
    except OSError as error:
        raise NotDone(f"{approved['program']} could not be started: {error.strerror}.") from None
    # It is waited for, so that its end is reported. A terminal sends its Ctrl-C to both.
    before = {signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None)}
    for number in (signal.SIGTERM, signal.SIGHUP):
        before[number] = signal.signal(number, lambda received, _: process.send_signal(received))
    try:
        return process.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _judge(code: int) -> tuple[Outcome, Any, str]:
    if code < 0:
        return "unknown", None, f"The command was ended by signal {-code}."
    return ("failed", {"exit_code": code}, f"It exited with {code}.") if code else ("done", {"exit_code": 0}, "")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _say(text: object, status: int) -> int:
    print(revealed(str(text)), file=sys.stderr, flush=True)
    return status
