"""What each worker is in the middle of, as empty files, so that a fault can be aimed at work in flight."""

import os
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

VARIABLE = "CHAOS_MARKS"


class Mark(NamedTuple):
    pid: int
    doing: str
    reference: str


@contextmanager
def marked(doing, reference):
    path = Path(os.environ[VARIABLE], f"{os.getpid()},{doing},{reference},{threading.get_ident()}")
    path.touch()
    try:
        yield
    finally:
        path.unlink()


def marks_of(pids):
    """A killed worker leaves its marks behind, so say which are alive."""
    fields = [path.name.split(",") for path in Path(os.environ[VARIABLE]).iterdir()]
    return sorted(Mark(int(pid), doing, reference) for pid, doing, reference, _ in fields if int(pid) in pids)
