"""The score that needs no model: points for each fact, which add up to the odds that the loan goes bad.

`python -m benchmarks.examples.fitting` makes the points, by logistic regression on half of the German Credit data.
"""

import math

from pydantic import BaseModel, Field

from .application import LABELS, Application

BASE = -112
POINTS = {
    "each 1,000": 7,
    "each year": 38,
    "each band": 22,
    "A11": 70,
    "A12": 38,
    "A13": -33,
    "A14": -74,
    "A30": 20,
    "A31": 40,
    "A32": 6,
    "A33": 2,
    "A34": -69,
    "A61": 43,
    "A62": 4,
    "A63": 14,
    "A64": -24,
    "A65": -36,
    "A71": 3,
    "A72": 33,
    "A73": -7,
    "A74": -30,
    "A75": 1,
    "A101": 15,
    "A102": 11,
    "A103": -26,
    "A121": -22,
    "A122": 6,
    "A123": -1,
    "A124": 17,
    "A141": 29,
    "A142": -5,
    "A143": -24,
}
"""Hundredths of the logarithm of the odds. More is riskier."""


class Score(BaseModel):
    lend: bool
    confidence: float = Field(ge=0, le=1, description="How sure you are, from 0 to 1.")
    reasons: list[str] = Field(min_length=1, max_length=5, description="Each a short sentence, the weightiest first.")


def measures(application: Application) -> dict[str, tuple[str, float]]:
    """For each fact, the name of its points and how many times they count. Numbers count from a usual loan's."""
    return {
        "Amount": ("each 1,000", (float(application.amount) - 3000) / 1000),
        "Term": ("each year", (application.duration_months - 21) / 12),
        "Instalments against income": ("each band", application.installment_rate - 3),
        **{label: (getattr(application, field), 1) for field, label in LABELS.items()},
    }


def points(application: Application) -> dict[str, int]:
    return {label: round(POINTS[name] * times) for label, (name, times) in measures(application).items()}


def score(application: Application) -> Score:
    given, facts = points(application), application.facts()
    log_odds = (BASE + sum(given.values())) / 100
    risk = 1 / (1 + math.exp(-log_odds))
    lend = risk < 0.5
    weightiest = sorted(given, key=given.__getitem__, reverse=not lend)[:3]
    reasons = [f"{label}: {facts[label]}." for label in weightiest]
    return Score(lend=lend, confidence=round(max(risk, 1 - risk), 2), reasons=reasons)
