"""The form that sends a signal. A workflow that declares its signals has them offered, with what each takes."""

from typing import Any

from django import forms
from pydantic import PydanticUserError, TypeAdapter

from agentflow.engine import signals
from agentflow.engine.models import Run
from agentflow.workflow.definition import workflows
from agentflow.workflow.errors import InvalidInput
from audit import codec

_TYPES = {"string": "text", "null": "no payload", "integer": "a whole number", "boolean": "true or false"}


class SignalForm(forms.Form):
    name = forms.CharField(max_length=100)
    payload = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))
    is_json = forms.BooleanField(required=False, label="The payload is JSON, not text")

    prepared: signals.Prepared
    """Once the form is valid. Validating runs the author's code."""

    def __init__(self, run: Run, data: Any = None) -> None:
        awaited = [*run.move.get("signals", ()), *run.move.get("withdrawn_by", ())]
        super().__init__(data, initial={"name": awaited[0]} if "signals" in run.move else {})
        self._run = run
        workflow = workflows.get(run.workflow, run.version) or workflows.newest().get(run.workflow)
        self._declared = workflow.signals if workflow else None
        if self._declared is not None:
            names = [(name, f"{name} (awaited)" if name in awaited else name) for name in self._declared]
            self.fields["name"].widget = forms.Select(choices=[("", "Choose…"), *names])
            self.fields["payload"].help_text = " ".join(
                f"{name} takes {_takes(kind)}." for name, kind in self._declared.items()
            )
            del self.fields["is_json"]

    @property
    def is_of_use(self) -> bool:
        return self._declared != {} and not self._run.rolls_back_id

    def clean(self) -> None:
        if self.errors:
            return
        refusals = []
        for payload in self._readings():
            try:
                self.prepared = signals.prepare(self._run, self.cleaned_data["name"], payload)
                return
            except InvalidInput as refusal:
                refusals.append(refusal)
        for path, why in refusals[0].problems.items() if refusals else ():
            field, _, inner = path.partition(".")
            self.add_error("name" if field == "name" else "payload", f"{inner}: {why}" if inner else why)

    def _readings(self) -> list[Any]:
        """A declared type says whether the payload is JSON or text, so the sender need not."""
        text, is_json = self.cleaned_data["payload"] or None, self.cleaned_data.get("is_json")
        if text is None or (self._declared is None and not is_json):
            return [text]
        try:
            return [codec.parse_json(text)] if is_json else [codec.parse_json(text), text]
        except ValueError as error:
            if is_json or text.startswith(("{", "[")):
                self.add_error("payload", f"This is not valid JSON: {error}")
                return []
            return [text]


def _takes(kind: TypeAdapter[Any]) -> str:
    try:
        schema = kind.json_schema()
    except PydanticUserError:
        schema = {}
    if fields := schema.get("properties"):
        required = schema.get("required", ())
        return "a JSON object with " + ", ".join(name if name in required else f"{name} (optional)" for name in fields)
    return _TYPES.get(str(schema.get("type")), "text or JSON")
