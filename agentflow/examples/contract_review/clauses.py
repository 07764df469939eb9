"""The kinds of clause that a lawyer wants pointed out, and the phrases that give each away.

The kinds are twenty of those in CUAD, The Atticus Project's data set.
"""

import re
from enum import StrEnum

from pydantic import BaseModel

_NOT = r"\b(not|no|neither|nor|never|refrain|prohibit\w*)\b"
_PERIOD = r"\b(days?|months?|years?)\b"

PHRASES = {
    "anti-assignment": [r"\b(assign|transfer)", rf"consent|approval|notice|{_NOT}", r"agreement|hereunder|rights"],
    "audit_rights": [r"\b(audit|inspect|examin)", r"record|book|facilit|premises|account|audit"],
    "cap_on_liability": [r"liab|damages|remed", rf"exceed|limit|no event|under no|sole|exclusive|consequential|{_NOT}"],
    "change_of_control": [
        r"change (of|in) (control|ownership)|merge|substantially all|acqui\w{1,12} (by|of)|consolidat"
    ],
    "covenant_not_to_sue": [_NOT, r"\b(contest|challeng|attack|oppos|sue\b|disput|impair)"],
    "exclusivity": [r"(?<!non-)(?<!non )\bexclusiv(?!e (jurisdiction|remed|of\b))|all of its requirements"],
    "expiration_date": [r"\bterm\b|in (full )?force|in effect|expir", rf"until|through|expir|anniversary|{_PERIOD}"],
    "governing_law": [r"govern|constru|interpret", r"\blaws?\b"],
    "insurance": [r"\binsur(ance|ed|er)"],
    "ip_ownership_assignment": [
        r"assign|property of|owned by|shall own|vest|for hire|belong",
        r"intellectual|invention|copyright|patent|work product|title and interest|improvement",
    ],
    "irrevocable_or_perpetual_license": [r"irrevocabl|perpetu", r"licen[sc]|right"],
    "liquidated_damages": [r"liquidated|termination (fee|charge|payment)|cancellation (fee|charge)|penalty"],
    "minimum_commitment": [r"minimum|at least|not? less than", r"purchas|order|quantit|volume|units|sales|pay"],
    "most_favored_nation": [r"favou?r(able|ed)|better (terms|pric)|(lower|lowest|best) (pric|rate|fee)"],
    "no-solicit_of_employees": [r"solicit|hire|recruit|induce|entice", r"employ|personnel|staff"],
    "non-compete": [r"compet(e|ing|it)", _NOT],
    "renewal_term": [r"\brenew|extend\w{0,6} (automatically|for)|successive"],
    "termination_for_convenience": [r"terminat", r"convenience|without cause|any reason|any time|no reason"],
    "uncapped_liability": [r"liab|limitation", r"except|not apply|nothing in|unlimited|exclud|gross negligence"],
    "warranty_duration": [r"warrant|defect", rf"{_PERIOD}|warranty period"],
}
"""A clause is of a kind if it matches all of that kind's patterns."""

Kind = StrEnum("Kind", {name: name for name in PHRASES})  # type: ignore[misc]


class Flag(BaseModel):
    clause: int
    kind: Kind


def split(text: str) -> dict[int, str]:
    """By number, from 1. Empty lines part the clauses; in a text without any, each line is one."""
    parts = re.split(r"\n\s*\n" if re.search(r"\n\s*\n", text.strip()) else r"\n", text)
    return dict(enumerate((" ".join(part.split()) for part in parts if part.strip()), 1))


def by_phrases(text: str) -> list[Flag]:
    return [
        Flag(clause=number, kind=Kind(kind))
        for number, clause in split(text).items()
        for kind, patterns in PHRASES.items()
        if all(re.search(pattern, clause, re.IGNORECASE) for pattern in patterns)
    ]
