"""A case, and reading one from its file. It needs no Django and no workflow."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from agentflow.agents.transcript import Outcome
from agentflow.evals import values
from agentflow.evals.values import Mistake
from audit.text import from_saved

FORMAT = 1
MAX_BYTES = 64 * 1024 * 1024

Kind = Literal["call", "ask", "release", "question", "goto", "handoff", "spawn", "wait", "sleep", "finish", "fail"]
Table = dict[str, Any]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    def has(self, *names: str) -> list[str]:
        return [name for name in names if name in self.model_fields_set]

    def _at_most_one(self, *names: str) -> Self:
        if len(given := self.has(*names)) > 1:
            raise ValueError(f"Give {given[0]} or {given[1]}, not both.")
        return self

    def _only_with(self, name: str, *others: str) -> Self:
        if not self.has(name) and (given := self.has(*others)):
            raise ValueError(f"{given[0]} goes only with {name}.")
        return self


class Call(_Part):
    name: str
    arguments: Table = {}


class Written(_Part):
    """A call in a model's message. Text stands for its arguments' JSON, exactly as written."""

    name: str
    arguments: Table | str = {}


class Message(_Part):
    role: Literal["user", "assistant", "tool", "summary"]
    text: Any = ""
    calls: list[Written] = []
    outcome: Outcome = "done"
    automatic: bool = False

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        for name, role in {"calls": "assistant", "outcome": "tool", "automatic": "user"}.items():
            if self.has(name) and self.role != role:
                raise ValueError(f'{name} goes only with role = "{role}".')
        if not self.has("text", "calls"):
            raise ValueError("A message needs its text.")
        return self


class Stub(Call):
    result: Any = None
    error: str = ""
    cause: str = "not_done"

    @model_validator(mode="after")
    def _ends_one_way(self) -> Self:
        return self._at_most_one("result", "error")._only_with("error", "cause")


class Earlier(Stub):
    """A line of the effect ledger, from before the case begins."""

    rejected: str = ""
    approved: bool = False
    edited_from: Table | None = None

    @model_validator(mode="after")
    def _was_decided_one_way(self) -> Self:
        return self._at_most_one("result", "error", "rejected")._at_most_one("approved", "rejected")


class Decided(_Part):
    status: Literal["approved", "rejected", "returned", "answered", "expired", "withdrawn"]
    by: list[str] = []
    comment: str = ""
    at: AwareDatetime | None = None
    name: str | None = None
    arguments: Table | None = None
    edited_from: Table | None = None
    conditions: list[str] = []


class Given(_Part):
    """What a plain workflow's step finds in its context."""

    result: Any = None
    result_of: str | None = None
    signal: str | None = None
    error: str = ""
    cause: str = "error"
    decision: Decided | None = None

    @model_validator(mode="after")
    def _comes_from_one_place(self) -> Self:
        return self._at_most_one("result_of", "signal")._only_with("error", "cause")


class Reply(_Part):
    """What people or the world do when the run next waits."""

    decision: Literal["approve", "reject", "return"] | None = None
    answer: Table | None = None
    signal: str | None = None
    timeout: Literal[True] | None = None
    payload: Any = None
    title: str | None = None
    by: list[str] = []
    comment: str = ""
    edit: Table | None = None
    conditions: list[str] = []

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if all(each is None for each in (self.decision, self.answer, self.signal, self.timeout)):
            raise ValueError("Give one of decision, answer, signal and timeout.")
        self._at_most_one("decision", "answer", "signal", "timeout")._at_most_one("signal", "title")
        if self.has("signal", "timeout") and (given := self.has("by", "comment")):
            raise ValueError(f"{given[0]} goes only with decision or answer.")
        return self._only_with("signal", "payload")._only_with("decision", "edit", "conditions")


class Next(_Part):
    move: Kind
    name: str | None = None
    arguments: Table = {}


class Expect(_Part):
    next: Next | None = None
    calls: list[Call] | None = None
    never: list[str] = []
    status: Literal["completed", "failed", "waiting"] | None = None
    step: str | None = None
    state: Table = {}

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not (self.next or self.looks_further):
            raise ValueError("This expects nothing, so it could never fail. Give next, calls, never, status or state.")
        return self

    @property
    def looks_further(self) -> bool:
        """Than the next move."""
        return bool(self.calls is not None or self.never or self.status or self.step or self.state)


class Case(_Part):
    format: int
    workflow: str
    step: str | None = None
    now: AwareDatetime | None = None
    key: str | None = None
    requested_by: str | None = None
    labels: dict[str, str] = {}
    max_turns: Annotated[int, Field(gt=0)] = 20
    max_seconds: Annotated[int, Field(gt=0, le=86_400)] = 300
    state: Table = {}
    given: Given = Given()
    messages: list[Message] = []
    ledger: list[Earlier] = []
    stubs: list[Stub] = []
    replies: list[Reply] = []
    expect: Expect

    @property
    def ends_at_its_next_move(self) -> bool:
        return not (self.expect.looks_further or self.replies)


def load(path: Path) -> Case:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Mistake("", f"It cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise Mistake("", f"A case can have up to {MAX_BYTES >> 20} MB.")
    if (text := from_saved(content)) is None:
        raise Mistake("", "This file is not UTF-8 text. Save it again as UTF-8.")
    return read(text)


def read(text: str) -> Case:
    document = values.read(text)
    if type(stated := document.get("format")) is not int or stated < 1:
        raise Mistake("format", f"A case begins with the line: format = {FORMAT}")
    if stated > FORMAT:
        raise Mistake("format", f"This agentflow reads format {FORMAT}, and no later one.")
    try:
        return Case.model_validate(document)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place = values.inside("", *first["loc"])
    if first["type"] == "extra_forbidden":
        raise Mistake(place, unknown("key", str(first["loc"][-1]), _keys_at(first["loc"][:-1])))
    raise Mistake(place, "This is missing." if first["type"] == "missing" else first["msg"].split("Value error, ")[-1])


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    names = list(dict.fromkeys(known))
    if close := difflib.get_close_matches(name, names, 1) or difflib.get_close_matches(name.lower(), names, 1):
        return f"There is no {what} {name!r}. Did you mean {close[0]!r}?"
    return f"There is no {what} {name!r}. There {'are: ' + ', '.join(names[:30]) if names else 'is none'}."


def model_in(annotation: Any) -> type[BaseModel] | None:
    """The one model that an annotation names, alone, as optional, or in a list."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    members = [each for each in get_args(annotation) if each is not type(None)]
    return model_in(members[0]) if len(members) == 1 else None


def _keys_at(path: Iterable[object]) -> Iterable[str]:
    model: type[BaseModel] = Case
    for key in path:
        if isinstance(key, str):
            model = model_in(model.model_fields[key].annotation) or model
    return model.model_fields
