"""Holding a case to the code that it is about, so that no name in it can be misspelt and pass."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, get_type_hints

from pydantic import BaseModel, create_model

from agentflow.agents import own_tools
from agentflow.agents.agent import Agent
from agentflow.evals import cases
from agentflow.evals.cases import Call, Case, Next, Stub
from agentflow.evals.values import Mistake, inside
from agentflow.workflow import schemas, state
from agentflow.workflow.actions import Action, actions
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import InvalidInput

_NAMELESS = ("question", "sleep", "finish", "fail")
_WITH_ARGUMENTS = ("call", "ask", "question", "handoff", "spawn")


def check(case: Case) -> None:
    workflow = workflow_of(case)
    if case.step is not None:
        _require("step", "step", case.step, steps_of(workflow))
    state_of(case)
    if isinstance(workflow, Agent):
        if case.has("given"):
            raise Mistake("given", "An agent is given nothing but its state and its messages.")
        _check_messages(case)
    elif case.messages:
        raise Mistake("messages", f"Only an agent has messages, and {workflow.name!r} is not one.")
    entry_of(case)
    for index, earlier in enumerate(case.ledger):
        action = _action(inside("ledger", index, "name"), earlier.name)
        with _at(inside("ledger", index, "arguments")):
            action.call(**earlier.arguments)
        if not earlier.has("rejected"):
            _check_result(inside("ledger", index), earlier)
    for index, stub in enumerate(case.stubs):
        _check_arguments(inside("stubs", index), stub, _action(inside("stubs", index, "name"), stub.name))
        _check_result(inside("stubs", index), stub)
    _check_expectations(case, workflow)


def workflow_of(case: Case) -> Workflow[Any]:
    _require("workflow", "workflow", case.workflow, workflows.newest())
    return workflows.newest()[case.workflow]


def steps_of(workflow: Workflow[Any]) -> list[str]:
    """Those that its author declared."""
    return [each for each in workflow.desks if each] if isinstance(workflow, Agent) else list(workflow.steps)


def state_of(case: Case) -> BaseModel:
    model: type[BaseModel] = workflow_of(case).state
    _check_fields("state", case.state, model, deeply=False)
    with _at("state"):
        return state.from_correction(model, case.state)


def result_of(action: Action, given: object) -> object:
    """With the action's types. Raises InvalidInput, also for a field that they would drop."""
    holder = create_model(
        action.name, result=(get_type_hints(action.function, include_extras=True).get("return", Any), ...)
    )
    try:
        return dict(state.from_correction(holder, {"result": given}))["result"]
    except InvalidInput as error:
        raise InvalidInput({at.removeprefix("result").lstrip("."): why for at, why in error.problems.items()}) from None


def entry_of(case: Case) -> dict[str, Any]:
    """As `Transition.enter` takes it, but for the time of a decision, if none is given."""
    given, workflow = case.given, workflow_of(case)
    entry: dict[str, Any] = {"result": given.result, "signal": given.signal}
    with _at("given.result"):
        if given.signal is not None:
            if workflow.signals is not None:
                _require("given.signal", "signal", given.signal, workflow.signals)
            entry["result"] = workflow.read_signal(given.signal, given.result)
        elif given.result_of is None:
            pass
        elif action := actions.newest().get(given.result_of):
            entry |= {"result": result_of(action, given.result), "action": [action.name, action.version]}
        elif child := workflows.newest().get(given.result_of):
            result = state.from_correction(child.state, given.result)
            entry |= {"result": result, "workflow": [child.name, child.version]}
        elif model := schemas.find_model(given.result_of):
            entry |= {"result": state.from_correction(model, given.result), "model": given.result_of}
        else:
            _require("given.result_of", "action or workflow", given.result_of, [*_actions(), *workflows.newest()])
    if given.has("error"):
        entry["error"] = {"message": given.error, "cause": given.cause}
    if decided := given.decision:
        action = _action("given.decision.name", decided.name) if decided.name else None
        named = {"action": [action.name, action.version] if action else [None, None]}
        entry["decision"] = {name: value for name, value in decided if name != "name"} | named
    return {name: value for name, value in entry.items() if value is not None}


