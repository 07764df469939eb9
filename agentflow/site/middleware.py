"""What every response gets: a content security policy, no caching, and times in the reader's zone."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

View = Callable[[HttpRequest], HttpResponse]

_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"


def guard_pages(view: View) -> View:
    def guarded(request: HttpRequest) -> HttpResponse:
        response = view(request)
        response.setdefault("Content-Security-Policy", _POLICY)
        # Decrypted data stays out of caches, and the back button shows what is committed now.
        response.setdefault("Cache-Control", "no-store")
        return response

    return guarded


def use_readers_zone(view: View) -> View:
    """The page's script leaves the browser's zone in a cookie. Without it, times are in UTC, and say so."""

    def zoned(request: HttpRequest) -> HttpResponse:
        zone = None
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            zone = ZoneInfo(unquote(request.COOKIES.get("zone", "UTC")))
        with timezone.override(zone):
            return view(request)

    return zoned
