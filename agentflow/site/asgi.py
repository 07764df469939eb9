"""The web application: Django, inside the layers that limit bodies and hold waiting requests."""

from typing import Any, cast

from asgiref.sync import sync_to_async
from django.core.exceptions import BadRequest
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase

from agentflow.interfaces.problems import Problem
from agentflow.interfaces.webhooks import verifying
from agentflow.live.holding import Application, Holding, Message, Receive, Send
from agentflow.site import bootstrap

_LIMIT = 200 * 1024 * 1024, "A file can have 20 MB, and a request 200 MB."
_FORM_LIMIT = 51 * 1024 * 1024, "A file can have 20 MB, and the files of one answer 50 MB."
_LIMITS = {"webhooks": (1024 * 1024, "A webhook's body can have 1 MB."), "answer": _FORM_LIMIT, "inbox": _FORM_LIMIT}
"""By the first part of the path."""


class Handler(ASGIHandler):
    """Every view is synchronous, so a request changes threads once, rather than around each middleware."""

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await sync_to_async(self.get_response)(request)

    def create_request(self, scope: Any, body_file: Any) -> Any:
        """Django raises on an unknown charset in a Content-Type's parameter, before any error handler can answer."""
        try:
            return super().create_request(scope, body_file)
        except (ValueError, LookupError, BadRequest):
            return None, Problem(400, "The Content-Type header cannot be read.").response()


bootstrap.connect()
bootstrap.load_workflows()
verifying.report_unusable_secrets()
holding = Holding(cast(Application, Handler()))


async def application(scope: Message, receive: Receive, send: Send) -> None:
    """Django reads a whole body before it looks at who sent it, so the limit has to stand in front."""
    if scope["type"] != "http":
        return
    limit, refusal = _LIMITS.get(scope["path"].lstrip("/").partition("/")[0], _LIMIT)
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received <= limit:
            return message
        await _refuse(send, refusal)
        return {"type": "http.disconnect"}

    if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
        await _refuse(send, refusal)
    else:
        await holding(scope, receive_within_limit, send)


async def _refuse(send: Send, detail: str) -> None:
    response = Problem(413, detail).response()
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})
