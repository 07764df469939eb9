"""What a model has to hand in one step: its instructions, its tools and its ways on."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from agentflow.agents import own_tools, steps
from agentflow.agents.own_tools import ASK_PERSON, FINISH, HAND_OFF, MOVE_TO, SET_PLAN, Assessment
from agentflow.agents.state import AgentState
from agentflow.agents.steps import AgentStep
from agentflow.agents.tools import Tool
from agentflow.agents.views import READ_RESULT

if TYPE_CHECKING:
    from agentflow.agents.agent import Agent


@dataclass(frozen=True)
class Desk:
    agent: "Agent"
    name: str | None
    """None for an agent that declares no steps."""
    step: AgentStep
    tools: Mapping[str, Tool]
    sub_agents: Mapping[str, "Agent"]

    def part(self, name: str) -> str:
        return steps.part(self.name, name)

    def takes(self, argument: str) -> bool:
        return any(_may_hold(_schema(tool.action.parameters), argument) for tool in self.tools.values())

    def room_in(self, state: AgentState) -> int:
        """The tokens that a prompt may take."""
        return min(each for each in (self.agent.context_tokens, state.window.room, state.window.scaled) if each)

    def is_unsure(self, assessment: Assessment | None) -> bool:
        agent = self.agent
        return agent.unsure is not None and (assessment is None or assessment.agent_confidence < agent.min_confidence)

    def own_tools(self, state: AgentState) -> list[str]:
        """An author's tool of the same name comes first, where the agent has not asked for ours."""
        agent = self.agent
        offered = {
            MOVE_TO: self.step.moves,
            SET_PLAN: agent.planning or (state.contract and state.contract.open),
            ASK_PERSON: agent.questions,
            HAND_OFF: agent.handoffs,
            READ_RESULT: True,
        }
        return [name for name, is_offered in offered.items() if is_offered and name not in self.tools]

    def setup(self, state: AgentState) -> dict[str, Any]:
        """The part of a prompt that stays the same from turn to turn."""
        agent, is_assessed = self.agent, self.agent.unsure is not None
        tools = [
            _definition(name, tool.description, tool.action.parameters, is_assessed and not tool.action.read_only)
            for name, tool in self.tools.items()
        ]
        tools += [
            _definition(name, each.description or f"Have the agent {name} do a task.", each.task, False)
            for name, each in self.sub_agents.items()
        ]
        tools += [self._own_definition(name) for name in self.own_tools(state)]
        output = None
        if agent.output and self.step.is_final:
            output = _definition(FINISH, "Hand in the final result. This ends your work.", agent.output, is_assessed)
        return {
            "text": "\n\n".join(filter(None, [agent.instructions, self.step.instructions])),
            "tools": tools,
            "output": output,
            # Forcing a tool call would silence the model, and reviewers need its reasons.
            "allows_text": output is None or agent.conversation is not None or len(tools) > 1,
        }

    def position(self, needs_plan: bool) -> list[str]:
        lines = []
        if self.name is not None:
            lines.append(f"Your step: {self.name}")
            ways = [f"{each} (by {MOVE_TO})" for each in self.step.moves]
            ways += [f"{tool.then} (once {name} is done)" for name, tool in self.tools.items() if tool.then]
            lines += [f"It leads to: {', '.join(ways)}"] if ways else []
            lines.append("You may finish here." if self.step.is_final else "You cannot finish here.")
        if needs_plan:
            lines.append(f"First call {SET_PLAN}, with an item and its tool for all that is open.")
        return lines

    def _own_definition(self, name: str) -> dict[str, Any]:
        model, agent = own_tools.ARGUMENTS[name], self.agent
        definition = _definition(name, inspect.getdoc(model), model, False)
        properties = dict(definition["schema"]["properties"])
        if name == READ_RESULT:
            definition["is_for_handles"] = True
        elif name == MOVE_TO:
            properties["step"] = _one_of(self.step.moves)
        elif name == HAND_OFF:
            targets = {each: agent.successor(each) for each in agent.handoffs}
            about = (f"{each}: {getattr(target, 'description', 'people')}" for each, target in targets.items())
            properties["to"] = _one_of(list(targets)) | {"description": "\n".join(about)}
        elif name == ASK_PERSON and agent.choices:
            properties["confirm"] = properties["confirm"] | {"properties": {each: {} for each in agent.choices}}
        elif name == ASK_PERSON:
            del properties["confirm"]
        return definition | {"schema": definition["schema"] | {"properties": properties}}


def _may_hold(schema: Any, name: str) -> bool:
    """At any depth. A dict may hold any name."""
    if isinstance(schema, dict):
        is_here = name in schema.get("properties", ()) or bool(schema.get("additionalProperties"))
        return is_here or _may_hold(list(schema.values()), name)
    return isinstance(schema, list) and any(_may_hold(each, name) for each in schema)


def _one_of(names: Sequence[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(names)}


def _definition(name: str, description: str | None, model: type[BaseModel], is_assessed: bool) -> dict[str, Any]:
    schema = _schema(model)
    if model in own_tools.ARGUMENTS.values():
        schema = {key: value for key, value in schema.items() if key not in ("title", "description")}
    if is_assessed:
        more = _schema(Assessment)
        required = [*schema.get("required", ()), *more["required"]]
        schema = schema | {"properties": schema["properties"] | more["properties"], "required": required}
    return {"name": name, "description": description, "schema": schema}


@cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    if reference := schema.pop("$ref", None):  # A recursive model: providers want an object at the top.
        schema |= schema["$defs"][reference.rpartition("/")[2]]
    return schema
