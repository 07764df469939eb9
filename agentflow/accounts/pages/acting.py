"""What these pages share: who may manage accounts, and how a change is made and reported."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.views.decorators.http import require_http_methods

from agentflow.accounts import changes, people
from agentflow.accounts.models import Account
from approvals.models import Obligation
from audit.access import account_of, as_it_is_now

MANAGE = "accounts.manage_accounts"
_WAY = "on a page"

form_page = require_http_methods(["GET", "HEAD", "POST"])


def signed_in(request: HttpRequest, needing: str | None = None) -> Account:
    account = account_of(request, needing)
    assert isinstance(account, Account)
    return account


@contextmanager
def changing(admin: Account) -> Iterator[None]:
    """The right is checked again in its turn: of two admins who remove each other at once, one is too late."""
    with changes.by(admin.username, _WAY):
        people.take_turn()
        now = as_it_is_now(admin)
        if now is None or not now.has_perm(MANAGE):
            raise PermissionDenied
        yield


@contextmanager
def changing_own(account: Account) -> Iterator[None]:
    with changes.by(account.username, _WAY):
        people.hold_session(account)
        yield


def report(request: HttpRequest, waiting: Obligation | None, done: str) -> None:
    messages.success(request, "This applies once another admin has approved it, in their inbox." if waiting else done)
