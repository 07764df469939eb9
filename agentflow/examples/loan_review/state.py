"""Where one application stands, and what its reviewers are shown of that."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from agentflow import Alert, Check, Evidence, Facts, File, Reasoning, Table

from ..rulebook import RULES
from . import scorecard
from .application import Application
from .scorecard import Score

LARGE = Decimal(7500)
SURE_TO_LEND, SURE_TO_DENY = 0.8, 0.7


class Documents(BaseModel):
    file: File = Field(title="Document")
    note: str = ""


class Loan(BaseModel):
    row: int
    application: Application
    score: Score | None = None
    opinion: Reasoning | None = None
    doubts: list[str] = []
    """Why an officer must decide."""
    documents: list[Documents] = []
    conditions: list[str] = []
    wanted: str = ""
    """What the applicant has been asked for."""
    offered: Decimal | None = None
    outcome: Literal["open", "paid out", "denied", "duplicate"] = "open"
    why: str = ""


def doubts_of(application: Application, score: Score) -> list[str]:
    doubts = [f"The amount is {LARGE:,} or more."] if application.amount >= LARGE else []
    if score.confidence < (SURE_TO_LEND if score.lend else SURE_TO_DENY):
        doubts.append(f"The scorecard is only {score.confidence:.0%} sure.")
    return doubts


def evidence(state: Loan) -> list[Evidence]:
    assert state.score is not None
    facts, points = state.application.facts(), scorecard.points(state.application)
    advice = f"{'Lend' if state.score.lend else 'Deny'}, {state.score.confidence:.0%} sure"
    rows = [[label, facts[label], points[label]] for label in sorted(points, key=points.__getitem__, reverse=True)]
    asked, offered = state.application.amount, state.offered or state.application.amount
    change = Alert("An officer has changed the amount.", f"{asked:,.2f}", f"{offered:,.2f}")
    return [
        *([change] if offered != asked else []),
        *(Check(doubt, passed=False) for doubt in state.doubts),
        Facts("The score", {"Advice": advice, "Reasons": " ".join(state.score.reasons), "Scored by": RULES}),
        *([state.opinion] if state.opinion else []),
        Table("The application", ["Fact", "Value", "Points of risk"], rows),
        *(Facts(f"Sent with {each.file.name}", {"Note": each.note}) for each in state.documents if each.note),
        *(each.file for each in state.documents),
    ]
