"""Going through any number of events, of any size, in bounded memory and with no cursor held open."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

from django.db.models import QuerySet
from django.db.models.functions import Length

from audit.models import Event

_MOST_EVENTS = 200
_ENOUGH_BYTES = 8 * 1024 * 1024


def pages(events: QuerySet[Event], by: Literal["id", "seq"]) -> Iterator[list[Event]]:
    in_order = later = events.order_by(by)
    while sizes := list(later.values_list(by, Length("payload"))[:_MOST_EVENTS]):
        before = accumulate((size for _, size in sizes), initial=0)
        taken = [place for (place, _), total in zip(sizes, before, strict=False) if total < _ENOUGH_BYTES]
        yield list(in_order.filter(**{f"{by}__in": taken}))
        if len(taken) == len(sizes) < _MOST_EVENTS:
            return
        later = in_order.filter(**{f"{by}__gt": taken[-1]})
