"""The sandbox's HTTP routes, on loopback only, each behind the key."""

import hmac
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, parse_qsl, unquote

from pydantic_core import to_json

from . import keys, page
from .refusal import Refusal
from .service import Request
from .services import Services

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
        self.services = Services(folder, honours_keys=honours_keys)
        super().__init__(("127.0.0.1", port), Handler)
        self.port = self.server_address[1]
        self.key = key
        # Browsers send a cookie to every port of a host, so it holds a token for reading and not the key itself.
        self.cookie = f"sandbox_{self.port}={keys.narrowed(key, 'read')}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Callers that die before the answer are what the sandbox is for.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    server: Sandbox
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        has_cookie = _is_among(self.server.cookie, self.headers.get("Cookie", "").split(";"))
        if path != "/":
            self._answer(may=has_cookie)
        elif _is_among(self.server.key, parse_qs(query).get("key", [])):
            cookie = f"{self.server.cookie}; HttpOnly; SameSite=Lax; Path=/"
            self._send(HTTPStatus.SEE_OTHER, b"", {"Location": "/", "Set-Cookie": cookie})
        elif has_cookie or self._has_key("GET /"):
            self._send_page(HTTPStatus.OK, page.overview(self.server.services))
        else:
            self._send_page(HTTPStatus.UNAUTHORIZED, page.locked())

    def do_POST(self) -> None:
        self._answer(may=False)

    def _answer(self, *, may: bool) -> None:
        path, _, query = self.path.partition("?")
        route, key = f"{self.command} {path}", unquote(self.headers.get("Idempotency-Key", "")) or None
        try:
            body = self._read_body() if self.command == "POST" else b""
            if not (may or self._has_key(route)):
                raise _no_key()
            if (serve := self.server.services.routes.get(route)) is None:
                raise _no_route()
            self._send_json(HTTPStatus.OK, serve(Request(dict(parse_qsl(query, keep_blank_values=True)), body, key)))
        except Refusal as refusal:
            self._refuse(refusal)

    def _has_key(self, route: str) -> bool:
        own, offered = self.server.key, self.headers.get_all("Authorization", [])
        narrow = [keys.narrowed(own, scope) for scope, opens in keys.SCOPES.items() if route.startswith(opens)]
        return any(_is_among(f"Bearer {key}", offered) for key in (own, *narrow))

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
