"""A form made from a workflow's state. It only collects: the state's own model says what is valid."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from enum import Enum
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from agentflow.engine.starting import MAX_NAME, read_labels
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import MAX_BYTES, File, field_for_a_file, file_fields
from approvals.filling import amounts
from approvals.filling.uploads import LOST, Ticket, Uploads
from audit import codec

_PREFIX = "input."


class _SeveralFiles(forms.FileInput):
    allow_multiple_selected = True


class _Uploads(forms.Field):
    """The files as they came. Each is judged when its run is started, so that one bad file spoils no other."""

    tickets: Sequence[Ticket] = ()


class _Number(forms.CharField):
    def __init__(self, *, is_whole: bool, **options: Any) -> None:
        super().__init__(widget=forms.TextInput({"inputmode": "decimal"}), **options)
        self._is_whole = is_whole

    def clean(self, value: Any) -> Any:
        try:
            return f"{amounts.read(text, is_whole=self._is_whole):f}" if (text := super().clean(value)) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class _Json(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": 3, "class": "code"}), **options)

    def clean(self, value: Any) -> Any:
        try:
            return codec.parse_json(text) if (text := super().clean(value)) else None
        except ValueError as error:
            raise forms.ValidationError(f"This is not valid JSON: {error}") from None


class StartForm(forms.Form):
    """Asks for the fields that are required or described. The others are the workflow's own working state."""

    key = forms.CharField(
        required=False,
        max_length=MAX_NAME,
        help_text="Such as a ticket number. Starting again with it gives the same run.",
    )
    requested_by = forms.CharField(
        required=False,
        max_length=MAX_NAME,
        help_text="The account that asked for this. Like you, it cannot approve it.",
    )
    labels = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 2, "class": "code"}),
        help_text="One on each line, such as customer=acme. Costs add up by label, and memory can be kept by one.",
    )
    other = _Json(required=False, label="Other fields of the state", help_text="As a JSON object.")

    def __init__(self, model: type[BaseModel], typed: QueryDict | None, uploads: Uploads) -> None:
        # Beside a required file, an optional one with no description is for what the run makes.
        fields, main = model.model_fields, field_for_a_file(model)
        self._files = [name for name in file_fields(model) if main in (None, name) or fields[name].description]
        self._uploads = uploads
        for name in self._files:
            uploads.gather(_PREFIX + name, is_many=len(self._files) == 1)
        chosen = MultiValueDict({name: files for name, files in uploads.files.lists() if files})
        super().__init__(typed, None if typed is None else chosen)
        for name, info in model.model_fields.items():
            if info.is_required() or info.description or name in self._files:
                self.fields[_PREFIX + name] = self._field_for(name, info)

    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.startswith(_PREFIX)]

    def extra_fields(self) -> list[forms.BoundField]:
        return [field for field in self if not field.name.startswith(_PREFIX)]

    def clean_labels(self) -> dict[str, str]:
        try:
            return read_labels([line for line in self.cleaned_data["labels"].splitlines() if line.strip()])
        except InvalidInput as error:
            raise forms.ValidationError(error.problems["labels"]) from None

    def clean_other(self) -> dict[str, Any]:
        other = self.cleaned_data["other"]
        if other is not None and not isinstance(other, dict):
            raise forms.ValidationError('This must be an object, such as {"note": "urgent"}.')
        return other or {}

    def clean(self) -> None:
        for name in self._uploads.lost:
            self.errors.pop(name, None)
            self.add_error(name, LOST)

    def keep_uploads(self) -> None:
        self._uploads.keep()
        for name, tickets in self._uploads.tickets.items():
            field = self.fields[name]
            assert isinstance(field, _Uploads)
            # Or the browser would demand the file again.
            field.tickets, field.required = tickets, False

    def batches(self) -> list[dict[str, "UploadedFile[bytes]"]]:
        """The files of each run to start: one run for each file, if the state has just one place for them."""
        given = {name: self.cleaned_data[_PREFIX + name] for name in self._files}
        if len(given) == 1 and given[self._files[0]]:
            return [{self._files[0]: upload} for upload in given[self._files[0]]]
        return [{name: upload for name, upload in given.items() if upload}]

    def input_with(self, uploads: dict[str, "UploadedFile[bytes]"]) -> dict[str, Any]:
        typed = {
            name.removeprefix(_PREFIX): value
            for name, value in self.cleaned_data.items()
            if name.startswith(_PREFIX) and not isinstance(self.fields[name], _Uploads) and value not in (None, "")
        }
        files = {name: File.from_bytes(each.name or "file", each.read(MAX_BYTES + 1)) for name, each in uploads.items()}
        return {**self.cleaned_data["other"], **typed, **files}

    def add_problems(self, error: InvalidInput) -> None:
        for path, why in error.problems.items():
            name = next((each for each in (_PREFIX + path.split(".")[0], path) if each in self.fields), None)
            self.add_error(name, why if not path or name in (path, _PREFIX + path) else f"{path}: {why}")

    def _field_for(self, name: str, info: FieldInfo) -> forms.Field:
        kind = without_none(info.annotation)
        options: dict[str, Any] = {
            "label": info.title or name.replace("_", " ").capitalize(),
            "help_text": info.description or "",
            "required": info.is_required(),
        }
        if name in self._files:
            several = len(self._files) == 1
            options["help_text"] += " Up to 20 MB" + (" each. Each file starts a run of its own." if several else ".")
            return _Uploads(widget=_SeveralFiles if several else forms.FileInput, **options)
        if kind is bool:
            options["required"] = False
            return forms.BooleanField(initial=info.default is True, **options)
        if choices := choices_of(kind):
            pairs = [("", "Choose…"), *((text, text) for text in choices)]
            return forms.TypedChoiceField(choices=pairs, coerce=choices.__getitem__, **options)
        if kind is date:
            return forms.CharField(widget=forms.DateInput({"type": "date"}), **options)
        if kind is str and info.description:
            return forms.CharField(widget=forms.Textarea({"rows": 3}), **options)
        if kind in (int, float, Decimal):
            return _Number(is_whole=kind is int, **options)
        if _is_structured(kind):
            return _Json(**options | {"help_text": f"{options['help_text']} As JSON."})
        return forms.CharField(**options)


def without_none(annotation: Any) -> Any:
    members = [each for each in get_args(annotation) if each is not type(None)]
    kind = members[0] if get_origin(annotation) in (Union, UnionType) and len(members) == 1 else annotation
    return get_args(kind)[0] if get_origin(kind) is Annotated else kind


def choices_of(kind: Any) -> dict[str, Any]:
    if get_origin(kind) is Literal:
        return {str(each): each for each in get_args(kind)}
    return {str(each.value): each for each in kind} if isinstance(kind, type) and issubclass(kind, Enum) else {}


def _is_structured(kind: Any) -> bool:
    base = get_origin(kind) or kind
    return isinstance(base, type) and issubclass(base, BaseModel | dict | list | tuple | set | frozenset)
