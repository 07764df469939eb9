"""Files of JSON lines that are only appended to, and that a power cut may leave with half a line."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

_BLOCK = 64 * 1024


def append(file: Path, line: Mapping[str, Any], *, sync: bool = True) -> None:
    """With `sync`, it is on the disk when this returns."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with file.open("a+b") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        size = os.fstat(stream.fileno()).st_size
        is_torn = size and os.pread(stream.fileno(), 1, size - 1) != b"\n"
        stream.write((b"\n" if is_torn else b"") + json.dumps(line, separators=(",", ":")).encode() + b"\n")
        stream.flush()
        # Before the wait for the disk, so that many writers share it.
        fcntl.flock(stream, fcntl.LOCK_UN)
        if sync:
            os.fsync(stream.fileno())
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
            start = max(0, end - _BLOCK)
            rest, *later = (os.pread(stream.fileno(), end - start, start) + rest).split(b"\n")
            yield from _whole(reversed(later))
            end = start
        yield from _whole([rest])


def _whole(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for written in lines:
        try:
            line = json.loads(written)
        except ValueError:
            continue
        if isinstance(line, dict):
            yield line
