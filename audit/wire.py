"""What every outgoing message shares: limits on time, and how a failure is told."""

import http.client
import json
import socket
import ssl
import string
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote, urlsplit

from audit.text import for_column

TIMEOUT_SECONDS = 15.0
"""Of each wait. A whole attempt may take twice as long."""
_LONGEST_PAUSE = timedelta(hours=6)
_LONGEST_ANSWER = 256 * 1024


class Undelivered(Exception):
    """The message is shown to operators, so it holds no secret."""

    def __init__(self, why: str, *, is_final: bool = False, pause: timedelta | None = None) -> None:
        super().__init__(for_column(why))
        self.is_final, self.pause = is_final, pause


def unreachable(error: Exception) -> Undelivered:
    if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
        return Undelivered("The server did not answer in time.")
    return Undelivered(f"The connection failed: {getattr(error, 'strerror', None) or type(error).__name__}.")


@contextmanager
def cut_off(find_socket: Callable[[], socket.socket | None]) -> Iterator[None]:
    """A socket's own timeout starts again with each byte, so a server that trickles would never meet it."""

    def cut() -> None:
        if found := find_socket():
            with suppress(OSError):
                socket.socket.shutdown(found, socket.SHUT_RDWR)

    timer = threading.Timer(2 * TIMEOUT_SECONDS, cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def encode(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def post(url: str, body: bytes, headers: Mapping[str, str], *, may_reach: Callable[[str], bool] | None = None) -> bytes:
    """The body of a 2xx answer. `http.client` follows no redirect, and uses no proxy.

    `may_reach` judges the very IP address that is connected to, so a name cannot change in between.
    """
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    # `http.client` sends only ASCII. What is escaped already stays as it is.
    target = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe=string.punctuation)
    sent = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "agentflow", **headers}
    try:
        with closing(kind(parts.netloc, timeout=TIMEOUT_SECONDS)) as connection:
            if may_reach:
                connection.sock = _connect(connection.host, connection.port, parts.scheme == "https", may_reach)
            else:
                connection.connect()
            line = connection.sock
            with cut_off(lambda: line):
                connection.request("POST", target, body, sent)
                with connection.getresponse() as answer:
                    content = answer.read(_LONGEST_ANSWER)
    except (OSError, http.client.HTTPException) as error:
        raise unreachable(error) from None
    if 200 <= answer.status < 300:
        return content
    why = (
        f"The server answered {answer.status}{', and redirects are not followed' if answer.status // 100 == 3 else ''}."
    )
    raise Undelivered(why, is_final=answer.status == 410, pause=_pause(answer.getheader("Retry-After", "")))


def _connect(host: str, port: int, is_secure: bool, may_reach: Callable[[str], bool]) -> socket.socket:
    found = [str(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    failure: Exception = Undelivered("Its name leads to a private or reserved address, which is not allowed.")
    for address in filter(may_reach, found):
        try:
            line = socket.create_connection((address, port), TIMEOUT_SECONDS)
        except OSError as error:
            failure = error
        else:
            return ssl.create_default_context().wrap_socket(line, server_hostname=host) if is_secure else line
    raise failure


def _pause(retry_after: str) -> timedelta | None:
    try:
        if retry_after.strip().isdigit():
            asked = timedelta(seconds=min(int(retry_after), _LONGEST_PAUSE.total_seconds()))
        else:
            asked = parsedate_to_datetime(retry_after) - datetime.now(UTC)
    except (ValueError, TypeError, OverflowError):
        return None
    return min(max(asked, timedelta(seconds=1)), _LONGEST_PAUSE)
