"""The story of one decision, from its events. No row that can change has a say in it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from uuid import UUID

from agentflow.engine.reviews import choices
from agentflow.evidence import examining, in_force
from agentflow.evidence.examining import Damaged
from agentflow.privacy.models import APPLIED
from approvals import stages
from approvals.models import FOR_OPERATORS, Kind, Status
from approvals.obligations import OPENED
from approvals.pages import changes
from approvals.pages.changes import Change
from audit import attachments, chain, codec
from audit.models import Event, Subject

OPENINGS = {opening: kind for kind, opening in OPENED.items()}
_ENDINGS = {f"obligation.{status}": status for status in Status.values}
_CALL_STATUSES = ("intended", "held", "started", "done", "failed", "in_doubt", "dropped", "undone")
_ROUTES = {
    "page": "on the request's page",
    "bulk": "in a bulk decision",
    "token": "through the API, with a token",
    "command": "on the command line, with a token",
    "slack": "with a button in Slack",
    "link": "through a link, with no account",
    "rule": "by a rule, with no person",
    "python": "from Python, inside the installation",
}
_UNRECORDED = "What their program showed them is not recorded."
_SHOWN_OFF_THE_PAGE = {
    "bulk": "That page shows the title, the call, the alerts and the failed checks, and none of the other evidence.",
    "slack": "That message shows the title, the call and the alerts, and none of the other evidence.",
    **dict.fromkeys(("token", "command", "python"), _UNRECORDED),
}


@dataclass(frozen=True)
class Entry:
    event: Event
    data: dict[str, Any]
    """Empty if it was erased, or does not open."""


@dataclass(frozen=True)
class Revision:
    number: int
    event: Event
    request: dict[str, Any]
    digest: str
    changes: list[Change]

    @property
    def stages(self) -> list[stages.Stage]:
        return [stage for stage in stages.of(self.request) if stage["reviewers"]]

    @property
    def since_last_time(self) -> list[Change]:
        """How it differs from the request that was sent back or turned down before it."""
        return changes.between(self.request["previous"]["arguments"] or {}, self.request["arguments"] or {})


@dataclass(frozen=True)
class Vote(Entry):
    revision: Revision | None
    """The one whose digest it names."""
    is_void: bool
    told: str
    """Which answer an operator gave."""

    @property
    def route(self) -> str:
        # Older events name no route, but a rule's vote has always named its rule.
        return _ROUTES.get(self.data.get("route") or ("rule" if "rule" in self.data else ""), "")

    @property
    def was_shown(self) -> str:
        """Empty if it was given on the request's own page, which shows everything."""
        return _SHOWN_OFF_THE_PAGE.get(self.data.get("route", ""), "")

    @property
    def stage(self) -> int | None:
        """From 1, where there are several. 0 for an editor whose stage their own edit did away with."""
        several = self.revision and len(self.revision.stages) > 1
        return self.data["stage"] + 1 if several and "stage" in self.data and "rule" not in self.data else None


@dataclass(frozen=True)
class Call:
    entries: list[Entry]
    asked: dict[str, Any]
    """The request's last revision."""

    @property
    def action(self) -> str:
        return self.entries[0].event.about

    @property
    def stored(self) -> dict[str, Any]:
        """`version`, `key`, and the `arguments` as any edit left them."""
        parts = (each.data for each in self.entries if each.event.kind in ("effect.intended", "effect.amended"))
        return {name: item for part in parts for name, item in part.items()}

    @property
    def attempts(self) -> list[Entry]:
        return [each for each in self.entries if each.event.kind == "effect.started"]

    @property
    def status(self) -> str:
        kinds = [each.event.kind.removeprefix("effect.") for each in reversed(self.entries)]
        again = {"missed": "intended", "reopened": "intended", "released": "intended"}
        return next((again.get(kind, kind) for kind in kinds if kind in _CALL_STATUSES or kind in again), "intended")

    @property
    def done(self) -> Entry | None:
        return next((each for each in self.entries if each.event.kind == "effect.done"), None)

    @property
    def is_as_asked(self) -> bool | None:
        """None if that can no longer be told."""
        if "arguments" not in self.stored or not self.asked:
            return None
        stored = [self.action, self.stored["version"], self.stored["arguments"]]
        asked = [self.asked["action"], self.asked["action_version"], self.asked["arguments"]]
        return codec.encode(stored) == codec.encode(asked)

    @cached_property
    def policy(self) -> in_force.Policy | None:
        """The rules when it first started, which could still have stopped it."""
        return in_force.policy_at(self.attempts[0].event.at, self.action) if self.attempts else None


