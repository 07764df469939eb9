"""Turning two-step sign-in on and off. Each change takes a fresh sign-in, since it outlasts the session."""

from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from agentflow.accounts import people
from agentflow.accounts.models import Account
from agentflow.accounts.pages.acting import MANAGE, changing, form_page, signed_in
from agentflow.signin import forms, onward, two_step
from agentflow.signin.views import start_over
from audit import clock
from audit.access import sign_in_again, signed_in_at

_FRESH = timedelta(minutes=15)
_SECRET = "two-step secret"


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    account = signed_in(request)
    if people.has_a_provider(account):
        return render(request, "signin/elsewhere.html", {"title": "Two-step sign-in"})
    context = {
        "is_on": two_step.is_on(account),
        "codes_left": two_step.recovery_codes_left(account),
        "is_required": settings.AGENTFLOW_REQUIRE_TWO_STEP,
    }
    return render(request, "signin/two_step.html", context)


@form_page
def set_up(request: HttpRequest) -> HttpResponse:
    account = signed_in(request)
    if people.has_a_provider(account) or two_step.is_on(account):
        return redirect("two-step")
    if _is_stale(request):
        return redirect(sign_in_again(request.path, reverse("two-step")))

    def stay_signed_in(shown: HttpResponse) -> HttpResponse:
        update_session_auth_hash(request, account)
        return shown

    return _setting_up(request, account, reverse("two-step"), stay_signed_in)


@login_not_required
@form_page
def set_up_to_sign_in(request: HttpRequest) -> HttpResponse:
    account = onward.halfway(request)
    if account is None or two_step.is_on(account):
        return start_over(request)
    then = onward.destination(request)
    return _setting_up(request, account, then, lambda shown: onward.let_in(request, account, two_step.BY_APP, shown))


def _setting_up(
    request: HttpRequest, account: Account, then: str, finish: Callable[[HttpResponse], HttpResponse]
) -> HttpResponse:
    # The same until it is used, so that reloading the page does not outdate what was scanned.
    secret = request.session.setdefault(_SECRET, two_step.new_secret())
    form = forms.FirstCode(request, account, secret)
    if not form.is_valid():
        return form.show("signin/set_up.html", **two_step.for_an_app(account, secret))
    del request.session[_SECRET]
    return finish(render(request, "signin/recovery_codes.html", {"codes": form.recovery_codes, "next": then}))


@require_POST
def new_codes(request: HttpRequest) -> HttpResponse:
    if _is_stale(request):
        return redirect(sign_in_again(reverse("two-step")))
    if not (codes := two_step.new_recovery_codes(signed_in(request))):
        return redirect("two-step")
    return render(request, "signin/recovery_codes.html", {"codes": codes, "next": reverse("two-step")})


@require_POST
def turn_off(request: HttpRequest) -> HttpResponse:
    account = signed_in(request)
    if settings.AGENTFLOW_REQUIRE_TWO_STEP:
        messages.error(request, "Two-step sign-in is required here. To move to a new phone, ask an admin to reset it.")
    elif _is_stale(request):
        return redirect(sign_in_again(reverse("two-step")))
    elif two_step.turn_off(account, account.username):
        messages.success(request, "Two-step sign-in is off.")
    return redirect("two-step")


@form_page
def reset(request: HttpRequest, account_id: int) -> HttpResponse:
    """For someone who has lost both the phone and the recovery codes."""
    admin = signed_in(request, MANAGE)
    person = get_object_or_404(Account, pk=account_id)
    if _is_stale(request):
        return redirect(sign_in_again(request.get_full_path(), onward.destination(request)))
    if request.method == "POST":
        with changing(admin):
            was_on = two_step.reset(person, admin.username)
        if was_on:
            messages.success(request, f"Two-step sign-in is reset for {person.username}.")
        return redirect(request.get_full_path())
    context = {"person": person, "is_on": two_step.is_on(person), "next": onward.destination(request)}
    return render(request, "signin/reset.html", context)


def _is_stale(request: HttpRequest) -> bool:
    return (moment := signed_in_at(request)) is None or clock.now() - moment > _FRESH
