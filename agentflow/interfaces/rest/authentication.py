"""Who is calling. Only a bearer token counts, never a cookie, which is why the API needs no CSRF check."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from agentflow.accounts import tokens
from agentflow.accounts.models import Account


class Call(HttpRequest):
    """A request as the views get it, once ninja has checked its token."""

    auth: Account


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Account | None:
        return tokens.account_for(token.strip())
