"""A workflow: a state type, named steps, and the transitions allowed between them."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar, overload

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from agentflow.workflow.context import Context
from agentflow.workflow.costs import Budget, require_budgets
from agentflow.workflow.credentials import require_names
from agentflow.workflow.errors import DefinitionError, InvalidInput
from agentflow.workflow.limits import MAX_STEPS
from agentflow.workflow.migrations import Migration, Route, StateMigration
from agentflow.workflow.moves import Move
from agentflow.workflow.pacing import Limit, require_limit
from agentflow.workflow.registry import Registry, source_of
from agentflow.workflow.requirements import place_of, require_count, require_duration, require_name
from agentflow.workflow.retry import Retry, require_retry

S = TypeVar("S", bound=BaseModel)
F = TypeVar("F", bound=Callable[[Any, Context], Move | Awaitable[Move]])

_TIMEOUT = timedelta(minutes=10)
_RETRY = Retry()
_WITH_STEPS_OF_OURS = ("agentflow.agents.", "agentflow.engine.")

workflows: Registry["Workflow[Any]"] = Registry("workflow")


@dataclass(frozen=True)
class Step:
    name: str
    function: Callable[[Any, Context], Move | Awaitable[Move]]
    to: tuple[str, ...]
    timeout: timedelta
    retry: Retry
    source: Mapping[str, str]
    """The `file` that holds it and its `sha256`, as it was loaded. Empty for a step of ours."""


@dataclass(frozen=True)
class Started:
    id: str
    status: str
    step: str
    created: bool
    """False if a run with this key existed already."""


class Workflow(Generic[S]):
    """`title` makes a run's line in lists from its state. Titles are searchable, and so are not encrypted.

    `signals` gives the type of each signal's payload. With it, any other signal or payload is refused.
    """

    def __init__(
        self,
        name: str,
        *,
        state: type[S],
        start: str,
        version: int = 1,
        title: Callable[[S], str] | None = None,
        description: str = "",
        signals: Mapping[str, Any] | None = None,
        max_steps: int = MAX_STEPS,
        budget: Budget | Sequence[Budget] | None = None,
        credentials: Sequence[str] = (),
        limit: Limit | None = None,
    ) -> None:
        if not (isinstance(state, type) and issubclass(state, BaseModel)):
            raise DefinitionError(f"The state of the workflow {name!r} must be a pydantic model class.")
        if title is not None and not callable(title):
            raise DefinitionError('title= takes a function of the state, such as lambda state: f"Order {state.order}".')
        if not isinstance(signals, Mapping | None):
            raise DefinitionError('signals= takes the type of each payload, as in {"signed": str, "cancelled": None}.')
        self.name = require_name(name, "A workflow's name")
        self.state = state
        self.first_step = require_name(start, "The step in start=")
        self.version = version
        self.title = title
        self.description = description
        self.steps: dict[str, Step] = {}
        self.signals = None if signals is None else {name: _payload_type(name, signals[name]) for name in signals}
        self.max_steps = require_count(max_steps, "max_steps=")
        self.budgets = require_budgets(budget)
        self.credentials = require_names(credentials)
        self.limit = require_limit(limit)
        self.migrations: dict[int, Migration] = {}
        self.place = _place_of_caller(self)
        self._register()

    def _register(self) -> None:
        workflows.add(self)

    @overload
    def step(self, function: F, /) -> F: ...
    @overload
    def step(
        self, /, *, to: str | Sequence[str] = ..., name: str | None = ..., timeout: timedelta = ..., retry: Retry = ...
    ) -> Callable[[F], F]: ...
    def step(
        self,
        function: F | None = None,
        /,
        *,
        to: str | Sequence[str] = (),
        name: str | None = None,
        timeout: timedelta = _TIMEOUT,
        retry: Retry = _RETRY,
    ) -> F | Callable[[F], F]:
        """Declare a step, and the steps that its moves may lead to. One that raises is tried again, by `retry`."""

        def declare(function: F) -> F:
            if not callable(function):
                raise DefinitionError('A step takes its options by name, as in @workflow.step(to=["next"]).')
            step_name = require_name(name or function.__name__, "A step's name")
            if step_name in self.steps:
                raise DefinitionError(f"The workflow {self.name!r} already has a step {step_name!r}.")
            try:
                inspect.signature(function).bind(None, None)
            except TypeError:
                raise DefinitionError(f"The step {step_name!r} must take two arguments: (state, ctx).") from None
            listed = [to] if isinstance(to, str) or not isinstance(to, Iterable) else to
            targets = tuple(dict.fromkeys(require_name(each, "Each step in to=") for each in listed))
            self.steps[step_name] = Step(
                step_name,
                function,
                targets,
                require_duration(timeout, "timeout="),
                require_retry(retry),
                _source_of(function),
            )
            return function

        return declare if function is None else declare(function)

    def migrate_from(
        self, version: int, *, state: StateMigration | None = None, steps: Mapping[str, str] | None = None
    ) -> None:
        """Carry on the runs of an older version. Each migration leads to the next one named, and the last to this.

        `state` gets the stored fields as a dict, and changes it or returns another. `steps` is `{old name: new name}`.
        """
        if type(version) is not int or not 0 < version < self.version:
            raise DefinitionError(f"migrate_from takes a version of {self.name!r} below its version={self.version}.")
        if version in self.migrations:
            raise DefinitionError(f"The workflow {self.name!r} already has a migration from version {version}.")
        if state is not None and not callable(state):
            raise DefinitionError("migrate_from's state= takes a function of the stored fields.")
        self.migrations[version] = Migration(state, dict(steps or {}))

    def route_from(self, version: int) -> Route | None:
        if version != self.version and version not in self.migrations:
            return None
        return Route(tuple(self.migrations[each] for each in sorted(self.migrations) if each >= version))

    def outline(self) -> dict[str, Sequence[str]]:
        """The steps to draw, and where each leads."""
        return {name: step.to for name, step in self.steps.items()}

    def drawn_as(self, step: str) -> str:
        """The step that stands for this one in a drawing."""
        return step

    def read_signal(self, name: str, payload: Any) -> Any:
        """A payload with its declared type. Raises InvalidInput."""
        if self.signals is None:
            return payload
        if name not in self.signals:
            takes = f"only the signals {', '.join(self.signals)}" if self.signals else "no signals"
            raise InvalidInput({"name": f"The workflow {self.name!r} takes {takes}"})
        try:
            return self.signals[name].validate_python(payload, strict=False, by_name=True)
        except ValidationError as error:
            problems = InvalidInput.from_pydantic(error).problems
            raise InvalidInput({f"payload.{field}".rstrip("."): why for field, why in problems.items()}) from None
        except Exception as error:
            raise InvalidInput({"payload": f"Its validator raised {type(error).__name__}"}) from error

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
        for version, migration in self.migrations.items():
            route = self.route_from(version)
            for old in migration.steps:
                if route and (new := route.step(old)) not in self.steps:
                    raise DefinitionError(f"{self.place}: A migration renames {old!r} to {new!r}, which is not a step.")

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


def _payload_type(signal: str, annotation: Any) -> TypeAdapter[Any]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    except PydanticUserError:
        raise DefinitionError(f"The type of the signal {signal!r} is not one that pydantic can validate.") from None
    require_name(signal, "A signal")
    return adapter


def _source_of(function: Callable[..., Any]) -> dict[str, str]:
    written = inspect.unwrap(function)
    is_authors = inspect.isfunction(written) and not (written.__module__ or "").startswith(_WITH_STEPS_OF_OURS)
    return source_of(written.__code__.co_filename) if is_authors else {}


def _place_of_caller(workflow: object) -> str:
    """The line that built the workflow, past the constructors of any subclass."""
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame and frame.f_locals.get("self") is workflow:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "unknown"
