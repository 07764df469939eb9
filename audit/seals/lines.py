"""Files of JSON lines that are only appended to, and that a power cut may leave with half a line."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

_APPENDING = os.O_RDWR | os.O_APPEND | os.O_CREAT
_BLOCK = 64 * 1024


def append(file: Path, line: Mapping[str, Any], *, sync: bool = True) -> None:
    """With `sync`, it is on the disk when this returns."""
    written = json.dumps(line, separators=(",", ":")).encode() + b"\n"
    try:
        descriptor = os.open(file, _APPENDING, 0o666)
    except FileNotFoundError:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(file, _APPENDING, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        size = os.fstat(descriptor).st_size
        if size and os.pread(descriptor, 1, size - 1) != b"\n":
            written = b"\n" + written
        while written:
            written = written[os.write(descriptor, written) :]
        if sync:
            # Before the wait for the disk, so that many writers share it.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
    for new in () if size else (file.parent, file.parent.parent):
        with suppress(PermissionError):
            folder = os.open(new, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def read(file: Path) -> Iterator[dict[str, Any]]:
    """Its whole lines. A file that does not exist has none."""
    with suppress(FileNotFoundError), file.open("rb") as stream:
        yield from _whole(stream)


def read_backwards(file: Path) -> Iterator[dict[str, Any]]:
    """The same from the end, reading no more than is asked for."""
    with suppress(FileNotFoundError), file.open("rb") as stream:
        end, rest = os.fstat(stream.fileno()).st_size, b""
        while end:
            # Longer blocks for a long line, such as the zeros that a power cut leaves, or each would copy it again.
            start = max(0, end - max(_BLOCK, len(rest)))
            rest, *later = (os.pread(stream.fileno(), end - start, start) + rest).split(b"\n")
            yield from _whole(reversed(later))
            end = start
        yield from _whole([rest])


def _whole(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for written in lines:
        try:
            line = json.loads(written)
        except (ValueError, RecursionError):
            continue
        if isinstance(line, dict):
            yield line
