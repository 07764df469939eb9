"""What a message says, as plain text, whatever carries it. Only `disclose` lets anything beyond the title out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import F
from django.urls import reverse

from approvals import access, freshness, owners
from approvals.models import Kind, Obligation, Status
from approvals.notifications import recipients
from approvals.pages import changes
from audit import attachments, codec
from audit.access import Account
from audit.text import revealed

LONGEST_CALL = 2800
"""What fits one section in Slack, once escaped. A longer call is left out, and never cut short."""
_LISTED = 20
_LOOKED_AT = 500
_HEADINGS = {
    "reminded": "Still waiting",
    "escalated": "Escalated",
    "undecidable": "Nobody can decide",
    "call_failed": "A call that you approved went wrong",
    "call_landed": "A call that you approved did happen",
}
_NOTES = {
    "undecidable": "Too few people are able to decide this. Add someone to a group, or it will expire.",
    "call_failed": "It failed, was dropped, or is in doubt. Read the page before anyone makes it by hand.",
    "call_landed": "It had been written off, and its worker has since reported success. Do not make it again by hand.",
}


@dataclass(frozen=True)
class Message:
    heading: str
    title: str
    link: str
    notes: Sequence[str] = ()
    alerts: Sequence[str] = ()
    call: Sequence[str] = ()
    listed: Sequence[tuple[str, str]] = ()
    """A digest's titles and links."""
    decides: Obligation | None = None
    """What it shows so completely that it may have buttons."""

    @property
    def subject(self) -> str:
        return f"{self.heading}: {self.title}"


def link_to(path: str) -> str:
    return f"{settings.AGENTFLOW_URL}{path}"


def front_door() -> str:
    return link_to(reverse(settings.LOGIN_REDIRECT_URL))


def about(obligation: Obligation, what: str, reader: Account | None = None, zone: str = "UTC") -> Message:
    asking = {Kind.APPROVAL.value: "Approval needed", Kind.QUESTION.value: "Answer needed"}
    heading = _HEADINGS.get(what) or asking.get(obligation.kind, "An operator is needed")
    if what == "addressed" and reader and obligation.assignee == reader.username:
        heading = "Yours to decide"
    title, link = _title(obligation), link_to(obligation.get_absolute_url())
    if what in _NOTES:
        notes = [_NOTES[what]]
        if what == "undecidable":
            notes.append(_line(f"It still needs: {'; '.join(' or '.join(seat) for seat in obligation.seats)}."))
        return Message(heading, title, _link_for(reader, obligation) if reader else link, notes)
    notes = list(_notes(obligation, ZoneInfo(zone)))
    if not obligation.request.get("disclose"):
        return Message(heading, title, link, notes)
    shown = disclosed(obligation)
    alerts, call = list(_alerts(shown)), list(_call(shown))
    if sum(len(escaped(line)) + 3 for line in [*alerts, *call]) > LONGEST_CALL:
        return Message(heading, title, link, [*notes, "It is too long to show here."])
    has_files = any(attachments.files_in(obligation.request["arguments"]))
    is_whole = obligation.kind == Kind.APPROVAL and call and not has_files
    if obligation.mask.within(obligation.request["arguments"]):
        notes, is_whole = [*notes, "Its sensitive values are masked. The page can reveal them."], False
    has_buttons = is_whole and not freshness.demanded(obligation)
    return Message(heading, title, link, notes, alerts, call, decides=obligation if has_buttons else None)


def disclosed(obligation: Obligation) -> dict[str, Any]:
    """What `disclose` lets out, which is never a sensitive value."""
    asked, mask = obligation.request, obligation.mask
    evidence = [mask.hide_fields(block, but=("block", "passed")) for block in asked["evidence"]]
    original = asked["edit"]["original"] if asked.get("edit") else {}
    changed = {name: was for name, was in original.items() if changes.between(was, asked["arguments"].get(name))}
    arguments, before = mask.hide(asked["arguments"]), mask.hide(changed)
    return {"action": asked["action"], "arguments": arguments, "before_the_edit": before, "evidence": evidence}


def outcome(obligation: Obligation, account: Account | None, revision: int) -> Message:
    """What takes the place of a message that no longer asks anything of its reader."""
    if not obligation.is_pending:
        heading = Status(obligation.status).label
        if obligation.status not in (Status.EXPIRED, Status.WITHDRAWN):
            decisions = obligation.current_decisions
            deciders = decisions if obligation.status == Status.APPROVED else decisions[-1:]
            heading += " by " + ", ".join(each.actor for each in deciders)
    elif account and account.username in obligation.counted:
        heading = "Your approval counts, and it waits for others"
    else:
        heading = "Passed on to others" if revision == obligation.revision else "Edited since this message"
    return Message(heading, _title(obligation), link_to(obligation.get_absolute_url()))


