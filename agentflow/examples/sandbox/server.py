"""The sandbox's HTTP routes, on loopback only, each behind the key."""

import hmac
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, unquote

from pydantic_core import to_json

from . import page
from .bank import Bank
from .notices import Notices
from .records import Faults, Filing, Mark, Message
from .refusal import Refusal, parse_or_refuse
from .register import Register

MAX_BODY_BYTES = 1024 * 1024
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Sandbox(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port: int, folder: Path, key: str, *, honours_keys: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.bank = Bank(folder, honours_keys=honours_keys)
        self.notices = Notices(folder)
        self.register = Register(folder)
        super().__init__(("127.0.0.1", port), Handler)
        self.port = self.server_address[1]
        self.key = key
        # Browsers send a cookie to every port of a host, so it holds a token for reading and not the key itself.
        token = hmac.new(key.encode(), b"read", "sha256").hexdigest()
        self.cookie = f"sandbox_{self.port}={token}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Callers that die before the answer are what the sandbox is for.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    server: Sandbox
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        cookies = self.headers.get("Cookie", "").split(";")
        if path == "/" and _is_among(self.server.key, parse_qs(query).get("key", [])):
            cookie = f"{self.server.cookie}; HttpOnly; SameSite=Lax; Path=/"
            self._send(HTTPStatus.SEE_OTHER, b"", {"Location": "/", "Set-Cookie": cookie})
        elif self._has_key() or _is_among(self.server.cookie, cookies):
            self._get(path, parse_qs(query, keep_blank_values=True))
        elif path == "/":
            self._send_page(HTTPStatus.UNAUTHORIZED, page.locked())
        else:
            self._refuse(_no_key())

    def do_POST(self) -> None:
        try:
            body = self._read_body()
            if not self._has_key():
                raise _no_key()
            self._send_json(HTTPStatus.OK, self._post(self.path, body))
        except Refusal as refusal:
            self._refuse(refusal)

    def _get(self, path: str, query: dict[str, list[str]]) -> None:
        bank, notices = self.server.bank, self.server.notices
        match path:
            case "/":
                html = page.overview(bank.payments(), notices.sent(), bank.requests(), honours_keys=bank.honours_keys)
                self._send_page(HTTPStatus.OK, html)
            case "/payments":
                reference = query["reference"][0] if "reference" in query else None
                self._send_json(HTTPStatus.OK, bank.payments(reference))
            case "/requests":
                self._send_json(HTTPStatus.OK, bank.requests())
            case "/notices":
                self._send_json(HTTPStatus.OK, notices.sent())
            case "/register":
                self._send_json(HTTPStatus.OK, self.server.register.entries())
            case _:
                self._refuse(_no_route())

    def _post(self, path: str, body: bytes) -> object:
        key = unquote(self.headers.get("Idempotency-Key", "")) or None
        match path:
            case "/payments":
                return self.server.bank.pay(body, key)
            case "/faults":
                self.server.bank.faults = parse_or_refuse(Faults, body)
                return self.server.bank.faults
            case "/notices":
                return self.server.notices.send(parse_or_refuse(Message, body), key)
            case "/register":
                return self.server.register.enter(parse_or_refuse(Filing, body))
            case "/register/marks":
                return self.server.register.mark(parse_or_refuse(Mark, body))
            case _:
                raise _no_route()

    def _has_key(self) -> bool:
        return _is_among(f"Bearer {self.server.key}", self.headers.get_all("Authorization", []))

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            raise Refusal("The request needs a Content-Length.", HTTPStatus.LENGTH_REQUIRED)
        if len(length) > 10 or int(length) > MAX_BODY_BYTES:
            raise Refusal("The request is over 1 MB.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return self.rfile.read(int(length))

    def _refuse(self, refusal: Refusal) -> None:
        self._send_json(refusal.status, {"error": str(refusal)})

    def _send_json(self, status: HTTPStatus, value: object) -> None:
        self._send(status, to_json(value), {"Content-Type": "application/json"})

    def _send_page(self, status: HTTPStatus, html: str) -> None:
        self._send(status, html.encode(), {"Content-Type": "text/html; charset=utf-8"})

    def _send(self, status: HTTPStatus, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", "Bearer")
        for name, value in (_HEADERS | headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """No access log: an address can hold the key."""


def _is_among(secret: str, offered: list[str]) -> bool:
    return any(hmac.compare_digest(secret.encode(), value.strip().encode()) for value in offered)


def _no_key() -> Refusal:
    return Refusal("Send the sandbox's key as “Authorization: Bearer KEY”.", HTTPStatus.UNAUTHORIZED)


def _no_route() -> Refusal:
    return Refusal("The sandbox has no such route.", HTTPStatus.NOT_FOUND)
