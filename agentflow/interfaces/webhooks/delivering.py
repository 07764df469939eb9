"""Doing what a verified delivery asks, once: its id commits with the start and the signal, or nothing does."""

import logging
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from django.db import connection, transaction
from pydantic import ValidationError

from agentflow.engine import signals, starting
from agentflow.engine.models import Run
from agentflow.engine.statuses import FINISHED
from agentflow.engine.transition import IllegalTransition
from agentflow.interfaces.bodies import read_json
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.webhooks.models import Delivery
from agentflow.interfaces.webhooks.verifying import where_raised
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.webhooks import Headers, ToRun, Webhook
from audit import clock, codec
from audit.encryption import keys
from audit.encryption.cipher import Erased
from audit.text import fits_column

logger = logging.getLogger(__name__)

_RETRY_SOON = {"Retry-After": "5"}


@dataclass(frozen=True)
class Receipt:
    outcome: Literal["accepted", "repeated", "ignored", "exists", "finished"]
    run: UUID | None = None


def deliver(webhook: Webhook, delivery_id: str, body: bytes, headers: Headers) -> Receipt:
    fingerprint = keys.fingerprint(codec.encode(["webhook", webhook.name, delivery_id]))
    # First, so that a repeat succeeds even if today's code would refuse it.
    if Delivery.objects.filter(fingerprint=fingerprint).exists():
        return Receipt("repeated")
    # A slow mapping must not keep a connection from the pool.
    connection.close()
    asked = _map(webhook, read_json(body), headers)
    return Receipt("ignored") if asked is None else _act(webhook, asked, fingerprint)


def _map(webhook: Webhook, event: Any, headers: Headers) -> ToRun | None:
    try:
        asked = webhook.mapping(event, headers)
    except InvalidInput:
        raise
    except ValidationError as error:
        raise InvalidInput.from_pydantic(error) from None
    except Exception as error:
        logger.error("The mapping of the webhook %s raised %s.", webhook.name, where_raised(webhook, error))
    else:
        if asked is None or isinstance(asked, ToRun):
            return asked
        logger.error("%s: mapping= must return a ToRun or None, not a %s.", webhook.place, type(asked).__name__)
    raise Problem(500, "This webhook's mapping failed, and nothing was done. The server's log has the details.")


def _act(webhook: Webhook, asked: ToRun, fingerprint: bytes) -> Receipt:
    # No account's name can hold a colon.
    actor = f"webhook:{webhook.name}"
    workflow, key = starting.find_workflow(webhook.workflow.name), _key_of(asked)
    run = Run.objects.filter(workflow=workflow.name, key=key).first()
    if run is None:
        if asked.start is None:
            raise Problem(409, "No run has this key yet. Send the event again later.", headers=_RETRY_SOON)
        run = Run(workflow=workflow.name, version=workflow.version)

    # These two run the author's validators, so they come before the transaction.
    beginning = None if asked.start is None else starting.prepare(workflow, asked.start)
    try:
        signal = None if asked.signal is None else signals.prepare(run, asked.signal, asked.payload)
        with transaction.atomic():
            # A twin waits here, on the primary key, to learn whether this one commits.
            if not Delivery.objects.get_or_create(fingerprint=fingerprint, defaults={"created_at": clock.now()})[1]:
                return Receipt("repeated")
            if beginning is not None:
                run, created = starting.start(workflow, beginning, started_by=actor, key=key)
                if signal is None and not created:
                    return Receipt("exists", run.id)
            if signal is not None:
                signals.deliver(run.id, signal, actor)
    except (IllegalTransition, Erased) as error:
        if not Run.objects.filter(id=run.id, status__in=FINISHED).exists():
            # Its queue of signals is full, which may pass.
            raise Problem(409, str(error), headers=_RETRY_SOON) from None
        # A success, since no retry could help, and senders switch off an endpoint that keeps failing.
        logger.warning("The webhook %s dropped a signal for the run %s, which has finished.", webhook.name, run.id)
        return Receipt("finished", run.id)
    return Receipt("accepted", run.id)


def _key_of(asked: ToRun) -> str:
    """Checked here as a start would, so that a key which no run can have is not answered with "later"."""
    key = str(asked.key) if type(asked.key) is int or isinstance(asked.key, UUID) else asked.key
    if not (isinstance(key, str) and 0 < len(key) <= starting.MAX_NAME and fits_column(key)):
        raise InvalidInput(
            {"key": f"Must be a whole number, or text of 1 to {starting.MAX_NAME} characters with no NUL"}
        )
    return key
