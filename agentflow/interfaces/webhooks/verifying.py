"""Whether a delivery is the sender's own: the secrets, and the check of its signature."""

import base64
import logging
import os

import standardwebhooks

from agentflow.interfaces.problems import Problem
from agentflow.workflow import webhooks
from agentflow.workflow.loading import authors_line
from agentflow.workflow.webhooks import Headers, Webhook

logger = logging.getLogger(__name__)

_PREFIX = "whsec_"
# The least that Standard Webhooks allows.
_SHORTEST_SECRET = 24
# Catches a placeholder such as "xxxx…". Random hexadecimal falls below it three times in a billion.
_FEWEST_DISTINCT = 6


def verify(webhook: Webhook, body: bytes, headers: Headers) -> str:
    """The delivery's id. It reads no database, so a stranger costs none."""
    secrets = _usable_secrets(webhook)
    if not secrets:
        detail = "This webhook has no usable secret, so it accepts nothing. The server's log says why."
        raise Problem(503, detail, headers={"Retry-After": "60"})
    cause = "No matching signature found"
    for secret in secrets:
        try:
            delivery_id = (webhook.verify or _verify_standard)(body, headers, secret)
        except Exception as error:
            # A check may raise on a header that is missing or malformed. Its message could quote the secret.
            if webhook.verify is None and isinstance(error, standardwebhooks.WebhookVerificationError):
                cause = str(error)
            else:
                logger.warning("The check of the webhook %s raised %s.", webhook.name, where_raised(webhook, error))
            continue
        if not delivery_id:
            continue
        if not isinstance(delivery_id, str):
            logger.error("%s: verify= must return the delivery's id as text, or None.", webhook.place)
            raise Problem(500, "This webhook's check is at fault. The server's log has the details.")
        return delivery_id
    challenge = {"WWW-Authenticate": 'Signature realm="agentflow"'}
    raise Problem(401, f"The delivery's signature was refused: {cause}.", headers=challenge)


def report_unusable_secrets() -> None:
    """For start-up, so that a mistake shows before the first delivery."""
    for webhook in webhooks.loaded().values():
        _usable_secrets(webhook)


def where_raised(webhook: Webhook, error: Exception) -> str:
    """All that may be logged of an error in an author's code: its message could quote the payload."""
    return f"{type(error).__name__} at {authors_line(error) or webhook.place}"


def _verify_standard(body: bytes, headers: Headers, secret: str) -> str:
    standardwebhooks.Webhook(_standard_key(secret)).verify(body, dict(headers), json_parse=False)
    return headers["webhook-id"]


def _standard_key(secret: str) -> bytes:
    """Decoded here, because the library skips whatever is not base64, and takes a key of any length."""
    written = secret.removeprefix(_PREFIX).rstrip("=")
    return base64.b64decode(written + "=" * (-len(written) % 4), validate=True)


def _usable_secrets(webhook: Webhook) -> list[str]:
    """All or none: whoever guessed the weakest could sign."""
    secrets = [each.strip() for each in os.environ.get(webhook.secret_env, "").split(",") if each.strip()]
    faults = [fault for secret in secrets if (fault := _fault_of(webhook, secret))] if secrets else ["is not set"]
    if faults:
        logger.error("The webhook %s refuses everything: %s %s.", webhook.name, webhook.secret_env, faults[0])
    return [] if faults else secrets


def _fault_of(webhook: Webhook, secret: str) -> str | None:
    try:
        key = secret.removeprefix(_PREFIX) if webhook.verify else _standard_key(secret)
    except ValueError:
        return f"holds a secret that is not {_PREFIX} and base64. Commas separate several"
    if len(key) < _SHORTEST_SECRET or len(set(key)) < _FEWEST_DISTINCT:
        return f"holds a weak secret. Each needs {_SHORTEST_SECRET} random bytes or more"
    return None
