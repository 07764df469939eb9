"""Who is calling, and whether their token is meant for this. No cookie counts, so the API needs no CSRF check."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from agentflow.accounts import tokens
from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.rest import naming
from approvals import refusals
from approvals.errors import NotAllowed


class Call(HttpRequest):
    """A request as the views get it, once ninja has checked its token."""

    auth: Account


class BearerToken(HttpBearer):
    """Each route names its scope. One that forgets to is closed to every token that has scopes."""

    def __init__(self, scope: Scope | None = None) -> None:
        super().__init__()
        self.scope = scope

    def authenticate(self, request: HttpRequest, token: str) -> Account | None:
        account = tokens.account_for(token.strip())
        if account is None or (account.token and account.token.allows(self.scope)):
            return account
        why = f"This token lacks the scope {self.scope or 'for this route'}. Make one that has it."
        if self.scope == Scope.DECIDE and request.resolver_match:
            obligation_id = naming.as_id(request.resolver_match.kwargs.get("id", ""))
            refusals.record(refusals.Attempt(obligation_id, account, "token"), NotAllowed(why))
        challenge = f'Bearer realm="agentflow", error="insufficient_scope", scope="{self.scope or ""}"'
        raise Problem(403, why, headers={"WWW-Authenticate": challenge})


class AnyToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Account | None:
        return tokens.account_for(token.strip())
