"""What a policy makes of one call. Nothing here reads or writes, so a backtest runs the very same code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from approvals.rules import expressions
from approvals.rules.document import Document, Limit, Rule
from approvals.rules.expressions import Mistake
from approvals.stages import Stage

Key = tuple[str, str]
"""A running total's name, and the value of its label."""


@dataclass(frozen=True, kw_only=True)
class Case:
    action: str
    arguments: Mapping[str, Any]
    labels: Mapping[str, str]
    asked_by: str
    started_by: str
    requested_by: str | None
    groups: Sequence[str] = ()
    """Those that would decide it without the policy."""
    may_approve: bool = False
    is_from_outside: bool = False

    @classmethod
    def of(cls, terms: Mapping[str, Any]) -> "Case":
        """From a request's terms, without what the policy added to them before."""
        required = [stage for stage in terms.get("required_stages", ()) if "rule" not in stage]
        stages = [*terms.get("asked_stages", [terms]), *required]
        is_flagged = any(
            block["block"] == "alert" or (block["block"] == "check" and not block["passed"])
            for block in terms["evidence"]
            if "by_policy" not in block
        )
        # Asking again must not get round a person's no, and a rule cannot sign in.
        needs_a_person = terms.get("follows_a_no") or terms.get("fresh_sign_in")
        return cls(
            action=terms["action"],
            arguments=terms["arguments"] or {},
            labels=terms.get("labels", {}),
            asked_by=terms["asked_by"],
            started_by=terms["started_by"],
            requested_by=terms["requested_by"],
            groups=[*(group for stage in stages for group in stage["reviewers"]), *terms.get("escalate_to", ())],
            may_approve=bool(terms.get("by_rule")) and not (required or is_flagged or needs_a_person),
            is_from_outside=terms.get("is_from_outside", False),
        )

    def names(self) -> dict[str, Any]:
        who = {"asked_by": self.asked_by, "started_by": self.started_by, "requested_by": self.requested_by}
        return {"action": self.action, "args": dict(self.arguments), "labels": dict(self.labels), **who}


@dataclass
class Verdict:
    rule: Rule | None = None
    """The one that approves or rejects, if no person need decide."""
    stages: list[Stage] = field(default_factory=list)
    """Whom the policy requires."""
    errors: list[str] = field(default_factory=list)
    matched: list[str] = field(default_factory=list)
    """The names of the rules whose condition held."""


def shares(document: Document, case: Case) -> tuple[dict[Key, Decimal], dict[str, Mistake]]:
    """What the call adds to each running total, and by name, those to which it cannot be added."""
    added, failed = {}, {}
    for total in document.totals:
        if not total.covers(case.action):
            continue
        try:
            if total.per and not case.labels.get(total.per):
                raise Mistake(f"This call has no label {total.per}.")
            amount = expressions.number(expressions.read(total.amount).value(case.names()))
            if amount < 0:
                raise Mistake("Its amount is negative, and would make room for others.")
            added[total.name, case.labels[total.per] if total.per else ""] = amount
        except Mistake as mistake:
            failed[total.name] = Mistake(f"The total {total.name} cannot count it. {mistake}")
    return added, failed


def judge(document: Document, case: Case, totals: Mapping[str, Decimal | Mistake]) -> Verdict:
    """Every rule is judged, and the strictest wins. `totals` include this call."""
    verdict, names = Verdict(), {**case.names(), "totals": dict(totals)}
    deciding: dict[str, list[Rule]] = {"approve": [], "reject": []}
    for rule in document.rules:
        if not rule.covers(case.action) or (rule.then == "approve" and not case.may_approve):
            continue
        try:
            holds = expressions.truth(expressions.read(rule.when).value(names))
        except Mistake as mistake:
            verdict.errors.append(f"The rule “{rule.name}” could not be judged. {mistake}")
            if rule.reviewers:
                verdict.stages.append(_stage(rule, f"The rule “{rule.name}” could not be judged."))
            continue
        if holds:
            verdict.matched.append(rule.name)
            if rule.then == "route":
                verdict.stages.append(_stage(rule, f"The rule “{rule.name}” requires it. {rule.reason}".strip()))
            else:
                deciding[rule.then].append(rule)
    _apply_limits([limit for limit in document.limits if limit.covers(case.action)], case, names, verdict)
    if deciding["reject"]:
        verdict.rule = deciding["reject"][0]
    elif deciding["approve"] and not verdict.stages and not verdict.errors:
        verdict.rule = max(deciding["approve"], key=lambda rule: rule.sample_percent)
    return verdict


def exceeded_limit(document: Document, case: Case, group: str) -> str | None:
    """Why the group could not approve the call by itself, if a limit says so."""
    verdict, limits = Verdict(), [each for each in document.limits if each.covers(case.action)]
    _apply_limits(limits, replace(case, groups=[group]), case.names(), verdict)
    return verdict.stages[0]["why"] if verdict.stages else None


def _stage(rule: Rule, why: str) -> Stage:
    return {"reviewers": list(rule.reviewers), "quorum": rule.quorum, "why": why, "rule": rule.name}


def _apply_limits(limits: list[Limit], case: Case, names: Mapping[str, Any], verdict: Verdict) -> None:
    """The group above may have a limit of its own."""
    groups = {*case.groups, *(group for stage in verdict.stages for group in stage["reviewers"])}
    # Naming a group of which the limits say nothing must not be a way round them.
    if case.is_from_outside and set(case.groups) - {name for each in limits for name in (each.group, each.above)}:
        groups |= {each.group for each in limits}
    while limit := next((each for each in limits if each.group in groups), None):
        limits.remove(limit)
        why = f"{limit.group} may approve up to {limit.up_to:,f}."
        try:
            if expressions.number(expressions.read(limit.amount).value(names)).copy_abs() <= limit.up_to:
                continue
        except Mistake as mistake:
            why = f"The limit “{limit.name}” could not be judged."
            verdict.errors.append(f"{why} {mistake}")
        verdict.stages.append({"reviewers": [limit.above], "quorum": 1, "why": why, "rule": limit.name})
        groups.add(limit.above)
