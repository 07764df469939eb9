"""What a review is looking for, and the screening that needs no model."""

import re
from typing import Literal

from pydantic import BaseModel, Field

from .papers import Paper

QUESTION = "Does the paper report a test of a nudge that moves healthcare professionals towards evidence-based care?"
KEYWORDS = (
    "nudg, remind, prompt, alert, default, choice architecture, decision support, order set, checklist, priming, "
    "benchmark, computer-generated, screen saver, hand hygiene, hand rub, proforma, template"
)


class Criteria(BaseModel):
    question: str = Field(
        default=QUESTION, min_length=1, description="What a paper must be about. People and models read this."
    )
    keywords: str = Field(
        default=KEYWORDS,
        pattern=r"\w",
        description="Beginnings of words, between commas. They decide if no model is set.",
    )


class Verdict(BaseModel):
    answer: Literal["include", "exclude", "unsure"]
    reason: str = Field(max_length=10_000)


def by_keywords(paper: Paper, criteria: Criteria) -> Verdict:
    """A paper is about what its title names and its abstract dwells on."""
    words = [each.strip() for each in re.split(r"[,;\n]", criteria.keywords) if each.strip()]
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})", re.IGNORECASE)
    in_title, in_abstract = (pattern.findall(" ".join(text.split())) for text in (paper.title, paper.abstract))
    if not in_title and not in_abstract:
        return Verdict(answer="exclude", reason="It has none of the keywords.")
    found = ", ".join(sorted({each.lower() for each in in_title + in_abstract}))
    reason = f"Keywords in the title: {len(in_title)}; in the abstract: {len(in_abstract)} ({found})."
    return Verdict(answer="include" if in_title and len(in_abstract) >= 4 else "unsure", reason=reason)
