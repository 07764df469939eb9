"""The pages of tokens: one's own, an agent's, and for admins the list of all."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from agentflow.accounts import tokens
from agentflow.accounts.models import Account, Token
from agentflow.accounts.pages.acting import MANAGE, changing, changing_own, form_page, signed_in
from agentflow.accounts.pages.forms import TokenForm
from agentflow.accounts.people import AccountError
from audit import clock
from audit.pages import paging
from audit.text import for_column


@form_page
def own(request: HttpRequest) -> HttpResponse:
    account = signed_in(request)
    return _making(request, account, account)


@form_page
def of_agent(request: HttpRequest, account_id: int) -> HttpResponse:
    admin, holder = signed_in(request, MANAGE), get_object_or_404(Account, pk=account_id)
    if not tokens.offered_scopes(holder, admin):
        raise PermissionDenied
    return _making(request, holder, admin)


def _making(request: HttpRequest, holder: Account, maker: Account) -> HttpResponse:
    offered = tokens.offered_scopes(holder, maker)
    form = TokenForm(request.POST if request.method == "POST" else None, offered)
    try:
        if form.is_valid():
            with changing_own(maker) if holder == maker else changing(maker):
                _require_new(holder, form.cleaned_data["label"])
                secret = tokens.issue(holder, **form.cleaned_data, made_by=maker.username)
            return render(request, "accounts/token.html", {"secret": secret, "holder": holder, **form.cleaned_data})
    except AccountError as error:
        form.add_error(None, str(error))
    context = {"form": form, "offered": offered, "holder": holder, "tokens": holder.tokens.order_by("-id")}
    return render(request, "accounts/tokens.html", {**context, "now": clock.now()}, status=422 if form.errors else 200)


def _require_new(holder: Account, label: str) -> None:
    """Or reloading the page that shows a token would make a second one."""
    if holder.tokens.filter(label=for_column(label)).exclude(expires_at__lte=clock.now()).exists():
        raise AccountError(f"There is already a token for {label!r}. Revoke it, or give this one another label.")


@require_safe
def every(request: HttpRequest) -> HttpResponse:
    signed_in(request, MANAGE)
    listed, before = Token.objects.select_related("account").order_by("-id"), request.GET.get("before", "")
    page = paging.newest(listed.filter(id__lt=int(before[:18])) if before.isdecimal() else listed)
    return render(request, "accounts/all_tokens.html", {"page": page, "now": clock.now()})


@require_POST
def revoke(request: HttpRequest, account_id: int, token_id: int) -> HttpResponse:
    is_own = request.user.pk == account_id
    account, holder = signed_in(request, None if is_own else MANAGE), get_object_or_404(Account, pk=account_id)
    try:
        with changing_own(account) if is_own else changing(account):
            tokens.revoke(holder, token_id)
        messages.success(request, f"Token {token_id} is revoked.")
    except AccountError as error:
        messages.error(request, str(error))
    return redirect("all-tokens" if "among_all" in request.POST else "tokens" if is_own else holder)
