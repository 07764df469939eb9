"""The inbox's filters. They live in the address, and go along from one request to the next."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.db.models import Q, QuerySet

from approvals import access
from approvals.inbox.queue import MOST_URGENT_FIRST, Queue
from approvals.models import FOR_OPERATORS, Kind, Obligation, Status
from audit.access import Account
from audit.pages import paging

_SETTLED = [(each.value, each.shown) for each in Status if each != Status.PENDING]


class InboxFilters(paging.Filters):
    q = forms.CharField(label="Search", max_length=200, widget=forms.TextInput({"type": "search"}))
    status = forms.ChoiceField(choices=[("", "Pending"), ("snoozed", "Snoozed"), *_SETTLED, ("all", "All")])
    kind = forms.ChoiceField(choices=[("", "Any"), *Kind.choices])
    group = forms.CharField(max_length=150)
    claimed = forms.ChoiceField(label="Claimed by", choices=[("", "Any"), ("me", "Me"), ("nobody", "Nobody")])
    alerts = forms.BooleanField(label="Only with an alert")

    def __init__(self, data: Any, account: Account) -> None:
        data = data.copy()
        if data.get("status") == Status.PENDING:
            del data["status"]
        super().__init__(data)
        self._account, self.queue = account, Queue(account)
        groups = access.groups_of(account)
        if not account.has_perm("approvals.review"):
            self.fields["claimed"].widget = forms.HiddenInput()
        if not account.has_perm("approvals.read_obligations"):
            if not account.has_perm("approvals.settle_doubts"):
                kinds = [each for each in Kind.choices if each[0] not in FOR_OPERATORS]
                self.fields["kind"].widget = forms.Select(choices=[("", "Any"), *kinds])
            choices = [("", "Any"), *zip(groups, groups, strict=True)]
            self.fields["group"].widget = forms.Select(choices=choices) if len(groups) > 1 else forms.HiddenInput()

    def query(self, **further: object) -> str:
        """The filters that are set, always written the same way, to follow a path."""
        chosen = {name: "on" if item is True else item for name, item in self._chosen().items() if item}
        return f"?{urlencode(chosen | further)}" if chosen or further else ""

    def apply(self) -> QuerySet[Obligation]:
        account, status = self._account, self._chosen().get("status")
        if status == "snoozed":
            return self._narrow(self.queue.snoozed())
        if access.can_owe(account) and not status:
            return self.waiting()
        rows = access.visible_to(account)
        if access.can_owe(account):
            rows = access.owed_by(account) | rows.filter(counted__contains=[account.username])
        if not status:
            return self._narrow(rows).filter(status=Status.PENDING).order_by(*MOST_URGENT_FIRST)
        return self._narrow(rows if status == "all" else rows.filter(status=status)).order_by("-created_at", "id")

    def waiting(self) -> QuerySet[Obligation]:
        return self._narrow(self.queue.waiting())

    def _chosen(self) -> dict[str, Any]:
        return self.cleaned_data if self.is_valid() else {}

    def _narrow(self, rows: QuerySet[Obligation]) -> QuerySet[Obligation]:
        if not (chosen := self._chosen()):
            return rows.none()
        for word in chosen["q"].split():
            matches = Q(title__icontains=word) | Q(asked_by__icontains=word) | Q(action__icontains=word)
            if ids := paging.id_range(word):
                matches |= Q(id__range=ids) | Q(owner_id__range=ids)
            rows = rows.filter(matches)
        if chosen["kind"]:
            rows = rows.filter(kind=chosen["kind"])
        if chosen["group"]:
            rows = rows.filter(reviewers__contains=[chosen["group"]])
        if chosen["claimed"]:
            rows = rows.filter(assignee=self._account.username if chosen["claimed"] == "me" else "")
        return rows.filter(has_alert=True) if chosen["alerts"] else rows
