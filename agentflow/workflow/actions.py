"""Actions touch the world. A step never runs one: it builds a call, which the engine stores, shows and runs."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, overload
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model

from agentflow.workflow import business_keys, scope, sensitive
from agentflow.workflow.credentials import require_names
from agentflow.workflow.errors import DefinitionError, InvalidInput, NotDone
from agentflow.workflow.exactness import require_same_models
from agentflow.workflow.files import noticing_files, unstored
from agentflow.workflow.limits import WRAPPING, require_size
from agentflow.workflow.pacing import Limit, require_limit
from agentflow.workflow.registry import Registry
from agentflow.workflow.requirements import place_of, require_duration, require_name
from agentflow.workflow.retry import Retry, require_retry
from agentflow.workflow.undoing import Undo
from audit import codec

_KEY = "idempotency_key"
_RESULT = "result"
_TIMEOUT = timedelta(minutes=10)
_RETRY = Retry(attempts=10)
# Providers forget keys: Stripe may after 24 hours.
_KEY_LIFETIME = timedelta(hours=23)
# In less, a reviewer might never get from signing in to the button.
_FRESHEST = timedelta(minutes=1)

actions: Registry["Action"] = Registry("action")


@dataclass(frozen=True)
class Call:
    """An action with final arguments. The page, the digest and the worker all use `encoded`, which cannot change."""

    action: "Action"
    encoded: bytes = field(repr=False)
    once: bytes | None = field(repr=False)
    files: Mapping[UUID, bytes] = field(repr=False)
    undoes: UUID | None = field(default=None, repr=False)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.action.restore(self.encoded)


@dataclass(eq=False)
class Action:
    """Made by `@action`."""

    function: Callable[..., Any]
    name: str
    version: int
    read_only: bool
    idempotent: bool
    once: Callable[..., object] | None
    timeout: timedelta
    retry: Retry
    key_lifetime: timedelta
    reconcile: Callable[..., object] | None = None
    precondition: Callable[..., object] | None = None
    undo: Undo | None = None
    authority: Callable[..., object] | None = None
    metered: bool = False
    credentials: tuple[str, ...] = ()
    fresh_sign_in: timedelta | None = None
    limit: Limit = field(default_factory=Limit)

    def __post_init__(self) -> None:
        self.place = place_of(self.function)
        require_name(self.name, "An action's name")
        require_duration(self.timeout, "An action's timeout")
        require_duration(self.key_lifetime, "An action's key_lifetime")
        if self.fresh_sign_in is not None and require_duration(self.fresh_sign_in, "fresh_sign_in=") < _FRESHEST:
            raise DefinitionError("fresh_sign_in= must be at least a minute.")
        parameters = dict(inspect.signature(self.function).parameters)
        self._takes_key = parameters.pop(_KEY, None) is not None
        self._parameters = parameters
        if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters.values()):
            raise DefinitionError(f"Each parameter of the action {self.name!r} needs a name that reviewers can see.")
        if self.read_only and any(option is not None for option in (self.once, self.reconcile, self.undo)):
            raise DefinitionError("once=, reconcile= and undo= belong only on an action that writes.")
        for option, besides in {"once": [], "precondition": [], "authority": [], "reconcile": [_KEY]}.items():
            if (function := getattr(self, option)) is not None:
                self.check_takes_arguments(function, f"{option}=", *besides)
        if self.undo is not None:
            self._check_undo(self.undo)
        actions.add(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (running := scope.current.get()) and running.in_step:
            raise DefinitionError(
                f"A step may run more than once, so it cannot run the action {self.name!r} itself. "
                f"Return perform({self.name}.call(…), then=…) instead."
            )
        return self.function(*args, **kwargs)

    def call(self, /, *args: Any, **kwargs: Any) -> Call:
        """Validate and complete the arguments now, so that what is shown is what will run."""
        positional = dict(zip(self._parameters, args, strict=False))
        if len(positional) < len(args) or positional.keys() & kwargs.keys():
            raise InvalidInput({"": f"Too many arguments for the action {self.name!r}."})
        with noticing_files() as files:
            try:
                encoded = require_size(
                    codec.dump(codec.pack(valid := self._validate(positional | kwargs), WRAPPING)), "The call"
                )
            except codec.Unstorable as error:
                raise InvalidInput({"": str(error)}) from None
        arguments = self.restore(encoded)
        require_same_models(valid, arguments)
        key = None if self.once is None else call_with(self.once, arguments)
        once = None if key is None else business_keys.encode(self.name, key)
        return Call(self, encoded, once, unstored(files))

    def restore(self, encoded: bytes) -> dict[str, Any]:
        """Stored arguments with their types. Raises InvalidInput unless they come back exactly as stored."""
        arguments = self._validate(codec.decode(encoded))
        if codec.encode(arguments) != encoded:
            raise InvalidInput({"": f"The arguments of {self.name!r} change when they are validated again."})
        return arguments

    def restore_result(self, stored: Any) -> Any:
        try:
            return self._result_type.validate_python(stored, strict=False, by_name=True)
        except ValidationError:
            # The effect has happened, whatever the annotation promised: its result must reach the workflow.
            return stored

    @cached_property
    def has_sensitive_result(self) -> bool:
        return sensitive.is_in(self._result_type.core_schema)

    @cached_property
    def needs_result(self) -> bool:
        """Whether its result has parts, which a step would read. None cannot stand in for such a one."""
        try:
            schema = self._result_type.json_schema()
        except PydanticUserError:
            return True
        return "$ref" in schema or schema.get("type") in ("object", "array")

    def read_found_result(self, given: Any) -> Any:
        """The result that a person found, in its stored form. Text may hold JSON. Raises InvalidInput."""
        readings = [given]
        if isinstance(given, str):
            with suppress(ValueError):
                readings.append(codec.parse_json(given))
        for reading in readings:
            try:
                return codec.decode(codec.encode(self._result_type.validate_python(reading, strict=False)))
            except ValidationError as error:
                problem = InvalidInput.from_pydantic(error)
        if fields := self._result_type.json_schema().get("properties"):
            raise InvalidInput({"": f"{problem}. Give a JSON object with {', '.join(fields)}"})
        # A step can do without a receipt's number, but not without the fields that it reads.
        if given is None:
            return None
        raise problem

    def run(self, arguments: Mapping[str, Any], key: str) -> Any:
        return self.function(**arguments, **({_KEY: key} if self._takes_key else {}))

    def look_for(self, arguments: Mapping[str, Any], key: str) -> Any:
        """Ask the world whether the call happened. `read_finding` says what the answer means."""
        assert self.reconcile is not None
        return call_with(self.reconcile, {**arguments, _KEY: key})

    def read_finding(self, found: object) -> object:
        """The result that `reconcile` found. Raises NotDone for a no, and DefinitionError if it could be either."""
        if found is True and not self._could_return(True):
            if self._could_return(None):
                return None
            raise DefinitionError(f"It happened, but reconcile= returned True, and {self.name} must give its result.")
        if found is not None and found is not False:
            return found
        if self._could_return(found) or self._could_return(None):
            raise DefinitionError(
                f"reconcile= returned {found}, which could be a result of {self.name} as well as a no. "
                "It must raise NotDone for a no."
            )
        raise NotDone

    def call_to_undo(self, arguments: Mapping[str, Any], result: object) -> Call:
        assert self.undo is not None
        known, undoing = {_RESULT: result, **arguments}, self.undo.action
        if self.undo.arguments is not None:
            return undoing.call(**call_with(self.undo.arguments, known))
        return undoing.call(**{name: known[name] for name in undoing._parameters if name in known})

    def check(self) -> None:
        try:
            _ = self.parameters, self._result_type
        except (NameError, PydanticUserError) as error:
            reason = str(error).split(". ")[0]
            raise DefinitionError(f"{self.place}: The types of {self.name!r} cannot be used: {reason}.") from None

    def check_takes_arguments(self, function: Callable[..., object], what: str, *besides: str) -> None:
        if not callable(function):
            raise DefinitionError(f"{what} takes a function of the arguments that it names.")
        for name, parameter in inspect.signature(function).parameters.items():
            if name not in (*self._parameters, *besides) and parameter.kind is not parameter.VAR_KEYWORD:
                raise DefinitionError(f"{what} asks for {name!r}, which is not a parameter of {self.name!r}.")

    def _could_return(self, value: object) -> bool:
        try:
            self._result_type.validate_python(value, strict=True)
        except ValidationError:
            return False
        return True

    def _check_undo(self, undo: Undo) -> None:
        if not isinstance(undo.action, Action) or undo.action.read_only:
            raise DefinitionError("undo= takes an action that writes, or an Undo of one.")
        if undo.arguments is not None:
            self.check_takes_arguments(undo.arguments, "Undo's arguments=", _RESULT)
            return
        for name, parameter in undo.action._parameters.items():
            if name not in (*self._parameters, _RESULT) and parameter.default is parameter.empty:
                raise DefinitionError(
                    f"The undo {undo.action.name!r} needs {name!r}, which is neither a parameter of {self.name!r} "
                    "nor `result`. Say where it comes from with Undo(…, arguments=)."
                )

    @property
    def parameter_names(self) -> list[str]:
        return list(self._parameters)

    @cached_property
    def parameters(self) -> type[BaseModel]:
        """A model of the parameters. They are its aliases, since a field cannot be called `json` or `schema`."""
        fields: dict[str, Any] = {}
        for index, (name, parameter) in enumerate(self._parameters.items()):
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"field {index}"] = (typing.Annotated[self._hints.get(name, Any), Field(alias=name)], default)
        return create_model(self.name, __config__=ConfigDict(extra="forbid", validate_default=True), **fields)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function, include_extras=True)

    @cached_property
    def _result_type(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._hints.get("return", Any))

    def _validate(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := [name for name in given if name not in self._parameters]:
            raise InvalidInput(dict.fromkeys(unknown, f"The action {self.name!r} has no such parameter"))
        names = {f"field {index}": name for index, name in enumerate(self._parameters)}
        try:
            with sensitive.fields_named(names):
                valid = self.parameters.model_validate(given, strict=False, by_name=True)
        except ValidationError as error:
            raise InvalidInput.from_pydantic(error) from None
        return {name: getattr(valid, field) for field, name in names.items()}


def call_with(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call a function with those of a call's arguments that it names."""
    wanted = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values()):
        return function(**arguments)
    return function(**{name: arguments[name] for name in wanted})


