"""An agent's definition: a workflow whose steps have a model think, make the calls that it wrote, and record them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, RootModel, create_model

from agentflow.agents import contracts, conversing, own_tools, recording, thinking, transcript, turns
from agentflow.agents import steps as agent_steps
from agentflow.agents.desks import Desk
from agentflow.agents.memory import Memory
from agentflow.agents.own_tools import Assessment
from agentflow.agents.people import People
from agentflow.agents.situation import Section
from agentflow.agents.state import INPUT, AgentState, Owed, needs_input, state_type
from agentflow.agents.steps import AgentStep, part
from agentflow.agents.tools import Tool, as_tool, require_tool_name
from agentflow.workflow import scope
from agentflow.workflow.actions import Action, Call, action, actions, call_with
from agentflow.workflow.context import Context
from agentflow.workflow.costs import Budget
from agentflow.workflow.credentials import why_not_granted
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.migrations import StateMigration
from agentflow.workflow.moves import Move, goto
from agentflow.workflow.pacing import Limit
from agentflow.workflow.requirements import require_count, require_duration
from agentflow.workflow.retry import Retry
from audit import codec

if TYPE_CHECKING:
    from pydantic_ai.models import Model

ModelChoice: TypeAlias = "str | Model | Callable[[], str | Model] | None"
Successor: TypeAlias = "Agent | People | str"
Owes: TypeAlias = Sequence[Action | Call] | Callable[..., Sequence[Action | Call]]

_RETRY = Retry(attempts=10)
_SMALLEST_CONTEXT = 1000


class Agent(Workflow[AgentState]):
    """A model with tools. Its input is `{"prompt": …}`, and its final state holds `output`. See docs/agents.md."""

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
        self.instructions, self.model, self.planning = instructions, _model_or_none(model, "model="), bool(planning)
        self.fallbacks = _as_fallbacks(fallback)
        self.output, self.data = _record_or_none(output, "output="), _record_or_none(data, "data=")
        self.conversation = None if conversation is None else require_duration(conversation, "conversation=")
        self.questions, self.unsure = _people_or_none(questions, "questions="), _people_or_none(unsure, "unsure=")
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
        if not isinstance(tools, Sequence):
            raise DefinitionError("tools= takes a list, even of one tool.")

        agent_steps.check(steps or {}, [each.then for each in tools if isinstance(each, Tool) and each.then])
        declared: Mapping[Any, AgentStep] = steps or {None: AgentStep()}
        if memory:
            tools = [
                *tools,
                *memory.tools(name, [*tools, *(tool for step in declared.values() for tool in step.tools)]),
            ]
        self.desks = {each: self._desk(each, step, tools) for each, step in declared.items()}
        self._check_commitments()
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
        self.step(name="begin", to=[desk.part("think") for desk in self.desks.values()])(self._begin)
        for desk in self.desks.values():
            self._declare(desk)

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
        return contracts.standing(state, self.choices, [self._owed(each) for each in owes], writes)

    def accept_choices_made(self, state: AgentState) -> None:
        if self.choices or (state.contract and state.contract.choices):
            state.accepted = self.standing(state).choices_made()

    def also_told(self, state: AgentState, ctx: Context) -> list[Section]:
        return self.memory.sections() if self.memory else []

    def room_in(self, state: AgentState) -> int:
        return min(each for each in (self.context_tokens, state.window.room, state.window.scaled) if each)

    def is_unsure(self, assessment: Assessment | None) -> bool:
        return self.unsure is not None and (assessment is None or assessment.agent_confidence < self.min_confidence)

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
        for tool in (tool.action for desk in self.desks.values() for tool in desk.tools.values()):
            if refusal := why_not_granted(tool.name, tool.credentials, self.name, self.credentials):
                raise DefinitionError(f"{self.place}: {refusal}")
        for successor in map(self.successor, self._successors):
            if isinstance(successor, People):
                continue
            mistake = f"{self.place}: {self.name!r} hands off to {successor.name!r}"
            if successor.output is not self.output:
                raise DefinitionError(f"{mistake}, which must then have the same output=.")
            if successor.data not in (None, self.data):
                raise DefinitionError(f"{mistake}, which must then have the same data=, or none.")
        self._check_choices()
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

    def _begin(self, state: AgentState, ctx: Context) -> Move:
        given = {name: getattr(state, name) for name in INPUT}
        # Only another run can say what has been done and heard: anyone may write an input.
        if scope.require("An agent").is_child():
            given |= {"contract": state.contract, "learned": state.learned}
        for name, value in self.state.model_construct(**given):
            setattr(state, name, value)
        state.listening = self.conversation is not None
        if state.contract:
            self.accept_choices_made(state)
        state.window.prompt = transcript.add("user", state.prompt)
        same_step = self.desks.get(state.contract.step) if state.contract else None
        return goto((same_step or next(iter(self.desks.values()))).part("think"))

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

    def _check_commitments(self) -> None:
        if not all(isinstance(each, str) and each for each in self.choices):
            raise DefinitionError("choices= takes the names of arguments.")
        for space in self.memory.namespaces if self.memory else ():
            if clash := {*space.remember.parameter_names, *space.forget.parameter_names} & {*self.choices}:
                raise DefinitionError(f"Memory's tools take {min(clash)!r}, so they would make that choice. Rename it.")
        if isinstance(self._owes, Sequence):
            for each in self._owes:
                self._owed(each)
        elif isinstance(self._owes, Action) or not callable(self._owes):
            raise DefinitionError("owes= takes a list of actions or calls, or a function that gives one.")
        elif strays := inspect.signature(self._owes).parameters.keys() - {"data", "accepted"}:
            raise DefinitionError(f"The function in owes= can take `data` and `accepted`, not {min(strays)!r}.")

    def _check_choices(self) -> None:
        """A misspelt choice would hold nothing, and nobody would notice until the wrong invoice was paid."""
        if not self.choices or callable(self._owes):  # Such a function may read a choice that no tool takes.
            return
        team = [self]
        for agent in team:
            others = [*map(agent.successor, agent._successors)]
            others += [each for desk in agent.desks.values() for each in desk.sub_agents.values()]
            team += [each for each in others if isinstance(each, Agent) and each not in team]
        desks = [desk for agent in team for desk in agent.desks.values()]
        # An agent that writes nothing may only be getting a choice confirmed for its parent.
        if all(tool.action.read_only for desk in desks for tool in desk.tools.values()):
            return
        for name in self.choices:
            if not any(desk.takes(name) for desk in desks):
                raise DefinitionError(f"{self.place}: choices= names {name!r}, but no tool has an argument so named.")

    def _owed(self, given: Action | Call) -> Owed:
        owed = given.action if isinstance(given, Call) else given
        if not isinstance(owed, Action) or owed.read_only:
            raise DefinitionError(f"owes= takes actions that write, or calls of them, not {given!r}.")
        if not (self.can_call(owed.name) or self._successors):
            raise DefinitionError(f"The agent owes {owed.name!r}, and has no such tool.")
        return Owed(action=owed.name, arguments=codec.decode(given.encoded) if isinstance(given, Call) else {})

    def _declare(self, desk: Desk) -> None:
        """The engine then holds the loop itself to the author's transitions."""

        def declare(name: str, function: Callable[..., Move], *to: str) -> None:
            self.step(name=desk.part(name), to=to)(partial(function, desk))

        think, call, record, hear, close = map(desk.part, ("think", "call", "record", "hear", "close"))
        step, onward = desk.step, [tool.then for tool in desk.tools.values() if tool.then]
        aside = [*([think] if self.compaction == "summary" else []), *([record] if self.if_stuck else [])]
        declare("think", thinking.think, call, *(sorted(step.wait().targets()) if step.wait_for else aside))
        talk = [hear, close] if self.conversation else []
        declare("call", turns.call, record, think, *talk, *(part(each, "call") for each in step.moves))
        declare(
            "record", recording.record, record, call, think, *(part(s, p) for s in onward for p in ("think", "call"))
        )
        if self.conversation:
            declare("hear", conversing.hear, think, hear, close)
            declare("close", conversing.close, think)
        if any(desk.name in other.step.wakes_at for other in self.desks.values()):
            declare("wake", conversing.wake, think)


