"""The web application: Django, inside the layers that limit requests and hold waiting ones."""

from typing import Any, cast

from asgiref.sync import sync_to_async
from django.core.exceptions import BadRequest
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase

from agentflow.interfaces.problems import Problem
from agentflow.interfaces.webhooks import verifying
from agentflow.live.holding import Application, Holding
from agentflow.site import bootstrap
from agentflow.site.gate import Gate
from agentflow.site.protocols import Protocols
from agentflow.telemetry.requests import Observed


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
application = Observed(Gate(Protocols(holding)))
