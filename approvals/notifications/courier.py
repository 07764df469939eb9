"""Hands out deliveries, beside the scheduler. Each busy channel has a thread, so none waits for another."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import connection

from approvals.notifications import channels, deliveries, outbox
from approvals.notifications.models import Contact, Delivery, Medium, Notice, State
from audit.clock import Now
from audit.database import rows
from audit.database.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5
_TIDY_SECONDS = 600


class Courier:
    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self.busy: dict[UUID, threading.Thread] = {}
        self._tidy_at = time.monotonic() + _TIDY_SECONDS
        self._must_set_up = settings.AGENTFLOW_DEMO
        self._is_any_due = rows.any_of(
            [
                Notice.objects.all(),
                Contact.objects.filter(digest_at__lte=Now()),
                Delivery.objects.filter(state=State.PENDING, due_at__lte=Now()),
            ]
        )

    def start(self) -> None:
        threading.Thread(target=self._serve, name="courier", daemon=True).start()

    def hand_out(self) -> None:
        through = list(channels.switched_on())
        if settings.AGENTFLOW_DEMO and all(each.medium != Medium.DEMO for each in through):
            channels.provide_for_the_demo()
            through = list(channels.switched_on())
        if time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + _TIDY_SECONDS
            outbox.forget_the_old()
        if not through:
            return
        outbox.address_notices(through)
        outbox.address_digests(through)
        self._start_draining(only_alerts=False)

    def hand_out_alerts(self) -> None:
        """For a process that is no scheduler, and speaks only because none does."""
        self._start_draining(only_alerts=True)

    def _start_draining(self, *, only_alerts: bool) -> None:
        self.busy = {channel: thread for channel, thread in self.busy.items() if thread.is_alive()}
        due = deliveries.due(only_alerts=only_alerts)
        for channel in set(due.values_list("channel", flat=True).distinct()) - self.busy.keys():
            drain = partial(self._drain, channel, only_alerts)
            self.busy[channel] = threading.Thread(target=_survive, args=[drain], daemon=True)
            self.busy[channel].start()

    def hand_out_if_due(self) -> None:
        """Most rounds find nothing, which takes one statement."""
        if self._must_set_up or time.monotonic() >= self._tidy_at or self._is_any_due():
            self.hand_out()
            self._must_set_up = False

    def _serve(self) -> None:
        while not self._stop.wait(_ROUND_SECONDS):
            _survive(self.hand_out_if_due)

    def _drain(self, channel_id: UUID, only_alerts: bool) -> None:
        while not self._stop.is_set() and deliveries.deliver_next(channel_id, only_alerts=only_alerts):
            pass


def _survive(duty: Callable[[], None]) -> None:
    """Whatever is left undone is still a row, and comes up again."""
    try:
        duty()
    except DATABASE_LOST:
        pass
    except Exception:
        logger.exception("Messages could not be handed out.")
    finally:
        connection.close()
