"""Gating a plain function: its arguments as reviewers see them, and the approved ones as it gets them."""

import copy
import functools
import inspect
import itertools
import threading
import typing
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from agentflow.client import keys
from agentflow.client.carrying import Made
from agentflow.client.gates import Gate, Proposal, digest
from agentflow.client.line import Line
from agentflow.client.records import Approval, Obligation
from agentflow.workflow.errors import NotDone

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Run = Callable[["Invocation", Line], Coroutine[Any, Any, Any]]

_under_way: set[tuple[str, int]] = set()
_mutex = threading.Lock()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run one that only uses a `BlockingLine`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("A blocking call tried to suspend.")


def wrap(function: F, terms: Mapping[str, Any], lines: tuple[Line, Line], run: Run) -> F:
    """`lines` are the blocking one and the other. The function's own kind says which is used."""
    innermost = inspect.unwrap(function)
    if any(inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each) for each in (function, innermost)):
        raise TypeError("A generator does its work after it has returned, so it cannot be gated.")
    if _is_async(innermost) and not _is_async(function):
        raise TypeError("A decorator hides that this is an async def. Put the gate directly on the function.")
    gate = Gate(getattr(function, "__name__", type(function).__name__), terms)
    signature = inspect.signature(function)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    for option, names in (("editable", gate.editable), ("hidden", gate.hidden)):
        if not takes_any and (unknown := [name for name in names if name not in signature.parameters]):
            raise TypeError(f"{option}= names {unknown[0]!r}, which is not a parameter of {gate.name}.")

    async def gated_coroutine(*args: Any, **kwargs: Any) -> Any:
        return await run(Invocation(gate, function, args, kwargs), lines[1])

    def gated(*args: Any, **kwargs: Any) -> Any:
        return finish(run(Invocation(gate, function, args, kwargs), lines[0]))

    wrapper: Any = functools.wraps(function)(gated_coroutine if _is_async(function) else gated)
    wrapper.__signature__ = keys.signature_without(function)
    return cast(F, wrapper)


async def wait_in_place(invocation: "Invocation", line: Line) -> Any:
    gate, proposal = invocation.gate, invocation.proposal
    if await gate.lets_pass(line, proposal):
        return await invocation.make(None)
    with _numbered(digest([gate.name, proposal.shown])) as number:
        return await invocation.carry_out(line, await gate.ask(line, proposal, number, reusable=True))


@contextmanager
def _numbered(call: str) -> Iterator[int]:
    """Equal calls that one process makes at once are different calls. After a restart they get the same numbers."""
    with _mutex:
        number = next(each for each in itertools.count() if (call, each) not in _under_way)
        _under_way.add((call, number))
    try:
        yield number
    finally:
        _under_way.discard((call, number))


class Invocation:
    def __init__(self, gate: Gate, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.gate, self._function = gate, function
        self._bound = keys.signature_without(function).bind(*args, **kwargs)
        self._bound.apply_defaults()
        parameters = self._bound.signature.parameters
        self._rest = next((name for name, each in parameters.items() if each.kind is each.VAR_KEYWORD), "")
        given = {name: item for name, item in self._bound.arguments.items() if name != self._rest}
        given |= self._bound.arguments.get(self._rest, {})
        hidden = {*_receiver_in(self._bound), *gate.hidden}
        visible = Proposal.of({name: item for name, item in given.items() if name not in hidden})
        # A copy, since whoever passed a list could change it while the reviewer reads.
        self._arguments = copy.deepcopy(visible.arguments)
        self.proposal = Proposal(self._arguments, visible.shown, self._schema())
        self.edits: dict[str, Any] = {}

    async def carry_out(self, line: Line, obligation: Obligation) -> Any:
        ending = await self.gate.carry_out(line, obligation, self.make)
        if isinstance(ending, Made):
            return ending.value
        self.edits = self.proposal.edits_in(ending.arguments)
        with suppress(ValidationError, PydanticUserError):
            return TypeAdapter(self._hints.get("return", Any)).validate_python(ending.result)
        return ending.result

    async def make(self, approval: Approval | None) -> Any:
        self.edits = self.proposal.edits_in(approval.arguments) if approval else {}
        try:
            edited = {name: self._type_of(name).validate_python(item) for name, item in self.edits.items()}
        except ValidationError as error:
            raise NotDone(f"The edited arguments do not fit {self.gate.name}: {error.errors()[0]['msg']}.") from None
        for name, item in (self._arguments | edited).items():
            is_named = name in self._bound.signature.parameters and name != self._rest
            (self._bound.arguments if is_named else self._bound.arguments[self._rest])[name] = item
        with keys.giving(approval) as key:
            extra = {keys.PARAMETER: key} if keys.is_taken_by(self._function) else {}
            value = self._function(*self._bound.args, **self._bound.kwargs, **extra)
            while _is_async(self._function) and inspect.isawaitable(value):
                value = await value
        if inspect.isawaitable(value) or inspect.isgenerator(value) or inspect.isasyncgen(value):
            # Its work would be done outside the gate, after the call had been reported as done.
            getattr(value, "close", lambda: None)()
            raise TypeError(f"{self.gate.name} returned work that is still to be done. Gate what does that work.")
        return value

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            return typing.get_type_hints(self._function, include_extras=True)
        except (NameError, TypeError):
            return {}

    def _type_of(self, name: str) -> TypeAdapter[Any]:
        value = self._arguments[name]
        return TypeAdapter(self._hints.get(name, Any if value is None else type(value)))

    def _schema(self) -> dict[str, Any] | None:
        if not (names := [name for name in self.gate.editable if name in self._arguments]):
            return None
        each, shared = TypeAdapter.json_schemas([(name, "validation", self._type_of(name)) for name in names])
        return {**shared, "type": "object", "properties": {name: schema for (name, _), schema in each.items()}}


def named_parameters(function: Callable[..., Any]) -> set[str]:
    parameters = keys.signature_without(function).parameters.values()
    return {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}


def _receiver_in(bound: inspect.BoundArguments) -> list[str]:
    """A method's own object or class. Any other parameter of such a name is data, which reviewers must see."""
    name, value = next(iter(bound.arguments.items()), ("", None))
    return [name] if name == "self" or (name == "cls" and isinstance(value, type)) else []


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
