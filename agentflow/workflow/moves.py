"""What a step can return. A move only describes what should happen; the engine commits it and does it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from agentflow.workflow.actions import Call
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.evidence import Evidence, Wording
from agentflow.workflow.requirements import require_duration, require_name
from audit.text import for_column

if TYPE_CHECKING:
    from agentflow.workflow.definition import Workflow

_VALID_FOR = timedelta(hours=24)


@dataclass(frozen=True, kw_only=True)
class Move:
    ways: Mapping[str, str] = field(default_factory=dict)
    """The step that each outcome leads to."""

    def targets(self) -> set[str]:
        return set(self.ways.values())


@dataclass(frozen=True)
class Goto(Move):
    pass


@dataclass(frozen=True)
class Perform(Move):
    call: Call


@dataclass(frozen=True)
class Ask(Move):
    call: Call | None
    title: str
    reviewers: tuple[str, ...]
    timeout: timedelta
    quorum: int
    valid_for: timedelta
    evidence: tuple[Evidence, ...]
    wording: Wording


@dataclass(frozen=True)
class AskEach(Move):
    """Put several requests before reviewers at once, and take up the first. `Proceed` takes up each later one.

    They can be decided in any order, while their calls run in this order. An agent's turn needs that.
    """

    asks: tuple[Ask, ...]

    def targets(self) -> set[str]:
        return {target for each in self.asks for target in each.targets()}


@dataclass(frozen=True)
class Proceed(Move):
    pass


@dataclass(frozen=True)
class Sleep(Move):
    duration: timedelta


@dataclass(frozen=True)
class WaitFor(Move):
    signals: Mapping[str, str]
    timeout: timedelta | None

    def targets(self) -> set[str]:
        return super().targets() | set(self.signals.values())


@dataclass(frozen=True)
class Spawn(Move):
    workflow: "Workflow[Any]"
    input: BaseModel | Mapping[str, Any]


@dataclass(frozen=True)
class Done(Move):
    note: str


@dataclass(frozen=True)
class Fail(Move):
    reason: str


def _ways(required: Mapping[str, Any], **optional: str | None) -> dict[str, str]:
    given = {**required, **{way: step for way, step in optional.items() if step is not None}}
    return {way: require_name(step, f"The step in {way}=") for way, step in given.items()}


def _require_call(call: Call) -> Call:
    if not isinstance(call, Call):
        raise DefinitionError(f"Expected a call, made with action.call(…), not {type(call).__name__}.")
    return call


def goto(step: str) -> Move:
    return Goto(ways=_ways({"then": step}))


def perform(call: Call, *, then: str, failed: str | None = None) -> Move:
    """Run a call. `then` gets its result; `failed` gets `ctx.error` if it surely did not happen."""
    return Perform(_require_call(call), ways=_ways({"then": then}, failed=failed))


def ask(
    call: Call | None,
    *,
    title: str,
    reviewers: str | Sequence[str],
    timeout: timedelta,
    approved: str,
    rejected: str,
    timed_out: str,
    failed: str | None = None,
    quorum: int = 1,
    valid_for: timedelta = _VALID_FOR,
    evidence: Sequence[Evidence] = (),
    wording: Wording | None = None,
) -> Ask:
    """Run a call only once `quorum` people from the `reviewers` groups approve. With None, it is a plain sign-off."""
    groups = (reviewers,) if isinstance(reviewers, str) else tuple(reviewers or ())
    if not groups or not all(isinstance(group, str) and group and group == for_column(group, 150) for group in groups):
        raise DefinitionError(f"reviewers= must name a group, or several, not {reviewers!r}.")
    if not isinstance(title, str) or not title.strip():
        raise DefinitionError("title= must say what the reviewer is deciding.")
    if type(quorum) is not int or not 1 <= quorum <= 100:
        raise DefinitionError(f"quorum= must be a number of people from 1 to 100, not {quorum!r}.")
    blocks = tuple(evidence)
    if not all(isinstance(block, Evidence) for block in blocks):
        raise DefinitionError("evidence= takes Alert, Check, Facts, File, Reasoning and Table.")
    return Ask(
        None if call is None else _require_call(call),
        title,
        groups,
        require_duration(timeout, "timeout="),
        quorum,
        require_duration(valid_for, "valid_for="),
        blocks,
        wording or Wording(),
        ways=_ways({"approved": approved, "rejected": rejected, "timed_out": timed_out}, failed=failed),
    )


def sleep(duration: timedelta, *, then: str) -> Move:
    """Wait for a time. One that is already over, as when sleeping until a past date, goes on at once."""
    if isinstance(duration, timedelta) and duration <= timedelta():
        return goto(then)
    return Sleep(require_duration(duration, "The time to sleep"), ways=_ways({"then": then}))


def wait_for(
    signal: str | Mapping[str, str],
    *,
    then: str | None = None,
    timeout: timedelta | None = None,
    timed_out: str | None = None,
) -> Move:
    """Wait for a signal, or for whichever of `{signal: step}` comes first. One that came early counts."""
    if isinstance(signal, str) == (then is None):
        raise DefinitionError('wait_for takes a signal and then=, or {"signal": "step", …} alone.')
    if (timeout is None) != (timed_out is None):
        raise DefinitionError("wait_for takes timeout= and timed_out= together.")
    steps = _ways({signal: then} if isinstance(signal, str) else signal)
    if not steps:
        raise DefinitionError("wait_for needs at least one signal.")
    return WaitFor(
        {require_name(name, "A signal"): step for name, step in steps.items()},
        None if timeout is None else require_duration(timeout, "timeout="),
        ways=_ways({}, timed_out=timed_out),
    )


def spawn(
    workflow: "Workflow[Any]", input: BaseModel | Mapping[str, Any], *, then: str, failed: str | None = None
) -> Move:
    """Start a child run and wait for it. `then` gets its final state; `failed`, `ctx.error` if it does not complete."""
    return Spawn(workflow, input, ways=_ways({"then": then}, failed=failed))


def done(note: str = "") -> Move:
    """Complete the run. The note says how it ended, on its page."""
    return Done(str(note))


def fail(reason: str = "The workflow gave up.") -> Move:
    """Stop the run as failed. An operator can retry it at this step."""
    return Fail(str(reason))
