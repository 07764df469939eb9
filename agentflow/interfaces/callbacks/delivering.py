"""A callback's life: due, claimed under a lease, attempted under no lock, and then up to date or put off."""

import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import connection, transaction
from django.db.models import F, QuerySet

from agentflow.accounts.models import Account
from agentflow.interfaces.callbacks import allowing
from agentflow.interfaces.callbacks.models import Callback
from approvals.models import Obligation
from approvals.notifications import webhooks, wording
from approvals.notifications.deliveries import BACKOFF, LEASE
from audit import clock, codec, wire
from audit.clock import Now
from audit.database.outages import DATABASE_LOST

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class News:
    stands_for: str
    """Nothing is sent if this is what was told last."""
    body: bytes
    headers: dict[str, str]
    seen: int | None = None
    look_again: timedelta | None = None
    """If it can change with no event of the run's own."""


OfRun = Callable[[Callback], News]


def notice_changes() -> None:
    """By comparing, so that a run's commits pay nothing for being watched."""
    behind = Callback.objects.filter(due_at=None, seen__isnull=False, run__seq__gt=F("seen"))
    Callback.objects.filter(id__in=behind.values("id")[:1000], due_at=None).update(due_at=Now())


def due() -> QuerySet[Callback]:
    return Callback.objects.filter(due_at__lte=Now()).order_by("due_at")


@transaction.atomic
def claim() -> Callback | None:
    if callback := due().select_for_update(skip_locked=True, no_key=True).first():
        callback.lease, callback.due_at, callback.attempts = uuid.uuid4(), clock.now() + LEASE, callback.attempts + 1
        callback.save(update_fields=["lease", "due_at", "attempts"])
    return callback


def deliver(callback: Callback, of_run: OfRun) -> None:
    subject, own = callback.subject, Callback.objects.filter(id=callback.id, lease=callback.lease)
    if subject.keyring.is_erased or not Account.objects.filter(username=subject.started_by, is_active=True).exists():
        own.delete()
        return
    try:
        news = _of_obligation(callback, subject) if isinstance(subject, Obligation) else of_run(callback)
        if news.stands_for != callback.told:
            _send(callback.target["url"], news)
    except wire.Undelivered as failure:
        own.update(lease=None, **_after(callback, failure))
    except DATABASE_LOST:
        raise
    except Exception as error:
        logger.exception("Callback %s could not be made.", callback.id)
        own.update(lease=None, **_after(callback, wire.Undelivered(f"It raised {type(error).__name__}.")))
    else:
        due_at = news.look_again and clock.now() + news.look_again
        own.update(lease=None, told=news.stands_for, seen=news.seen, due_at=due_at, attempts=0, error="")


def _after(callback: Callback, failure: wire.Undelivered) -> dict[str, Any]:
    if failure.is_final or callback.attempts > len(BACKOFF):
        return {"due_at": None, "seen": None, "error": str(failure)}
    pause = max(BACKOFF[callback.attempts - 1], failure.pause or timedelta())
    return {"due_at": clock.now() + pause, "error": str(failure)}


def _send(url: str, news: News) -> None:
    if (entry := allowing.entry_for(url)) is None:
        raise wire.Undelivered(f"{allowing.NOT_ALLOWED}.")
    # A server that hangs must not keep one of the pool's connections.
    connection.close()
    wire.post(url, news.body, news.headers, may_reach=partial(allowing.may_reach, entry))


def _of_obligation(callback: Callback, obligation: Obligation) -> News:
    """It holds no arguments: they are given only by redeeming."""
    data = {"id": obligation.id, "status": obligation.status, "url": wording.link_to(obligation.get_absolute_url())}
    body = wire.encode(codec.plain({"type": "obligation.settled", "timestamp": obligation.settled_at, "data": data}))
    return News(obligation.status, body, webhooks.signature(callback.target["secret"], callback.id, body))
