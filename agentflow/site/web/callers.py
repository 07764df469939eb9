"""Who a request's headers say is asking, for the gate, which must sometimes know before or without any view."""

import hashlib
from collections.abc import Mapping

from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import connection
from django.http import parse_cookie

from agentflow.accounts import tokens
from agentflow.signin import sessions
from agentflow.site.web.rates import Verdict
from approvals import links

_BY_TOKEN = ("api", "mcp", "a2a", ".well-known")


class Caller:
    def __init__(self, headers: Mapping[bytes, bytes], part: str) -> None:
        """`part` is the first of the path, which says what counts there."""
        self.authorization = headers.get(b"authorization", b"").decode("latin-1") if part in _BY_TOKEN else ""
        cookies = {} if self.authorization else parse_cookie(headers.get(b"cookie", b"").decode("latin-1"))
        self._link = cookies.get(links.COOKIE, "") if part == "answer" else ""
        self._session_key = "" if part in ("webhooks", "answer") else cookies.get(settings.SESSION_COOKIE_NAME, "")
        self._verdict: Verdict | None = None

    @property
    def credential(self) -> bytes:
        """A digest of the token or the session's key, whether or not it is a real one. Empty if there is neither."""
        given = (self.authorization or self._session_key).encode()
        return given and hashlib.sha256(given).digest()

    async def look_up(self) -> Verdict:
        """It asks the database once at most."""
        if not (self.credential or self._link):
            return Verdict(is_stranger=True)
        if self._verdict is None:
            self._verdict = await sync_to_async(self._look_up, thread_sensitive=False)()
        return self._verdict

    def _look_up(self) -> Verdict:
        scheme, _, token = self.authorization.partition(" ")
        try:
            if self._link:
                # Also one that has closed, so that its holder is told why.
                return Verdict(is_stranger=links.ever_opened_by(links.Link(self._link)) is None)
            is_bearer = scheme.lower() == "bearer"
            account = tokens.account_for(token.strip()) if is_bearer else sessions.account_for(self._session_key)
        finally:
            connection.close()
        return Verdict(account.pk) if account else Verdict(is_stranger=True)
