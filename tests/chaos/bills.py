"""The model's own record of each call, in a file that outlives the worker which made it."""

import json
import os
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

VARIABLE = "CHAOS_BILLS"
MODEL, TOKENS, USD_A_CALL = "chaos-model", 1000, Decimal("0.01")
PRICES = json.dumps({MODEL: {"input": 10, "output": 0}})


class Bill(NamedTuple):
    key: str
    id: str
    """Random, and in the reply."""
    shown: tuple[str, ...]
    """The ids of the earlier replies in the request."""

    @property
    def turn(self):
        return len(self.shown)


def write(bill):
    with Path(os.environ[VARIABLE]).open("ab", buffering=0) as file:
        file.write(" ".join([bill.key, bill.id, *bill.shown]).encode() + b"\n")


def read():
    path = Path(os.environ[VARIABLE])
    lines = path.read_text().splitlines() if path.exists() else []
    return [Bill(key, own, tuple(shown)) for key, own, *shown in map(str.split, lines)]
