"""The command `agentflow start`."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from django.db import connection

from agentflow.accounts.people import OWNER
from agentflow.agents.agent import Agent
from agentflow.cli import reading
from agentflow.engine import presence, starting
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.interfaces.representations import describe_run
from agentflow.site.errors import SetupError
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import File, field_for_a_file, file_fields
from audit.database.outages import DATABASE_LOST
from audit.text import revealed

_POLL_SECONDS = 0.05
_REMARK_AFTER_SECONDS = 5


def start(options: Namespace) -> int:
    """Exits with 1 if any file was refused or any run has failed, after doing all the others."""
    reading.load_workflows()
    try:
        workflow = starting.find_workflow(options.workflow)
    except InvalidInput as error:
        raise SetupError(error.problems["workflow"]) from None
    given = reading.read_json(options.input, "--input")
    if options.key and len(options.files) > 1:
        raise SetupError("--key names one run, so it cannot be used with several files.")
    try:
        labels = starting.read_labels(options.label)
    except InvalidInput as error:
        raise SetupError(f"--label: {error.problems['labels']}") from None

    started = _start_each(workflow, given, labels, options)
    went_well = True
    # All are started before any is waited for, so that they run side by side.
    for path, run in list(started) if options.wait else started:
        if isinstance(run, str):
            line: dict[str, Any] = {"id": None, "status": "refused", "error": {"cause": "refused", "message": run}}
        else:
            line = describe_run(_at_rest(run) if options.wait else run, with_state=True)
        _print(path, line, as_json=options.json)
        if isinstance(workflow, Agent) and line["status"] == Status.COMPLETED and not options.json:
            _print_output(line["state"]["output"])
        went_well = went_well and not line["error"]
    return 0 if went_well else 1


def _start_each(
    workflow: Workflow[Any], given: dict[str, Any], labels: dict[str, str], options: Namespace
) -> Iterator[tuple[str | None, Run | str]]:
    """Each file with its run, or with why it was refused."""

    def start_one(values: dict[str, Any]) -> Run:
        names = {"key": options.key, "requested_by": options.requested_by, "labels": labels}
        return starting.start(workflow, values, started_by=OWNER, **names)[0]

    if not options.files:
        try:
            yield None, start_one(given)
        except InvalidInput as error:
            raise SetupError(f"The input does not fit {workflow.name}: {error}") from None
        return
    if (field := field_for_a_file(workflow.state)) is None:
        count = len(file_fields(workflow.state))
        raise SetupError(f"{workflow.name} cannot be started from files: its state has {count} File fields.")
    for path in options.files:
        outcome: Run | str
        try:
            outcome = start_one({**given, field: File.from_path(path)})
        except InvalidInput as error:
            outcome = str(error)
        except OSError as error:
            outcome = f"The file cannot be read: {error.strerror}."
        except DATABASE_LOST:
            connection.close()
            outcome = "The database was lost, so this file may not have been started."
        yield path, outcome


def _at_rest(run: Run) -> Run:
    remark_at: float | None = time.monotonic() + _REMARK_AFTER_SECONDS
    while True:
        try:
            run = Run.objects.select_related("keyring").get(id=run.id)
            if run.status not in (Status.READY, Status.RUNNING):
                return run
            if remark_at and time.monotonic() > remark_at and (missing := presence.what_is_missing()):
                print("Still waiting.", *missing, file=sys.stderr)
                remark_at = None
        except DATABASE_LOST:
            connection.close()
        time.sleep(_POLL_SECONDS)


def _print(path: str | None, line: dict[str, Any], *, as_json: bool) -> None:
    source = f"{path}: " if path else ""
    if as_json:
        print(json.dumps({**line, "file": path} if path else line), flush=True)
    elif line["id"]:
        why = line["error"]["message"] if line["error"] else line["note"] or f"“{line['title']}”"
        words = [f"{source}{line['status']} at the step {line['step']}.", why, line["url"]]
        print(revealed(" ".join(filter(None, words))), flush=True)
        return
    if line["error"]:
        print(revealed(f"{source}{line['error']['message']}"), file=sys.stderr, flush=True)


def _print_output(output: object) -> None:
    """A model wrote it, so it must not be able to steer the terminal."""
    if output is not None:
        print(revealed(output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)), flush=True)
