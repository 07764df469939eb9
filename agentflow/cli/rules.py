"""The commands for rules: import, export and backtest."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from django.conf import settings

from agentflow.site.errors import SetupError
from approvals.errors import Refused
from approvals.rules import backtest, changes, files, versions
from approvals.rules.document import Document
from audit.text import revealed


def import_rules(options: Namespace) -> None:
    before = versions.current().number
    try:
        waiting = changes.save(*_read(options.file), None)
    except Refused as refusal:
        raise SetupError(f"Nothing was imported. {refusal}") from None
    if waiting:
        print(f"The change applies once two admins have approved it: {waiting.get_absolute_url()}")
    elif (now := versions.current().number) == before:
        print("The rules already say this, so nothing was changed.")
    else:
        print(f"Version {now} of the rules is in force.")


def export_rules(options: Namespace) -> None:
    current = versions.current()
    sys.stdout.buffer.write(files.write(current.document, current.number).encode())


def backtest_rules(options: Namespace) -> None:
    report = backtest.run(_read(options.file)[0] if options.file else versions.current().document)
    print(f"Requests judged: {report.judged:,}{', the latest' if report.is_cut_short else ''}")
    if report.unreadable:
        print(f"Requests that could not be read: {report.unreadable:,}")
    heads = list(backtest.ANSWERS.values())
    lines: list[tuple[str, list[Any]]] = [("Rules \\ people", heads), *report.table()]
    for label, cells in lines:
        print(f"{label:<26}" + "".join(f"{cell:>{len(head) + 2}}" for cell, head in zip(cells, heads, strict=True)))
    for name, count in report.matches.items():
        print(f"Matched by “{name}”: {count:,}")
    for each in [*report.differences, *report.errors]:
        print(revealed(f"{settings.AGENTFLOW_URL}/inbox/{each.obligation}/  {each.title}: {each.detail}"))


def _read(name: str) -> tuple[Document, int | None]:
    try:
        with Path(name).open("rb") as file:
            return files.read(files.decode(file.read(files.MAX_BYTES + 1)))
    except OSError as error:
        raise SetupError(f"{name} cannot be read: {error.strerror}.") from None
    except Refused as refusal:
        raise SetupError(f"{name}: {refusal}") from None
