"""The scheduler: small duties on a timer, none of which depends on the queue. Any number may run at once.

Each duty finds candidates without a lock, and each transition checks again under one.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import TypeVar
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from psycopg.errors import LockNotAvailable

from agentflow.engine import budgets, controls, doorbell, presence, recovery, signals
from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import CONCLUDED, Status
from agentflow.engine.transition import changing
from approvals import obligations, reminders, staffing
from approvals.filling import uploads
from approvals.notifications.courier import Courier
from approvals.rules import totals
from audit import clock
from audit.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

T = TypeVar("T")
TICK_SECONDS = 0.25
LOCK_TIMEOUT = timedelta(seconds=0.25)
_BATCH = 200
_LONGEST_BETWEEN_RINGS = timedelta(seconds=30)
_TIDY_SECONDS = 3600
_watch = staffing.Watch()


def tick(*, reaping: bool = True) -> None:
    now = clock.now()
    _each(obligations.overdue(now, _BATCH), obligations.expire)
    _each(_ids(Run.objects.filter(wake_at__lte=now).order_by("wake_at")), signals.wake)
    _each(_ids(Run.objects.filter(blocked_by__status__in=CONCLUDED)), _unblock)
    _each(_ids(Run.objects.filter(awaited_grant__settled_at__isnull=False)), budgets.wake)
    _each(_ids(Run.objects.filter(status=Status.CANCELLED, stand=Stand.CHILD)), controls.cancel_children_of)
    if reaping:
        _each(_ids(Run.objects.filter(status=Status.RUNNING, lease_until__lte=now)), recovery.reap)
    _ring_again(now)
    _each(reminders.due("escalate_at", now, _BATCH), reminders.escalate)
    _each(reminders.due("remind_at", now, _BATCH), reminders.remind)
    _each(_watch.misjudged(now, _BATCH), staffing.judge_again)


def tidy() -> bool:
    """Remove what is kept only for a while. Says whether that is finished."""
    now = clock.now()
    with _unless_locked():
        uploads.prune(now)
        return not totals.prune(now, _BATCH)
    return False


def _ids(runs: QuerySet[Run]) -> list[UUID]:
    return list(runs.values_list("id", flat=True)[:_BATCH])


def _each(candidates: Iterable[T], duty: Callable[[T], object]) -> None:
    for candidate in candidates:
        try:
            with _unless_locked():
                duty(candidate)
        except DATABASE_LOST:
            raise
        except Exception:
            # One damaged row must not hold up every deadline behind it.
            logger.exception("The scheduler could not %s %s.", duty.__name__, getattr(candidate, "id", candidate))


@contextmanager
def _unless_locked() -> Iterator[None]:
    """Whoever holds a row may be frozen, and must not hold up the rest. The row comes up again in the next tick."""
    try:
        yield
    except DATABASE_LOST as error:
        if not isinstance(error.__cause__, LockNotAvailable):
            raise


def _unblock(run_id: UUID) -> None:
    with changing(run_id) as t:
        if t.run.stand == Stand.ONCE:
            t.stand_at(Stand.CALL)
            t.append("effect.unblocked", about=t.effect().action, ref=t.effect().id)
        elif t.run.stand == Stand.EFFECT:
            t.enter(t.run.move["ways"]["then"])


def _ring_again(now: datetime) -> None:
    due = Run.objects.filter(ring_at__lte=now).order_by("ring_at")
    rows = due.values_list("id", "ring_at", "not_before", "updated_at")[:_BATCH]
    for run_id, ring_at, not_before, updated_at in rows:
        if not doorbell.ring(run_id):
            return
        # Ever more rarely, so that a long backlog is not buried in its own echoes.
        pause = min(max(now - (not_before or updated_at), doorbell.PATIENCE), _LONGEST_BETWEEN_RINGS)
        with _unless_locked():
            Run.objects.filter(id=run_id, ring_at=ring_at).update(ring_at=now + pause)


def serve(stop: threading.Event) -> None:
    me = presence.Presence(presence.SCHEDULER)
    Courier(stop).start()
    # While the database was away, live workers could not renew their leases. They get time to before any is reaped.
    grace = settings.AGENTFLOW_LEASE.total_seconds() / 2
    reap_from, beat_due, connected = time.monotonic() + grace, 0.0, True
    tidy_due = 0.0
    while not stop.is_set():
        try:
            asked_at = time.monotonic()
            clock.now()
            if time.monotonic() - asked_at > grace:
                # The database was frozen, or so briefly away that the pool waited for it and raised nothing.
                reap_from = time.monotonic() + grace
            if time.monotonic() >= beat_due:
                me.beat()
                presence.forget_the_silent()
                beat_due = time.monotonic() + presence.BEAT_SECONDS
            tick(reaping=time.monotonic() >= reap_from)
            if time.monotonic() >= tidy_due and tidy():
                tidy_due = time.monotonic() + _TIDY_SECONDS
            connected = True
        except DATABASE_LOST:
            if connected:
                logger.warning("The scheduler waits for the database to come back.")
            reap_from, connected = time.monotonic() + grace, False
        finally:
            connection.close()
        stop.wait(TICK_SECONDS)
    if connected:
        with suppress(*DATABASE_LOST):
            me.leave()
