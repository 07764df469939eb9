"""The pages on which people name a delegate, and reassign a request."""

from datetime import date, datetime, time, timedelta
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from approvals import access, delegating, reassigning, staffing
from approvals.errors import Malformed, NotAllowed, Outdated, Refused
from approvals.models import Delegation
from audit import clock
from audit.access import Account, account_of

_REFUSALS = {NotAllowed: 403, Outdated: 409, Malformed: 422}


class _Day(forms.DateField):
    widget = forms.DateInput(attrs={"type": "date"})
    input_formats = ["%Y-%m-%d"]
    default_error_messages = {"invalid": "Give a date, such as 2030-12-24.", "required": "Give a date."}

    def validate(self, value: date) -> None:
        super().validate(value)
        if not 2000 <= value.year < 3000:
            raise forms.ValidationError("Check the year.")


class _Choice(forms.ChoiceField):
    default_error_messages = {"required": "Choose one.", "invalid_choice": "That is no longer one of the choices."}

    def __init__(self, names: list[str], label: str) -> None:
        super().__init__(label=label, choices=[("", "Choose…"), *((name, name) for name in names)])


class AwayForm(forms.Form):
    first_day = _Day()
    last_day = _Day()

    def __init__(self, data: Any, others: list[str], today: date) -> None:
        super().__init__(data, initial={"first_day": today})
        self.fields = {"delegate": _Choice(others, "Delegate"), **self.fields}
        self.fields["last_day"].help_text = f"Whole days, in {timezone.get_current_timezone_name()} time."


@require_http_methods(["GET", "HEAD", "POST"])
def away(request: HttpRequest) -> HttpResponse:
    account, now = account_of(request, "approvals.review"), clock.now()
    others = {each.username: each for each in access.reviewers().exclude(pk=account.pk).order_by("username")}
    form, status = AwayForm(_posted(request), list(others), timezone.localdate(now)), 422
    if form.is_valid():
        typed = form.cleaned_data
        span = _start_of(typed["first_day"]), _start_of(typed["last_day"] + timedelta(days=1))
        try:
            delegating.give(account, others[typed["delegate"]], *span)
        except Refused as refusal:
            status = _note(form, refusal)
        else:
            messages.success(request, f"{typed['delegate']} can decide for you on those days.")
            return redirect("away")
    current = Delegation.objects.filter(Q(giver_id=account.pk) | Q(delegate_id=account.pk), ends_at__gt=now)
    listed = current.select_related("giver", "delegate").order_by("starts_at")
    context = {"form": form, "delegations": listed, "now": now, "others": others, "groups": access.groups_of(account)}
    return render(request, "approvals/away.html", context, status=status if form.is_bound else 200)


@require_POST
def end_delegation(request: HttpRequest, delegation_id: UUID) -> HttpResponse:
    try:
        delegating.end(delegation_id, account_of(request))
    except NotAllowed:
        raise Http404 from None
    messages.success(request, "The delegation has ended.")
    return redirect("away")


@require_http_methods(["GET", "HEAD", "POST"])
def reassign(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    account = account_of(request)
    if (obligation := access.find(account, obligation_id)) is None:
        raise Http404
    if not (account.has_perm("approvals.review") or reassigning.may_move(account)):
        raise PermissionDenied
    why_not_hand = reassigning.why_not_hand(account, obligation)
    why_not_move = reassigning.why_not_move(account, obligation)
    takers: dict[str, Account] = {} if why_not_hand else {e.username: e for e in reassigning.takers(obligation)}
    takers.pop(account.username, None)
    groups = [] if why_not_move else sorted(staffing.roster())
    is_move = "group" in request.POST
    handing = forms.Form(None if is_move else _posted(request))
    handing.fields["person"] = _Choice(list(takers), "Person")
    moving = forms.Form(request.POST if is_move else None, initial={"stage": obligation.stage})
    moving.fields |= {"group": _Choice(groups, "Group"), "stage": forms.IntegerField(widget=forms.HiddenInput)}
    form, status = moving if is_move else handing, 422
    try:
        if form.is_bound and (reason := why_not_move if is_move else why_not_hand):
            raise NotAllowed(reason)
        if form.is_valid():
            typed = form.cleaned_data
            if is_move:
                reassigning.move(obligation, account, typed["group"], stage=typed["stage"])
            else:
                reassigning.hand(obligation, account, takers[typed["person"]])
            messages.success(request, f"The request is now with {typed['group' if is_move else 'person']}.")
            return redirect(obligation)
    except Refused as refusal:
        form.errors.clear()
        status = _note(form, refusal)
    context = {
        "obligation": obligation,
        "form": form,
        "handing": handing,
        "moving": moving if reassigning.may_move(account) else None,
        "takers": takers,
        "why_not_hand": why_not_hand,
        "why_not_move": why_not_move,
    }
    return render(request, "approvals/reassign.html", context, status=status if form.is_bound else 200)


def _posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())


def _note(form: forms.Form, refusal: Refused) -> int:
    form.add_error(next(iter(refusal.problems)) if isinstance(refusal, Malformed) else None, str(refusal))
    return _REFUSALS[type(refusal)]


urlpatterns = [
    path("away/", away, name="away"),
    path("away/<uuid:delegation_id>/end", end_delegation, name="end-delegation"),
    path("inbox/<uuid:obligation_id>/reassign/", reassign, name="reassign"),
]
