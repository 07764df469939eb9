"""The line of runs that wait for an action's limit. Those that a person has just let go on are at its head.

A run that is called from the line keeps `limited_by` until it starts its call, and so keeps its place from newcomers.
"""

from datetime import datetime, timedelta
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet

from agentflow.engine.models import Effect, Run, Stand, StoredLimit
from agentflow.engine.obstacles import limits
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Transition, changing
from agentflow.workflow.actions import Action
from audit import clock

_PLACE_KEPT_FOR = timedelta(seconds=30)
_CALLED_AT_A_TIME = 200

_IN_FLIGHT = """
    SELECT count(*) FROM engine_run AS run JOIN engine_effect AS effect ON effect.id = (run.move ->> 'effect')::uuid
    WHERE run.status = 'running' AND effect.in_flight AND effect.action = %s
"""


def waiting(action: str) -> QuerySet[Run]:
    line = Run.objects.exclude(limited_by="").filter(limited_by=action, status=Status.WAITING)
    return line.order_by("-is_urgent", "updated_at")


def in_flight(action: str) -> int:
    with connection.cursor() as cursor:
        cursor.execute(_IN_FLIGHT, [action])
        count: int = cursor.fetchone()[0]
    return count


def take(t: Transition, effect: Effect, action: Action) -> bool:
    """Whether the attempt may start now. If not, the run has joined the line."""
    t.need_lock()
    run, line = t.run, waiting(action.name)
    was_called = run.limited_by == action.name
    if not was_called and (line.filter(is_urgent=True) if run.is_urgent else line).exists():
        # Without the limit's lock, for which a batch would otherwise keep those at the head waiting.
        row = StoredLimit.objects.get(kind="action", name=action.name)
    else:
        row = limits.lock("action", action.name, action.limit)
        # The wait for that lock must not make this start look earlier than it is.
        now = clock.now()
        if _room(row, now) > (0 if was_called else _called(action.name, now)):
            limits.note_passage(row, now)
            run.limited_by, effect.was_limited = "", True
            return True
    t.stand_at(Stand.LIMIT)
    run.limited_by = action.name
    t.append("effect.limited", about=action.name, ref=effect.id, data={"limit": str(limits.in_force(row))})
    return False


def due(action: str | None = None) -> list[UUID]:
    """The runs for which there is room. This takes no lock: `take` has the last word."""
    rows = StoredLimit.objects.filter(kind="action")
    found: list[UUID] = []
    for row in rows.filter(name=action) if action else rows:
        if waiting(row.name).exists():
            now = clock.now()
            room = min(max(_room(row, now) - _called(row.name, now), 0), _CALLED_AT_A_TIME)
            found += waiting(row.name).values_list("id", flat=True)[:room]
    return found


def call(run_id: UUID) -> None:
    with changing(run_id) as t:
        if t.run.stand == Stand.LIMIT:
            action = t.run.limited_by
            t.stand_at(Stand.CALL)
            t.run.limited_by = action
            t.append("effect.called", about=action, ref=t.effect().id)


def _room(row: StoredLimit, now: datetime) -> int:
    most, room = limits.in_force(row).concurrency, limits.room_in_rate(row, now)
    return min(room, most - in_flight(row.name)) if most else room


def _called(action: str, now: datetime) -> int:
    on_their_way = Run.objects.exclude(limited_by="").filter(status__in=[Status.READY, Status.RUNNING])
    return on_their_way.filter(limited_by=action, updated_at__gt=now - _PLACE_KEPT_FOR).count()
