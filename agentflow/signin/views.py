"""Signing in with a password, signing in again, changing the password, and signing out."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from agentflow.accounts import people
from agentflow.accounts.models import Account
from agentflow.accounts.pages.acting import changing_own, form_page, signed_in
from agentflow.signin import forms, onward, proofs, sessions, throttle, two_step
from audit import clock


@login_not_required
@form_page
def sign_in(request: HttpRequest) -> HttpResponse:
    form, then = forms.SignIn(request), onward.destination(request)
    if not form.is_valid():
        is_empty = not Account.objects.exists()
        return form.show("signin/sign_in.html", next=then, provider=settings.AGENTFLOW_OIDC, is_empty=is_empty)
    if settings.AGENTFLOW_REQUIRE_TWO_STEP or two_step.is_on(form.account):
        return _to_second_step(request, form.account)
    return onward.let_in(request, form.account, proofs.BY_PASSWORD)


def _to_second_step(request: HttpRequest, account: Account) -> HttpResponse:
    onward.wait_halfway(request, account)
    page = "sign-in-code" if two_step.is_on(account) else "sign-in-set-up"
    return redirect(reverse(page, query={"next": onward.destination(request)}))


@login_not_required
@form_page
def code(request: HttpRequest) -> HttpResponse:
    if (account := onward.halfway(request)) is None:
        return start_over(request)
    form = forms.Code(request, account)
    if not form.is_valid():
        return form.show("signin/code.html")
    _warn_of_recovery(request, account, form.way)
    return onward.let_in(request, account, form.way)


def start_over(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return HttpResponseRedirect(onward.destination(request))
    messages.error(request, "That sign-in has lapsed. Begin again with your password.")
    return redirect(reverse("sign-in", query={"next": onward.destination(request)}))


@form_page
def sign_in_again(request: HttpRequest) -> HttpResponse:
    account, then = signed_in(request), onward.destination(request)
    ways = {"next": then, "back": onward.destination(request, "back") if "back" in request.GET else then}
    if people.has_a_provider(account):
        return render(request, "signin/again.html", {**ways, "provider": settings.AGENTFLOW_OIDC})
    form = forms.SignInAgain(request, account)
    if not form.is_valid():
        return form.show("signin/again.html", **ways)
    if settings.AGENTFLOW_REQUIRE_TWO_STEP and form.way == proofs.BY_PASSWORD:
        # The session is older than the requirement.
        return _to_second_step(request, account)
    _warn_of_recovery(request, account, form.way)
    sessions.renew(request, account, form.way, clock.now())
    return HttpResponseRedirect(then)


def _warn_of_recovery(request: HttpRequest, account: Account, way: str) -> None:
    if way == two_step.BY_RECOVERY_CODE:
        left = two_step.recovery_codes_left(account)
        messages.success(request, f"That recovery code is used up. Left: {left}. Make new ones under Two-step sign-in.")


@form_page
def change_password(request: HttpRequest) -> HttpResponse:
    account = signed_in(request)
    if people.has_a_provider(account):
        return render(request, "signin/elsewhere.html", {"title": "Password"})
    form = forms.NewPassword(request, account)
    if not form.is_valid():
        return form.show("accounts/password.html")
    with changing_own(account):
        form.save(commit=False).save(update_fields=["password"])
    update_session_auth_hash(request, account)
    messages.success(request, "Your password is changed.")
    response = redirect("home")
    throttle.know_browser(request, response, account)
    return response


@login_not_required
@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    sessions.end(request)
    return redirect("sign-in")
