"""The pages for those who cannot sign in yet: asking for a reset, and choosing a password through a link."""

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from agentflow.accounts import links
from agentflow.accounts.pages.acting import form_page
from agentflow.accounts.pages.forms import PLAIN
from agentflow.signin import sessions
from approvals.notifications import letters


class ForgottenForm(forms.Form):
    name = forms.CharField(
        label="Username or mail address", max_length=254, widget=forms.TextInput({**PLAIN, "autocomplete": "username"})
    )


class PasswordForm(forms.Form):
    password = forms.CharField(
        label="New password",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password", "autofocus": True}),
        validators=[validate_password],
        help_text="At least 8 characters, and not a common one.",
    )
    again = forms.CharField(
        label="Once more", strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError("The two passwords differ.")


@login_not_required
@form_page
def forgotten(request: HttpRequest) -> HttpResponse:
    form = ForgottenForm(request.POST if request.method == "POST" else None)
    if (has_mail := letters.can_be_sent()) and form.is_valid():
        links.ask_for(form.cleaned_data["name"])
        messages.success(request, "If that account has a mail address, a link is on its way. It works for an hour.")
        return redirect("sign-in")
    return render(request, "accounts/forgotten.html", {"form": form, "has_mail": has_mail})


@login_not_required
@sensitive_post_parameters()
@form_page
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
        # First, since with the new password a session of this same account would no longer be anyone's.
        sessions.end(request)
        if links.use(link, form.cleaned_data["password"]):
            messages.success(request, f"Your password is set. Sign in as {link.account.username}.")
            return redirect("sign-in")
    return render(request, "accounts/link_closed.html", status=404)
