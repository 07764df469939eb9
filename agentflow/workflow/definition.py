"""A workflow: a state type, named steps, and the transitions allowed between them."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from agentflow.workflow.context import Context
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.moves import Move
from agentflow.workflow.registry import Registry
from agentflow.workflow.requirements import place_of, require_duration, require_name
from agentflow.workflow.retry import Retry

S = TypeVar("S", bound=BaseModel)
F = TypeVar("F", bound=Callable[[Any, Context], Move | Awaitable[Move]])

_TIMEOUT = timedelta(minutes=10)
_RETRY = Retry()

workflows: Registry["Workflow[Any]"] = Registry("workflow")


@dataclass(frozen=True)
class Step:
    name: str
    function: Callable[[Any, Context], Move | Awaitable[Move]]
    to: tuple[str, ...]
    timeout: timedelta
    retry: Retry


@dataclass(frozen=True)
class Started:
    id: str
    status: str
    step: str
    created: bool
    """False if a run with this key existed already."""


class Workflow(Generic[S]):
    """`title` makes a run's line in lists from its state. Titles are searchable, and so are not encrypted."""

    def __init__(
        self,
        name: str,
        *,
        state: type[S],
        start: str,
        version: int = 1,
        title: Callable[[S], str] | None = None,
        description: str = "",
    ) -> None:
        if not (isinstance(state, type) and issubclass(state, BaseModel)):
            raise DefinitionError(f"The state of the workflow {name!r} must be a pydantic model class.")
        self.name = require_name(name, "A workflow's name")
        self.state = state
        self.first_step = start
        self.version = version
        self.title = title
        self.description = description
        self.steps: dict[str, Step] = {}
        self.place = _place_of_caller(self)
        workflows.add(self)

    def step(
        self,
        *,
        to: str | Sequence[str] = (),
        name: str | None = None,
        timeout: timedelta = _TIMEOUT,
        retry: Retry = _RETRY,
    ) -> Callable[[F], F]:
        """Declare a step, and the steps that its moves may lead to. One that raises is tried again, by `retry`."""

        def declare(function: F) -> F:
            step_name = require_name(name or function.__name__, "A step's name")
            if step_name in self.steps:
                raise DefinitionError(f"The workflow {self.name!r} already has a step {step_name!r}.")
            try:
                inspect.signature(function).bind(None, None)
            except TypeError:
                raise DefinitionError(f"The step {step_name!r} must take two arguments: (state, ctx).") from None
            targets = (to,) if isinstance(to, str) else tuple(dict.fromkeys(to))
            self.steps[step_name] = Step(step_name, function, targets, require_duration(timeout, "timeout="), retry)
            return function

        return declare

    def check(self) -> None:
        """Raise the first mistake that shows only once every step is declared."""
        if self.first_step not in self.steps:
            raise DefinitionError(f"{self.place}: {self.name!r} starts at {self.first_step!r}, which is not a step.")
        for step in self.steps.values():
            for target in step.to:
                if target not in self.steps:
                    raise self._mistake(step, f"leads to {target!r}, which is not a step")
        reached = [self.first_step]
        for name in reached:
            reached += [target for target in self.steps[name].to if target not in reached]
        for step in self.steps.values():
            if step.name not in reached:
                raise self._mistake(step, "is unreachable: no step that runs names it in to=")

    def start(
        self,
        input: S | Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        requested_by: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Started:
        """Start a run, inside the caller's transaction if there is one. The same `key` again gives the same run."""
        # Imported late, so that defining a workflow needs neither Django nor settings.
        from agentflow.site.bootstrap import start_from_python

        return start_from_python(self, {} if input is None else input, key, requested_by, labels)

    def _mistake(self, step: Step, problem: str) -> DefinitionError:
        return DefinitionError(f"{place_of(step.function)}: The step {step.name!r} of {self.name!r} {problem}.")


def _place_of_caller(workflow: object) -> str:
    """The line that built the workflow, past the constructors of any subclass."""
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame and frame.f_locals.get("self") is workflow:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "unknown"
