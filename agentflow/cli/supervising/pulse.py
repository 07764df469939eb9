"""Telling a frozen process from a live one, by a byte that it writes to a pipe a few times a second.

It takes no database, network or disk, so an outage silences nobody. Nor does a machine that sleeps: silence counts
only while the supervisor itself is running.
"""

import os
import threading
import time
from contextlib import suppress

_BEAT_SECONDS = 0.25
_LONGEST_GAP_SECONDS = 0.5
_PIPE_BYTES = 65536


class Pulse:
    """The supervisor's end. It serves one process after another, each of which is handed `descriptor`."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._heard, self.descriptor = os.pipe()
        for end in (self._heard, self.descriptor):
            os.set_blocking(end, False)
        self.reset()

    def reset(self) -> None:
        """Nothing is expected before the first beat, so a start takes as long as it takes."""
        self._hear()
        self._silence: float | None = None
        self._looked_at = time.monotonic()

    def has_stopped(self) -> bool:
        earlier, self._looked_at = self._looked_at, time.monotonic()
        if self._hear():
            self._silence = 0
        elif self._silence is not None:
            self._silence += min(self._looked_at - earlier, _LONGEST_GAP_SECONDS)
        return self._silence is not None and self._silence > self.patience

    def close(self) -> None:
        os.close(self._heard)
        os.close(self.descriptor)

    def _hear(self) -> bool:
        try:
            return bool(os.read(self._heard, _PIPE_BYTES))
        except BlockingIOError:
            return False


def keep_beating(descriptor: int) -> None:
    """The supervised process's end."""
    os.set_inheritable(descriptor, False)

    def beat() -> None:
        while True:
            # The supervisor may be suspended, or dead.
            with suppress(BlockingIOError, BrokenPipeError):
                os.write(descriptor, b".")
            time.sleep(_BEAT_SECONDS)

    threading.Thread(target=beat, name="pulse", daemon=True).start()
