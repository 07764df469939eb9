"""Answering a scrape. Only a token opens it: no cookie counts."""

from typing import cast

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from agentflow.accounts.scopes import Scope
from agentflow.engine import access
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import unauthenticated


@login_not_required
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    # Here, so that a process which is never scraped never loads the library.
    from prometheus_client.exposition import choose_encoder

    from agentflow.interfaces.metrics.collecting import Collector

    try:
        _admit(cast(Call, request))
    except Problem as problem:
        return problem.response()
    encode, media_type = choose_encoder(request.headers.get("Accept", ""))
    return HttpResponse(encode(Collector()), content_type=media_type)


def _admit(request: Call) -> None:
    if (account := BearerToken(Scope.READ_METRICS)(request)) is None:
        raise unauthenticated()
    request.auth = account
    if not access.sees_all(account):
        raise Problem(403, "Reading the metrics takes the role of operator, auditor or admin.")
