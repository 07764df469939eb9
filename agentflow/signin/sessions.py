"""Beginning, renewing and ending a session, and failing to: each is an event."""

from datetime import datetime, timedelta

from django.contrib import auth
from django.contrib.sessions.models import Session
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from agentflow.accounts.addresses import client_address
from agentflow.accounts.models import Account
from agentflow.signin.session_store import SessionStore
from audit import journals
from audit.access import SIGNED_IN_AT
from audit.text import for_column

PATIENCE = timedelta(minutes=15)
"""For someone who is on the way in."""
_FORGOTTEN_AT_ONCE = 100
_NOBODY = "someone unknown"


def begin(request: HttpRequest, account: Account, way: str, proved_at: datetime | None) -> None:
    """`way` ends the sentence "signed in with". Without `proved_at`, the session is never fresh."""
    # Django keeps a session's key if it is the same account's, and a copy of that key must not become fresh.
    end(request)
    _forget_the_expired()
    journals.record(journals.of(account), "session.began", actor=account.username, about=way, data=_origin(request))
    auth.login(request, account)
    request.session[SIGNED_IN_AT] = proved_at and proved_at.isoformat()


def renew(request: HttpRequest, account: Account, way: str, proved_at: datetime) -> None:
    """Unlike a new session, it leaves the forms in other tabs working."""
    journals.record(journals.of(account), "session.renewed", actor=account.username, about=way, data=_origin(request))
    request.session.cycle_key()
    request.session[SIGNED_IN_AT] = proved_at.isoformat()


def end(request: HttpRequest) -> None:
    if isinstance(account := request.user, Account):
        journals.record(journals.of(account), "session.ended", actor=account.username, data=_origin(request))
    auth.logout(request)


def keep_briefly(request: HttpRequest) -> None:
    """For a stranger's session, of which anyone can begin any number."""
    request.session.set_expiry(PATIENCE)
    _forget_the_expired()


@transaction.atomic
def _forget_the_expired() -> None:
    """Each new session clears away more than it adds, so the table needs no job of its own."""
    expired = Session.objects.filter(expire_date__lt=timezone.now()).select_for_update(skip_locked=True)
    Session.objects.filter(pk__in=expired.values("pk")[:_FORGOTTEN_AT_ONCE]).delete()


def account_for(key: str) -> Account | None:
    """As Django would find it, but this changes nothing: the request that holds the key may be still to come."""
    session = SessionStore(key)
    account = auth.get_backends()[0].get_user(session[auth.SESSION_KEY]) if auth.SESSION_KEY in session else None
    if not isinstance(account, Account):
        return None
    stamps = [account.get_session_auth_hash(), *account.get_session_auth_fallback_hash()]
    return account if any(constant_time_compare(each, session[auth.HASH_SESSION_KEY]) for each in stamps) else None


@transaction.atomic
def note_failure(request: HttpRequest, account: Account | None, why: str, *, was_last: bool = False) -> None:
    """It takes no name: one that matches no account may be a password, typed in the wrong field."""
    journal, name = (journals.of(account), account.username) if account else (journals.INSTALLATION, _NOBODY)
    journals.record(journal, "sign_in.failed", about=name, data={"why": why, **_origin(request)})
    if was_last:
        journals.record(journal, "sign_in.throttled", about=name, data=_origin(request))


def _origin(request: HttpRequest) -> dict[str, str]:
    return {
        "address": client_address(request),
        "browser": for_column(request.headers.get("User-Agent", "")),
    }
