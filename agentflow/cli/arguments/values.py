"""Reading the values of arguments, as people type them."""

import argparse
import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

_NUMBER = re.compile(r"\d{1,10}")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def port(written: str) -> int:
    if not _NUMBER.fullmatch(written) or not 0 < int(written) < 65536:
        raise argparse.ArgumentTypeError(f"{written!r} is not a port from 1 to 65535")
    return int(written)


def count(written: str) -> int:
    if not _NUMBER.fullmatch(written) or not 0 < int(written) < 2**31:
        raise argparse.ArgumentTypeError(f"{written!r} is not a whole number from 1")
    return int(written)


def span(written: str) -> timedelta:
    """It needs its unit: a bare number could be seconds as well as days."""
    parts = re.fullmatch(r"([0-9]{1,6}) ?(s|sec|seconds?|m|min|minutes?|h|hours?|d|days?)", written.strip().lower())
    if not parts or not int(parts[1]):
        raise argparse.ArgumentTypeError(f"{written!r} is not a length of time such as 90d, 12h, 30m or 45s")
    return timedelta(seconds=int(parts[1]) * _SECONDS_IN[parts[2][0]])


def text(written: str) -> str:
    """A script's unset variable must not select everything."""
    if not written.strip():
        raise argparse.ArgumentTypeError("it is empty")
    if re.search("[\0\ud800-\udfff]", written):
        raise argparse.ArgumentTypeError("it is not UTF-8 text")
    return written


def path(written: str) -> Path:
    # Not `Path.expanduser`, which raises where what follows a tilde is no user's name.
    return Path(os.path.expanduser(written))  # noqa: PTH111


def word(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def moment(written: str) -> datetime:
    try:
        if 1970 <= (found := datetime.fromisoformat(written.strip())).year < 9000:
            return found
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{written!r} is not a day and a time such as '2030-01-31 09:00'")


def since(written: str) -> timedelta | datetime:
    if re.match(r"\s*\d{4}-", written):
        return found if (found := moment(written)).tzinfo else found.replace(tzinfo=UTC)
    return min(span(written), timedelta(days=36_500))


def digest(written: str) -> str:
    if not re.fullmatch("[0-9a-f]{12,64}", found := written.strip().lower()):
        raise argparse.ArgumentTypeError(f"{written!r} is not a digest, or its first twelve characters or more")
    return found
