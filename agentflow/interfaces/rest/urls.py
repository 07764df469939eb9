"""The routes under /api/v1. They are exempt from the site's sign-in and CSRF checks, and ask for a token instead."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path, re_path, reverse
from django.views.decorators.csrf import csrf_exempt

from agentflow.interfaces.problems import Problem
from agentflow.interfaces.rest.api import api

View = Callable[..., Any]


def _no_route(request: HttpRequest) -> HttpResponse:
    return Problem(404, f"There is no such route. {reverse('api:openapi-view')} lists them all.").response()


def _exposed(view: View) -> View:
    def exposed(request: HttpRequest, **names: str) -> Any:
        # Django would otherwise read the query in whatever charset the body claims.
        request.encoding = "utf-8"
        response = view(request, **names)
        if response.status_code != 405:
            return response
        if "/" in names.get("run", ""):
            # Far more likely a mistyped route than a key with a slash.
            return _no_route(request)
        allowed = response["Allow"]
        return Problem(405, f"This route takes {allowed}, not {request.method}.", headers={"Allow": allowed}).response()

    return login_not_required(csrf_exempt(exposed))


_routes, _app_name, _namespace = api.urls
for _route in _routes:
    assert isinstance(_route, URLPattern)
    _route.callback = _exposed(_no_route if _route.name == "api-root" else _route.callback)

urlpatterns = [path("", (_routes, _app_name, _namespace)), re_path("", _exposed(_no_route))]
