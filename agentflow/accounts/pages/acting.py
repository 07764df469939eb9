"""What these pages share: who may manage accounts, and how a change is made and reported."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from agentflow.accounts import changes, people
from agentflow.accounts.models import Account
from approvals.models import Obligation
from audit.access import account_of, as_it_is_now

MANAGE = "accounts.manage_accounts"


def signed_in(request: HttpRequest, needing: str | None = None) -> Account:
    account = account_of(request, needing)
    assert isinstance(account, Account)
    return account


@contextmanager
def changing(account: Account, needing: str | None = MANAGE) -> Iterator[None]:
    """The right is checked again in its turn: of two admins who remove each other at once, one is too late."""
    with changes.by(account.username, "on a page"):
        people.take_turn()
        now = as_it_is_now(account)
        if now is None or (needing and not now.has_perm(needing)):
            raise PermissionDenied
        yield


def report(request: HttpRequest, waiting: Obligation | None, done: str) -> None:
    messages.success(request, "This applies once another admin has approved it, in their inbox." if waiting else done)
