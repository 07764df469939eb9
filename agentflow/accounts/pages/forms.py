"""The forms for people and tokens."""

import hashlib
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib.auth.validators import UnicodeUsernameValidator

from agentflow.accounts import groups, people, tokens
from agentflow.accounts.models import Account
from agentflow.accounts.roles import roles_of
from agentflow.accounts.scopes import Scope
from approvals.access import groups_of
from audit import codec
from audit.access import ROLE_PREFIX
from audit.pages import paging

_ROLES = {
    "reviewer": "Decides the requests of their groups",
    "operator": "Starts and steers runs, and settles doubts",
    "auditor": "Reads everything, and changes nothing",
    "admin": "Audits, and manages people, tokens and rules",
    "agent": "A program: starts runs, and never decides",
}
GROUP_HINT = "Such as finance: exactly as your workflows, agents and rules name their reviewers."
PLAIN = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}


class PeopleFilters(paging.Filters):
    q = forms.CharField(label="Name or address", max_length=254)
    role = forms.ChoiceField(choices=[("", "Any"), *((role, role.capitalize()) for role in _ROLES)])


class _Ticks(forms.MultipleChoiceField):
    """Each choice's label is a hint beside its value."""

    widget = forms.CheckboxSelectMultiple


class _Rights(forms.Form):
    roles = _Ticks(choices=list(_ROLES.items()), error_messages={"required": "Choose at least one."})
    groups = _Ticks(required=False)
    new_group = forms.CharField(label="A new group", required=False, max_length=150, help_text=GROUP_HINT)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["groups"].choices = [(name, "") for name in sorted(groups.known())]  # type: ignore[attr-defined]

    def clean_new_group(self) -> str:
        name: str = self.cleaned_data["new_group"]
        try:
            if name:
                people.check_group_name(name)
                groups.refuse_look_alikes([name])
        except people.AccountError as error:
            raise forms.ValidationError(str(error)) from None
        return name

    @property
    def chosen_groups(self) -> list[str]:
        return [*self.cleaned_data["groups"], *filter(None, [self.cleaned_data["new_group"]])]


class RightsForm(_Rights):
    seen = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Any, person: Account) -> None:
        self._person = person
        initial = {"roles": roles_of(person), "groups": groups_of(person), "seen": self._standing()}
        super().__init__(data, initial=initial)

    def _standing(self) -> str:
        return hashlib.sha256(codec.encode([roles_of(self._person), groups_of(self._person)])).hexdigest()

    def require_unchanged(self) -> None:
        """A page left open must not give back what another admin has taken away since."""
        if self.cleaned_data["seen"] != self._standing():
            raise people.AccountError("Its roles or groups have changed since you opened this page. Open it again.")


def _name() -> forms.CharField:
    return forms.CharField(
        label="Username",
        max_length=150,
        validators=[UnicodeUsernameValidator(message="Use letters, digits and @ . + - _, with no space.")],
        widget=forms.TextInput(PLAIN),
        help_text="With no space. The history names it, so it cannot be changed later.",
    )


class InvitationForm(_Rights):
    name = _name()
    email = forms.EmailField(
        label="Mail address",
        required=False,
        help_text="Optional. Links go there, and a run requested under it is theirs, which they cannot approve.",
    )
    field_order = ["name", "email"]

    def __init__(self, data: Any, ticked_groups: list[str]) -> None:
        super().__init__(data, initial={"roles": ["reviewer"], "groups": ticked_groups})
        self.fields["roles"].choices = [each for each in _ROLES.items() if each[0] != "agent"]  # type: ignore[attr-defined]


class AgentForm(forms.Form):
    name = _name()
    person = forms.ModelChoiceField(
        Account.objects.filter(is_active=True).exclude(groups__name=ROLE_PREFIX + "agent").order_by("username"),
        label="The person behind it",
        required=False,
        empty_label="Nobody",
        help_text="They cannot approve what it asks for.",
    )


class TokenForm(forms.Form):
    label = forms.CharField(label="What it is for", max_length=tokens.LONGEST_LABEL)
    scopes = _Ticks(error_messages={"required": "Choose at least one."})
    lasts = forms.TypedChoiceField(
        label="It lasts",
        choices=[(1, "1 day"), (7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "1 year")],
        coerce=lambda days: timedelta(days=int(days)),
        initial=90,
    )

    def __init__(self, data: Any, offered: list[Scope]) -> None:
        super().__init__(data)
        self.fields["scopes"].choices = [(scope.value, scope.label) for scope in offered]  # type: ignore[attr-defined]
