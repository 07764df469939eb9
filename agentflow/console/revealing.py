"""The buttons that reveal a sensitive field, and mask it again."""

import re
from contextlib import suppress
from urllib.parse import urlsplit
from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import Resolver404, resolve, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from agentflow.engine import revealing
from agentflow.engine.models import Run
from approvals import access as obligations
from audit.access import Account, account_of
from audit.encryption.cipher import Erased
from audit.sensitive import screens


@require_POST
def reveal(request: HttpRequest, run_id: UUID) -> HttpResponse:
    account, run = account_of(request), get_object_or_404(Run.objects.select_related("keyring"), id=run_id)
    if not revealing.may_reveal(account, run):
        raise Http404
    field, page, anchor = request.POST.get("field", ""), _page(request), request.POST.get("at", "")
    try:
        if run.keyring.is_erased or any(each.field == field for each in run.mask.marked):
            values = revealing.record(run.id, account.username, [field], ref=_request_on(page, run, account))
            screens.reveal(request, screens.Field(run.id, field), values)
        else:
            messages.error(request, "Nothing was revealed: this run has no such sensitive field.")
    except Erased as refusal:
        messages.error(request, str(refusal))
    return HttpResponseRedirect(f"{page}#{anchor}" if re.fullmatch("sensitive-[0-9]+", anchor) else page)


@require_POST
def mask_again(request: HttpRequest) -> HttpResponse:
    screens.mask_again(request)
    return HttpResponseRedirect(_page(request))


def _page(request: HttpRequest) -> str:
    page = request.POST.get("next", "")
    home = reverse("home")
    return page if page.startswith(home) and url_has_allowed_host_and_scheme(page, allowed_hosts=None) else home


def _request_on(page: str, run: Run, account: Account) -> UUID | None:
    """So that a decision's story can tell who looked before deciding."""
    with suppress(Resolver404):
        if named := resolve(urlsplit(page).path).kwargs.get("obligation_id"):
            return (
                obligations.visible_to(account).filter(id=named, owner_id=run.id).values_list("id", flat=True).first()
            )
    return None
