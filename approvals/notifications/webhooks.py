"""A happening as a Standard Webhook."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from approvals.models import Obligation
from approvals.notifications import wording
from approvals.notifications.models import Delivery
from audit import codec, wire


def describe(obligation: Obligation) -> dict[str, Any]:
    named = ("id", "kind", "status", "title", "reviewers", "revision", "deadline")
    data = {name: getattr(obligation, name) for name in named} | {"url": wording.link_to(obligation.get_absolute_url())}
    if obligation.request.get("disclose"):
        shown = wording.disclosed(obligation)
        data |= {name: shown[name] for name in ("action", "arguments")}
    return data


def send(delivery: Delivery, data: dict[str, Any]) -> None:
    kind = f"obligation.{delivery.what}" if delivery.obligation_id else delivery.what
    body = wire.encode(codec.plain({"type": kind, "timestamp": delivery.created_at, "data": data}))
    options = delivery.channel.options
    wire.post(options["url"], body, signature(options["secret"], delivery.id, body))


def signature(secret: str, message: UUID, body: bytes) -> dict[str, str]:
    from standardwebhooks import Webhook

    message_id, now = f"msg_{message.hex}", datetime.now(UTC)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body.decode()),
    }
