"""Replacing an action's function, its reconcile and its precondition. All else about it stays as declared."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from agentflow.workflow.actions import Action, call_with
from agentflow.workflow.errors import DefinitionError

Part = Callable[..., Any] | None


@contextmanager
def replacing(action: Action, function: Part, reconcile: Part, precondition: Part) -> Iterator[None]:
    if not isinstance(action, Action):
        raise DefinitionError(f"stand_in takes an @action first, not {action!r}.")
    given = {"function": function, "reconcile": reconcile, "precondition": precondition}
    parts = {name: part for name, part in given.items() if part is not None}
    if not parts:
        raise DefinitionError("stand_in needs a function, reconcile= or precondition=.")
    with ExitStack() as patches:
        for name, part in parts.items():
            if getattr(action, name) is None:
                # The test would then prove something of an action that production does not have.
                raise DefinitionError(f"The action {action.name!r} has no {name} to stand in for.")
            _check_parameters(action, part, name)
            replacement = _shaped_like(action.function, part) if name == "function" else part
            patches.enter_context(mock.patch.object(action, name, replacement))
        if all(name in parts or getattr(action, name) is None for name in given):
            # None of the real code runs, so a test needs none of its secrets.
            patches.enter_context(mock.patch.object(action, "credentials", ()))
        yield


def _check_parameters(action: Action, part: Callable[..., Any], what: str) -> None:
    if not callable(part):
        raise DefinitionError(f"A stand-in must be a function, such as lambda: {part!r}.")
    offered = {*inspect.signature(action.function).parameters, *(["idempotency_key"] if what == "reconcile" else [])}
    for name, parameter in inspect.signature(part).parameters.items():
        if name not in offered and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            raise DefinitionError(f"The stand-in asks for {name!r}, which is not a parameter of {action.name!r}.")


def _shaped_like(real: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """Arguments and results are still typed by the real function, and another action may call it by position."""

    @functools.wraps(real)
    def function(*args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(real).bind(*args, **kwargs)
        bound.apply_defaults()
        return call_with(stand_in, bound.arguments)

    return function
