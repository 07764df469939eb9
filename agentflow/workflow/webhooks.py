"""Webhooks as authors declare them: an endpoint beside a workflow, and what each event does to a run."""

import inspect
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import DefinitionError, InvalidInput
from agentflow.workflow.requirements import require_name

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_declared: list["Webhook"] = []


@dataclass(frozen=True, repr=False)
class ToRun:
    """What an event does to the run with this key: `start` it with that input if need be, `signal` it, or both."""

    key: str | int | UUID
    _: KW_ONLY
    start: BaseModel | Mapping[str, Any] | None = None
    signal: str | None = None
    payload: Any = None

    def __post_init__(self) -> None:
        if self.signal is None and (self.start is None or self.payload is not None):
            raise DefinitionError("ToRun needs start=, signal= or both, and payload= goes with signal=.")


Headers = Mapping[str, str]
Verify = Callable[[bytes, Headers, str], str | None]
EventMapping = Callable[[Any, Headers], ToRun | None]


class Webhook:
    """Takes signed events at /webhooks/NAME. `secret_env` names the environment variable that holds the secrets.

    An event is `{"type": …, "data": {…}}`: `starts` and `signals` list the types that start a run and signal one, and
    `key` is the field of `data` that names the run. For another shape, `mapping(event, headers)` gives a `ToRun`, or
    None to ignore it. For another scheme than Standard Webhooks, `verify(body, headers, secret)` gives the delivery's
    id, or None to refuse it.
    """

    def __init__(
        self,
        name: str,
        workflow: Workflow[Any],
        *,
        secret_env: str,
        key: str = "key",
        starts: str | Sequence[str] = (),
        signals: str | Sequence[str] = (),
        mapping: EventMapping | None = None,
        verify: Verify | None = None,
    ) -> None:
        self.name = require_name(name, "A webhook's name")
        self.workflow, self.secret_env, self.key, self.verify = workflow, secret_env, key, verify
        self.starts, self.signals = _types(starts, "starts="), _types(signals, "signals=")
        self.mapping = mapping or self._map_by_type
        caller = traceback.extract_stack(limit=2)[0]
        self.place = f"{caller.filename}:{caller.lineno}"

        if not isinstance(workflow, Workflow):
            raise self._mistake("needs the workflow itself as its second argument")
        if not (isinstance(secret_env, str) and _VARIABLE.fullmatch(secret_env)):
            # Not quoted, since the likely mistake is to give the secret itself.
            raise self._mistake("needs the name of an environment variable, in capitals, as secret_env=")
        if verify is not None:
            self._require_function(verify, "verify=", "body", "headers", "secret")
        if mapping is None:
            self._check_types()
        elif self.starts or self.signals or key != "key":
            raise self._mistake("has a mapping=, which takes the place of key=, starts= and signals=")
        else:
            self._require_function(mapping, "mapping=", "event", "headers")
        self._register()

    def _map_by_type(self, event: Any, headers: Headers) -> ToRun | None:
        if not (isinstance(event, dict) and isinstance(kind := event.get("type"), str)):
            raise InvalidInput({"type": "The body must be an object that names the event's type"})
        if kind not in self.starts and kind not in self.signals:
            return None
        if not (isinstance(data := event.get("data"), dict) and self.key in data):
            raise InvalidInput({f"data.{self.key}": "Field required"})
        key = data[self.key]
        named = {self.key: key} if self.key in self.workflow.state.model_fields else {}
        if kind in self.signals:
            # With nothing but its key, so that the run begins alike whichever event comes first.
            return ToRun(key, start=named if kind in self.starts else None, signal=kind, payload=data)
        return ToRun(key, start=named | {field: value for field, value in data.items() if field != self.key})

    def _check_types(self) -> None:
        if not (self.starts or self.signals):
            raise self._mistake("would ignore every event: give it starts=, signals= or mapping=")
        if not (isinstance(self.key, str) and self.key):
            raise self._mistake("needs the name of a field of the event's data as key=")
        fields = self.workflow.state.model_fields
        needed = [name for name, field in fields.items() if field.is_required() and name != self.key]
        for signal in self.signals:
            require_name(signal, "A signal's name")
            if self.workflow.signals is not None and signal not in self.workflow.signals:
                raise self._mistake(f"sends the signal {signal!r}, which {self.workflow.name!r} does not declare")
            if needed and signal in self.starts:
                raise self._mistake(
                    f"starts a run at the signal {signal!r} with only its key, "
                    f"so the state's field {needed[0]!r} needs a default"
                )

    def _require_function(self, function: Callable[..., Any], what: str, *parameters: str) -> None:
        mistake = self._mistake(f"needs a plain function of ({', '.join(parameters)}) as {what}")
        if inspect.iscoroutinefunction(function):
            raise mistake
        try:
            inspect.signature(function).bind(*parameters)
        except (TypeError, ValueError):
            raise mistake from None

    def _register(self) -> None:
        for other in _still_loaded():
            is_other_version = other.workflow.name == self.workflow.name and other.workflow is not self.workflow
            # The same place again is the same file imported under two names.
            is_same = other.workflow is self.workflow and other.place == self.place
            if other.name == self.name and not (is_other_version or is_same):
                raise self._mistake(f"is already declared at {other.place}: give this one another name")
        _declared[:] = [*_still_loaded(), self]

    def _mistake(self, problem: str) -> DefinitionError:
        return DefinitionError(f"The webhook {self.name!r} {problem}.")


def loaded() -> dict[str, Webhook]:
    """By name. Of a webhook that several versions of a workflow declare, the newest version's."""
    return {each.name: each for each in sorted(_still_loaded(), key=lambda each: each.workflow.version)}


def _still_loaded() -> list[Webhook]:
    """A webhook lives as long as its workflow is in the registry."""
    return [each for each in _declared if workflows.get(each.workflow.name, each.workflow.version) is each.workflow]


def _types(given: str | Sequence[str], what: str) -> tuple[str, ...]:
    types = (given,) if isinstance(given, str) else tuple(given)
    if not all(isinstance(each, str) and each for each in types):
        raise DefinitionError(f"{what} must list types of event, as text.")
    return types
