"""An agent's tools: actions, and whether a person must approve their calls."""

import inspect
import math
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from agentflow.workflow.actions import Action, Call, call_with
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.evidence import Evidence, Wording
from agentflow.workflow.requests import VALID_FOR, Groups, Span, Stage, ask
from agentflow.workflow.requirements import require_name

Update = Callable[[Any, Any], object]

_NAME_THAT_PROVIDERS_TAKE = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Gate:
    terms: Mapping[str, Any]
    """Passed on to `ask` as they are."""
    when: Callable[..., object] | None
    title: str | Callable[..., str] | None
    wording: Wording | Callable[..., Wording] | None
    evidence: Callable[..., Sequence[Evidence]] | None

    def holds(self, call: Call) -> bool:
        arguments = call.arguments
        # NaN is under every threshold and over none, and a `when` that forgot to return has not said no.
        if self.when is None or any(isinstance(value, float) and math.isnan(value) for value in arguments.values()):
            return True
        answer = call_with(self.when, arguments)
        return answer is None or bool(answer)


@dataclass(frozen=True)
class Tool:
    """Made by `gated` and `ungated`."""

    action: Action
    gate: Gate | None
    then: str | None = None
    update: Update | None = None

    def __post_init__(self) -> None:
        if self.then is not None:
            require_name(self.then, "The step in then=")
        try:
            if self.update is not None:
                inspect.signature(self.update).bind(None, None)
        except TypeError:
            raise DefinitionError("update= takes a function of two arguments: (data, result).") from None
        if inspect.iscoroutinefunction(self.update):
            raise DefinitionError("update= only changes the state, so it takes a plain def.")

    @property
    def description(self) -> str | None:
        return inspect.getdoc(self.action.function)


def gated(
    action: Action,
    *,
    reviewers: Groups | None = None,
    timeout: Span,
    when: Callable[..., object] | None = None,
    title: str | Callable[..., str] | None = None,
    wording: Wording | Callable[..., Wording] | None = None,
    evidence: Callable[..., Sequence[Evidence]] | None = None,
    quorum: int = 1,
    valid_for: timedelta = VALID_FOR,
    stages: Sequence[Groups | Stage] = (),
    editable: Sequence[str] = (),
    remind_after: Span | None = None,
    escalate_to: Groups | None = None,
    escalate_after: Span | None = None,
    bulk: bool = True,
    by_rule: bool = False,
    disclose: bool = False,
    then: str | None = None,
    update: Update | None = None,
) -> Tool:
    """A tool whose calls wait for approval: all of them, or those for which `when` is true.

    Each function is given those of the call's validated arguments that it names. Titles are not encrypted.
    Once a call is done, `update(data, result)` changes the agent's state, and the agent goes to the step `then`.
    """
    _require_action(action)
    terms: dict[str, Any] = {
        "reviewers": reviewers,
        "timeout": timeout,
        "quorum": quorum,
        "stages": stages,
        "valid_for": valid_for,
        "remind_after": remind_after,
        "escalate_to": escalate_to,
        "escalate_after": escalate_after,
        "bulk": bulk,
        "by_rule": by_rule,
        "disclose": disclose,
    }
    # Built and thrown away, so that a mistake shows at start-up and not at the model's first call.
    ask(
        None,
        title=title if isinstance(title, str) else action.name,
        approved="on",
        rejected="on",
        timed_out="on",
        **terms,
    )
    editable = (editable,) if isinstance(editable, str) else tuple(editable)
    if unknown := [name for name in editable if name not in action.parameter_names]:
        raise DefinitionError(f"editable= names {unknown[0]!r}, which is not an argument of {action.name!r}.")
    for name, given, plain in (
        ("when", when, ()),
        ("title", title, str),
        ("wording", wording, Wording),
        ("evidence", evidence, ()),
    ):
        if callable(given):
            action.check_takes_arguments(given, f"{name}=")
        elif given is not None and not isinstance(given, plain):
            raise DefinitionError(f"{name}= takes a function of the arguments of {action.name!r}, not {given!r}.")
    return Tool(action, Gate({**terms, "editable": editable}, when, title, wording, evidence), then, update)


def ungated(action: Action, *, then: str | None = None, update: Update | None = None) -> Tool:
    """A tool that the model may call without asking anyone. `then` and `update` are as for `gated`."""
    return Tool(_require_action(action), None, then, update)


def as_tool(given: Action | Tool) -> Tool:
    if isinstance(given, Tool):
        return given
    if not _require_action(given).read_only:
        raise DefinitionError(
            f"The action {given.name!r} writes, so say whether it needs approval: "
            f"gated({given.name}, reviewers=…, timeout=…) or ungated({given.name})."
        )
    return ungated(given)


def require_tool_name(name: str, taken: Container[str]) -> str:
    if name in taken:
        raise DefinitionError(f"The agent already has a tool {name!r}.")
    if not _NAME_THAT_PROVIDERS_TAKE.fullmatch(name):
        raise DefinitionError(f"A tool's name has up to 64 ASCII letters, digits, '_' and '-', unlike {name!r}.")
    return name


def _require_action(action: Any) -> Action:
    if not isinstance(action, Action):
        raise DefinitionError(f"A tool must be declared with @action, and {action!r} is not.")
    return action
