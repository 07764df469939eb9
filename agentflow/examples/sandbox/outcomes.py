"""What the sandbox's answers mean to the engine, for the examples' actions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from agentflow import NotDone, TryAgain

from . import client

# An action may claim to be idempotent only if the bank really honours keys.
BANK_HAS_KEYS = os.environ.get("AGENTFLOW_SANDBOX_IDEMPOTENCY", "").strip().lower() != "off"


@contextmanager
def saying_if_nothing_happened() -> Iterator[None]:
    """Any other error leaves the outcome unknown, and the engine treats it so."""
    try:
        yield
    except client.Unreachable as error:
        raise TryAgain(str(error)) from error
    except (client.Refused, client.NotConfigured) as error:
        raise NotDone(str(error)) from error
