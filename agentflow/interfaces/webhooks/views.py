"""The route of every webhook. A signature takes the place of the site's sign-in and CSRF checks."""

import logging
from dataclasses import asdict

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from agentflow.interfaces.problems import Problem, invalid
from agentflow.interfaces.webhooks import delivering, verifying
from agentflow.workflow import webhooks
from agentflow.workflow.errors import InvalidInput
from audit.database.outages import DATABASE_LOST

logger = logging.getLogger(__name__)


@login_not_required
@csrf_exempt
def receive(request: HttpRequest, name: str) -> HttpResponse:
    webhook = webhooks.loaded().get(name)
    if webhook is None:
        return Problem(404, "There is no such webhook.").response()
    if request.method != "POST":
        return Problem(405, f"A webhook takes POST, not {request.method}.", headers={"Allow": "POST"}).response()
    try:
        delivery_id = verifying.verify(webhook, request.body, request.headers)
        receipt = delivering.deliver(webhook, delivery_id, request.body, request.headers)
    except Problem as error:
        problem = error
    except InvalidInput as error:
        problem = invalid(error.problems)
    except DATABASE_LOST:
        problem = Problem(503, "The database cannot be reached. Send the event again: it will count once.")
    else:
        return JsonResponse(asdict(receipt), status=202 if receipt.outcome == "accepted" else 200)
    # Nobody here sees the answer, so the log must show the refusal. The detail of these two could quote the body.
    cause = {400: "The body is not JSON.", 422: "The event is not valid."}.get(problem.status, problem.detail)
    logger.warning("The webhook %s answered %s. %s", webhook.name, problem.status, cause)
    return problem.response()
