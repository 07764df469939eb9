"""Files of JSON lines that are only appended to, and that a power cut may leave with half a line."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


def append(file: Path, line: Mapping[str, Any]) -> None:
    """It is on the disk when this returns."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with file.open("a+b") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        size = os.fstat(stream.fileno()).st_size
        is_torn = size and os.pread(stream.fileno(), 1, size - 1) != b"\n"
        stream.write((b"\n" if is_torn else b"") + json.dumps(line, separators=(",", ":")).encode() + b"\n")
        stream.flush()
        os.fsync(stream.fileno())
    if not size:
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def read(file: Path) -> Iterator[dict[str, Any]]:
    """Its whole lines. A file that does not exist has none."""
    with suppress(FileNotFoundError), file.open("rb") as stream:
        for written in stream:
            try:
                line = json.loads(written)
            except ValueError:
                continue
            if isinstance(line, dict):
                yield line
