"""Turning lines into alerts: one when a line has lasted, and one when it has stayed away. Any number may do so."""

import uuid
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.urls import reverse

from agentflow.attention import lines
from agentflow.attention.line import OPERATE, Kind, Line
from agentflow.attention.models import Alert, Watch
from approvals.notifications import alerts, wording
from audit import clock
from audit.clock import Now

BETWEEN_ROUNDS = timedelta(seconds=5)
RAISED_AFTER = timedelta(seconds=30)
ROUTINE_RAISED_AFTER = timedelta(minutes=15)
CLEARED_AFTER = timedelta(minutes=1)
_LONGEST_GAP = timedelta(minutes=1)


def watch() -> None:
    """One round, unless some process has just had one."""
    is_time = Q(began_at=None) | Q(began_at__lte=Now() - BETWEEN_ROUNDS) | Q(began_at__gt=Now() + _LONGEST_GAP)
    if Watch.objects.filter(is_time).update(began_at=Now()):
        # Under no lock, since it takes a while.
        judge(lines.look(list(Alert.objects.values_list("key", flat=True))))
    else:
        Watch.objects.bulk_create([Watch(id=1)], ignore_conflicts=True)


@transaction.atomic
def judge(look: lines.Look) -> None:
    """An alert turns in the commit that posts its messages, so that none is lost or posted twice."""
    watch = Watch.objects.select_for_update().get(id=1)
    if watch.ended_at and look.now <= watch.ended_at <= clock.now():
        return  # A later look has been judged meanwhile.
    if watch.ended_at and abs(look.now - watch.ended_at) > _LONGEST_GAP:
        # Nobody was watching, so nothing is known to have lasted.
        Alert.objects.update(turning_since=None)
    present, known = {line.key: line for line in look.lines}, Alert.objects.in_bulk()
    for key in dict.fromkeys([*present, *known]):
        _follow(known.get(key) or Alert(key=key), present.get(key), look.now)
    watch.ended_at = look.now
    watch.save(update_fields=["ended_at"])


def _follow(alert: Alert, line: Line | None, now: datetime) -> None:
    if line is None and not alert.is_raised:
        alert.delete()
    elif line and alert.is_raised:
        if alert.turning_since:
            alert.turning_since = None
            alert.save()
    elif alert.turning_since is None:
        alert.turning_since = now
        alert.save()
    elif line is None:
        if now - alert.turning_since >= CLEARED_AFTER:
            alerts.post_cleared(alert.deliveries, alert.words)
            alert.delete()
    elif now - alert.turning_since >= (ROUTINE_RAISED_AFTER if line.is_routine else RAISED_AFTER):
        alert.words = _words(line, line.since or alert.turning_since)
        alert.is_raised, alert.turning_since = True, None
        alert.deliveries = alerts.post_raised(alert.words, _for_admins(line))
        alert.save()


def _words(line: Line, since: datetime) -> dict[str, Any]:
    lapse = f" The first approval lapses at {line.lapses_at:%Y-%m-%d %H:%M %Z}." if line.lapses_at else ""
    return {
        "id": str(uuid.uuid4()),
        "key": line.key,
        "kind": line.kind.value,
        "count": line.count,
        "headline": line.headline,
        "cause": line.cause + lapse,
        "remedy": line.remedy,
        "since": since.isoformat(),
        "url": wording.link_to(reverse("dashboard")),
    }


def _for_admins(line: Line) -> str:
    """An admin may not be able to open the dashboard, so they are led to where they act."""
    if not (line.takes_admin or line.kind == Kind.STOPPED):
        return ""
    return wording.link_to(next(link.address for link in line.links if link.permission != OPERATE))
