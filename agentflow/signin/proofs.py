"""Judging a password or a code. Every try goes through the throttle, and every failure is an event."""

from django.contrib import auth
from django.http import HttpRequest

from agentflow.accounts import people
from agentflow.accounts.models import Account
from agentflow.signin import sessions, throttle, two_step

BY_PASSWORD = "a password"


def by_password(request: HttpRequest, name: str, password: str) -> Account | None:
    """Raises Throttled."""
    named = Account.objects.filter(username__iexact=name).first()
    limits = throttle.on_passwords(request, named, name)
    was_last = throttle.take(limits)
    # Also for an unknown name, so that the answer takes as long.
    proved = auth.authenticate(request, username=named.username if named else "", password=password)
    if isinstance(proved, Account) and not people.has_a_provider(proved):
        throttle.give_back(limits)
        if request.user == proved and request.user.password != proved.password:
            # Checking it has stored it under a stronger hash, which would end this very session.
            request.user.password = proved.password
            auth.update_session_auth_hash(request, request.user)
        return proved
    sessions.note_failure(request, named, _why_not(named), was_last=was_last)
    return None


def by_code(request: HttpRequest, account: Account, code: str) -> str:
    """Gives the way in. Raises Throttled or WrongCode."""
    limits = throttle.on_codes(request, account)
    was_last = throttle.take(limits)
    try:
        way = two_step.spend(account, code)
    except two_step.WrongCode:
        sessions.note_failure(request, account, "The password was right, and the code was not.", was_last=was_last)
        raise
    throttle.give_back(limits)
    return way


def _why_not(named: Account | None) -> str:
    if named is None:
        return "No account has that name."
    if not named.is_active:
        return "The account is switched off."
    return "The account takes no password." if people.has_a_provider(named) else "The password was wrong."
