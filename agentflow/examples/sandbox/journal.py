"""An append-only file of JSON Lines that survives kill -9."""

import fcntl
import os
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from .records import Record

R = TypeVar("R", bound=Record)


class UnusableJournal(Exception):
    """The file is damaged, or another process has it."""


class Journal(Generic[R]):
    """Not safe across threads: each service appends under its own lock."""

    def __init__(self, path: Path, record_type: type[R]) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UnusableJournal(f"Another sandbox is using {path.parent}.") from error
        _sync_folder(path.parent)

        content = path.read_bytes()
        # A line without its newline was never acknowledged. Cut it off, or the next line would be glued to it.
        self._size = content.rfind(b"\n") + 1
        os.ftruncate(self._file, self._size)
        self.records: list[R] = []
        for number, line in enumerate(content[: self._size].splitlines(), start=1):
            try:
                self.records.append(record_type.model_validate_json(line))
            except ValidationError as error:
                raise UnusableJournal(f"Line {number} of {path} is damaged. Mend it or move the file away.") from error

    def append(self, record: R) -> None:
        """Returns only once the record is on disk."""
        line = record.model_dump_json().encode() + b"\n"
        try:
            if os.write(self._file, line) < len(line):
                raise OSError("The disk is full.")
            os.fsync(self._file)
        except OSError:
            os.ftruncate(self._file, self._size)
            raise
        self._size += len(line)
        self.records.append(record)


def _sync_folder(folder: Path) -> None:
    """A new file's name is on disk only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
