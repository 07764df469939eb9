"""Whether anything that an operator or a restore has put in place could stand in the way of a call's start.

Mostly nothing does. So a worker that builds on the run in its memory assumes that, and its commit proves it.
"""

from datetime import timedelta
from typing import NamedTuple

from django.db import connection

from agentflow.engine.models import Effect
from agentflow.engine.obstacles import restores, testimony
from agentflow.engine.statements import Condition
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Transition

_WITHOUT_A_WITNESS = timedelta(seconds=5)


class Obstacles(NamedTuple):
    """Which are worth a closer look, as the SQL function `engine_obstacles` names them."""

    stop: bool = False
    limit: bool = False
    forgotten: bool = False


def obstacles(t: Transition, effect: Effect) -> Obstacles | None:
    """None if the run was put off. Raises `restores.Unchecked`."""
    recognised_by: list[object] = [None] * 4
    if not effect.read_only:
        marks = testimony.call_of(effect), testimony.place_of(t.run, effect.action), effect.once
        recognised_by = [restores.compared.incarnation, *marks]
    question = Condition("engine_obstacles(%s, %s, %s, %s, %s)", [effect.action, *recognised_by])
    if not t.is_locked:
        t.assumed["clearance"] = Condition(f"{question.sql} = '{{}}'", question.values)
        return Obstacles()
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {question.sql}", question.values)
        [found] = cursor.fetchone()
    if "incarnation" not in found:
        return Obstacles(**dict.fromkeys(found, True))
    if not t.has_compared:
        raise restores.Unchecked
    t.set_status(Status.READY, not_before=t.now + _WITHOUT_A_WITNESS)
    return None
