"""The steps that an author declares for an agent. Each becomes a few steps of its workflow."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

from agentflow.agents.tools import Tool
from agentflow.workflow.actions import Action
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.moves import Move, wait_for

if TYPE_CHECKING:
    from agentflow.agents.agent import Agent

PARTS = ("think", "call", "record", "hear", "close", "wake")


@dataclass(frozen=True)
class AgentStep:
    """Where an agent stands: what it is told there, its further tools, and the steps that the model may move `to`.

    With `wait_for`, no model is called: the run sleeps until one of these signals leads it on.
    """

    instructions: str = ""
    _: KW_ONLY
    tools: "Sequence[Action | Tool | Agent]" = ()
    to: str | Sequence[str] = ()
    final: bool | None = None
    """Whether the agent may finish here. By default, only where nothing leads on."""
    wait_for: Mapping[str, str] = field(default_factory=dict)
    timeout: timedelta | None = None
    timed_out: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.instructions, str):
            raise DefinitionError("An AgentStep's instructions must be text.")
        if self.wait_for and (self.tools or self.to or self.final):
            raise DefinitionError("A step with wait_for= calls no model, so it takes no tools=, to= or final=.")
        if self.wait_for or self.timeout or self.timed_out:
            wait_for(self.wait_for, timeout=self.timeout, timed_out=self.timed_out)

    @property
    def moves(self) -> tuple[str, ...]:
        return (self.to,) if isinstance(self.to, str) else tuple(self.to)

    @property
    def leads_to(self) -> list[str]:
        by_tools = [tool.then for tool in self.tools if isinstance(tool, Tool)]
        return [each for each in (*self.moves, *by_tools, *self.wakes_at) if each]

    @property
    def wakes_at(self) -> list[str]:
        return [each for each in (*self.wait_for.values(), self.timed_out) if each]

    @property
    def is_final(self) -> bool:
        return not self.leads_to if self.final is None else self.final

    def wait(self) -> Move:
        ways = {signal: part(step, "wake") for signal, step in self.wait_for.items()}
        return wait_for(ways, timeout=self.timeout, timed_out=self.timed_out and part(self.timed_out, "wake"))


def part(step: str | None, name: str) -> str:
    """The workflow's step that does one part of an agent's step. An agent that declares none has just the parts."""
    return name if step is None else step if name == "think" else f"{step}.{name}"


def check(steps: Mapping[str, AgentStep], everywhere: Sequence[str]) -> None:
    """`everywhere` are the steps that the agent's own tools lead to."""
    for name, step in steps.items():
        if not isinstance(step, AgentStep):
            raise DefinitionError(f"steps= takes an AgentStep for each name, and {name!r} has {type(step).__name__}.")
        if not isinstance(name, str) or "." in name or name == "begin":
            raise DefinitionError(f"An agent's step needs a name with no '.', other than 'begin', unlike {name!r}.")
        if unknown := [each for each in step.leads_to if each not in steps]:
            raise DefinitionError(f"The step {name!r} leads to {unknown[0]!r}, which is not a step.")
    if unknown := [each for each in everywhere if each not in steps]:
        raise DefinitionError(f"A tool has then={unknown[0]!r}, which is not one of the agent's steps=.")
    reached = [*list(steps)[:1], *everywhere]
    for name in reached:
        reached += [each for each in steps[name].leads_to if each not in reached]
    if unreached := [name for name in steps if name not in reached]:
        raise DefinitionError(f"The step {unreached[0]!r} is unreachable: nothing leads to it.")
    if steps and not any(step.is_final for step in steps.values()):
        raise DefinitionError("The agent could never finish: every step leads on. Give one final=True.")
