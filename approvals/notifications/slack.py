"""A message in Slack: posted to one person, and later replaced. Users' words go only into plain text."""

import json
from typing import Any

from approvals.models import Choice
from approvals.notifications import wire
from approvals.notifications.models import Channel
from approvals.notifications.wording import Message, escaped

API = "https://slack.com/api"
_FINAL = {"channel_not_found", "user_not_found", "user_disabled", "message_not_found", "invalid_blocks"}


def post(channel: Channel, message: Message, to: str) -> dict[str, str]:
    """Gives what `replace` needs: a direct message's conversation is not the member's id."""
    quiet = {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False}
    answer = _call(channel, "chat.postMessage", {"channel": to, **quiet, **_content(message)})
    return {name: str(answer.get(name)) for name in ("channel", "ts")}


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
        raise wire.Undelivered(f"Slack answered {answer.get('error')}.", is_final=str(answer.get("error")) in _FINAL)
    return answer


def _content(message: Message) -> dict[str, Any]:
    paragraphs = [[message.subject], [f"⚠ {each}" for each in message.alerts], message.call, message.notes]
    blocks = [_text("\n".join(lines)) for lines in paragraphs if lines]
    blocks += [block for title, link in message.listed for block in (_text(title), _link(link))]
    blocks.append(_link(message.link, "Open the inbox" if message.listed else "Open in agentflow"))
    if obligation := message.decides:
        shown = f"{obligation.id} {obligation.digest}"
        buttons = [
            {"type": "button", "action_id": choice.value, "text": _plain(choice.capitalize()), "value": shown}
            for choice in (Choice.APPROVE, Choice.REJECT)
        ]
        blocks.append({"type": "actions", "elements": buttons})
    # With blocks, `text` is what a phone's notification shows.
    return {"text": escaped(message.subject), "parse": "none", "link_names": False, "blocks": blocks}


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": escaped(text), "emoji": False}


def _text(text: str) -> dict[str, Any]:
    return {"type": "section", "text": _plain(text), "expand": True}


def _link(address: str, label: str = "Open") -> dict[str, Any]:
    return {"type": "section", "text": {"type": "mrkdwn", "text": f"<{address}|{label}>", "verbatim": True}}
