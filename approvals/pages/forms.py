"""The decision form."""

from typing import Any

from django import forms

from approvals.errors import Malformed, NotAllowed, Outdated, Refused
from approvals.models import Choice
from approvals.votes import MAX_COMMENT

ANSWERS = {
    "happened": {"happened": True},
    "retry": {"happened": False, "retry": True},
    "did_not_happen": {"happened": False},
}
_CONDITIONAL = "conditional"
_BUTTONS = (Choice.APPROVE.value, Choice.REJECT.value, Choice.RETURN.value, _CONDITIONAL, *ANSWERS)


class WordsForm(forms.Form):
    """What every way of deciding on a page has: the digest of what was shown, and the person's own words."""

    digest = forms.CharField(error_messages={"required": "The form is incomplete. Reload the page."})
    comment = forms.CharField(required=False, max_length=MAX_COMMENT)
    conditions = forms.CharField(required=False)

    _refused_with: int | None = None

    def clean_conditions(self) -> list[str]:
        return [line.strip() for line in self.cleaned_data["conditions"].splitlines() if line.strip()]

    @property
    def status(self) -> int:
        """Of the page that shows the form, or shows it again."""
        return self._refused_with or (422 if self.mistakes else 200)

    def refuse(self, refusal: Refused) -> None:
        self._refused_with = {NotAllowed: 403, Outdated: 409}.get(type(refusal))
        problems = refusal.problems if isinstance(refusal, Malformed) else {"": str(refusal)}
        for path, message in problems.items():
            name = path.removeprefix("answer.")
            self.add_error(name if name in self.fields else None, message)

    @property
    def mistakes(self) -> list[tuple[str, str, str]]:
        """Each with the id and the label of its field, if it has one on the page."""
        return [
            (f"id_{name}", name.capitalize() if name in ("comment", "conditions", "result") else "", str(message))
            for name, messages in self.errors.items()
            for message in messages
        ]


class DecisionForm(WordsForm):
    """Only reads the page's form. Whether the decision stands is for `decide` to say."""

    decision = forms.ChoiceField(
        choices=[(each, each) for each in _BUTTONS],
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose one of the buttons."),
    )
    result = forms.CharField(required=False, max_length=MAX_COMMENT)

    def clean(self) -> None:
        typed = self.cleaned_data
        if typed.get("decision") == Choice.REJECT and typed.get("comment") == "":
            self.add_error("comment", "Say why you reject this. Whoever asked is told the reason.")
        if typed.get("result") and typed.get("decision") in ("retry", "did_not_happen"):
            self.add_error("result", "Only a call that happened has a result. Clear it, or choose otherwise.")
        if typed.get("decision") == _CONDITIONAL and typed.get("conditions") == []:
            self.add_error("conditions", "Say what must be met first.")
        elif typed.get("decision") == Choice.APPROVE and typed.get("conditions"):
            self.add_error("conditions", "Approve with these conditions, or clear them to approve outright.")

    def as_decision(self) -> dict[str, Any]:
        typed = self.cleaned_data
        decision = {"choice": typed["decision"], "digest": typed["digest"], "comment": typed["comment"]}
        if typed["decision"] == _CONDITIONAL:
            decision |= {"choice": Choice.APPROVE.value, "conditions": typed["conditions"]}
        if answer := ANSWERS.get(typed["decision"]):
            result = {"result": typed["result"] or None} if answer["happened"] else {}
            decision |= {"choice": "answer", "answer": answer | result}
        return decision
