"""The forms of the rules pages. They gather what was typed, and `document` judges it."""

from typing import Any

from django import forms

from approvals.rules import document, files
from approvals.rules.document import Document, Faulty


def _code(rows: int) -> forms.Textarea:
    return forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false"})


def _actions() -> forms.CharField:
    return forms.CharField(help_text="Names of actions, with commas between. * stands for anything, as in refund_*.")


def _amount() -> forms.CharField:
    return forms.CharField(widget=_code(1), help_text="An expression, such as args.amount")


class DraftForm(forms.Form):
    """Changes one thing in the version that it was opened on."""

    part = ""
    noun = "the settings"
    based_on = forms.IntegerField(widget=forms.HiddenInput)

    def draft(self, old: Document, name: str | None, *, removing: bool = False) -> Document | None:
        """None if there is a mistake, which is then among the form's errors."""
        if not self.is_valid() and not removing:
            return None
        typed = {key: value for key, value in self.cleaned_data.items() if value not in ("", None)}
        typed.pop("based_on", None)
        try:
            return self._changed(old.plain(), name, None if removing else typed)
        except Faulty as fault:
            for field, message in fault.problems.items():
                self.add_error(field if field in self.fields else None, message)
            return None

    def _changed(self, old: dict[str, Any], name: str | None, typed: dict[str, Any] | None) -> Document:
        entries = [typed if each["name"] == name else each for each in old.get(self.part, [])]
        entries += [typed] if name is None else []
        return document.read({**old, self.part: [each for each in entries if each]})


class RuleForm(DraftForm):
    part, noun = "rules", "a rule"
    name = forms.CharField(help_text="Its decisions carry this name.")
    actions = _actions()
    when = forms.CharField(
        widget=_code(3),
        required=False,
        help_text='Such as 0 < args.amount < 50 and labels.country == "DE". Left empty, it matches every call.',
    )
    then = forms.ChoiceField(
        choices=[("", "Choose…"), ("route", "Route to a group"), ("approve", "Approve"), ("reject", "Reject")],
        help_text="A rule approves only a request whose author has allowed that, with by_rule=True, "
        "and only if no other rule objects.",
    )
    reviewers = forms.CharField(
        label="Group",
        required=False,
        help_text="Who must approve. For a rule that rejects: who decides a call for which it cannot be judged.",
    )
    quorum = forms.IntegerField(label="People needed", required=False, initial=1)
    sample_percent = forms.IntegerField(
        label="Percent sampled", required=False, help_text="Of what it would approve, this share goes to people."
    )
    reason = forms.CharField(required=False, help_text="Shown to reviewers, and to the workflow or agent that asked.")


class TotalForm(DraftForm):
    part, noun = "totals", "a running total"
    name = forms.CharField(help_text="With refunded_today, a rule can use totals.refunded_today")
    actions = _actions()
    amount = _amount()
    per = forms.CharField(
        label="Label",
        required=False,
        help_text="Such as customer, to keep a total for each. It starts afresh each day.",
    )


class LimitForm(DraftForm):
    part, noun = "limits", "an approval limit"
    name = forms.CharField()
    actions = _actions()
    group = forms.CharField()
    amount = _amount()
    up_to = forms.CharField(label="May approve up to", help_text="Such as 10000, 49.99 or 1.000,00")
    above = forms.CharField(label="Group above", help_text="It must approve larger amounts too.")


class SettingsForm(DraftForm):
    second_admin = forms.BooleanField(
        label="Changes to rules, groups, channels and addresses need a second admin",
        required=False,
        help_text="Each change then waits in the admins' inbox. So does turning this off.",
    )
    wait_hours = forms.IntegerField(
        label="Hours to decide", help_text="For a call that a rule sends to people although its workflow asked nobody."
    )

    def _changed(self, old: dict[str, Any], name: str | None, typed: dict[str, Any] | None) -> Document:
        return document.read({**old, **(typed or {})})


class ImportForm(DraftForm):
    noun = "a file"
    file = forms.FileField(required=False, help_text="TOML, up to 1 MB. It replaces all rules, limits and settings.")
    text = forms.CharField(label="Or its text", widget=_code(12), required=False, max_length=files.MAX_BYTES)

    def draft(self, old: Document, name: str | None, *, removing: bool = False) -> Document | None:
        if not self.is_valid():
            return None
        text, field = self.cleaned_data["text"], "text"
        try:
            if upload := self.cleaned_data["file"]:
                field = "file"
                text = files.decode(upload.read(files.MAX_BYTES + 1))
                # A browser forgets the file, so its text is sent back, to be corrected or saved.
                self.data = {"based_on": self.cleaned_data["based_on"], "text": text}
            field = "text"
            new, based_on = files.read(text)
        except Faulty as fault:
            self.add_error(field, str(fault).splitlines())
            return None
        if based_on is not None:
            self.cleaned_data["based_on"] = based_on
        return new


FORMS = {"rule": RuleForm, "total": TotalForm, "limit": LimitForm, "settings": SettingsForm, "import": ImportForm}
