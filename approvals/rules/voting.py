"""A rule's decision, recorded like a person's."""

from typing import Any

from approvals import deciding, obligations
from approvals.models import Decision, Obligation
from audit.trails import Trail


def cast(trail: Trail[Any], obligation: Obligation) -> None:
    """Settle an obligation that has just been opened, if a rule decides it. Its owner must be ready to hear of it."""
    if ruled := obligations.ruled(obligation):
        rule = f"{ruled['rule']} (version {obligation.request['ruling']['version']})"
        decision = Decision(actor=f"rule: {ruled['rule']}", rule=rule, choice=ruled["choice"])
        words: dict[str, Any] = {"comment": ruled["reason"], "answer": None, "conditions": []}
        deciding.record(trail, obligation, decision, words, intent="", rule=rule, route="rule")
