"""Sums in memory: adding to them, and adding them to those that are stored."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection

from agentflow.figures import periods
from agentflow.figures.models import ALL, EVER, TIMES

MOST_SLOWEST = 10

_STORE = f"""
INSERT INTO figures_sum AS old (span, measure, part, start, workflow, amounts, slowest, lowest, highest)
SELECT span, measure, part, start, workflow, amounts, slowest, lowest, highest
FROM jsonb_populate_recordset(NULL::figures_sum, %s::jsonb)
ON CONFLICT (span, measure, part, start, workflow) DO UPDATE SET
    amounts = old.amounts || (
        SELECT jsonb_object_agg(key, value::numeric + coalesce((old.amounts -> key)::numeric, 0))
        FROM jsonb_each(excluded.amounts)
    ),
    slowest = (
        SELECT coalesce(jsonb_agg(value), '[]') FROM (
            SELECT value FROM jsonb_array_elements(old.slowest || excluded.slowest)
            ORDER BY value -> 0 DESC LIMIT {MOST_SLOWEST}
        ) AS longest
    ),
    lowest = least(old.lowest, excluded.lowest),
    highest = greatest(old.highest, excluded.highest)
"""


class Place(NamedTuple):
    measure: str
    part: str
    start: datetime
    workflow: str


@dataclass
class Addition:
    """What is to be added to one sum."""

    amounts: Counter[str] = field(default_factory=Counter)
    slowest: list[list[Any]] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)

    def add(self, amounts: Mapping[str, int], slowest: Iterable[list[Any]] = (), ids: Iterable[int] = ()) -> None:
        self.amounts.update(amounts)
        self.ids += ids
        if slowest:
            self.slowest = sorted([*self.slowest, *slowest], reverse=True)[:MOST_SLOWEST]


Additions = defaultdict[Place, Addition]
"""By the start of the finest span that is still kept for their time."""


def store(additions: Additions, now: datetime) -> None:
    """To each sum that an addition is within. The caller holds the lock on `Progress`."""
    wider: defaultdict[tuple[int, Place], Addition] = defaultdict(Addition)
    for place, each in additions.items():
        wider[EVER, place._replace(part="", start=periods.ORIGIN)].add(each.amounts)
        for within in _sums_around(place, now):
            wider[within].add(each.amounts, each.slowest, each.ids)
    rows = [
        place._asdict()
        | {"span": seconds, "start": place.start.isoformat(), "amounts": each.amounts, "slowest": each.slowest}
        | {"lowest": min(each.ids, default=None), "highest": max(each.ids, default=None)}
        for (seconds, place), each in wider.items()
    ]
    if rows:
        with connection.cursor() as cursor:
            cursor.execute(_STORE, [json.dumps(rows)])


def _sums_around(place: Place, now: datetime) -> list[tuple[int, Place]]:
    return [
        (int(span.total_seconds()), Place(place.measure, part, periods.start_of(place.start, span), workflow))
        for span in periods.KEPT_FOR
        if periods.is_kept(span, place.start, now)
        for part in {place.part, ""}
        for workflow in ((place.workflow, ALL) if place.measure in TIMES else (place.workflow,))
    ]
