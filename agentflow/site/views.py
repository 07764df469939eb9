"""The front door, the health checks and the error pages."""

import sys

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFilesSent
from django.db import DataError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from agentflow.engine import presence
from agentflow.interfaces.problems import Problem
from agentflow.site.presentation.navigation import landing_page
from agentflow.site.web import prefix
from audit.access import account_of
from audit.database.outages import DATABASE_LOST, TooLarge
from audit.encryption.cipher import Unreadable
from audit.states import Diverged


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    return redirect(landing_page(account_of(request)))


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"alive": True})


@login_not_required
@require_safe
def readyz(request: HttpRequest) -> HttpResponse:
    try:
        missing = presence.what_is_missing()
    except DATABASE_LOST:
        missing = ["The database cannot be reached."]
    return JsonResponse({"ready": not missing, "problems": missing}, status=503 if missing else 200)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig | TooManyFilesSent):
        return _error(request, 413, "That is too much at once", "Send up to 100 files, of up to 20 MB each.")
    if isinstance(exception, DisallowedHost):
        return _error(request, 400, "Unknown address", "To serve agentflow under this name, set AGENTFLOW_URL to it.")
    return _error(request, 400, "That request could not be read", "Go back, and try again.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error(request, 403, "This is not open to you", "Your roles do not include it. An admin can change that.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _error(request, 403, "That form has expired", "Nothing was changed. Go back, reload the page and try again.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error(request, 404, "There is nothing here", "It does not exist, or it is not yours to see.")


def server_error(request: HttpRequest) -> HttpResponse:
    error = sys.exception()
    if isinstance(error, DataError) and "NUL" in str(error):
        # Forms refuse a NUL by name. This is for one that reaches a query some other way, as in a cookie.
        return _error(request, 400, "That request could not be read", "It holds a NUL character.")
    if isinstance(error, TooLarge):
        return _error(request, 400, "That is too much to store", f"{error} Nothing was changed.")
    if isinstance(error, Unreadable | Diverged):
        return _error(request, 500, "This record is damaged", f"{error} Run “agentflow audit verify”.")
    if isinstance(error, DATABASE_LOST):
        return _error(request, 503, "The database cannot be reached", "Nothing committed is lost. Try again shortly.")
    return _error(request, 500, "Something went wrong", "Try again. If it lasts, the server's log has the details.")


def _error(request: HttpRequest, status: int, title: str, detail: str) -> HttpResponse:
    if prefix.is_for_programs(request.path):
        return Problem(status, f"{title}. {detail}").response()
    # Without the request, so that showing an error needs neither the session nor the database.
    return HttpResponse(render_to_string("error.html", {"title": title, "detail": detail}), status=status)
