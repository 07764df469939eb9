"""Reading the values of arguments, as people type them."""

import argparse
import re
from datetime import timedelta


def port(written: str) -> int:
    if not written.isdecimal() or not 0 < int(written) < 65536:
        raise argparse.ArgumentTypeError(f"{written!r} is not a port from 1 to 65535")
    return int(written)


def count(written: str) -> int:
    if not written.isdecimal() or not 0 < int(written) < 2**31:
        raise argparse.ArgumentTypeError(f"{written!r} is not a whole number from 1")
    return int(written)


def span(written: str) -> timedelta:
    if not (parts := re.fullmatch(r"([0-9]{1,6}) ?(d|days?|h|hours?|m|minutes?|)", written.strip().lower())):
        raise argparse.ArgumentTypeError(f"{written!r} is not a length of time such as 90d, 12h or 30m")
    return timedelta(**{{"h": "hours", "m": "minutes"}.get(parts[2][:1], "days"): int(parts[1])})