def _record_or_none(given: type[BaseModel] | None, what: str) -> type[BaseModel] | None:
    if given is None or (isinstance(given, type) and issubclass(given, BaseModel) and not issubclass(given, RootModel)):
        return given
    raise DefinitionError(f"{what} must be a pydantic model class with fields.")


def _people_or_none(given: People | None, what: str) -> People | None:
    if given is None or isinstance(given, People):
        return given
    raise DefinitionError(f'{what} takes People("group", timeout=…), not {given!r}.')


def _name_of(successor: Successor) -> str:
    if not isinstance(successor, Agent | People | str):
        raise DefinitionError(f"Work can be handed to an Agent, an agent's name or People, not to {successor!r}.")
    return successor if isinstance(successor, str) else successor.name


def _as_fallbacks(given: "ModelChoice | Sequence[ModelChoice]") -> tuple[ModelChoice, ...]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return tuple(_model_or_none(each, "fallback=") for each in given)
    return () if given is None else (_model_or_none(given, "fallback="),)


def _model_or_none(given: ModelChoice, what: str) -> ModelChoice:
    # By its shape, since importing pydantic-ai's class would slow every start.
    if given is None or isinstance(given, str) or callable(given) or hasattr(given, "request"):
        return given
    raise DefinitionError(f"{what} takes a model's name, a pydantic-ai Model, or a function, not {given!r}.")
