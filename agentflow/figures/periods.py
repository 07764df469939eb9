"""Spans, which are the lengths of time that sums are kept for, and periods, which are made of whole spans."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

FINEST, HOUR, DAY, WEEK = timedelta(minutes=5), timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
KEPT_FOR = {FINEST: 2 * DAY, HOUR: 35 * DAY, 6 * HOUR: 100 * DAY, DAY: None, WEEK: None}
"""Each span, finest first, and how far back it is offered."""
ORIGIN = datetime(2001, 1, 1, tzinfo=UTC)
"""A Monday."""
_MOST_BARS = 62


def start_of(moment: datetime, span: timedelta) -> datetime:
    return ORIGIN + (moment - ORIGIN) // span * span


def is_kept(span: timedelta, moment: datetime, now: datetime) -> bool:
    kept_for = KEPT_FOR[span]
    return kept_for is None or moment >= start_of(now - kept_for, span)


@dataclass(frozen=True)
class Period:
    since: datetime
    until: datetime
    """The first moment that is not in it."""
    span: timedelta

    @classmethod
    def around(cls, since: datetime, until: datetime, now: datetime) -> "Period":
        """In the finest spans that fit a chart, widened to whole ones."""
        span = _span_for(since, until, now)
        return cls(start_of(since, span), start_of(until - timedelta.resolution, span) + span, span)

    @classmethod
    def last(cls, length: timedelta, now: datetime) -> "Period":
        """It ends with the span that is under way."""
        span = _span_for(now - length, now, now)
        until = start_of(now, span) + span
        return cls(until + (-length // span) * span, until, span)

    @property
    def starts(self) -> list[datetime]:
        return [self.since + index * self.span for index in range((self.until - self.since) // self.span)]

    def bar(self, start: datetime) -> "Period":
        return Period(start, start + self.span, self.span)


def _span_for(since: datetime, until: datetime, now: datetime) -> timedelta:
    return next((each for each in KEPT_FOR if until - since <= _MOST_BARS * each and is_kept(each, since, now)), WEEK)
