"""The commands `agentflow audit verify`, `checkpoint` and `export`."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import Error
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from agentflow.accounts.people import OWNER
from agentflow.site.errors import SetupError, cause_of
from audit import journals, sentences, verdicts, verification
from audit.encryption.cipher import Unreadable
from audit.exporting import Export
from audit.seals import checkpoints, sealing, tree, witness, witnessing
from audit.seals.checkpoints import BadCheckpoint, Checkpoint
from audit.seals.tree import BrokenSeal, Tree
from audit.text import from_saved, revealed
from audit.verification import Fault, Tally

_LONGEST_CHECKPOINT = 1024 * 1024
"""A signed note may bear 16 signatures or more, of nearly 5 kB each."""
_SECONDS_BETWEEN_LINES = 5
_FLAGS = {"actor": "person", "kind": "event"}


def verify(options: Namespace) -> int:
    held = [_read_checkpoint(Path(file)) for file in options.checkpoint]
    try:
        with _progress() as on_progress, _explaining_the_witness():
            tally = verification.verify(on_progress, held=held)
    except Fault as fault:
        print(f"The history is not whole. {revealed(str(fault))}")
        _record(fault)
        return 1
    print(f"The history is whole: {tally.events:,} events in {tally.trails:,} trails.")
    if tally.erased_trails:
        print(f"Erased trails, checked without their payloads: {tally.erased_trails:,}.")
    print(f"Sealed: {tally.sealed:,}. Known to the witness: {tally.witnessed:,}.")
    for folder in witnessing.lost():
        print(f"An admin has accepted a restore that lost events. Their seals are in {folder}.")
    for each in held:
        print(f"It has grown from the checkpoint of {each.size:,} events.")
    if tally.events and not tally.witnessed and not held:
        print(f"There is no witness in {witness.folder()}, so events that were removed with their seals go unnoticed.")
    _record(tally)
    return 0


def checkpoint(options: Namespace) -> None:
    try:
        with _explaining_the_witness():
            sealing.seal()
        note = Tree.latest().checkpoint
    except BrokenSeal as error:
        raise SetupError(f"{error} Run `agentflow audit verify`.") from None
    if not note:
        raise SetupError("There is no checkpoint, since nothing has happened yet.")
    sys.stdout.buffer.write(note.encode())


def key(options: Namespace) -> None:
    print(tree.key())


def export(options: Namespace) -> None:
    form = Export({name: getattr(options, _FLAGS.get(name, name)) for name in Export.base_fields})
    if not form.is_valid():
        raise SetupError("\n".join(_mistake(form, name) for name in form.errors))
    sys.stdout.buffer.writelines(form.begin(journals.INSTALLATION, OWNER))
    if form.is_empty:
        print("Nothing matches, so the export has no rows. Names must be whole.", file=sys.stderr)


def _mistake(form: Export, name: str) -> str:
    said = " ".join(map(str, form.errors[name]))
    if name == "outcome":
        said += f" Choose from {', '.join(value for value, _ in form.fields[name].widget.choices if value)}."
    elif name == "kind" and form.has_error(name, "invalid_choice"):
        families = ", ".join(sorted({kind.partition(".")[0] for kind in sentences.labels()}))
        said += f" Give a kind, such as decision.approve, or one of {families}."
    return f"--{_FLAGS.get(name, name)}: {said}"


def _read_checkpoint(file: Path) -> Checkpoint:
    try:
        with file.open("rb") as stream:
            return checkpoints.read(from_saved(stream.read(_LONGEST_CHECKPOINT)) or "", tree.key())
    except OSError as error:
        raise SetupError(f"{file} cannot be read: {error.strerror}.") from None
    except BadCheckpoint as error:
        raise SetupError(f"{file} cannot be used. {revealed(str(error))}") from None


def _record(found: Tally | Fault) -> None:
    """The verdict stands on a read-only copy too, and where the journal itself is what was damaged."""
    try:
        verdicts.record(found, OWNER)
    except (Error, Unreadable) as error:
        print(f"This verdict could not be recorded: {cause_of(error)}.", file=sys.stderr)


@contextmanager
def _explaining_the_witness() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"The witness in {witness.folder()} cannot be used: {error.strerror}.") from None


@contextmanager
def _progress() -> Iterator[verification.Progress]:
    """A bar on a terminal, and elsewhere a line every few seconds."""
    console, due = Console(stderr=True), time.monotonic() + _SECONDS_BETWEEN_LINES
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Verifying")

        def show(doing: str, done: int, total: int) -> None:
            nonlocal due
            if console.is_terminal:
                bar.update(task, description=doing, completed=done, total=total)
            elif time.monotonic() >= due:
                due = time.monotonic() + _SECONDS_BETWEEN_LINES
                print(f"{doing}: {done:,} of {total:,} events", file=sys.stderr)

        yield show
