"""Applying the policy to a call, inside the transaction that opens or edits it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from approvals import stages
from approvals.errors import Malformed
from approvals.rules import expressions, judging, totals, versions
from approvals.rules.document import Document, Rule
from approvals.rules.judging import Case, Verdict
from approvals.rules.versions import Version


@dataclass(frozen=True)
class Ruling:
    version: Version
    verdict: Verdict
    counts: list[totals.Count]

    @property
    def rejects(self) -> bool:
        return self.verdict.rule is not None and self.verdict.rule.then == "reject"


def rule_on(case: Case, now: datetime, version: Version | None = None) -> Ruling:
    """Reads nothing if it is given the version, and no running total covers the action."""
    version = version or versions.current()
    shares, failed = judging.shares(version.document, case)
    counts = totals.count(shares, now)
    verdict = judging.judge(version.document, case, {**failed, **{each.name: each.sum for each in counts}})
    return Ruling(version, verdict, counts)


def on_opening(holder: UUID, terms: Mapping[str, Any], now: datetime, ruling: Ruling | None) -> dict[str, Any]:
    """What the policy changes in a request's terms."""
    return _applied(holder, terms, ruling or rule_on(Case.of(terms), now))


def on_edit(holder: UUID, terms: Mapping[str, Any], now: datetime) -> dict[str, Any]:
    """The same for edited terms. A person has taken the request up, so no rule approves it."""
    totals.give_back(holder)
    ruling = rule_on(Case.of({**terms, "by_rule": False}), now)
    if rule := ruling.verdict.rule:
        raise Malformed("arguments", f"The rule “{rule.name}” rejects the call as edited. {rule.reason}".strip())
    return _applied(holder, terms, ruling)


def rejection(case: Case, policy: Document) -> Rule | None:
    """The rule that stops a call which was judged earlier, perhaps under another version."""
    return _judged_again(case, policy).rule


def since_it_was_asked(terms: Mapping[str, Any]) -> Verdict:
    """A rule that now rejects a waiting request, and the stages that it lacks by the rules now in force."""
    version = versions.current()
    if terms.get("ruling", {}).get("version", 0) == version.number:
        return Verdict()
    verdict, has = _judged_again(Case.of(terms), version.document), stages.of(terms)
    seats = [stage["quorum"] for stage in has]
    lacking = [need for need in verdict.stages if [each["quorum"] for each in stages.tightened(has, [need])] != seats]
    return Verdict(verdict.rule, lacking)


def _judged_again(case: Case, policy: Document) -> Verdict:
    """Without running totals, which by now hold later calls too."""
    rules = [rule for rule in policy.rules if not expressions.read(rule.when).totals]
    return judging.judge(policy.model_copy(update={"rules": rules}), replace(case, may_approve=False), {})


def _applied(holder: UUID, terms: Mapping[str, Any], ruling: Ruling) -> dict[str, Any]:
    verdict, rule = ruling.verdict, ruling.verdict.rule
    notes = [_note(error, passed=False) for error in verdict.errors]
    if rule and secrets.randbelow(100) < rule.sample_percent:
        notes.append(_note(f"The rule “{rule.name}” would approve this. It was sampled for review.", passed=True))
        rule = None
    if not ruling.rejects:
        totals.reserve(ruling.counts, holder)
    required = [*terms["required_stages"], *verdict.stages]
    if rule and not (terms["asked_stages"] or required):
        required = [{"reviewers": list(rule.reviewers), "quorum": rule.quorum, "rule": rule.name}]
    return {
        "required_stages": required,
        "evidence": [*(block for block in terms["evidence"] if "by_policy" not in block), *notes],
        "ruling": {
            "version": ruling.version.number,
            "decision": rule and {"choice": rule.then, "rule": rule.name, "reason": rule.reason},
        },
    }


def _note(text: str, *, passed: bool) -> dict[str, Any]:
    return {"block": "check", "text": text, "passed": passed, "by_policy": True}
