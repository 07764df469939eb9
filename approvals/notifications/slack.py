"""A message in Slack: posted to one person, and later replaced. Users' words go only into plain text."""

import json
import re
from datetime import timedelta
from typing import Any
from uuid import UUID

from approvals.models import Choice
from approvals.notifications.models import Channel
from approvals.notifications.wording import Message, escaped
from audit import wire
from audit.encryption import keys

API = "https://slack.com/api"
_FINAL = {
    *("channel_not_found", "user_not_found", "user_disabled", "app_access_restricted", "is_archived", "is_inactive"),
    *("message_not_found", "cant_update_message", "edit_window_closed"),
    *("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"),
}
_TOO_FAST = {"ratelimited", "rate_limited", "message_limit_exceeded"}
_PAUSE = timedelta(seconds=30)
_ADVICE = {
    "invalid_auth": "Enter the bot token again.",
    "token_revoked": "Install the app again, and enter its new bot token.",
    "token_expired": "Use the bot token of an app without token rotation.",
    "account_inactive": "Install the app again, and enter its new bot token.",
    "missing_scope": "Give the app the scope chat:write, and install it again.",
    "messages_tab_disabled": "Turn the Messages tab on, under App Home in the app's settings.",
    "channel_not_found": "Check the person's member id.",
}
_LONGEST_TEXT = 3000
# Slack refuses blocks of about 12,000 characters in all, which a digest's titles could come to.
_LONGEST_LISTED = 150


def post(channel: Channel, message: Message, to: str) -> dict[str, str]:
    """Gives what `replace` needs: a direct message's conversation is not the member's id."""
    quiet = {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False}
    answer = _call(channel, "chat.postMessage", {"channel": to, **quiet, **_content(message, to)})
    return {name: str(answer.get(name)) for name in ("channel", "ts")}


def seal(member: str, obligation_id: UUID, digest: str) -> str:
    """Only in the buttons that this member is sent, so whoever knows the signing secret cannot make a click up."""
    return keys.fingerprint(f"slack button {member} {obligation_id} {digest}".encode(errors="replace")).hex()


def replace(channel: Channel, message: Message, posted: dict[str, str]) -> None:
    _call(channel, "chat.update", {**posted, **_content(message)})


def _call(channel: Channel, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    url, token = f"{channel.options['url'].rstrip('/')}/{method}", channel.options["token"]
    try:
        answer = dict(json.loads(wire.post(url, wire.encode(arguments), {"Authorization": f"Bearer {token}"})))
    except (ValueError, TypeError):
        raise wire.Undelivered("The answer is not Slack's: check the address of its API.") from None
    # Slack reports most failures with a 200.
    if not answer.get("ok"):
        error = str(answer.get("error"))
        why = f"Slack answered {error}. {_ADVICE.get(error, '')}"
        raise wire.Undelivered(why, is_final=error in _FINAL, pause=_PAUSE if error in _TOO_FAST else None)
    return answer


def _content(message: Message, to: str = "") -> dict[str, Any]:
    paragraphs = [[message.subject], [f"⚠ {each}" for each in message.alerts], message.call, message.notes]
    blocks = [_text("\n".join(lines)) for lines in paragraphs if lines]
    blocks += [block for title, link in message.listed for block in (_text(title, _LONGEST_LISTED), _link(link))]
    blocks.append(_link(message.link, "Open the inbox" if message.listed else "Open in agentflow"))
    if obligation := message.decides:
        shown = f"{obligation.id} {obligation.digest} {seal(to, obligation.id, obligation.digest)}"
        buttons = [
            {"type": "button", "action_id": choice.value, "text": _plain(choice.capitalize()), "value": shown}
            for choice in (Choice.APPROVE, Choice.REJECT)
        ]
        blocks.append({"type": "actions", "elements": buttons})
    # With blocks, `text` is what a phone's notification shows.
    return {"text": _plain(message.subject)["text"], "parse": "none", "link_names": False, "blocks": blocks}


def _plain(text: str, limit: int = _LONGEST_TEXT) -> dict[str, Any]:
    """Only titles and names are ever cut: `wording` leaves out a call that would not fit."""
    if len(text := escaped(text)) > limit:
        text = re.sub(r"&[a-z]*\Z", "", text[: limit - 1]) + "…"
    return {"type": "plain_text", "text": text, "emoji": False}


def _text(text: str, limit: int = _LONGEST_TEXT) -> dict[str, Any]:
    return {"type": "section", "text": _plain(text, limit), "expand": True}


def _link(address: str, label: str = "Open") -> dict[str, Any]:
    return {"type": "section", "text": {"type": "mrkdwn", "text": f"<{escaped(address)}|{label}>", "verbatim": True}}
