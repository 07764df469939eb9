"""The admin's page of callback addresses."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agentflow.interfaces.callbacks import allowing
from agentflow.interfaces.callbacks.models import AllowedAddress, Callback
from audit.access import account_of

PERMISSION = "callbacks.allow_addresses"
_FAILURES_SHOWN = 20


class AddressForm(forms.Form):
    address = forms.CharField(help_text="Such as https://agent.example.com/hooks. All below it is allowed too.")
    is_internal = forms.BooleanField(
        required=False,
        label="It is inside our own network",
        help_text="Otherwise nothing is sent while its name leads to a private address.",
    )


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    actor = account_of(request, PERMISSION).username
    if address := request.POST.get("remove"):
        if allowing.remove(address, actor):
            messages.success(request, f"Nothing more is sent to {address}.")
        return redirect("callbacks")
    form = AddressForm(request.POST if request.method == "POST" else None)
    try:
        if form.is_valid():
            entry = allowing.allow(form.cleaned_data["address"], actor, is_internal=form.cleaned_data["is_internal"])
            messages.success(request, f"Agents may now have messages sent to {entry.address}.")
            return redirect("callbacks")
    except ValueError as error:
        form.add_error("address", f"{str(error).rstrip('.')}.")
    failing = Callback.objects.exclude(error="").select_related("run", "obligation").order_by("due_at")
    context = {
        "form": form,
        "allowed": AllowedAddress.objects.order_by("address"),
        "failing": failing[:_FAILURES_SHOWN],
    }
    return render(request, "callbacks/page.html", context, status=422 if form.errors else 200)
