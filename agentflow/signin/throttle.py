"""Limits on guessing, kept in PostgreSQL so that they hold across processes and restarts.

A limit allows a few tries at once, and then one at each interval. A refused try is not counted, so no wait outlasts an
interval. A browser in which the account has signed in is counted apart: no stranger can use up its tries.
"""

import hmac
from collections.abc import Sequence
from datetime import timedelta
from math import ceil
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F
from django.http import HttpRequest, HttpResponse

from agentflow.accounts.addresses import client_address, network_of
from agentflow.accounts.models import Account
from agentflow.signin.models import Tally
from audit.clock import Now
from audit.encryption import keys

_COOKIE = "agentflow_known"
_KNOWN_FOR = timedelta(days=365)
_MOST_MARKS = 8
_COUNT = """
    INSERT INTO signin_tally AS tally (key, clear_at) VALUES (%(key)s, audit_now() + %(interval)s)
    ON CONFLICT (key) DO UPDATE SET clear_at = greatest(tally.clear_at, audit_now()) + %(interval)s
    RETURNING clear_at - audit_now()
"""


class Limit(NamedTuple):
    key: str
    at_once: int
    interval: timedelta


class Throttled(Exception):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = ceil(wait.total_seconds())
        minutes = ceil(self.seconds / 60)
        super().__init__(f"Too many tries. Try again in {f'{minutes} minutes' if minutes > 1 else 'a minute'}.")


def on_address(request: HttpRequest) -> Limit:
    return Limit(_key("address", _network(request)), 50, timedelta(seconds=10))


def on_passwords(request: HttpRequest, account: Account | None, name: str) -> list[Limit]:
    """A name that no account has is limited alike, or the limit would tell which exist. A new password starts anew."""
    whose = f"{account.pk} {account.password}" if account else name.upper()
    if account and _is_known(request, account):
        return [Limit(_key("password, known browser", whose), 10, timedelta(minutes=1))]
    return [
        on_address(request),
        # It refills five times as fast as one address can drain it.
        Limit(_key("password", whose), 20, timedelta(minutes=1)),
        Limit(_key("password, by address", f"{whose} {_network(request)}"), 5, timedelta(minutes=5)),
    ]


def on_codes(request: HttpRequest, account: Account) -> list[Limit]:
    """Not by address or password: a code has few values, and whoever can reset the password must gain no tries."""
    return [Limit(_key("code", f"{account.pk} {_is_known(request, account)}"), 5, timedelta(minutes=15))]


def take(limits: Sequence[Limit]) -> bool:
    """Count a try before it is judged, so that tries at the same moment gain nothing. Says whether it was the last."""
    with transaction.atomic(), connection.cursor() as cursor:
        rooms = []
        for limit in limits:
            values: dict[str, Any] = {"key": limit.key, "interval": limit.interval}
            cursor.execute(_COUNT, values)
            rooms.append(limit.at_once * limit.interval - cursor.fetchone()[0])
        if min(rooms) < timedelta():
            raise Throttled(-min(rooms))
    with transaction.atomic():
        spent = Tally.objects.filter(clear_at__lt=Now()).select_for_update(skip_locked=True)
        Tally.objects.filter(key__in=spent.values("key")[:100]).delete()
    return any(room < limit.interval for room, limit in zip(rooms, limits, strict=True))


def give_back(limits: Sequence[Limit]) -> None:
    """The try was right."""
    for limit in limits:
        Tally.objects.filter(key=limit.key).update(clear_at=F("clear_at") - limit.interval)


def know_browser(request: HttpRequest, response: HttpResponse, account: Account) -> None:
    """After a whole sign-in. The mark opens nothing, and lapses with the password."""
    marks = list(dict.fromkeys([_mark(account), *filter(str.isalnum, _marks(request))]))[:_MOST_MARKS]
    secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(_COOKIE, ".".join(marks), _KNOWN_FOR, secure=secure, httponly=True, samesite="Strict")


def _is_known(request: HttpRequest, account: Account) -> bool:
    mark = _mark(account)
    return any(hmac.compare_digest(mark, each) for each in _marks(request))


def _marks(request: HttpRequest) -> list[str]:
    return [each for each in request.COOKIES.get(_COOKIE, "").split(".") if each.isascii() and len(each) == 64]


def _mark(account: Account) -> str:
    return _key("browser", f"{account.pk} {account.password}")


def _network(request: HttpRequest) -> str:
    return network_of(client_address(request))


def _key(kind: str, whose: str) -> str:
    return hmac.digest(keys.derived(f"throttle: {kind}"), whose.encode(errors="replace"), "sha256").hex()
