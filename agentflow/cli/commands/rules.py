"""The commands for rules: import, export and backtest."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from django.conf import settings
from django.urls import reverse

from agentflow.cli import reading
from agentflow.site.errors import SetupError
from approvals.errors import Refused
from approvals.rules import backtest, changes, files, known_actions, versions
from approvals.rules.document import Document
from audit.text import revealed


def import_rules(options: Namespace) -> None:
    before = versions.current().number
    policy, based_on = _read(options.file)
    try:
        waiting = changes.save(policy, based_on, None)
    except Refused as refusal:
        raise SetupError(f"Nothing was imported. {refusal}") from None
    _warn_about(policy)
    if waiting:
        print(
            f"The change applies once two admins have approved it: {settings.AGENTFLOW_URL}{waiting.get_absolute_url()}"
        )
    elif (now := versions.current().number) == before:
        print("The rules already say this, so nothing was changed.")
    else:
        print(f"Version {now} of the rules is in force. {changes.REACH}")


def export_rules(options: Namespace) -> None:
    current = versions.current()
    sys.stdout.buffer.write(files.write(current.document, current.number).encode())


def backtest_rules(options: Namespace) -> None:
    policy = _read(options.file)[0] if options.file else versions.current().document
    _warn_about(policy)
    report = backtest.run(policy)
    print(f"Requests judged: {report.judged:,}{', the latest' if report.is_cut_short else ''}")
    if report.unreadable:
        print(f"Requests that are erased or damaged: {report.unreadable:,}")
    if report.stopped:
        print(f"Waiting requests whose calls would be stopped: {report.stopped:,}")
    heads = list(backtest.ANSWERS.values())
    lines: list[tuple[str, list[Any]]] = [("Rules \\ people", heads), *report.table()]
    for label, cells in lines:
        print(f"{label:<26}" + "".join(f"{cell:>{len(head) + 2}}" for cell, head in zip(cells, heads, strict=True)))
    for name, count in report.matches.items():
        print(f"Matched by “{name}”: {count:,}")
    for each in [*report.differences, *report.errors]:
        page = reverse("obligation", args=[each.obligation])
        print(revealed(f"{settings.AGENTFLOW_URL}{page}  {each.title}: {each.detail}"))


def _warn_about(policy: Document) -> None:
    try:
        reading.load_workflows()
    except SetupError as error:
        # Broken code is no reason to hold up a rule, which may be meant to stop it.
        print(f"Warning: the names of actions were not checked. {error}", file=sys.stderr)
        return
    for pattern in known_actions.unmatched(policy):
        print(f"Warning: no known action matches {pattern}, so it guards nothing. Check the spelling.", file=sys.stderr)
    for warning in known_actions.misnamed_arguments(policy):
        print(f"Warning: {warning}", file=sys.stderr)


def _read(name: str) -> tuple[Document, int | None]:
    try:
        with Path(name).open("rb") as file:
            return files.read(files.decode(file.read(files.MAX_BYTES + 1)))
    except OSError as error:
        raise SetupError(f"{name} cannot be read: {error.strerror}.") from None
    except Refused as refusal:
        raise SetupError(f"{name}: {refusal}") from None