def _check_messages(case: Case) -> None:
    unanswered = 0
    for index, message in enumerate(case.messages):
        if (message.role == "tool") != (unanswered > 0):
            problem = "A call before this has no result." if unanswered else "This result answers no call."
            raise Mistake(inside("messages", index), problem)
        unanswered += len(message.calls) - (message.role == "tool")
    if unanswered:
        raise Mistake("messages", 'The last call has no result. Add a message with role = "tool".')
    answered = iter(message for message in case.messages if message.role == "tool")
    for index, message in enumerate(case.messages):
        for number, call in enumerate(message.calls):
            # A model may have made a tool up, but then the call was not done.
            if next(answered).outcome == "done":
                _require(inside("messages", index, "calls", number, "name"), "tool", call.name, _tools())


def _check_expectations(case: Case, workflow: Workflow[Any]) -> None:
    expect = case.expect
    if expect.next:
        _check_next(expect.next, workflow)
    for index, call in enumerate(expect.calls or ()):
        _check_call(inside("expect.calls", index), call)
    for index, name in enumerate(expect.never):
        _require(inside("expect.never", index), "tool", name, _tools())
    if expect.step is not None:
        _require("expect.step", "step", expect.step, steps_of(workflow))
    _check_fields("expect.state", expect.state, workflow.state, deeply=True)


def _check_next(expected: Next, workflow: Workflow[Any]) -> None:
    move, name, place = expected.move, expected.name, "expect.next.name"
    if expected.arguments and move not in _WITH_ARGUMENTS:
        raise Mistake("expect.next.arguments", f"The move {move} has none.")
    if name is None or (move, name) == ("ask", own_tools.FINISH):
        return
    if move in _NAMELESS:
        raise Mistake(place, f"The move {move} has none.")
    if move in ("call", "ask", "release"):
        _check_call("expect.next", Call(name=name, arguments=expected.arguments))
    elif move == "goto":
        _require(place, "step", name, steps_of(workflow))
    elif move == "handoff":
        successors = [*workflow.handoffs, workflow.if_stuck] if isinstance(workflow, Agent) else []
        _require(place, "successor", name, filter(None, successors))
    elif move == "spawn":
        _require(place, "workflow", name.partition("/")[0], workflows.newest())
    elif workflow.signals is not None:
        _require(place, "signal", name, workflow.signals)


def _check_call(place: str, call: Call) -> None:
    _require(inside(place, "name"), "tool", call.name, [*_actions(), *_agents()])
    if action := _actions().get(call.name):
        _check_arguments(place, call, action)


def _check_arguments(place: str, call: Call, action: Action) -> None:
    for name in call.arguments:
        _require(inside(place, "arguments", name), f"argument of {action.name} called", name, action.parameter_names)


def _check_result(place: str, stub: Stub) -> None:
    if not stub.has("error"):
        with _at(inside(place, "result")):
            result_of(_actions()[stub.name], stub.result)


def _check_fields(place: str, given: object, model: type[BaseModel] | None, *, deeply: bool) -> None:
    if isinstance(given, list):
        for index, item in enumerate(given):
            _check_fields(inside(place, index), item, model, deeply=deeply)
    elif model and isinstance(given, dict) and model.model_config.get("extra") != "allow":
        for name, item in given.items():
            _require(inside(place, name), "field", name, model.model_fields)
            if deeply:
                _check_fields(
                    inside(place, name), item, cases.model_in(model.model_fields[name].annotation), deeply=True
                )


def _action(place: str, name: str) -> Action:
    _require(place, "action", name, _actions())
    return _actions()[name]


def _agents() -> dict[str, Agent]:
    return {name: each for name, each in workflows.newest().items() if isinstance(each, Agent)}


def _actions() -> dict[str, Action]:
    """A model's call is not the author's, and is never stubbed."""
    models = {each.model_call.name for each in _agents().values()}
    return {name: each for name, each in actions.newest().items() if name not in models}


def _tools() -> list[str]:
    return [*_actions(), *_agents(), *own_tools.ARGUMENTS, own_tools.FINISH]


def _require(place: str, what: str, name: str, known: Iterable[str]) -> None:
    if name not in (names := list(known)):
        raise Mistake(place, cases.unknown(what, name, names))


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        field, problem = next(iter(error.problems.items()))
        raise Mistake(inside(place, field) if field else place, f"{problem.rstrip('.')}.") from None
