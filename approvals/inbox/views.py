"""The inbox's pages."""

from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals import access
from approvals.inbox.filters import InboxFilters
from audit.access import account_of

PAGE_SIZE = 25


@require_safe
def inbox(request: HttpRequest) -> HttpResponse:
    account = account_of(request)
    if not access.has_inbox(account):
        raise PermissionDenied
    filters = InboxFilters(request.GET, account)
    page = Paginator(filters.apply().defer("request_box"), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "filters": filters,
        "page": page,
        "can_owe": access.can_owe(account),
        "groups": access.groups_of(account),
    }
    return render(request, "approvals/inbox.html", context)
