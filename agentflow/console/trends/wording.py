"""How figures read: their names, and numbers rounded to what is known of them."""

from datetime import UTC, datetime, timedelta

from django.utils import timezone

from agentflow.figures import counted, periods
from approvals.models import Status, in_words

NOTHING = "–"
HAPPENINGS = {
    "started": "Started",
    "completed": "Completed",
    "failed": "Failed",
    "cancelled": "Cancelled",
    "step_retried": "Steps retried",
    "call_retried": "Calls retried",
    "run_retried": "Failed runs retried",
    "recovered": "Recoveries",
}
TIMINGS = {"step": "Step time", "call": "Call time", "lag": "Queue lag"}
OUTCOMES = {name: "Edited" if name == "edited" else Status(name).shown for name in counted.OUTCOMES}
AGES = {
    "1h": "Under 1 h",
    "4h": "1 to 4 h",
    "1d": "4 to 24 h",
    "3d": "1 to 3 d",
    "7d": "3 to 7 d",
    "older": "Over 7 d",
}
UNITS = (("d", 86_400.0), ("h", 3_600.0), ("min", 60.0), ("s", 1.0), ("ms", 0.001))


def count(number: float) -> str:
    return f"{number:,.0f}"


def brief(number: float) -> str:
    """For an axis."""
    size, letter = next((each for each in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if number >= each[0]), (1, ""))
    return f"{number / size:g}{letter}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    for unit, size in UNITS:
        if (number := seconds / size) >= 1:
            return f"{number:,.{number < 10:d}f}".removesuffix(".0") + f" {unit}"
    return "under 1 ms"


def share(part: int, whole: int) -> str:
    """It never rounds to none or to all."""
    if not whole:
        return NOTHING
    percent = 100 * part / whole
    return f"{min(max(percent, 0.1), 99.9) if 0 < part < whole else percent:.1f}".removesuffix(".0") + "%"


def groups(joined: str) -> str:
    return ", ".join(in_words([name]) for name in joined.split("\n"))


def bar(start: datetime, span: timedelta) -> str:
    """Days and weeks are those of UTC, and anything shorter is named in the reader's zone."""
    if span >= periods.DAY:
        day = start.astimezone(UTC)
        return f"Week of {day.day} {day:%b %Y}" if span == periods.WEEK else f"{day:%a} {day.day} {day:%b}"
    moment = timezone.localtime(start)
    return f"{moment.day} {moment:%b, %H:%M}"


def tick(start: datetime, span: timedelta) -> str:
    moment = start.astimezone(UTC) if span >= periods.DAY else timezone.localtime(start)
    return f"{moment:%H:%M}" if span <= periods.HOUR else f"{moment.day} {moment:%b}"


def span(length: timedelta) -> str:
    return {periods.HOUR: "an hour", periods.DAY: "a day in UTC", periods.WEEK: "a week in UTC"}.get(
        length
    ) or duration(length.total_seconds())
