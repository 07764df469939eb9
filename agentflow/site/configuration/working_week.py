"""Reading from the environment which days are worked. A mistake stops the start, rather than a run."""

import os
from datetime import date
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agentflow.site.errors import SetupError

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def week() -> frozenset[int]:
    named = [each.lower() for each in _listed("AGENTFLOW_WORKING_WEEK")] or list(_DAYS[:5])
    if unknown := [each for each in named if each not in _DAYS]:
        raise SetupError(f"AGENTFLOW_WORKING_WEEK lists days out of {','.join(_DAYS)}, not {unknown[0]!r}.")
    return frozenset(map(_DAYS.index, named))


def zone() -> ZoneInfo:
    written = os.environ.get("AGENTFLOW_WORKING_ZONE") or "UTC"
    try:
        return ZoneInfo(written)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise SetupError(f"AGENTFLOW_WORKING_ZONE must be a zone such as Europe/Berlin, not {written!r}.") from None


def days_off() -> list[date | str]:
    """Dates, and places whose public holidays count."""
    return [_day_or_place(each) for each in _listed("AGENTFLOW_HOLIDAYS")]


def _day_or_place(written: str) -> date | str:
    try:
        if written[0].isdigit():
            return date.fromisoformat(written)
        # Imported late: it is large, and most installations name no country.
        import holidays

        country, _, region = written.partition("-")
        holidays.country_holidays(country, subdiv=region or None)
    except (ValueError, NotImplementedError, TypeError):
        raise SetupError(
            f"AGENTFLOW_HOLIDAYS lists countries or regions such as US or DE-BY, and dates such as 2030-12-24, "
            f"not {written!r}."
        ) from None
    return written


def _listed(name: str) -> list[str]:
    return [each.strip() for each in os.environ.get(name, "").split(",") if each.strip()]
