"""The inbox's filters."""

from typing import Any

from django import forms
from django.db.models import F, Q, QuerySet

from approvals import access
from approvals.models import Kind, Obligation, Status
from audit import paging
from audit.access import Account

MOST_URGENT_FIRST = (F("deadline").asc(nulls_first=True), "id")
_SHOWN = [Status.APPROVED, Status.REJECTED, Status.ANSWERED, Status.EXPIRED, Status.WITHDRAWN]


class InboxFilters(paging.Filters):
    q = forms.CharField(label="Search", max_length=200, widget=forms.TextInput({"type": "search"}))
    status = forms.ChoiceField(choices=[("", "Pending"), *((s.value, s.label) for s in _SHOWN), ("all", "All")])
    kind = forms.ChoiceField(choices=[("", "Any"), *Kind.choices])
    group = forms.CharField(max_length=150)
    alerts = forms.BooleanField(label="Only with an alert")

    def __init__(self, data: Any, account: Account) -> None:
        data = data.copy()
        if data.get("status") == Status.PENDING:
            del data["status"]
        super().__init__(data)
        self._account = account
        groups = access.groups_of(account)
        if not account.has_perm("approvals.read_obligations"):
            if not account.has_perm("approvals.settle_doubts"):
                self.fields["kind"].widget = forms.HiddenInput()
            choices = [("", "Any"), *zip(groups, groups, strict=True)]
            self.fields["group"].widget = forms.Select(choices=choices) if len(groups) > 1 else forms.HiddenInput()

    def apply(self) -> QuerySet[Obligation]:
        if not self.is_valid():
            return Obligation.objects.none().order_by("id")
        chosen, account = self.cleaned_data, self._account
        rows = access.owed_by(account) if access.can_owe(account) else access.visible_to(account)
        for word in chosen["q"].split():
            matches = Q(title__icontains=word) | Q(asked_by__icontains=word) | Q(action__icontains=word)
            if ids := paging.id_range(word):
                matches |= Q(id__range=ids) | Q(owner_id__range=ids)
            rows = rows.filter(matches)
        if chosen["kind"]:
            rows = rows.filter(kind=chosen["kind"])
        if chosen["group"]:
            rows = rows.filter(reviewers__contains=[chosen["group"]])
        if chosen["alerts"]:
            rows = rows.filter(has_alert=True)
        if not chosen["status"]:
            return rows.filter(status=Status.PENDING).order_by(*MOST_URGENT_FIRST)
        return (rows if chosen["status"] == "all" else rows.filter(status=chosen["status"])).order_by(
            "-created_at", "id"
        )