def digest(account: Account) -> Message | None:
    """None if nothing waits. It lists titles alone, whatever the requests disclose."""
    owed = access.owed_by(account).filter(status=Status.PENDING).order_by(F("deadline").asc(nulls_first=True), "id")
    seen = list(owed[:_LOOKED_AT])
    if not (waiting := [each for each in seen if recipients.concerns(account, each, "addressed")]):
        return None
    count = f"{'at least ' if len(seen) == _LOOKED_AT else ''}{len(waiting)}"
    return Message(
        "Daily digest",
        f"{count} {'request waits' if len(waiting) == 1 else 'requests wait'} for you",
        link_to(reverse("inbox")),
        [f"These are the {_LISTED} most urgent."] if len(waiting) > _LISTED else [],
        listed=[(_title(each), link_to(each.get_absolute_url())) for each in waiting[:_LISTED]],
    )


def standing_in(delegate: Account, since: datetime, zone: str) -> Message | None:
    """None if the delegations that began then have ended, or lend nothing."""
    if not (begun := list(access.delegations_to(delegate).filter(starts_at=since).select_related("giver"))):
        return None
    givers = _line(" and ".join(sorted({each.giver.username for each in begun})))
    notes = [_line(f"For {each.giver.username} until {_moment(each.ends_at, ZoneInfo(zone))}.") for each in begun]
    waiting = digest(delegate)
    notes += [f"Now, {waiting.title}.", *waiting.notes] if waiting else ["Nothing waits for you yet."]
    listed = waiting.listed if waiting else ()
    return Message("You are standing in", f"you decide for {givers}", link_to(reverse("inbox")), notes, listed=listed)


def alert(words: Mapping[str, Any], *, is_raised: bool) -> Message:
    notes = [words["cause"], words["remedy"]] if is_raised else ["It no longer needs attention."]
    heading = "Needs attention" if is_raised else "Cleared"
    return Message(heading, _line(words["headline"]), words["url"], list(map(_line, notes)))


def escaped(text: str) -> str:
    """The three characters by which Slack's mentions and links are written."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _link_for(reader: Account, obligation: Obligation) -> str:
    """An operator is told of requests that they may not open, so they get the run's page, or their own first page."""
    if access.find(reader, obligation.id):
        return link_to(obligation.get_absolute_url())
    owner = owners.owner_of(obligation)
    address = owner and owner.address(obligation, reader)
    return link_to(address) if address else front_door()


def _title(obligation: Obligation) -> str:
    """The author wrote it of the first arguments. The mark comes first, since a reader may cut the end off."""
    return f"{'[Edited] ' if obligation.revision > 1 else ''}{_line(obligation.title)}"


def _notes(obligation: Obligation, zone: ZoneInfo) -> Iterator[str]:
    if edit := obligation.request.get("edit"):
        yield _line(f"{edit['by']} has edited this call, so its title may be out of date. Earlier approvals are void.")
    if previous := obligation.request.get("previous"):
        did = "sent this back" if previous["status"] == Status.RETURNED else "rejected this"
        yield _line(f"{previous['by']} {did} before. The page shows why, and what has changed.")
    if obligation.request.get("reversible") is False:
        yield "It cannot be undone."
    if obligation.deadline:
        yield f"Expires {_moment(obligation.deadline, zone)}."


def _moment(moment: datetime, zone: ZoneInfo) -> str:
    return f"{moment.astimezone(zone):%a %d %b %Y, %H:%M} ({zone.key.replace('_', ' ')})"


def _alerts(request: Mapping[str, Any]) -> Iterator[str]:
    for name, was in request["before_the_edit"].items():
        yield from (f"Before the edit, {row}" for row in _rows(name, codec.plain(was)))
    for block in request["evidence"]:
        if block["block"] == "alert":
            change = [f"{name} {block[name]}" for name in ("was", "now") if block.get(name)]
            yield _line(" · ".join([block["text"], *change]))
        elif block["block"] == "check" and not block["passed"]:
            yield _line(f"Check not passed: {block['text']}")


def _call(request: Mapping[str, Any]) -> Iterator[str]:
    if request["action"]:
        yield _line(f"Call: {request['action']}")
        for name, value in codec.plain(request["arguments"] or {}).items():
            yield from _rows(name, value)


def _rows(path: str, value: Any) -> Iterator[str]:
    if value and isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _rows(f"{path}.{name}", item)
    else:
        yield _line(f"{path}: {value}")


def _line(text: str) -> str:
    """On one line, so that a value cannot pose as a further argument."""
    return revealed(text).replace("\r", "⟨U+000D⟩").replace("\n", "↵")
