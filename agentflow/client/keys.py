"""A keyword-only `idempotency_key` is the gate's to give, as it is the engine's for an action."""

import functools
import inspect
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from agentflow.client.records import Approval

PARAMETER = "idempotency_key"

_current: ContextVar[str] = ContextVar("agentflow_effect_key")


def is_taken_by(function: Callable[..., Any]) -> bool:
    parameter = inspect.signature(function).parameters.get(PARAMETER)
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY


def signature_without(function: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(function)
    if not is_taken_by(function):
        return signature
    return signature.replace(parameters=[each for each in signature.parameters.values() if each.name != PARAMETER])


@contextmanager
def giving(approval: Approval | None) -> Iterator[str]:
    """Around a call. One that needed no approval gets a random key."""
    token = _current.set(approval.effect_key if approval else uuid.uuid4().hex)
    try:
        yield _current.get()
    finally:
        _current.reset(token)


def kept_from_the_model(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a framework to make a tool of, which would otherwise have its model invent the key."""
    if not is_taken_by(function):
        return function

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs, **{PARAMETER: _current.get()})

    def plain(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs, **{PARAMETER: _current.get()})

    wrapper: Any = functools.wraps(function)(coroutine if inspect.iscoroutinefunction(function) else plain)
    wrapper.__signature__ = signature_without(function)
    wrapper.__annotations__ = {name: hint for name, hint in wrapper.__annotations__.items() if name != PARAMETER}
    return wrapper  # type: ignore[no-any-return]
