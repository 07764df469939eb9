"""The people whom an agent can ask, hand its work to, or have check it."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from agentflow.agents import phrases, transcript
from agentflow.agents.state import Contract
from agentflow.workflow.evidence import Evidence, Facts, Table
from agentflow.workflow.requests import Groups, Span, ask
from agentflow.workflow.requirements import require_groups

_ROWS_SHOWN = 50


@dataclass(frozen=True)
class People:
    """Anyone in these groups, who has `timeout` to answer."""

    reviewers: Groups
    _: KW_ONLY
    timeout: Span

    def __post_init__(self) -> None:
        # Built and thrown away, so that a mistake shows at start-up.
        ask(None, title="Check", approved="on", rejected="on", timed_out="on", **self.terms)

    @property
    def name(self) -> str:
        return ", ".join(require_groups(self.reviewers))

    @property
    def terms(self) -> dict[str, Any]:
        return {"reviewers": self.reviewers, "timeout": self.timeout}


class Answer(BaseModel):
    answer: Annotated[str, Field(min_length=1, max_length=10_000)]


class HandBack(BaseModel):
    instructions: Annotated[
        str, Field(min_length=1, max_length=10_000, description="What the agent should know or do when it goes on.")
    ]


def evidence_of(contract: Contract) -> Iterator[Evidence]:
    if contract.accepted:
        yield Facts("Accepted", contract.accepted)
    if made := contract.realized[-_ROWS_SHOWN:]:
        title = "Done" if made == contract.realized else f"Done (the last {len(made)} of {len(contract.realized)})"
        yield Table(title, ["Call", "Result"], [[phrases.describe(each), each.result] for each in made])
    if contract.open:
        rows: list[list[Any]] = [[phrases.describe(each)] for each in contract.open]
        yield Table("Still open: the agent must make these calls, so do not do them yourself", ["Call"], rows)
    if refused := contract.turned_down[-_ROWS_SHOWN:]:
        rows = [[phrases.describe(each), transcript.cut(each.why, 400)] for each in refused]
        yield Table("Turned down", ["Call", "Why"], rows)
