"""Who is on the way in, and where to: what the pages of signing in hand to one another."""

from datetime import datetime
from urllib.parse import urljoin, urlsplit

from django.conf import settings
from django.contrib.auth import get_backends
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import resolve_url
from django.utils.crypto import constant_time_compare
from django.utils.encoding import iri_to_uri
from django.utils.http import url_has_allowed_host_and_scheme

from agentflow.accounts.models import Account
from agentflow.signin import sessions, throttle
from audit import clock

_HALFWAY = "halfway in"


def destination(request: HttpRequest, name: str = "next") -> str:
    """Only ever a page of this site."""
    asked = request.POST.get(name) or request.GET.get(name, "")
    is_here = url_has_allowed_host_and_scheme(asked, {request.get_host()}, require_https=request.is_secure())
    # What lies beside the prefix is another site, on the same host.
    if prefix := settings.AGENTFLOW_PREFIX:
        is_here = is_here and urlsplit(urljoin("https://host/", asked)).path.startswith(f"{prefix}/")
    # Quoted, since a browser drops a tab from a link, and would read `/<tab>//host` as another site.
    return iri_to_uri(asked) if is_here else resolve_url(settings.LOGIN_REDIRECT_URL)


def wait_halfway(request: HttpRequest, account: Account) -> None:
    """The password was right. Until a code is too, the session is a stranger's."""
    sessions.end(request)
    sessions.keep_briefly(request)
    until = clock.now() + sessions.PATIENCE
    request.session[_HALFWAY] = [account.pk, account.get_session_auth_hash(), until.isoformat()]


def halfway(request: HttpRequest) -> Account | None:
    """None if it was too long ago, or the account has since been switched off or given a new password."""
    if _HALFWAY not in request.session:
        return None
    account_id, stamp, until = request.session[_HALFWAY]
    account = get_backends()[0].get_user(account_id)
    if isinstance(account, Account) and clock.now() < datetime.fromisoformat(until):
        return account if constant_time_compare(stamp, account.get_session_auth_hash()) else None
    return None


def let_in(request: HttpRequest, account: Account, way: str, response: HttpResponse | None = None) -> HttpResponse:
    """After all that a local account must prove."""
    response = response or HttpResponseRedirect(destination(request))
    sessions.begin(request, account, way, clock.now())
    throttle.know_browser(request, response, account)
    return response
