"""What a draft of the policy would have done to past requests, beside what people decided."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef

from approvals.models import OF_THE_POLICY, Decision, Kind, Obligation, Status
from approvals.rules import judging, rulings, totals
from approvals.rules.document import Document
from approvals.rules.expressions import EXACT, Mistake
from approvals.rules.judging import Case, Key, Verdict
from audit.encryption.cipher import Unreadable
from audit.models import Keyring

MOST = 10_000
OUTCOMES = {
    "approve": "Approved without a person",
    "reject": "Rejected by a rule",
    "route": "Sent to a required group",
    "error": "Could not be judged",
    "ask": "Left to its reviewers",
}
ANSWERS = {"approved": "Approved", "edited": "Edited", "refused": "Refused", "none": "Other"}
_DIFFERING = {("approve", "refused"), ("approve", "edited"), ("reject", "approved"), ("reject", "edited")}
_NEVER_RAN = (Status.REJECTED, Status.RETURNED, Status.EXPIRED, Status.WITHDRAWN)
_PAGE = 500


@dataclass(frozen=True)
class Finding:
    obligation: UUID
    title: str
    at: datetime
    outcome: str
    answer: str
    detail: str


@dataclass
class Report:
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By the draft's outcome, and people's answer."""
    matches: dict[str, int] = field(default_factory=dict)
    differences: list[Finding] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)
    open_to_rules: int = 0
    """How many a rule would have been allowed to approve."""
    stopped: int = 0
    """Pending requests whose calls it would stop."""
    unreadable: int = 0
    is_cut_short: bool = False

    @property
    def judged(self) -> int:
        return self.counts.total()

    @property
    def decided(self) -> int:
        """By people. Only these can differ."""
        return sum(count for (_, answer), count in self.counts.items() if answer != "none")

    def table(self) -> list[tuple[str, list[int]]]:
        return [(label, [self.counts[outcome, answer] for answer in ANSWERS]) for outcome, label in OUTCOMES.items()]


def run(draft: Document) -> Report:
    """Over the latest requests whose action the draft names, each as it was first asked, oldest first."""
    report, replay = Report(matches={rule.name: 0 for rule in draft.rules}), _Totals()
    for row, terms in _past(draft, report):
        if row.status == Status.PENDING and rulings.rejection(Case.of(terms), draft):
            report.stopped += 1
        if edit := terms.get("edit"):
            terms["arguments"] = edit["original"]
        case = Case.of(terms)
        shares, failed = judging.shares(draft, case)
        verdict = judging.judge(draft, case, {**failed, **replay.with_shares(shares, row.created_at)})
        outcome, answer = _outcome(verdict, case), _answer(row, is_edited=bool(edit))
        if outcome != "reject":
            never_ran = outcome != "approve" and row.status in _NEVER_RAN
            replay.add(shares, row.created_at, until=row.settled_at if never_ran else None)
        report.counts[outcome, answer] += 1
        report.open_to_rules += case.may_approve
        for name in verdict.matched:
            report.matches[name] += 1
        if (outcome, answer) in _DIFFERING:
            how = f"The rule “{verdict.rule.name}” {outcome}s it" if verdict.rule else "It runs unasked"
            detail = f"{how}. People: {ANSWERS[answer].lower()}."
            report.differences.append(Finding(row.id, row.title, row.created_at, outcome, answer, detail))
        elif outcome == "error":
            report.errors.append(Finding(row.id, row.title, row.created_at, outcome, answer, verdict.errors[0]))
    return report


def _outcome(verdict: Verdict, case: Case) -> str:
    if verdict.rule:
        return verdict.rule.then
    # With no groups of its own, it was a request only because an earlier policy made it one.
    return "error" if verdict.errors else "route" if verdict.stages else "ask" if case.groups else "approve"


def _answer(row: Any, *, is_edited: bool) -> str:
    if row.by_rule or row.status not in (Status.APPROVED, Status.REJECTED, Status.RETURNED):
        return "none"
    return "refused" if row.status != Status.APPROVED else "edited" if is_edited else "approved"


def _past(draft: Document, report: Report) -> Iterator[tuple[Any, dict[str, Any]]]:
    asked = Obligation.objects.filter(kind=Kind.APPROVAL).exclude(action="").exclude(owner_kind=OF_THE_POLICY)
    actions = [name for name in asked.values_list("action", flat=True).distinct() if draft.covers(name)]
    latest = asked.filter(action__in=actions).order_by("-created_at", "-id").values_list("id", flat=True)
    ids = list(latest[: MOST + 1])
    report.is_cut_short, ids = len(ids) > MOST, ids[:MOST][::-1]
    # Plain rows, a page at a time: models would take as long again, and a request can be large.
    rows = Obligation.objects.annotate(
        by_rule=Exists(Decision.objects.filter(obligation=OuterRef("id")).exclude(rule=""))
    ).values_list(
        *("id", "title", "status", "revision", "created_at", "settled_at", "by_rule"),
        *("request_box", "keyring_id", "keyring__record"),
        named=True,
    )
    for start in range(0, len(ids), _PAGE):
        row: Any
        for row in rows.filter(id__in=ids[start : start + _PAGE]).order_by("created_at", "id"):
            try:
                cipher = Keyring(id=row.keyring_id, record=row.keyring__record).cipher
                yield row, cipher.read(row.request_box, f"request {row.id} {row.revision}")
            except Unreadable:
                report.unreadable += 1


class _Totals:
    """The running totals, replayed. A request that never ran counts while it was open."""

    def __init__(self) -> None:
        self._sums: defaultdict[tuple[Key, date], Decimal] = defaultdict(Decimal)
        self._to_give_back: list[tuple[datetime, tuple[Key, date], Decimal]] = []

    def with_shares(self, shares: dict[Key, Decimal], now: datetime) -> dict[str, Decimal | Mistake]:
        while self._to_give_back and self._to_give_back[0][0] <= now:
            _, place, amount = heapq.heappop(self._to_give_back)
            self._sums[place] = EXACT.subtract(self._sums[place], amount)
        return {key[0]: EXACT.add(self._sums[key, totals.day_of(now)], amount) for key, amount in shares.items()}

    def add(self, shares: dict[Key, Decimal], now: datetime, *, until: datetime | None) -> None:
        for key, amount in shares.items():
            place = key, totals.day_of(now)
            self._sums[place] = EXACT.add(self._sums[place], amount)
            if until:
                heapq.heappush(self._to_give_back, (until, place, amount))
