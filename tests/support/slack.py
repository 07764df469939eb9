"""Slack, as its reference and its SDKs describe it: a Web API on loopback, and signed clicks.

`click(account, obligation)` needs no server. The request must have `disclose=True`, as any with buttons has.
"""

import atexit
import functools
import hashlib
import hmac
import json
import re
import socket
import time
from urllib.parse import urlencode

from django.test import Client

from approvals.notifications import channels, contacts
from approvals.notifications.models import Channel, Delivery
from approvals.notifications.slack import seal
from tests.support.receiver import Receiver

TOKEN, SECRET = "xoxb-sample-token", "sample-signing-secret"


@functools.cache
def closed_port():
    """One that this process holds, and on which nothing listens."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    atexit.register(held.close)
    return held.getsockname()[1]


def set_up(url=None):
    options = {"url": url or f"http://127.0.0.1:{closed_port()}/api", "token": TOKEN, "secret": SECRET}
    return Channel.objects.filter(medium="slack").first() or channels.save(Channel(medium="slack"), options, "owner")


def link(account):
    member, contact = f"U{account.pk:08}", contacts.of(account)
    if contact.slack_id != member:
        contacts.set_addresses(account, "owner", address=contact.address, slack_id=member)
        contacts.allow_buttons(account, set_up(), member)
    return member


def click(account, obligation, choice="approve", *, digest=None):
    """Press a button as this account. Gives the refusal that the clicker is told, or None."""
    set_up()
    refusals = Delivery.objects.filter(what="refusal")
    earlier = list(refusals.values_list("id", flat=True))
    button = button_for(link(account), obligation, choice, digest)
    assert send(body_of(link(account), button)).status_code == 200
    refusal = refusals.exclude(id__in=earlier).first()
    return refusal and refusal.words["why"]


def button_for(member, obligation, choice="approve", digest=None):
    digest = digest or obligation.digest
    return {"action_id": choice, "value": f"{obligation.id} {digest} {seal(member, obligation.id, digest)}"}


def body_of(member, button, **more):
    action = {"type": "button", "block_id": "b1", "action_ts": f"{time.time():.6f}", **button}
    conversation = "D" + member[1:]
    payload = {
        "type": "block_actions",
        "user": {"id": member, "username": "sample", "name": "sample", "team_id": "T0001"},
        "api_app_id": "A0001",
        "token": "a-verification-token",
        "container": {"type": "message", "message_ts": "1700000000.000000", "channel_id": conversation},
        "trigger_id": "1.2.sample",
        "team": {"id": "T0001", "domain": "sample"},
        "channel": {"id": conversation, "name": "directmessage"},
        "response_url": f"http://127.0.0.1:{closed_port()}/actions/T0001/1/sample",
        "actions": [action],
    }
    return urlencode({"payload": json.dumps(payload | more)}).encode()


def signed(body, *, secret=SECRET, age=0):
    stamp = str(int(time.time() - age))
    signature = hmac.new(secret.encode(), b":".join([b"v0", stamp.encode(), body]), hashlib.sha256).hexdigest()
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={signature}"}


def send(body, headers=None):
    headers = {"host": "localhost", **(signed(body) if headers is None else headers)}
    client = Client(enforce_csrf_checks=True)
    return client.post("/webhooks/slack/clicks", body, "application/x-www-form-urlencoded", headers=headers)


class Slack(Receiver):
    """`chat.postMessage` and `chat.update`. `messages` are as they now stand, and `errors` are answered first."""

    def __init__(self):
        super().__init__()
        self.messages, self.errors = [], []

    def to(self, account):
        return [each for each in self.messages if each["channel"] == f"D{account.pk:08}"]

    def answer(self, request):
        given = json.loads(request.body)
        if error := self.errors.pop(0) if self.errors else _error_in(request, given):
            return {"ok": False, "error": error}
        if request.path == "/api/chat.postMessage":
            named = {"channel": "D" + given["channel"][1:], "ts": f"1700000000.{len(self.messages):06}"}
            self.messages.append(given | named)
            return {"ok": True, **named, "message": {"type": "message", "text": given["text"], "ts": named["ts"]}}
        for message in self.messages:
            if (message["channel"], message["ts"]) == (given["channel"], given["ts"]):
                # Blocks that are not sent again are kept.
                message.update(given)
                return {"ok": True, **{name: message[name] for name in ("channel", "ts", "text")}}
        return {"ok": False, "error": "message_not_found"}


def _error_in(request, given):
    is_update, blocks = request.path == "/api/chat.update", given.get("blocks", [])
    faults = {
        "unknown_method": not is_update and request.path != "/api/chat.postMessage",
        "not_authed": "Authorization" not in request.headers,
        "invalid_auth": request.headers["Authorization"] != f"Bearer {TOKEN}",
        "invalid_post_type": not request.headers["Content-Type"].startswith("application/json"),
        # An update takes only the conversation's id, and never the member's.
        "channel_not_found": not re.fullmatch(f"[{'CDG' if is_update else 'CDGUW'}][A-Z0-9]+", given["channel"]),
        "no_text": not (blocks or given.get("text")),
        "msg_too_long": is_update and len(given.get("text", "")) > 4000,
        "invalid_blocks": len(blocks) > 50 or not all(map(_is_valid, blocks)),
        # The reference names the error and not the limit. This is the figure that Slack's staff give.
        "msg_blocks_too_long": len(json.dumps(blocks, ensure_ascii=False)) > 12_000,
    }
    return next((error for error, is_there in faults.items() if is_there), None)


def _is_valid(block):
    if block["type"] == "section":
        text = block["text"]
        allowed = {"type", "text", {"plain_text": "emoji", "mrkdwn": "verbatim"}[text["type"]]}
        return 0 < len(text["text"]) <= 3000 and text.keys() <= allowed
    row = block["elements"]
    return len({each["action_id"] for each in row}) == len(row) <= 25 and all(
        each["text"]["type"] == "plain_text" and len(each["text"]["text"]) <= 75 and len(each["value"]) <= 2000
        for each in row
    )


def buttons(message):
    rows = [block["elements"] for block in message["blocks"] if block["type"] == "actions"]
    return {button["action_id"]: button for row in rows for button in row}
