"""The decision form."""

from typing import Any

from django import forms

from approvals.deciding import MAX_COMMENT
from approvals.models import Choice

ANSWERS = {
    "happened": {"happened": True},
    "retry": {"happened": False, "retry": True},
    "did_not_happen": {"happened": False},
}


class DecisionForm(forms.Form):
    """Only reads the page's form. Whether the decision stands is for `decide` to say."""

    decision = forms.ChoiceField(
        choices=[(each, each) for each in (Choice.APPROVE.value, Choice.REJECT.value, *ANSWERS)],
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose one of the buttons."),
    )
    digest = forms.CharField(error_messages={"required": "The form is incomplete. Reload the page."})
    comment = forms.CharField(required=False, max_length=MAX_COMMENT)
    result = forms.CharField(required=False, max_length=MAX_COMMENT)

    def clean(self) -> None:
        typed = self.cleaned_data
        if typed.get("decision") == Choice.REJECT and typed.get("comment") == "":
            self.add_error("comment", "Say why you reject this. Whoever asked is told the reason.")
        if typed.get("result") and typed.get("decision") in ("retry", "did_not_happen"):
            self.add_error("result", "Only a call that happened has a result. Clear it, or choose otherwise.")

    def as_decision(self) -> dict[str, Any]:
        typed = self.cleaned_data
        decision = {"choice": typed["decision"], "digest": typed["digest"], "comment": typed["comment"]}
        if answer := ANSWERS.get(typed["decision"]):
            result = {"result": typed["result"] or None} if answer["happened"] else {}
            decision |= {"choice": "answer", "answer": answer | result}
        return decision
