"""Reads what the inbox's small forms send. Whether it is allowed is said elsewhere."""

from typing import Any
from uuid import UUID

from django import forms

from approvals.inbox import bulk
from approvals.models import Choice
from approvals.votes import MAX_COMMENT

_DAMAGED = "The list of requests is damaged. Choose them again in the inbox."


class Items(forms.Field):
    """Requests by id, each with the digest that was shown for it, if any: `id:digest`."""

    widget = forms.MultipleHiddenInput
    default_error_messages = {"required": "Tick at least one request."}

    def to_python(self, value: Any) -> dict[UUID, str]:
        try:
            items = {UUID(name): digest for name, _, digest in (each.partition(":") for each in value or ())}
        except ValueError:
            raise forms.ValidationError(_DAMAGED) from None
        if len(items) > bulk.LIMIT:
            raise forms.ValidationError(f"Up to {bulk.LIMIT} requests can be decided together.")
        return items


class Chosen(forms.Form):
    chosen = Items(label="Requests")


class BulkDecision(forms.Form):
    item = Items(label="Requests")
    decision = forms.ChoiceField(
        choices=[(each.value, each.value) for each in (Choice.APPROVE, Choice.REJECT)],
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose one of the buttons."),
    )
    comment = forms.CharField(required=False, max_length=MAX_COMMENT)

    def clean(self) -> None:
        if self.cleaned_data.get("decision") == Choice.REJECT and self.cleaned_data.get("comment") == "":
            self.add_error("comment", "Say why you reject these. Whoever asked is told the reason.")


class NewComment(forms.Form):
    text = forms.CharField(label="Comment", max_length=MAX_COMMENT, error_messages={"required": "Write something."})


class FilterName(forms.Form):
    name = forms.CharField(max_length=40)
