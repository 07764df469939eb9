"""Idempotency-Key: the work and its stored answer commit together, and the same request gets that answer again."""

from collections.abc import Callable
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.http import HttpResponse

from agentflow.interfaces.problems import invalid
from agentflow.interfaces.rest.authentication import Call
from agentflow.interfaces.rest.models import Reply
from approvals.errors import Outdated
from audit import clock, codec
from audit.database import rows
from audit.encryption import keys
from audit.models import Subject

HEADER = "Idempotency-Key"
MAX_KEY = 255
KEPT_FOR = timedelta(days=7)
_FORGOTTEN_AT_ONCE = 100

Work = Callable[[], tuple[Subject, HttpResponse]]
"""Does what a POST asks. Gives the run or obligation that the answer is about, and the answer. A refusal is raised."""


def once(request: Call, work: Work) -> HttpResponse:
    """Views check access before they call this, so that a replay shows nothing to an account that has lost it."""
    if (reply := _blank_reply(request)) is None:
        return work()[1]
    with transaction.atomic():
        rows.wait_for_twins(reply.fingerprint)
        if earlier := _replay(reply):
            return earlier
        try:
            return _keep(reply, *work())
        except Outdated as error:
            outdated = error
    # Outside the transaction, so that an expiry which the decision noticed is kept.
    raise outdated


def once_unlocked(request: Call, work: Callable[[], tuple[Subject | None, HttpResponse]]) -> HttpResponse:
    """For work that may not be inside a transaction, such as an author's code, and is harmless to ask for twice.

    The answer is kept just after the work has committed, and not at all if it is about no run or obligation.
    """
    if (reply := _blank_reply(request)) is None:
        return work()[1]
    if earlier := _replay(reply):
        return earlier
    subject, response = work()
    with transaction.atomic():
        rows.wait_for_twins(reply.fingerprint)
        return _replay(reply) or (_keep(reply, subject, response) if subject else response)


def _blank_reply(request: Call) -> Reply | None:
    key = request.headers.get(HEADER)
    if key is None:
        return None
    if not 0 < len(key) <= MAX_KEY:
        raise invalid({HEADER: f"Must have 1 to {MAX_KEY} characters"})
    # `workflow` is part of a run's address, since it says which run a key means.
    # Without the prefix, so that a key still counts after the site has moved.
    route = [request.path.removeprefix(settings.AGENTFLOW_PREFIX), request.GET.get("workflow")]
    fingerprint = keys.fingerprint(codec.encode([HEADER, request.auth.pk, route, key]))
    # Salted by the key, so that the table does not show which requests had equal bodies.
    body_fingerprint = keys.fingerprint(fingerprint + request.body)
    reply = Reply(fingerprint=fingerprint, body_fingerprint=body_fingerprint, created_at=clock.now())
    _forget_older_than(reply.created_at - KEPT_FOR, fingerprint)
    return reply


def _keep(reply: Reply, subject: Subject, response: HttpResponse) -> HttpResponse:
    stored = {"status": response.status_code, "headers": dict(response.items()), "content": response.content.decode()}
    reply.keyring, reply.answer_box = subject.keyring, subject.cipher.write(stored, reply.place)
    reply.save(force_insert=True)
    return response


def _replay(blank: Reply) -> HttpResponse | None:
    reply = Reply.objects.select_related("keyring").filter(fingerprint=blank.fingerprint).first()
    if reply is None:
        return None
    if bytes(reply.body_fingerprint) != blank.body_fingerprint:
        raise invalid({HEADER: "This key was already used on this route with another body"})
    response = HttpResponse(**reply.keyring.cipher.read(reply.answer_box, reply.place))
    response["Idempotent-Replayed"] = "true"
    return response


def _forget_older_than(moment: datetime, fingerprint: bytes) -> None:
    """Each request clears away more than it adds, so the table needs no job of its own."""
    old = Reply.objects.filter(created_at__lte=moment)
    oldest = list(old.order_by("created_at").values_list("pk", flat=True)[:_FORGOTTEN_AT_ONCE])
    if oldest:
        old.filter(pk__in=[*oldest, fingerprint]).delete()
