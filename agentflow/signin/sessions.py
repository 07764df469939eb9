"""Beginning, renewing and ending a session, and failing to: each is an event."""

from datetime import datetime

from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest

from agentflow.accounts.addresses import client_address
from agentflow.accounts.models import Account
from audit import journals
from audit.access import SIGNED_IN_AT
from audit.text import for_column

_NOBODY = "someone unknown"


def begin(request: HttpRequest, account: Account, way: str, proved_at: datetime | None) -> None:
    """`way` ends the sentence "signed in with". Without `proved_at`, the session is never fresh."""
    journals.record(journals.of(account), "session.began", actor=account.username, about=way, data=_origin(request))
    # Django keeps a session's key if it is the same account's, and a copy of that key must not become fresh.
    request.session.flush()
    auth.login(request, account)
    request.session[SIGNED_IN_AT] = proved_at and proved_at.isoformat()


def renew(request: HttpRequest, account: Account, way: str, proved_at: datetime) -> None:
    """Unlike a new session, it leaves the forms in other tabs working."""
    journals.record(journals.of(account), "session.renewed", actor=account.username, about=way, data=_origin(request))
    request.session.cycle_key()
    request.session[SIGNED_IN_AT] = proved_at.isoformat()


def end(request: HttpRequest) -> None:
    account = request.user
    auth.logout(request)
    if isinstance(account, Account):
        journals.record(journals.of(account), "session.ended", actor=account.username, data=_origin(request))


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
