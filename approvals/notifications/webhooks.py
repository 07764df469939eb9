"""A happening as a Standard Webhook."""

from datetime import UTC, datetime
from typing import Any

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
    from standardwebhooks import Webhook

    kind = f"obligation.{delivery.what}" if delivery.obligation_id else delivery.what
    body = wire.encode(codec.plain({"type": kind, "timestamp": delivery.created_at, "data": data}))
    options, message_id, now = delivery.channel.options, f"msg_{delivery.id.hex}", datetime.now(UTC)
    headers = {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(options["secret"]).sign(message_id, now, body),
    }
    wire.post(options["url"], body, headers)
