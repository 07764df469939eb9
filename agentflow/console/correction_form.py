"""A run's state as a form, a field at a time. Only what was edited is sent on, so the rest stays exactly as stored."""

import json
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any, get_args
from uuid import UUID

from django import forms
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from agentflow.console.start_form import choices_of, without_none
from agentflow.engine.repairs.corrections import MAX_REASON
from agentflow.workflow.errors import InvalidInput
from approvals.filling import amounts
from audit import codec
from audit.sensitive import screens
from audit.text import revealed

_PREFIX = "state."
_LONGEST = 100_000
_NUMBERS = (int, float, Decimal)
_ON_ONE_LINE = (*_NUMBERS, date, datetime, time, UUID)


class _Value(forms.Field):
    """`initial` is the stored value as text. `read` gives the value that an edited text stands for."""

    def __init__(self, name: str, info: FieldInfo | None, stored: Mapping[str, Any], typed: Any) -> None:
        annotation, plain, screen = info.annotation if info else Any, codec.plain(stored.get(name)), screens.current()
        # What was sent back was shown, even if it has been masked again since.
        if is_masked := _PREFIX + name not in (typed or ()) and screen.conceals(stored.get(name), (name,)):
            plain = codec.plain(screen.hide(stored[name], (name,)))
        kind, text = without_none(annotation), "" if plain is None else str(plain)
        self._nullable = NoneType in get_args(annotation)
        self._choices = {"True": True, "False": False} if kind is bool else choices_of(kind)
        self._kind, self._is_json = kind, False
        hint = "Empty means none." if self._nullable else ""
        widget: forms.Widget
        if self._choices and (text in self._choices or plain is None):
            labels = {"True": "Yes", "False": "No"} if kind is bool else {each: each for each in self._choices}
            nothing = [("", "None")] if self._nullable or plain is None else []
            widget, hint = forms.Select(choices=[*nothing, *labels.items()]), ""
        elif kind is str and isinstance(plain, str | None) and _survives_a_form(text):
            widget = _box(text)
        elif kind in _ON_ONE_LINE and text.isprintable() and not isinstance(plain, dict | list):
            widget = forms.TextInput()
        else:
            self._is_json, self._choices, hint = True, {}, "As JSON."
            text = json.dumps(plain, indent=2, ensure_ascii=False) if name in stored else ""
            text = text if _survives_a_form(text) else json.dumps(plain, indent=2)
            widget = _box(text, "code")
        if is_masked:
            hint = "It stays as it is. To change it, reveal it first."
        if is_too_long := len(text) > _LONGEST:
            text, widget, hint = "", forms.TextInput(), "This is too long to edit here. Use the API."
        help_text = f"{(info and info.description) or ''} {hint}".strip()
        label = (info and info.title) or name.replace("_", " ").capitalize()
        super().__init__(
            required=False,
            widget=widget,
            label=label,
            initial=text,
            help_text=help_text,
            disabled=is_too_long or is_masked,
        )

    def read(self, text: str) -> Any:
        """Raises ValueError, with what to type instead."""
        if self._is_json:
            try:
                return codec.parse_json(text) if text.strip() else None
            except ValueError as error:
                raise ValueError(f"This is not valid JSON: {error}") from None
        if not text and self._nullable:
            return None
        if self._kind in _NUMBERS:
            return f"{amounts.read(text, is_whole=self._kind is int):f}"
        return self._choices.get(text, text)


class CorrectionForm(forms.Form):
    seq = forms.IntegerField(widget=forms.HiddenInput)
    reason = forms.CharField(
        max_length=MAX_REASON,
        widget=forms.Textarea({"rows": 2}),
        help_text="It is kept in the history, with your name and what changed.",
        error_messages={"required": "Say why you correct this."},
    )

    def __init__(self, model: type[BaseModel], stored: Mapping[str, Any], seq: int, typed: Any = None) -> None:
        """`stored` is the state as of event `seq`. A field that is not among the `typed` has its stored value."""
        names = dict.fromkeys([*model.model_fields, *stored])
        self._values = {_PREFIX + name: _Value(name, model.model_fields.get(name), stored, typed) for name in names}
        shown = {name: field.initial for name, field in self._values.items()}
        # A browser sends every line break as CR LF.
        data = None if typed is None else shown | {k: v.replace("\r\n", "\n") for k, v in typed.items()} | {"seq": seq}
        super().__init__(data, initial={"seq": seq})
        self.fields = {**self._values, **self.fields}
        self.changes: dict[str, Any] = {}

    def state_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self._values]

    def edits(self) -> dict[str, str]:
        return {
            name: self.data[name]
            for name, field in self._values.items()
            if not field.disabled and self.data[name] != field.initial
        }

    def clean(self) -> None:
        if not (edits := self.edits()):
            self.add_error(None, "No field was changed.")
        for name, text in edits.items():
            try:
                self.changes[name.removeprefix(_PREFIX)] = self._values[name].read(text)
            except ValueError as error:
                self.add_error(name, str(error))

    def add_problems(self, error: InvalidInput) -> None:
        for path, why in error.problems.items():
            name, _, inner = path.partition(".")
            if _PREFIX + name in self._values:
                self.add_error(_PREFIX + name, f"{inner}: {why}" if inner else why)
            else:
                self.add_error(None, why if path in ("", "changes") else f"{path}: {why}")


def _survives_a_form(text: str) -> bool:
    """Otherwise a browser would alter a character, or the admin would not see one."""
    return "\r" not in text and revealed(text) == text


def _box(text: str, css_class: str = "") -> forms.Textarea:
    return forms.Textarea({"rows": min(max(text.count("\n"), len(text) // 70) + 1, 14), "class": css_class})
