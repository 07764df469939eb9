"""What a step can return. A move only describes what should happen; the engine commits it and does it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic import BaseModel

from agentflow.workflow.actions import Call
from agentflow.workflow.errors import DefinitionError, OverLimit
from agentflow.workflow.limits import MAX_CHILDREN
from agentflow.workflow.requirements import require_count, require_duration, require_name

if TYPE_CHECKING:
    from agentflow.workflow.definition import Workflow


Input = BaseModel | Mapping[str, Any]
OnFailure = Literal["finish", "stop", "collect"]
_LONGEST_QUESTION = 10_000


@dataclass(frozen=True, kw_only=True)
class Move:
    ways: Mapping[str, str] = field(default_factory=dict)
    """The step that each outcome leads to."""

    def targets(self) -> set[str]:
        return {*self.ways.values(), *self.signal_ways().values()}

    def signal_ways(self) -> Mapping[str, str]:
        """The step that each signal leads to."""
        return {}


@dataclass(frozen=True)
class Goto(Move):
    pass


@dataclass(frozen=True)
class Perform(Move):
    call: Call


@dataclass(frozen=True)
class Sleep(Move):
    duration: timedelta


@dataclass(frozen=True)
class WaitFor(Move):
    signals: Mapping[str, str]
    timeout: timedelta | None
    asking: str = ""

    def signal_ways(self) -> Mapping[str, str]:
        return self.signals


@dataclass(frozen=True)
class Spawn(Move):
    workflow: "Workflow[Any]"
    inputs: tuple[Input, ...]
    many: bool
    at_once: int
    on_failure: OnFailure


@dataclass(frozen=True)
class RollBack(Move):
    pass


@dataclass(frozen=True)
class Done(Move):
    note: str


@dataclass(frozen=True)
class Fail(Move):
    reason: str


def ways_of(required: Mapping[str, Any], **optional: str | None) -> dict[str, str]:
    given = {**required, **{way: step for way, step in optional.items() if step is not None}}
    return {way: require_name(step, f"The step in {way}=") for way, step in given.items()}


def signal_ways(steps: Mapping[str, Any]) -> dict[str, str]:
    if not isinstance(steps, Mapping):
        raise DefinitionError(f'Expected {{"signal": "step", …}}, not {steps!r}.')
    return {require_name(name, "A signal"): step for name, step in ways_of(steps).items()}


def require_call(call: Call) -> Call:
    if not isinstance(call, Call):
        raise DefinitionError(f"Expected a call, made with action.call(…), not {type(call).__name__}.")
    return call


def goto(step: str) -> Move:
    return Goto(ways={"then": require_name(step, "The step in goto")})


def perform(call: Call, *, then: str, failed: str | None = None) -> Move:
    """Run a call. `then` gets its result; `failed` gets `ctx.error` if it surely did not happen."""
    return Perform(require_call(call), ways=ways_of({"then": then}, failed=failed))


def sleep(duration: timedelta, *, then: str) -> Move:
    """Wait for a time. One that is already over, as when sleeping until a past date, goes on at once."""
    if isinstance(duration, timedelta) and duration <= timedelta():
        return goto(then)
    return Sleep(require_duration(duration, "The time to sleep"), ways=ways_of({"then": then}))


def wait_for(
    signal: str | Mapping[str, str],
    *,
    then: str | None = None,
    timeout: timedelta | None = None,
    timed_out: str | None = None,
    asking: str = "",
) -> Move:
    """Wait for a signal, or for whichever of `{signal: step}` comes first. One that came early counts.

    `asking` is a question for the agent that started the run, which the signal answers.
    """
    if isinstance(signal, str) == (then is None):
        raise DefinitionError('wait_for takes a signal and then=, or {"signal": "step", …} alone.')
    if (timeout is None) != (timed_out is None):
        raise DefinitionError("wait_for takes timeout= and timed_out= together.")
    steps = signal_ways({signal: then} if isinstance(signal, str) else signal)
    if not steps:
        raise DefinitionError("wait_for needs at least one signal.")
    return WaitFor(
        steps,
        None if timeout is None else require_duration(timeout, "timeout="),
        str(asking)[:_LONGEST_QUESTION],
        ways=ways_of({}, timed_out=timed_out),
    )


def spawn(
    workflow: "Workflow[Any]",
    input: Input | Iterable[Input],
    *,
    then: str,
    failed: str | None = None,
    at_once: int = 20,
    on_failure: OnFailure = "finish",
) -> Move:
    """Start a child run, or one for each of a list of inputs, and wait. `then` gets the final state, or all in order.

    No more than `at_once` are unfinished at a time. When one fails, "finish" lets all the others run and "stop" starts
    no more; both then take `failed`. "collect" goes on to `then`, with a `Failure` in that child's place.
    """
    if isinstance(workflow, str):
        raise DefinitionError("spawn takes the Workflow or Agent itself, not its name.")
    if on_failure not in get_args(OnFailure):
        raise DefinitionError(f'on_failure= must be "finish", "stop" or "collect", not {on_failure!r}.')
    if isinstance(input, BaseModel | Mapping):
        inputs, many = tuple[Input, ...]([input]), False
    elif isinstance(input, Iterable) and not isinstance(input, str | bytes):
        inputs, many = tuple(islice(input, MAX_CHILDREN + 1)), True
    else:
        raise DefinitionError(f"spawn takes the child's input, or a list of inputs, not {type(input).__name__}.")
    if len(inputs) > MAX_CHILDREN:
        raise OverLimit({"": f"A run can have up to {MAX_CHILDREN:,} children"})
    ways = ways_of({"then": then}, failed=failed)
    return Spawn(workflow, inputs, many, require_count(at_once, "at_once="), on_failure, ways=ways)


def roll_back(*, then: str, failed: str | None = None) -> Move:
    """Undo the calls that this run and its children have made, newest first. `then` gets a `RolledBack`."""
    return RollBack(ways=ways_of({"then": then}, failed=failed))


def done(note: str = "") -> Move:
    """Complete the run. The note says how it ended, on its page."""
    return Done(str(note))


def fail(reason: str = "The workflow gave up.") -> Move:
    """Stop the run as failed. An operator can retry it at this step."""
    return Fail(str(reason))
