"""What the sandbox's answers mean to the engine, for the examples' actions."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentflow import NotDone, TryAgain

from . import client


@contextmanager
def saying_if_nothing_happened() -> Iterator[None]:
    """Any other error leaves the outcome unknown, and the engine treats it so."""
    try:
        yield
    except client.Unreachable as error:
        raise TryAgain(str(error)) from error
    except (client.Refused, client.NotConfigured) as error:
        raise NotDone(str(error)) from error
