"""Slack, as its documentation describes it: a Web API on loopback, and signed clicks.

`click(account, obligation)` needs no server. The request must have `disclose=True`, as any with buttons has.
"""

import atexit
import functools
import hashlib
import hmac
import json
import socket
import time
from urllib.parse import urlencode

from django.test import Client

from approvals.notifications import channels, contacts
from approvals.notifications.models import Channel, Delivery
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
    return member


def click(account, obligation, choice="approve", *, digest=None):
    """Press a button as this account. Gives the refusal that the clicker is told, or None."""
    set_up()
    refusals = Delivery.objects.filter(what="refusal")
    earlier = list(refusals.values_list("id", flat=True))
    button = {"action_id": choice, "value": f"{obligation.id} {digest or obligation.digest}"}
    assert send(body_of(link(account), button)).status_code == 200
    refusal = refusals.exclude(id__in=earlier).first()
    return refusal and refusal.words["why"]


def body_of(member, button, **more):
    action = {"type": "button", "block_id": "b1", "action_ts": f"{time.time():.6f}", **button}
    payload = {"type": "block_actions", "team": {"id": "T0001"}, "user": {"id": member}, "actions": [action], **more}
    return urlencode({"payload": json.dumps(payload)}).encode()


def signed(body, *, secret=SECRET, age=0):
    stamp = str(int(time.time() - age))
    signature = hmac.new(secret.encode(), b":".join([b"v0", stamp.encode(), body]), hashlib.sha256).hexdigest()
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={signature}"}


def send(body, headers=None):
    headers = {"host": "localhost", **(signed(body) if headers is None else headers)}
    client = Client(enforce_csrf_checks=True)
    return client.post("/webhooks/slack/clicks", body, "application/x-www-form-urlencoded", headers=headers)


class Slack(Receiver):
    """`chat.postMessage` and `chat.update`, with the limits of Block Kit. `messages` are as they now stand."""

    def __init__(self):
        super().__init__()
        self.messages = []

    def to(self, account):
        return [each for each in self.messages if each["channel"] == f"D{account.pk:08}"]

    def answer(self, request):
        given = json.loads(request.body)
        texts = [block["text"]["text"] for block in given["blocks"] if block["type"] == "section"]
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return {"ok": False, "error": "invalid_auth"}
        if len(given["blocks"]) > 50 or not all(0 < len(text) <= 3000 for text in texts):
            return {"ok": False, "error": "invalid_blocks"}
        if request.path == "/api/chat.postMessage":
            named = {"channel": "D" + given["channel"][1:], "ts": f"1700000000.{len(self.messages):06}"}
            self.messages.append(given | named)
            return {"ok": True, **named}
        if request.path != "/api/chat.update":
            return {"ok": False, "error": "unknown_method"}
        for message in self.messages:
            if (message["channel"], message["ts"]) == (given["channel"], given["ts"]):
                message.update(given)
                return {"ok": True}
        return {"ok": False, "error": "message_not_found"}


def buttons(message):
    rows = [block["elements"] for block in message["blocks"] if block["type"] == "actions"]
    return {button["action_id"]: button for row in rows for button in row}
