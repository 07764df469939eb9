"""The scheduler's part."""

from contextlib import AbstractContextManager, nullcontext


def running() -> AbstractContextManager[None]:
    return nullcontext()
