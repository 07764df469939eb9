"""The forms that take a password or a code. Each is valid only if what was typed is right."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib.auth.forms import PasswordChangeForm, UsernameField
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agentflow.accounts.models import Account
from agentflow.signin import proofs, two_step
from agentflow.signin.throttle import Throttled


def _password(**attributes: Any) -> forms.CharField:
    return forms.CharField(strip=False, widget=forms.PasswordInput({"autocomplete": "current-password", **attributes}))


def _code(help_text: str, **attributes: Any) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric", **attributes})
    return forms.CharField(max_length=40, help_text=help_text, widget=widget)


_EITHER_CODE = "The six digits in your authenticator app, or one of your recovery codes."


class Proving(forms.Form):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST if request.method == "POST" else None)
        self.request = request
        self._throttled: Throttled | None = None

    def show(self, template: str, **context: Any) -> HttpResponse:
        response = render(self.request, template, {"form": self, **context}, status=429 if self._throttled else 200)
        if self._throttled:
            response["Retry-After"] = self._throttled.seconds
        return response

    @contextmanager
    def _judging(self) -> Iterator[None]:
        try:
            yield
        except Throttled as error:
            self._throttled = error
            self.add_error(None, str(error))
        except two_step.WrongCode as error:
            self.add_error("code", str(error))


class SignIn(Proving):
    username = UsernameField(
        max_length=150,
        widget=forms.TextInput({"autofocus": True}),
    )
    password = _password()
    account: Account

    def clean(self) -> None:
        if self.errors:
            return
        with self._judging():
            typed = self.cleaned_data
            if (account := proofs.by_password(self.request, typed["username"], typed["password"])) is None:
                raise forms.ValidationError("That username and password do not match an account that can sign in.")
            self.account = account


class Code(Proving):
    code = _code(_EITHER_CODE, autofocus=True)
    way: str

    def __init__(self, request: HttpRequest, account: Account) -> None:
        super().__init__(request)
        self._account = account

    def clean(self) -> None:
        if not self.errors:
            with self._judging():
                self.way = proofs.by_code(self.request, self._account, self.cleaned_data["code"])


class SignInAgain(Proving):
    password = _password(autofocus=True)
    code = _code(_EITHER_CODE)
    way = proofs.BY_PASSWORD

    def __init__(self, request: HttpRequest, account: Account) -> None:
        super().__init__(request)
        self._account = account
        if not two_step.is_on(account):
            del self.fields["code"]

    def clean(self) -> None:
        if self.errors:
            return
        with self._judging():
            if proofs.by_password(self.request, self._account.username, self.cleaned_data["password"]) is None:
                self.add_error("password", "That is not your password.")
            elif "code" in self.fields:
                self.way = proofs.by_code(self.request, self._account, self.cleaned_data["code"])


class FirstCode(Proving):
    """It is not throttled: whoever sees it sees the secret too."""

    code = _code("The six digits that the app now shows.")
    recovery_codes: list[str]

    def __init__(self, request: HttpRequest, account: Account, boxed_secret: str) -> None:
        super().__init__(request)
        self._account, self._boxed_secret = account, boxed_secret

    def clean(self) -> None:
        if not self.errors:
            with self._judging():
                self.recovery_codes = two_step.turn_on(self._account, self._boxed_secret, self.cleaned_data["code"])


class NewPassword(PasswordChangeForm, Proving):
    """Or whoever found a browser open could guess its password here without limit."""

    def __init__(self, request: HttpRequest, account: Account) -> None:
        super().__init__(account, request)
        self._name = account.username

    def clean_old_password(self) -> str:
        typed: str = self.cleaned_data["old_password"]
        with self._judging():
            if proofs.by_password(self.request, self._name, typed) is None:
                raise forms.ValidationError("That is not your password.")
        return typed
