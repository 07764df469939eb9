"""A click on a button in Slack: verified, traced to an account, and decided as any other decision is."""

import hmac
import json
import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from urllib.parse import parse_qs
from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from approvals import access, deciding, refusals
from approvals.errors import NotAllowed, Refused
from approvals.notifications import channels, contacts, outbox, slack, wording
from approvals.notifications.models import Channel, Contact, Delivery, Medium
from audit import clock
from audit.encryption.cipher import Erased

logger = logging.getLogger(__name__)

MEMBER_ID = r"[UW][A-Z0-9]{2,30}"
PATIENCE_SECONDS = 2.0
"""Slack shows an error after 3. A decision that waits for a lock goes on after the answer."""
_FRESH_SECONDS = 300
_deciders = ThreadPoolExecutor(4, "slack-click")


@dataclass(frozen=True)
class Click:
    member: str
    choice: str
    obligation_id: UUID
    digest: str
    seal: str


@csrf_exempt
@login_not_required
@require_POST
def receive(request: HttpRequest) -> HttpResponse:
    answer_by = time.monotonic() + PATIENCE_SECONDS
    if (channel := channels.switched_on().filter(medium=Medium.SLACK).first()) is None:
        raise Http404
    # Slack's check of the certificate, which its own library answers before any signature.
    if b"ssl_check=1" in request.body.split(b"&"):
        return HttpResponse()
    if not _is_from_slack(request, channel.options["secret"]):
        return HttpResponse("The signature is wrong, or too old.", "text/plain", status=401)
    if (click := _read(request.body)) is None:
        return HttpResponse("This is not a click on one of agentflow's buttons.", "text/plain", status=400)
    connection.close()
    done, _ = wait([_deciders.submit(_take, channel, click)], max(answer_by - time.monotonic(), 0))
    for each in done:
        each.result()
    return HttpResponse()


def _is_from_slack(request: HttpRequest, secret: str) -> bool:
    stamp = request.headers.get("X-Slack-Request-Timestamp", "")
    if not re.fullmatch(r"[0-9]{1,12}", stamp) or abs(time.time() - int(stamp)) > _FRESH_SECONDS:
        return False
    expected = "v0=" + hmac.new(secret.encode(), f"v0:{stamp}:".encode() + request.body, "sha256").hexdigest()
    return hmac.compare_digest(expected.encode(), request.headers.get("X-Slack-Signature", "").encode(errors="replace"))


def _read(body: bytes) -> Click | None:
    """Its `response_url` is left unread: answers go only to the address that an admin set."""
    try:
        payload = json.loads(parse_qs(body.decode())["payload"][0])
        [action], member = payload["actions"], payload["user"]["id"]
        obligation_id, digest, *seal = action["value"].split()
        if payload["type"] == "block_actions" and re.fullmatch(MEMBER_ID, member):
            return Click(member, str(action["action_id"]), UUID(obligation_id), digest, "".join(seal))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return None


def _take(channel: Channel, click: Click) -> None:
    try:
        contact = Contact.objects.filter(slack_id=click.member).select_related("account").first()
        who = contact.account if contact else f"slack:{click.member}"
        with refusals.recorded(refusals.Attempt(click.obligation_id, who, "slack", click.choice)):
            _decide(channel, click, contact)
    except (Refused, Erased) as refusal:
        _tell(channel, click, str(refusal))
    except Exception:
        logger.exception("A click on obligation %s could not be taken.", click.obligation_id)
        _tell(channel, click, "Something went wrong. Open the page to see how the request stands.")
    finally:
        connection.close()


def _decide(channel: Channel, click: Click, contact: Contact | None) -> None:
    if contact is None:
        raise NotAllowed("Your Slack account is not linked to an account in agentflow. An admin can link it.")
    if not contacts.has_buttons(contact, channel):
        raise NotAllowed("You have not turned on deciding in Slack. Do so under Notifications in agentflow.")
    expected = slack.seal(click.member, click.obligation_id, click.digest)
    if not hmac.compare_digest(expected.encode(), click.seal.encode(errors="replace")):
        raise NotAllowed("This button was not sent to you, so decide the request on its page.")
    seen = access.find(contact.account, click.obligation_id)
    if seen and seen.digest == click.digest and not wording.about(seen, "addressed").decides:
        raise NotAllowed("This request cannot be shown whole in Slack, so decide it on its page.")
    obligation = deciding.decide(click.obligation_id, contact.account, click.choice, click.digest, route="slack")
    if obligation.is_pending:
        outbox.update_messages(obligation, clock.now())


def _tell(channel: Channel, click: Click, why: str) -> None:
    now, link = clock.now(), wording.link_to(reverse("obligation", args=[click.obligation_id]))
    delivery = Delivery(channel=channel, what="refusal", created_at=now, due_at=now)
    delivery.keep({"to": click.member, "why": why, "link": link})
    delivery.save(force_insert=True)
