"""The pages for those who cannot sign in yet: asking for a reset, and choosing a password through a link."""

from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from agentflow.accounts import links
from agentflow.accounts.pages.forms import ForgottenForm, PasswordForm
from approvals.notifications import letters


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def forgotten(request: HttpRequest) -> HttpResponse:
    form = ForgottenForm(request.POST if request.method == "POST" else None)
    if (has_mail := letters.can_be_sent()) and form.is_valid():
        links.ask_for(form.cleaned_data["name"])
        messages.success(request, "If that account has a mail address, a link is on its way. It works for an hour.")
        return redirect("sign-in")
    return render(request, "accounts/forgotten.html", {"form": form, "has_mail": has_mail})


@login_not_required
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def welcome(request: HttpRequest) -> HttpResponse:
    """Opening a link uses nothing up, so a mail scanner does no harm."""
    if request.method != "POST":
        return render(request, "accounts/open_link.html")
    secret = request.POST.get("link", "").rpartition("#")[2].strip()
    if link := links.find(secret):
        form = PasswordForm(request.POST if "password" in request.POST else None)
        if not form.is_valid():
            context = {"form": form, "secret": secret, "person": link.account}
            return render(request, "accounts/welcome.html", context, status=422 if form.errors else 200)
        if links.use(link, form.cleaned_data["password"]):
            logout(request)
            messages.success(request, f"Your password is set. Sign in as {link.account.username}.")
            return redirect("sign-in")
    return render(request, "accounts/link_closed.html", status=404)
