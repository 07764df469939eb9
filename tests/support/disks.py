"""A real filesystem that is small enough to fill."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def small_disk(folder, megabytes):
    """The path to it, or None where this user may not mount. It lives in a private namespace, so nothing is left."""
    if not shutil.which("unshare"):
        yield None
        return
    folder.mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m,mode=700 small "$0" && echo mounted && exec cat'
    command = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        yield Path(f"/proc/{holder.pid}/root{folder}") if holder.stdout.readline() else None


@contextmanager
def filled(disk):
    """Gives a function that takes up whatever room has come free since."""
    ballast = disk / "ballast"

    def fill():
        with ballast.open("ab", buffering=0) as stream, pytest.raises(OSError, match="No space left"):
            write_for_ever(stream)

    def write_for_ever(stream):
        while True:
            stream.write(bytes(1 << 20))

    try:
        fill()
        yield fill
    finally:
        ballast.unlink()
