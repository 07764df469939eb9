"""Where a backup goes, and giving it that name only once it is whole and on the disk."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from agentflow.cli.arguments import values
from agentflow.cli.commands.backups.archive import MAGIC
from agentflow.site.configuration.home import sync_folder
from agentflow.site.errors import SetupError


def destination(written: str) -> Path:
    """In a folder, a name with the time. Only an earlier backup or an empty file is ever replaced."""
    if written == "-":
        raise SetupError("A backup cannot go to standard output, where half of one could be left: name a file.")
    file = Path(os.path.realpath(values.path(written)))
    with _explaining_failure(file):
        if file.is_dir():
            return file / f"agentflow-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.backup"
        if written.endswith(os.sep) or not file.parent.is_dir():
            raise SetupError(f"There is no folder {file if written.endswith(os.sep) else file.parent}: make it first.")
        if file.exists() and not (file.is_file() and _may_be_replaced(file)):
            raise SetupError(f"{file} exists, and is not a backup: choose another name.")
    return file


def _may_be_replaced(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(MAGIC)) in (MAGIC, b"")


@contextmanager
def writing(file: Path) -> Iterator[BinaryIO]:
    with _explaining_failure(file):
        descriptor, name = tempfile.mkstemp(prefix=".agentflow-", suffix=".partial", dir=file.parent)
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as stream:
                yield stream
                stream.flush()
                os.fsync(descriptor)
            draft.replace(file)
            sync_folder(file.parent)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _explaining_failure(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"{file} cannot be written: {error.strerror}. No backup was made.") from None
