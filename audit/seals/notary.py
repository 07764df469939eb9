"""Beside the scheduler: seals each second, and posts the latest checkpoint to the witness's webhook."""

import logging
import threading
from collections.abc import Callable

from django.conf import settings
from django.db import connection

from audit import wire
from audit.database.outages import DATABASE_LOST
from audit.models import Sealer
from audit.seals import sealing, witness
from audit.seals.tree import BrokenSeal, Tree

logger = logging.getLogger(__name__)

_SEAL_SECONDS = 1.0
_POST_SECONDS = 5.0


class Notary:
    """Each duty has a thread, so that neither a slow disk nor a slow server holds up a deadline."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._posted = ""
        self._troubles: dict[str, str] = {}

    def start(self) -> None:
        for duty, seconds in ((self.seal, _SEAL_SECONDS), (self.post, _POST_SECONDS)):
            threading.Thread(target=self._repeat, args=[duty, seconds], name="notary", daemon=True).start()

    def seal(self) -> None:
        trouble = ""
        try:
            while sealing.seal_some() and not self._stop.is_set():
                pass
        except BrokenSeal as error:
            trouble = f"Sealing has stopped. {error}"
        except OSError as error:
            trouble = f"The witness in {witness.folder()} cannot be used: {error.strerror}."
        self._report("trouble", trouble)

    def post(self) -> None:
        trouble = ""
        try:
            if settings.AUDIT_WITNESS_URL and (note := Tree.latest().checkpoint) != self._posted:
                wire.post(settings.AUDIT_WITNESS_URL, note.encode(), {"Content-Type": "text/plain; charset=utf-8"})
                self._posted = note
        except (BrokenSeal, wire.Undelivered) as error:
            trouble = f"The witness's webhook lacks the latest checkpoint. {error}"
        self._report("webhook_trouble", trouble)

    def _report(self, column: str, trouble: str) -> None:
        """Once, in the log and for the page."""
        if self._troubles.get(column) != trouble:
            Sealer.objects.update_or_create(id=1, defaults={column: trouble})
            self._troubles[column] = trouble
            if trouble:
                logger.error("%s", trouble)

    def _repeat(self, duty: Callable[[], None], seconds: float) -> None:
        while not self._stop.wait(seconds):
            try:
                duty()
            except DATABASE_LOST:
                pass  # Or another scheduler holds the lock, and is doing the work.
            except Exception:
                logger.exception("The scheduler could not %s a checkpoint.", duty.__name__)
            finally:
                connection.close()
