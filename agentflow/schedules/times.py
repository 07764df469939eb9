"""The moments that a cron expression names in a time zone. All that come out of here are in UTC."""

import functools
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from agentflow.workflow.errors import InvalidInput
from audit.text import for_column

MOST_COUNTED = 1000
_LONGEST = 200
_ANY_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
_EXAMPLE = "Write the minute, hour, day of the month, month and day of the week, as in 30 9 * * mon-fri"
_SHORTHANDS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Times:
    cron: str
    zone: str

    @classmethod
    def read(cls, cron: str, zone: str) -> Self:
        """As a person types them. Raises InvalidInput."""
        times = cls(_read_cron(cron), _read_zone(zone))
        if next(times.after(_ANY_MOMENT), None) is None:
            raise InvalidInput({"cron": "No day is ever like this"})
        return times

    @property
    def in_words(self) -> str:
        return f"{CronSim(self.cron, _ANY_MOMENT).explain()}, {self.zone.replace('_', ' ')} time"

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.zone))

    def written(self, moment: datetime) -> str:
        local = self.local(moment)
        return f"{local:%a} {local.day} {local:%b %Y, %H:%M %Z}"

    def after(self, moment: datetime) -> Iterator[datetime]:
        last = moment
        for local in CronSim(self.cron, self.local(moment)):
            # Asked during an hour that repeats, cronsim offers times of its first pass, which are over.
            if (found := local.astimezone(UTC)) > last:
                yield (last := found)

    def includes(self, moment: datetime) -> bool:
        return next(self.after(moment - timedelta(seconds=1)), None) == moment.astimezone(UTC)

    def since(self, first: datetime, now: datetime) -> tuple[datetime, int]:
        """The latest moment that has come, and how many before it have, from `first` on. Counts to MOST_COUNTED."""
        counted = [first, *islice(self._between(first, now), MOST_COUNTED)]
        if len(counted) <= MOST_COUNTED:
            return counted[-1], len(counted) - 1
        # Too many to walk through, so look ever further back from now.
        span = timedelta(hours=1)
        while not (latest := deque(self._between(now - span, now), maxlen=1)):
            span *= 4
        return latest[0], MOST_COUNTED

    def _between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        return takewhile(lambda moment: moment <= end, self.after(start))


@functools.cache
def zones() -> list[str]:
    """Only those named for a place: "EST" would ignore summer time, and "Etc/GMT+1" is an hour behind."""
    places = (name for name in available_timezones() if "/" in name and not name.startswith(("Etc/", "SystemV/")))
    return ["UTC", *sorted(places)]


def _read_cron(typed: str) -> str:
    fields = re.sub(r"\s*,\s*", ",", typed.strip().strip("'\"").lower().replace("–", "-")).replace("?", "*").split()
    if len(fields) == 1:
        fields = _SHORTHANDS.get(fields[0].removeprefix("@"), fields[0]).split()
    if len(fields) != 5:
        raise InvalidInput({"cron": f"This needs five fields, and has {len(fields)}. {_EXAMPLE}"})
    if len(cron := " ".join(fields)) > _LONGEST:
        raise InvalidInput({"cron": f"This can have up to {_LONGEST} characters"})
    try:
        CronSim(cron, _ANY_MOMENT).explain()
    except CronSimError as error:
        field = str(error).removeprefix("Bad ").replace("-of-", " of the ")
        raise InvalidInput({"cron": f"The {field} is not one that there can be. {_EXAMPLE}"}) from None
    except (ValueError, LookupError, TypeError, AssertionError):
        # How cronsim meets some mixtures, such as a step after `mon#2`.
        raise InvalidInput({"cron": f"This cannot be read. {_EXAMPLE}"}) from None
    return cron


def _read_zone(typed: str) -> str:
    wanted = "_".join(typed.split()).casefold()
    if wanted in ("gmt", "z", "etc/utc", "etc/gmt"):
        return "UTC"
    whole = [name for name in zones() if name.casefold() == wanted]
    by_city = [name for name in zones() if name.casefold().endswith(f"/{wanted}") and not name.startswith("US/")]
    if len(found := whole or by_city) != 1:
        like = " or ".join(found) or "Europe/Berlin, America/New_York or UTC"
        raise InvalidInput({"zone": f"{for_column(typed, 60)!r} does not name one time zone. Write it as {like}"})
    return found[0]
