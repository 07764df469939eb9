"""An agent's definition: a workflow whose steps have a model think, make the calls that it wrote, and record them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, create_model

from agentflow.agents import checking, contracts, own_tools, thinking, transcript, wiring
from agentflow.agents import steps as agent_steps
from agentflow.agents.desks import Desk
from agentflow.agents.memory import Memory
from agentflow.agents.own_tools import Assessment
from agentflow.agents.people import People
from agentflow.agents.state import AgentState, needs_input, state_type
from agentflow.agents.steps import AgentStep, part
from agentflow.agents.tools import Tool, as_tool, require_tool_name
from agentflow.workflow import scope
from agentflow.workflow.actions import Action, Call, action, actions, call_with
from agentflow.workflow.costs import Budget
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.migrations import StateMigration
from agentflow.workflow.pacing import Limit
from agentflow.workflow.requirements import require_count, require_duration
from agentflow.workflow.retry import Retry

if TYPE_CHECKING:
    from pydantic_ai.models import Model

ModelChoice: TypeAlias = "str | Model | Callable[[], str | Model] | None"
Successor: TypeAlias = "Agent | People | str"
Owes: TypeAlias = Sequence[Action | Call] | Callable[..., Sequence[Action | Call]]

_RETRY = Retry(attempts=10)
_SMALLEST_CONTEXT = 1000


class Agent(Workflow[AgentState]):
    """A model with tools. Its input is `{"prompt": …}`, and its final state holds `output`."""

    def __init__(
        self,
        name: str,
        *,
        instructions: str,
        tools: "Sequence[Action | Tool | Agent]" = (),
        output: type[BaseModel] | None = None,
        model: ModelChoice = None,
        fallback: "ModelChoice | Sequence[ModelChoice]" = (),
        budget: Budget | Sequence[Budget] | None = None,
        data: type[BaseModel] | None = None,
        steps: Mapping[str, AgentStep] | None = None,
        planning: bool = False,
        memory: Memory | None = None,
        conversation: timedelta | None = None,
        questions: People | None = None,
        unsure: People | None = None,
        min_confidence: float = 0.7,
        choices: Sequence[str] = (),
        owes: Owes = (),
        handoffs: Sequence[Successor] = (),
        if_stuck: "Successor | None" = None,
        credentials: Sequence[str] = (),
        limit: Limit | None = None,
        context_tokens: int = 100_000,
        compaction: Literal["window", "summary"] = "window",
        max_turns: int = 30,
        max_repeats: int = 3,
        retry: Retry = _RETRY,
        title: Callable[[AgentState], str] | None = None,
        description: str = "",
        prompt_description: str = "What the agent should do.",
        version: int = 1,
    ) -> None:
        if not isinstance(instructions, str):
            raise DefinitionError("instructions= must be text.")
        if compaction not in ("window", "summary"):
            raise DefinitionError(f'compaction= must be "window" or "summary", not {compaction!r}.')
        if require_count(context_tokens, "context_tokens=") < _SMALLEST_CONTEXT:
            raise DefinitionError(f"context_tokens= must be at least {_SMALLEST_CONTEXT}.")
        if type(min_confidence) not in (int, float) or not 0 < min_confidence <= 1:
            raise DefinitionError(f"min_confidence= must be above 0 and at most 1, not {min_confidence!r}.")
        checking.require_list(tools, "tools=")
        checking.require_list(handoffs, "handoffs=")
        self.instructions, self.planning = instructions, bool(planning)
        self.model, self.fallbacks = checking.model_or_none(model, "model="), checking.as_fallbacks(fallback)
        self.output, self.data = checking.record_or_none(output, "output="), checking.record_or_none(data, "data=")
        self.conversation = None if conversation is None else require_duration(conversation, "conversation=")
        self.questions = checking.people_or_none(questions, "questions=")
        self.unsure = checking.people_or_none(unsure, "unsure=")
        self.min_confidence = min_confidence
        self.choices, self._owes = (choices,) if isinstance(choices, str) else tuple(choices), owes
        self.handoffs = [_name_of(each) for each in handoffs]
        self.if_stuck = None if if_stuck is None else _name_of(if_stuck)
        self._successors = {_name_of(each): each for each in (*handoffs, if_stuck) if each is not None}
        self.context_tokens, self.compaction = context_tokens, compaction
        self.max_turns = require_count(max_turns, "max_turns=")
        self.max_repeats = require_count(max_repeats, "max_repeats=")
        if memory is not None and not isinstance(memory, Memory):
            raise DefinitionError(f"memory= takes Memory(…), not {memory!r}.")
        self.memory = memory
        if not isinstance(steps, Mapping | None):
            raise DefinitionError('steps= takes a dict of names and steps, such as {"first": AgentStep(…)}.')

        agent_steps.check(steps or {}, [each.then for each in tools if isinstance(each, Tool) and each.then])
        declared: Mapping[Any, AgentStep] = steps or {None: AgentStep()}
        if memory:
            tools = [
                *tools,
                *memory.tools(name, [*tools, *(tool for step in declared.values() for tool in step.tools)]),
            ]
        self.desks = {each: self._desk(each, step, tools) for each, step in declared.items()}
        checking.check_commitments(self, owes)
        state = state_type(data, output, prompt_description)
        super().__init__(
            name,
            state=state,
            start="begin",
            version=version,
            title=title,
            description=description,
            credentials=credentials,
            budget=budget,
            limit=limit,
        )
        self.model_call = self._declare_model_call(version, retry)
        wiring.declare_steps(self)

    @cached_property
    def task(self) -> type[BaseModel]:
        """What a model writes to use this agent as a tool."""
        fields = self.state.model_fields
        given: dict[str, Any] = {"prompt": (str, fields["prompt"])}
        if self.data and needs_input(self.data):
            given["data"] = (self.data, Field())
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **given)

    def standing(self, state: AgentState) -> contracts.Standing:
        owes = self._owes
        if not isinstance(owes, Sequence):
            owes = call_with(owes, {"data": state.data, "accepted": dict(state.accepted)})
        writes = scope.require("An agent").writes()
        return contracts.standing(state, self.choices, [checking.as_owed(self, each) for each in owes], writes)

    def accept_choices_made(self, state: AgentState) -> None:
        if self.choices or (state.contract and state.contract.choices):
            state.accepted = self.standing(state).choices_made()

    def can_call(self, action_name: str) -> bool:
        return any(
            action_name in desk.tools or any(each.can_call(action_name) for each in desk.sub_agents.values())
            for desk in self.desks.values()
        )

    def successor(self, name: str) -> "Agent | People":
        given = self._successors[name]
        found = workflows.newest().get(given) if isinstance(given, str) else given
        if not isinstance(found, Agent | People):
            raise DefinitionError(f"{self.place}: {self.name!r} hands off to {name!r}, which is not an agent.")
        return found

    def check(self) -> None:
        checking.check_credentials(self)
        checking.check_successors(self)
        # A function in owes= may read a choice that no tool takes.
        if self.choices and not callable(self._owes):
            checking.check_choices(self)
        super().check()

    def outline(self) -> dict[str, Sequence[str]]:
        """The author's steps, without their parts."""
        if None in self.desks:
            return super().outline()
        ways = {
            desk.part("think"): [*desk.step.leads_to, *(tool.then for tool in desk.tools.values() if tool.then)]
            for desk in self.desks.values()
        }
        return {"begin": list(ways)[:1], **{name: list(dict.fromkeys(each)) for name, each in ways.items()}}

    def drawn_as(self, step: str) -> str:
        return step if None in self.desks else step.partition(".")[0]

    def migrate_from(
        self, version: int, *, state: StateMigration | None = None, steps: Mapping[str, str] | None = None
    ) -> None:
        renamed = {
            part(None if old == "think" else old, each): part(new, each)
            for old, new in (steps or {}).items()
            for each in agent_steps.PARTS
            if new in self.desks and part(new, each) in self.steps
        }
        super().migrate_from(version, state=state, steps={**(steps or {}), **renamed})
        # A run may be waiting to make that version's call. It takes no arguments, and its view is stored.
        if actions.get(self.model_call.name, version) is None:
            self._declare_model_call(version, self.model_call.retry)

    def _declare_model_call(self, version: int, retry: Retry) -> Action:
        declare = action(name=f"{self.name}.model", version=version, read_only=True, metered=True, retry=retry)
        return declare(self._ask_model)

    def _ask_model(self) -> dict[str, Any]:
        return thinking.ask_model(self, transcript.latest())

    def _desk(self, name: str | None, step: AgentStep, everywhere: "Sequence[Action | Tool | Agent]") -> Desk:
        asked_for = {
            own_tools.FINISH: True,
            own_tools.MOVE_TO: step.moves,
            own_tools.SET_PLAN: self.planning or self._owes,
            own_tools.ASK_PERSON: self.questions,
            own_tools.HAND_OFF: self.handoffs,
        }
        taken = [each for each, is_asked_for in asked_for.items() if is_asked_for]
        tools, sub_agents = {}, {}
        for each in (*everywhere, *step.tools):
            if isinstance(each, Agent):
                taken.append(require_tool_name(each.name, [*taken, *own_tools.ARGUMENTS]))
                sub_agents[each.name] = each
                continue
            tool = as_tool(each)
            taken.append(require_tool_name(tool.action.name, taken))
            tools[tool.action.name] = tool
            if tool.update and self.data is None:
                raise DefinitionError(f"The update= of {tool.action.name!r} needs the agent to have data=.")
            if self.unsure and (clash := set(tool.action.parameter_names) & Assessment.model_fields.keys()):
                raise DefinitionError(f"With unsure=, the tool {tool.action.name!r} cannot take {min(clash)!r}.")
        return Desk(self, name, step, tools, sub_agents)


def _name_of(successor: Successor) -> str:
    if not isinstance(successor, Agent | People | str):
        raise DefinitionError(f"Work can be handed to an Agent, an agent's name or People, not to {successor!r}.")
    return successor if isinstance(successor, str) else successor.name