@overload
def action(function: Callable[..., Any], /) -> Action: ...
@overload
def action(
    *,
    name: str | None = ...,
    version: int = ...,
    read_only: bool = ...,
    idempotent: bool = ...,
    once: Callable[..., object] | None = ...,
    timeout: timedelta = ...,
    retry: Retry = ...,
    key_lifetime: timedelta = ...,
    reconcile: Callable[..., object] | None = ...,
    precondition: Callable[..., object] | None = ...,
    undo: Action | Undo | None = ...,
    authority: Callable[..., object] | None = ...,
    metered: bool = ...,
    credentials: Sequence[str] = ...,
    fresh_sign_in: timedelta | None = ...,
    limit: Limit | None = ...,
) -> Callable[[Callable[..., Any]], Action]: ...
def action(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    version: int = 1,
    read_only: bool = False,
    idempotent: bool = False,
    once: Callable[..., object] | None = None,
    timeout: timedelta = _TIMEOUT,
    retry: Retry = _RETRY,
    key_lifetime: timedelta = _KEY_LIFETIME,
    reconcile: Callable[..., object] | None = None,
    precondition: Callable[..., object] | None = None,
    undo: Action | Undo | None = None,
    authority: Callable[..., object] | None = None,
    metered: bool = False,
    credentials: Sequence[str] = (),
    fresh_sign_in: timedelta | None = None,
    limit: Limit | None = None,
) -> Action | Callable[[Callable[..., Any]], Action]:
    """Declare a function that touches the world.

    When an attempt's outcome is unknown, a `read_only` action is tried again, an `idempotent` one is tried again with
    the same `idempotency_key` within `key_lifetime`, one with `reconcile` asks the world, and any other goes to a
    person.

    `once`, `precondition` and `reconcile` are functions of the arguments that they name. `once` gives a business key:
    no two calls with that key ever run, in any run. `precondition` must return True just before the call. `reconcile`,
    which may also name `idempotency_key`, returns the result if the call happened, and raises NotDone if it did not.
    `authority` names any further group that must approve these arguments, whoever was asked and whatever was edited.
    `fresh_sign_in` is how recently whoever approves a call must have signed in, which rules out tokens, chat and rules.

    `metered` says that each attempt costs money, so that one which reports no cost is recorded as of unknown cost.
    `credentials` names those that it and its checks read with `credential(name)`.
    `limit` bounds its attempts across all workers; the others wait their turn.
    """

    def declare(function: Callable[..., Any]) -> Action:
        if not callable(function):
            raise DefinitionError('@action takes its options by name, as in @action(name="pay").')
        return Action(
            function,
            name=name or function.__name__,
            version=version,
            read_only=read_only,
            idempotent=idempotent,
            once=once,
            timeout=timeout,
            retry=require_retry(retry),
            key_lifetime=key_lifetime,
            reconcile=reconcile,
            precondition=precondition,
            authority=authority,
            metered=bool(metered),
            credentials=require_names(credentials),
            fresh_sign_in=fresh_sign_in,
            limit=require_limit(limit),
            undo=undo if undo is None or isinstance(undo, Undo) else Undo(undo),
        )

    return declare if function is None else declare(function)
