"""The admin's page of credentials. A value goes in, and never comes out."""

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from agentflow.engine import access
from agentflow.engine.calls import credentials, grants
from agentflow.workflow.errors import InvalidInput
from audit.access import account_of


class _Unrepeated(forms.Textarea):
    def format_value(self, value: object) -> None:
        return None


class CredentialForm(forms.Form):
    name = forms.CharField(help_text="As actions name it in credentials=.")
    value = forms.CharField(
        widget=_Unrepeated({"rows": 3, "class": "code", "autocomplete": "off", "spellcheck": "false"}),
        help_text="It is stored encrypted, replaces any earlier value, and is never shown again.",
    )


@sensitive_post_parameters("value")
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    account = account_of(request)
    if not access.may_manage_credentials(account):
        raise PermissionDenied
    form = CredentialForm(request.POST if request.method == "POST" and "remove" not in request.POST else None)
    try:
        if name := request.POST.get("remove"):
            credentials.remove(name, account.username)
            messages.success(request, f"The credential {name} is removed.")
            return redirect("credentials")
        if form.is_valid():
            credentials.store(form.cleaned_data["name"], form.cleaned_data["value"], account.username)
            messages.success(request, f"The credential {form.cleaned_data['name']} is stored.")
            return redirect("credentials")
    except InvalidInput as error:
        for field, why in error.problems.items():
            form.add_error(field, f"{why}.") if form.is_bound else messages.error(request, f"{why}.")
    context = {"form": form, "credentials": grants.listed()}
    return render(request, "console/credentials.html", context, status=422 if form.errors else 200)
