"""The mistakes that an agent's definition can have. Each is found at start-up, and not at the model's first call."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel, RootModel

from agentflow.agents.people import People
from agentflow.agents.state import Owed
from agentflow.workflow.actions import Action, Call
from agentflow.workflow.credentials import why_not_granted
from agentflow.workflow.errors import DefinitionError
from audit import codec

if TYPE_CHECKING:
    from agentflow.agents.agent import Agent, ModelChoice, Owes


def require_list(given: object, what: str) -> None:
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise DefinitionError(f"{what} takes a list, even of one.")


def record_or_none(given: type[BaseModel] | None, what: str) -> type[BaseModel] | None:
    if given is None or (isinstance(given, type) and issubclass(given, BaseModel) and not issubclass(given, RootModel)):
        return given
    raise DefinitionError(f"{what} must be a pydantic model class with fields.")


def people_or_none(given: People | None, what: str) -> People | None:
    if given is None or isinstance(given, People):
        return given
    raise DefinitionError(f'{what} takes People("group", timeout=…), not {given!r}.')


def model_or_none(given: "ModelChoice", what: str) -> "ModelChoice":
    # By its shape, since importing pydantic-ai's class would slow every start.
    if given is None or isinstance(given, str) or callable(given) or hasattr(given, "request"):
        return given
    raise DefinitionError(f"{what} takes a model's name, a pydantic-ai Model, or a function, not {given!r}.")


def as_fallbacks(given: "ModelChoice | Sequence[ModelChoice]") -> "tuple[ModelChoice, ...]":
    if isinstance(given, Sequence) and not isinstance(given, str):
        return tuple(model_or_none(each, "fallback=") for each in given)
    return () if given is None else (model_or_none(given, "fallback="),)


def as_owed(agent: "Agent", given: Action | Call) -> Owed:
    owed = given.action if isinstance(given, Call) else given
    if not isinstance(owed, Action) or owed.read_only:
        raise DefinitionError(f"owes= takes actions that write, or calls of them, not {given!r}.")
    if not (agent.can_call(owed.name) or agent.handoffs or agent.if_stuck):
        raise DefinitionError(f"The agent owes {owed.name!r}, and has no such tool.")
    return Owed(action=owed.name, arguments=codec.decode(given.encoded) if isinstance(given, Call) else {})


def check_commitments(agent: "Agent", owes: "Owes") -> None:
    if not all(isinstance(each, str) and each for each in agent.choices):
        raise DefinitionError("choices= takes the names of arguments.")
    for space in agent.memory.namespaces if agent.memory else ():
        if clash := {*space.remember.parameter_names, *space.forget.parameter_names} & {*agent.choices}:
            raise DefinitionError(f"Memory's tools take {min(clash)!r}, so they would make that choice. Rename it.")
    if isinstance(owes, Sequence):
        for each in owes:
            as_owed(agent, each)
    elif isinstance(owes, Action) or not callable(owes):
        raise DefinitionError("owes= takes a list of actions or calls, or a function that gives one.")
    elif strays := inspect.signature(owes).parameters.keys() - {"data", "accepted"}:
        raise DefinitionError(f"The function in owes= can take `data` and `accepted`, not {min(strays)!r}.")


def check_credentials(agent: "Agent") -> None:
    for tool in (tool.action for desk in agent.desks.values() for tool in desk.tools.values()):
        if refusal := why_not_granted(tool.name, tool.credentials, agent.name, agent.credentials):
            raise DefinitionError(f"{agent.place}: {refusal}")


def check_successors(agent: "Agent") -> None:
    for successor in _succeeding_agents(agent):
        mistake = f"{agent.place}: {agent.name!r} hands off to {successor.name!r}"
        if successor.output is not agent.output:
            raise DefinitionError(f"{mistake}, which must then have the same output=.")
        if successor.data not in (None, agent.data):
            raise DefinitionError(f"{mistake}, which must then have the same data=, or none.")


def check_choices(agent: "Agent") -> None:
    """A misspelt choice would hold nothing, and nobody would notice until the wrong invoice was paid."""
    team = [agent]
    for member in team:
        helpers = [each for desk in member.desks.values() for each in desk.sub_agents.values()]
        team += [each for each in (*_succeeding_agents(member), *helpers) if each not in team]
    desks = [desk for member in team for desk in member.desks.values()]
    # An agent that writes nothing may only be getting a choice confirmed for its parent.
    if all(tool.action.read_only for desk in desks for tool in desk.tools.values()):
        return
    for name in agent.choices:
        if not any(desk.takes(name) for desk in desks):
            raise DefinitionError(f"{agent.place}: choices= names {name!r}, but no tool has an argument so named.")


def _succeeding_agents(agent: "Agent") -> "list[Agent]":
    successors = (agent.successor(name) for name in (*agent.handoffs, agent.if_stuck) if name is not None)
    return [each for each in successors if not isinstance(each, People)]
