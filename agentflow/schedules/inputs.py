"""A schedule's input. It is checked when it is saved, so that starting a run takes none of the author's code."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Self

from pydantic import BaseModel

from agentflow.engine import starting
from agentflow.schedules.models import Schedule
from agentflow.workflow import state
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import file_fields
from audit import codec
from audit.sensitive import masks, quoting

NAME_LABEL, MOMENT_LABEL = "schedule", "scheduled_for"
_NO_FILE = "A schedule holds no file. Schedule a workflow that fetches what is new, and spawns a run for each"
_ALWAYS_THE_SAME = (list, dict, set, frozenset, tuple, str, int)

Path = Sequence[str | int]


@dataclass(frozen=True)
class Input:
    state: dict[str, Any]
    given: list[str]
    """The fields that a person filled in."""
    made_anew: list[Path]
    """Where a default came from a function such as `uuid4`. Left out, it is made again by each run's worker."""
    step: str
    title: str
    marked: list[list[Any]]
    labels: dict[str, str]

    @classmethod
    def check(cls, workflow: Workflow[Any], given: Mapping[str, Any], labels: Mapping[str, str]) -> Self:
        """Runs the author's validators. Raises InvalidInput, whose paths begin with `input` or `labels`."""
        if any(workflow.state.model_fields[name].is_required() for name in file_fields(workflow.state)):
            raise InvalidInput({"input": _NO_FILE})
        try:
            valid = state.from_input(workflow.state, given)
            beginning = starting.prepare(workflow, valid)
        except InvalidInput as error:
            raise _within_input(error.problems) from None
        if beginning.files:
            raise InvalidInput({"input": _NO_FILE})
        _check_labels(labels, beginning.marked)
        values = beginning.state.value
        named = [name for name in values if name in valid.model_fields_set]
        marked = [list(each) for each in beginning.marked]
        return cls(values, named, list(_made_anew(valid, ())), beginning.step, beginning.title, marked, dict(labels))

    @classmethod
    def of(cls, schedule: Schedule) -> Self:
        return cls(**schedule.cipher.read(schedule.input_box, _place(schedule)))

    def store_in(self, schedule: Schedule) -> None:
        schedule.input_box = schedule.cipher.write(asdict(self), _place(schedule))

    @property
    def mask(self) -> masks.Mask:
        return masks.Mask(self.marked)

    @property
    def values(self) -> dict[str, Any]:
        """What was given."""
        return {name: value for name, value in self._settled(self.state).items() if name in self.given}

    def values_for(self, workflow: Workflow[Any], version: int) -> dict[str, Any]:
        """The same through the author's migrations from `version`, since a field may have changed its meaning."""
        if version == workflow.version or (route := workflow.route_from(version)) is None:
            return self.values
        try:
            migrated = self._settled(codec.unpack(route.tree(codec.pack(self.state))))
        except InvalidInput as error:
            raise _within_input(error.problems) from None
        defaults = {name: value for name, value in self._settled(self.state).items() if name not in self.given}
        return {name: value for name, value in migrated.items() if name not in defaults or defaults[name] != value}

    def beginning(self, schedule: Schedule) -> starting.Beginning:
        first = starting.state_of(codec.pack(self._settled(self.state)))
        return starting.Beginning(
            schedule.workflow, schedule.version, self.step, first, self.title, {}, marked=self.mask.marked
        )

    def _settled(self, values: dict[str, Any]) -> dict[str, Any]:
        copy: dict[str, Any] = codec.decode(codec.encode(values))
        for *above, name in self.made_anew:
            # A migration may have moved it.
            with suppress(LookupError, TypeError):
                holder: Any = copy
                for part in above:
                    holder = holder[part]
                del holder[name]
        return copy


def _place(schedule: Schedule) -> str:
    return f"input of {schedule.workflow} {schedule.version}, given by {schedule.input_by}"


def _within_input(problems: Mapping[str, str]) -> InvalidInput:
    return InvalidInput({f"input.{path}".rstrip("."): why for path, why in problems.items()})


def _made_anew(value: object, path: Path) -> Iterator[Path]:
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            factory = field.default_factory
            is_model = isinstance(factory, type) and issubclass(factory, BaseModel)
            if name in value.model_fields_set or is_model:
                yield from _made_anew(getattr(value, name), [*path, name])
            elif factory is not None and factory not in _ALWAYS_THE_SAME:
                yield [*path, name]
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _made_anew(item, [*path, key])


def _check_labels(labels: Mapping[str, str], marked: Sequence[masks.Marked]) -> None:
    if own := [name for name in (NAME_LABEL, MOMENT_LABEL) if name in labels]:
        raise InvalidInput({"labels": f"The schedule sets the label {own[0]} itself"})
    starting.check_names(None, None, {**labels, NAME_LABEL: "", MOMENT_LABEL: ""})
    distinctive = (each for each in marked if len(quoting.fold(str(each.value))) >= quoting.DISTINCTIVE)
    if quoted := masks.Mask(distinctive).within(labels):
        raise InvalidInput({"labels": f"Runs keep these in the clear, and one quotes the sensitive {quoted[0].field}"})