class Story:
    def __init__(self, subject: Subject, opening: Event, through: int | None = None) -> None:
        """`through` is the last event to tell of."""
        assert opening.ref is not None
        self.subject, self.opening, self.id = subject, opening, opening.ref
        self.kind = OPENINGS[opening.kind]
        self.is_erased = subject.keyring.is_erased
        self.damage = ""
        self.trail = Event.objects.filter(trail=subject.id, seq__lte=through or subject.seq).order_by("seq")
        self.entries = self._read(self.id, opening.seq)

    def _read(self, ref: UUID, first: int = 1) -> list[Entry]:
        return [self._open(event) for event in self.trail.filter(ref=ref, seq__gte=first)]

    def _open(self, event: Event) -> Entry:
        if not self.is_erased:
            try:
                return Entry(event, chain.read_payload(examining.payload_of(event, self.subject)).data)
            except Damaged as error:
                self.damage = self.damage or str(error)
        return Entry(event, {})

    @cached_property
    def revisions(self) -> list[Revision]:
        found: list[Revision] = []
        for entry in self.entries:
            if request := entry.data.get("request"):
                edits = changes.between(request["edit"]["from"], request["arguments"]) if request.get("edit") else []
                found.append(Revision(request["revision"], entry.event, request, entry.data["digest"], edits))
        return found

    @property
    def asked(self) -> dict[str, Any]:
        return self.revisions[-1].request if self.revisions else {}

    @property
    def title(self) -> str:
        return str(self.asked.get("title") or f"A request that {'was erased' if self.is_erased else 'does not open'}")

    @property
    def code(self) -> dict[str, str] | None:
        return self.entries[0].data.get("code")

    @property
    def ending(self) -> Event | None:
        return next((each.event for each in self.entries if each.event.kind in _ENDINGS), None)

    @property
    def status(self) -> str:
        return _ENDINGS[self.ending.kind] if self.ending else Status.PENDING.value

    @cached_property
    def timeline(self) -> list[Entry]:
        by_digest = {each.digest: each for each in self.revisions}
        last_edit = max((each.event.seq for each in self.entries if each.event.kind == "obligation.edited"), default=0)

        def as_vote(entry: Entry) -> Vote:
            event, answer = entry.event, entry.data.get("answer")
            told = choices.told(self.kind, answer) if answer and self.kind in FOR_OPERATORS else ""
            return Vote(event, entry.data, by_digest.get(entry.data.get("digest", "")), event.seq < last_edit, told)

        return [as_vote(each) if each.event.kind.startswith("decision.") else each for each in self.entries]

    @property
    def counted_votes(self) -> list[Vote]:
        """Those that settled it."""
        votes = [each for each in self.timeline if isinstance(each, Vote) and not each.is_void]
        if self.status in (Status.PENDING, Status.EXPIRED, Status.WITHDRAWN):
            return []
        return votes if self.status == Status.APPROVED else votes[-1:]

    @property
    def deciders(self) -> list[str]:
        events = [each.event for each in self.counted_votes]
        return [f"{each.actor} for {each.about}" if each.about else each.actor for each in events]

    @property
    def all_edits(self) -> list[Change]:
        """From the first revision to the last."""
        return changes.between(self.revisions[0].request["arguments"] or {}, self.asked["arguments"] or {})

    @cached_property
    def call(self) -> Call | None:
        """A call is stored, or put in doubt, by the event just before its request's, and in the same commit."""
        before = self.trail.filter(seq=self.opening.seq - 1, at=self.opening.at).defer("payload").first()
        if before is None or before.ref is None or not before.kind.startswith("effect."):
            return None
        # A request for more budget follows the call that it holds up, and does not approve it.
        is_about_money = any(each.event.kind == "budget.reached" for each in self.entries)
        if is_about_money or self.kind in (Kind.QUESTION, Kind.UNDO_FAILED):
            return None
        if self.asked and self.asked["action"] != before.about:
            return None
        return Call(self._read(before.ref), self.asked)

    @property
    def doubts(self) -> list[Event]:
        """The events that asked operators whether its call happened."""
        later = [each.event.seq + 1 for each in self.call.entries] if self.call else []
        return list(self.trail.filter(seq__in=later, kind=OPENED[Kind.IN_DOUBT]).exclude(ref=self.id).defer("payload"))

    @cached_property
    def workflow(self) -> dict[str, Any] | None:
        """Its `name`, and its `version` when it asked."""
        marks = list(self.trail.filter(seq__lt=self.opening.seq, kind__in=["run.started", "run.migrated"]))
        if not marks:
            return None
        version = marks[-1].about if len(marks) > 1 else self._open(marks[0]).data.get("version")
        return {"name": marks[0].about, "version": version, "started": marks[0]}

    @cached_property
    def policies(self) -> list[tuple[Revision, in_force.Policy]]:
        """Each version of the rules that judged it, with the first revision that it judged."""
        judged = {each.request["ruling"]["version"]: each for each in self.revisions[::-1] if "ruling" in each.request}
        return [(judged[number], in_force.policy(number, self.asked["action"])) for number in sorted(judged)]

    @cached_property
    def erasure(self) -> Entry | None:
        """The event that ordered it, which is on a trail of its own and gives the `reason`."""
        orders = Event.objects.filter(trail__in=self.trail.filter(kind=APPLIED).values("ref"), seq=1)
        if not self.is_erased or (ordered := orders.first()) is None:
            return None
        with suppress(Damaged):
            if subject := examining.subject_of(ordered.subject, ordered.trail):
                return Entry(ordered, chain.read_payload(examining.payload_of(ordered, subject)).data)
        return Entry(ordered, {})

    def soundness(self) -> examining.Soundness:
        """Of its own trail, with any damage to the others from which it tells who saved the rules, or erased it."""
        own = examining.soundness(self.subject)
        policies = [*(each for _, each in self.policies), self.call and self.call.policy]
        quoted = [*(each and each.saved for each in policies), self.erasure and self.erasure.event]
        others = (examining.subject_of(*each) for each in {(each.subject, each.trail) for each in quoted if each})
        damage = (examining.soundness(each).damage if each else "A trail that it quotes is gone." for each in others)
        return replace(own, damage=own.damage or next(filter(None, damage), ""))

    @property
    def files(self) -> list[Any]:
        shown = [each.data for each in (*self.entries, *(self.call.entries if self.call else ()))]
        return list({file["id"]: file for file in attachments.files_in(shown)}.values())


def find(trail: UUID, obligation_id: UUID) -> Story | None:
    opening = Event.objects.filter(trail=trail, ref=obligation_id, kind__in=OPENINGS).order_by("seq").first()
    subject = opening and examining.subject_of(opening.subject, trail)
    return Story(subject, opening) if subject and opening and opening.seq <= subject.seq else None


def is_part_of_one(event: Event) -> bool:
    is_about_one = event.kind in OPENINGS or event.kind.startswith(("obligation.", "decision.", "question."))
    return is_about_one and event.ref is not None
