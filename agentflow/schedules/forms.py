"""The form of a schedule. It only collects: `changing` says what is valid."""

from contextlib import suppress
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils import timezone
from pydantic import PydanticUserError

from agentflow.engine.starting import read_labels
from agentflow.schedules.changing import LONGEST_NAME, Terms
from agentflow.schedules.inputs import Input
from agentflow.schedules.models import Schedule
from agentflow.schedules.times import Times, zones
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import file_fields
from approvals.filling import fields
from approvals.filling.shapes import ABSENT
from approvals.filling.uploads import Uploads
from audit import codec
from audit.encryption.cipher import Unreadable
from audit.sensitive import masks


class ScheduleForm(forms.Form):
    name = forms.CharField(
        max_length=LONGEST_NAME,
        help_text="Such as monthly-payroll. The history keeps it for good, so put no customer's name in it.",
    )
    cron = forms.CharField(
        label="When",
        widget=forms.TextInput({"class": "code", "autocomplete": "off", "spellcheck": "false"}),
        help_text="Minute, hour, day of the month, month, day of the week. “30 9 * * mon-fri” is 09:30 on weekdays, "
        "“0 18 L * *” is 18:00 on each month's last day, and “*/15 * * * *” is every quarter of an hour.",
    )
    zone = forms.CharField(
        label="Time zone",
        widget=forms.TextInput({"list": "zones", "autocomplete": "off"}),
        help_text="Such as Europe/Berlin. Summer time is followed.",
    )
    catches_up = forms.BooleanField(required=False, label="After an outage, start the latest time that was missed")
    overlaps = forms.BooleanField(required=False, label="Start a run even while an earlier one is unfinished")
    labels = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 2, "class": "code"}),
        help_text="For each run. One on each line, such as customer=acme.",
    )
    other = forms.CharField(
        required=False,
        label="Other fields of the state",
        widget=forms.Textarea({"rows": 3, "class": "code"}),
        help_text="As a JSON object.",
    )
    revision = forms.IntegerField(widget=forms.HiddenInput)

    def __init__(
        self, request: HttpRequest, workflow: Workflow[Any], schedule: Schedule | None, *, may_read: bool, anew: bool
    ) -> None:
        """Someone who may not read the input keeps it, or gives all of it `anew`."""
        typed, here = request.POST if request.method == "POST" else None, timezone.get_current_timezone_name()
        initial = {"zone": here if here in zones() else "UTC", "catches_up": True}
        self._shown: Any = ABSENT
        if schedule:
            initial = {name: getattr(schedule, name) for name in ("cron", "zone", "catches_up", "overlaps", "revision")}
            # One that does not open, or does not migrate, is asked for anew.
            with suppress(Unreadable, InvalidInput):
                old = Input.of(schedule)
                initial["labels"] = "\n".join(f"{name}={value}" for name, value in old.labels.items())
                if may_read and not anew:
                    self._shown = old.mask.hide_fields(old.values_for(workflow, schedule.version))
        super().__init__(typed, initial=initial)
        del self.fields["name" if schedule else "revision"]
        self.root: fields.Field | None = None
        if may_read or anew:
            schema = _schema(workflow, {} if self._shown is ABSENT else self._shown)
            sheet = fields.Sheet(
                schema["$defs"], timezone.get_current_timezone(), typed, Uploads(request, request.user.pk or 0)
            )
            self.root = fields.make(sheet, schema, "input", "", self._shown, True) if schema["properties"] else None
        else:
            del self.fields["other"]

    @property
    def has_masks(self) -> bool:
        return masks.holds_a_mask(self._shown)

    @property
    def mistakes(self) -> list[tuple[str, str, str]]:
        """Each with the id and the label of its field, if it has one."""
        own = [(each.auto_id, str(each.label), str(why)) for each in self.visible_fields() for why in each.errors]
        inside = [(each.name, label, each.error) for label, each in self.root.walk() if each.error] if self.root else []
        stale = [("", "", "The form is incomplete. Reload the page.")] if "revision" in self.errors else []
        return [*(("", "", str(why)) for why in self.non_field_errors()), *stale, *own, *inside]

    def clean(self) -> None:
        # Here too, so that a mistake in the input does not hide one in the times.
        if {"cron", "zone"} <= self.cleaned_data.keys():
            try:
                Times.read(self.cleaned_data["cron"], self.cleaned_data["zone"])
            except InvalidInput as error:
                self.add_problems(error)

    def clean_labels(self) -> dict[str, str]:
        try:
            return read_labels([line for line in self.cleaned_data["labels"].splitlines() if line.strip()])
        except InvalidInput as error:
            raise forms.ValidationError(error.problems["labels"]) from None

    def clean_other(self) -> dict[str, Any]:
        try:
            other = codec.parse_json(self.cleaned_data["other"] or "{}")
        except ValueError as error:
            raise forms.ValidationError(f"This is not valid JSON: {error}") from None
        if not isinstance(other, dict):
            raise forms.ValidationError('This must be an object, such as {"note": "urgent"}.')
        return other

    def terms(self) -> Terms | None:
        """None if there are mistakes."""
        filled = self.root.read() if self.root else self._shown
        if not self.is_valid() or (self.root and self.root.is_wrong):
            return None
        typed = self.cleaned_data
        is_kept = "other" not in typed or (filled is self._shown is not ABSENT and not typed["other"])
        given = None if is_kept else {**({} if filled is ABSENT else filled), **typed["other"]}
        return Terms(typed["cron"], typed["zone"], typed["overlaps"], typed["catches_up"], given, typed["labels"])

    def add_problems(self, error: InvalidInput) -> None:
        for path, why in error.problems.items():
            part, *inside = path.split(".")
            if part == "input" and self.root and inside and inside[0] in self.root.parts:
                self.root.blame(inside, why)
            elif part == "input":
                self.add_error(None, f"{'.'.join(inside)}: {why}" if inside else why)
            else:
                self.add_error(part if part in self.fields else None, why)


def _schema(workflow: Workflow[Any], shown: dict[str, Any]) -> dict[str, Any]:
    """Of the fields that are required, described or given. The others are the workflow's own working state."""
    model = workflow.state
    try:
        whole = model.model_json_schema(by_alias=False)
    except PydanticUserError:
        whole = {}
    definitions = whole.get("$defs", {})
    known = (definitions.get(whole.get("$ref", "").rpartition("/")[2]) or whole).get("properties", {})
    wanted = [name for name, field in model.model_fields.items() if field.is_required() or field.description]
    properties = {name: known.get(name, {}) for name in [*wanted, *shown] if name not in file_fields(model)}
    for name in filter(lambda name: masks.holds_a_mask(shown[name]), shown):
        # A picker for a date or a choice could not show the mask.
        properties[name] = {key: text for key, text in properties[name].items() if key in ("title", "description")}
    needed = [name for name in properties if name in model.model_fields and model.model_fields[name].is_required()]
    return {"$defs": definitions, "properties": properties, "required": needed}
