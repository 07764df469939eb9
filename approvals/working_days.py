"""Deadlines that count only working days."""

from datetime import datetime, timedelta

_SATURDAY = 5


def after(moment: datetime, days: int) -> datetime:
    """The same time of day, that many working days later."""
    while days:
        moment += timedelta(days=1)
        days -= moment.weekday() < _SATURDAY
    return moment
