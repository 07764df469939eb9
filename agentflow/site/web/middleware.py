"""What every request gets: a content security policy, no caching, a place in the count, and the reader's zone."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from agentflow.site.web import prefix
from agentflow.site.web.rates import VERDICT

View = Callable[[HttpRequest], HttpResponse]

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Decrypted data stays out of caches, and the back button shows what is committed now.
    "Cache-Control": "no-store",
}


def guard_pages(view: View) -> View:
    def guarded(request: HttpRequest) -> HttpResponse:
        response = view(request)
        for name, value in HEADERS.items():
            response.setdefault(name, value)
        if request.method == "GET":
            _leave_newer_cookies(request, response)
        # Whatever else the host serves beside the prefix is sent none of them.
        for cookie in response.cookies.values():
            cookie["path"] = prefix.added(cookie["path"])
        return response

    return guarded


def _leave_newer_cookies(request: HttpRequest, response: HttpResponse) -> None:
    """A live update that was sent before a sign-in can be answered after it, and must not undo it."""
    for name, stale in (
        (settings.SESSION_COOKIE_NAME, ""),
        (settings.CSRF_COOKIE_NAME, request.COOKIES.get(settings.CSRF_COOKIE_NAME)),
    ):
        if name in response.cookies and response.cookies[name].value == stale:
            del response.cookies[name]


def name_the_caller(view: View) -> View:
    """Tell the gate whose allowance the request came out of. It asks the database nothing."""

    def named(request: HttpRequest) -> HttpResponse:
        response = view(request)
        if verdict := getattr(request, "scope", {}).get(VERDICT):
            could_check = response.status_code < 500
            is_signed = prefix.removed(request.path).startswith("/webhooks/") and response.status_code < 300
            verdict.account = _account_of(request) if could_check else None
            verdict.is_stranger = verdict.account is None and could_check and not is_signed
        return response

    return named


def _account_of(request: HttpRequest) -> int | None:
    # The API's token, or the session's account if anything has asked for it.
    account = getattr(request, "auth", None) or getattr(request, "_cached_user", None)
    return getattr(account, "pk", None)


def use_readers_zone(view: View) -> View:
    """The page's script leaves the browser's zone in a cookie. Without it, times are in UTC, and say so."""

    def zoned(request: HttpRequest) -> HttpResponse:
        zone = None
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            zone = ZoneInfo(unquote(request.COOKIES.get("zone", "UTC")))
        with timezone.override(zone):
            return view(request)

    return zoned
