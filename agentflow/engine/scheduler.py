"""The scheduler: small duties on a timer, none of which depends on the queue. Any number may run at once.

Each duty finds candidates without a lock, and each transition checks again under one.
"""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.lookups import In
from psycopg.errors import LockNotAvailable

from agentflow.engine import controls, doorbell, presence, recovery, signals
from agentflow.engine.calls import late_words
from agentflow.engine.costs import budgets
from agentflow.engine.models import Effect, Run, Stand
from agentflow.engine.obstacles import recalling, restores, stops, turns
from agentflow.engine.statuses import CONCLUDED, Status
from agentflow.engine.transition import changing
from agentflow.engine.worker import routines
from agentflow.memory import writing
from agentflow.memory.models import Entry
from approvals import obligations, reminders, staffing
from approvals.filling import uploads
from approvals.models import Obligation
from approvals.models import Status as ObligationStatus
from approvals.notifications.courier import Courier
from approvals.rules import totals
from audit import clock
from audit.clock import Now
from audit.database import rows
from audit.database.outages import DATABASE_LOST
from audit.seals.notary import Notary

logger = logging.getLogger(__name__)

T = TypeVar("T")
TICK_SECONDS = 0.25
LOCK_TIMEOUT = timedelta(seconds=0.25)
_BATCH = 200
# Workers find a backlog by themselves, and ringing for all of it would take the time that they need.
_RINGS = 10
_WATCH_SECONDS = 1.0
_LONGEST_BETWEEN_RINGS = timedelta(seconds=30)
_TIDY_SECONDS = 3600
_watch = staffing.Watch()


def _awaiting(link: str, model: Any, statuses: Sequence[str]) -> QuerySet[Run]:
    """Those that wait for a row which now has such a status. A join would be begun at that far larger table."""
    status = Subquery(model.objects.filter(id=OuterRef(link)).values("status"))
    return Run.objects.filter(In(status, statuses), **{f"{link}__isnull": False}).order_by(f"{link}_id")


class _Due:
    """What each duty is due for. These are only ever sliced, so they keep no rows."""

    to_expire = obligations.overdue()
    to_wake = Run.objects.filter(wake_at__lte=Now()).order_by("wake_at")
    to_unblock = _awaiting("blocked_by", Effect, CONCLUDED)
    to_fund = _awaiting("awaited_grant", Obligation, sorted({*ObligationStatus.values} - {ObligationStatus.PENDING}))
    to_release = Run.objects.filter(stopped_by__lifted_at__isnull=False).order_by("-is_urgent", "updated_at")
    to_call = Run.objects.exclude(limited_by="").filter(status=Status.WAITING).order_by("limited_by")
    to_cancel_below = Run.objects.filter(status=Status.CANCELLED, stand=Stand.CHILD)
    to_reap = Run.objects.filter(status=Status.RUNNING, lease_until__lte=Now())
    to_ring = Run.objects.filter(ring_at__lte=Now()).order_by("ring_at")
    to_escalate = reminders.due("escalate_at")
    to_remind = reminders.due("remind_at")
    to_purge = Entry.objects.all().expired().order_by("expires_at")


@functools.cache
def _look() -> Callable[[], bool]:
    return rows.any_of(each for each in vars(_Due).values() if isinstance(each, QuerySet))


def tick() -> None:
    """Every duty once, for whoever drives the engine by hand."""
    now = clock.now()
    do_what_is_due(now, reaping=True)
    _watch_staff(now)
    _tell_of_the_forgotten()


def do_what_is_due(now: datetime, *, reaping: bool) -> None:
    """Mostly nothing is, and seeing that takes one statement."""
    if not _look()():
        return
    for_each(_obligations(_Due.to_expire), obligations.expire)
    for_each(_ids(_Due.to_wake), signals.wake)
    for_each(_ids(_Due.to_unblock), _unblock)
    for_each(_ids(_Due.to_fund), budgets.wake)
    for_each(_ids(_Due.to_release), stops.release)
    for_each(turns.due(), turns.call)
    for_each(_ids(_Due.to_cancel_below), controls.cancel_children_of)
    if reaping:
        # As of `now`: a lease may have run out since only because the database was frozen.
        for_each(_ids(_Due.to_reap.filter(lease_until__lte=now)), recovery.reap)
    _ring_again(now)
    for_each(_obligations(_Due.to_escalate), reminders.escalate)
    for_each(_obligations(_Due.to_remind), reminders.remind)
    for_each(writing.batches(_Due.to_purge), writing.purge)


def _watch_staff(now: datetime) -> bool:
    """Whether it found work, so that there may be more."""
    misjudged = _watch.misjudged(now, _BATCH)
    for_each(misjudged, staffing.judge_again)
    return bool(misjudged)


def _tell_of_the_forgotten() -> None:
    for_each(list(recalling.written_off()[:_BATCH]), late_words.keep_forgotten)


def _watch_for_restores() -> None:
    restores.keep_watch()
    _tell_of_the_forgotten()


def _obligations(due: QuerySet[Obligation]) -> list[Obligation]:
    return list(due.only("owner_kind", "owner_id")[:_BATCH])


def tidy() -> bool:
    """Remove what is kept only for a while. Says whether that is finished."""
    now = clock.now()
    with _unless_locked():
        uploads.prune(now)
        return not totals.prune(now, _BATCH)
    return False


def _ids(runs: QuerySet[Run]) -> list[UUID]:
    return list(runs.values_list("id", flat=True)[:_BATCH])


def for_each(candidates: Iterable[T], duty: Callable[[T], object]) -> None:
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
    due = list(_Due.to_ring.values_list("id", "workflow", "is_urgent", "ring_at", "not_before", "updated_at")[:_RINGS])
    attended = presence.newest_versions(presence.live(presence.WORKER)) if due else {}
    for run_id, workflow, is_urgent, ring_at, not_before, updated_at in due:
        # A queue that no worker serves would only grow. One that starts finds the run by itself.
        if workflow in attended and not doorbell.ring(run_id, workflow, is_urgent):
            return
        # Ever more rarely, so that a long backlog is not buried in its own echoes.
        pause = min(max(now - (not_before or updated_at), doorbell.PATIENCE), _LONGEST_BETWEEN_RINGS)
        with _unless_locked():
            Run.objects.filter(id=run_id, ring_at=ring_at).update(ring_at=now + pause)


def serve(stop: threading.Event) -> None:
    with routines.repeating(_watch_for_restores, restores.WATCH_SECONDS):
        _serve(stop)


def _serve(stop: threading.Event) -> None:
    me = presence.Presence(presence.SCHEDULER)
    Courier(stop).start()
    Notary(stop).start()
    # While the database was away, live workers could not renew their leases. They get time to before any is reaped.
    grace = settings.AGENTFLOW_LEASE.total_seconds() / 2
    reap_from, beat_due, watch_due, connected = time.monotonic() + grace, 0.0, 0.0, True
    tidy_due = 0.0
    while not stop.is_set():
        try:
            asked_at = time.monotonic()
            now = clock.now()
            if time.monotonic() - asked_at > grace:
                # The database was frozen, or so briefly away that the pool waited for it and raised nothing.
                reap_from = time.monotonic() + grace
            if time.monotonic() >= beat_due:
                me.beat()
                presence.forget_the_silent()
                beat_due = time.monotonic() + presence.BEAT_SECONDS
            do_what_is_due(now, reaping=time.monotonic() >= reap_from)
            if time.monotonic() >= watch_due and not _watch_staff(now):
                watch_due = time.monotonic() + _WATCH_SECONDS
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
