"""Deadlines that count only working days, by the installation's week, zone and holidays."""

import functools
from collections.abc import Container
from datetime import UTC, date, datetime, time, timedelta

from django.conf import settings

_DAY = timedelta(days=1)


def after(moment: datetime, days: int) -> datetime:
    """The same time on the wall clock, that many working days later. From a day off, the end of the last of them."""
    local = moment.astimezone(settings.AGENTFLOW_WORKING_ZONE)
    day = local.date()
    for _ in range(days):
        day += _DAY
        while not _is_worked(day):
            day += _DAY
    # Otherwise a request of Saturday morning would fall due before one of Friday night.
    day, at = (day, local.time()) if _is_worked(local.date()) else (day + _DAY, time())
    return datetime.combine(day, at, local.tzinfo).astimezone(UTC)


def _is_worked(day: date) -> bool:
    return day.weekday() in settings.AGENTFLOW_WORKING_WEEK and not any(
        day == each if isinstance(each, date) else day in _public_holidays(each, day.year)
        for each in settings.AGENTFLOW_HOLIDAYS
    )


@functools.cache
def _public_holidays(place: str, year: int) -> Container[date]:
    # Imported late: it is large, and most installations name no country.
    import holidays

    country, _, region = place.partition("-")
    return frozenset(holidays.country_holidays(country, subdiv=region or None, years=year))
