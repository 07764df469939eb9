"""`literature-review`: from a file of papers to the report."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from agentflow import (
    Context,
    Facts,
    Failure,
    File,
    InvalidInput,
    Move,
    Table,
    Wording,
    Workflow,
    ask,
    done,
    fail,
    goto,
    spawn,
    spent,
    write_rows,
)

from ..batches import naming_bad_rows
from .criteria import Criteria
from .papers import read_papers
from .screening import Screening, screening

Answer = Literal["waiting", "include", "exclude", "unsure", "failed", "unreadable"]
WEEK = timedelta(days=7)
SHOWN = 200


class Line(BaseModel):
    """What the report says of one row or record."""

    number: int
    title: str = ""
    answer: Answer
    reason: str = ""
    by: str = ""
    cost_usd: Decimal | None = None


class Review(Criteria):
    file: File = Field(title="Papers", description="RIS, or CSV or .xlsx with the columns title and abstract.")
    lines: dict[int, Line] = {}
    report: File | None = None

    def numbers(self, answer: Answer) -> list[int]:
        return [number for number, line in self.lines.items() if line.answer == answer]

    def table(self, title: str, answer: Answer) -> Table:
        lines = [self.lines[number] for number in self.numbers(answer)]
        rows = [[line.number, line.title, line.reason] for line in lines[:SHOWN]]
        return Table(title if len(lines) <= SHOWN else f"{title}: the first {SHOWN}", ["No.", "Title", "Why"], rows)

    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(line.answer.capitalize() for line in self.lines.values()).items()))


literature_review = Workflow(
    "literature-review",
    state=Review,
    start="read",
    title=lambda state: naming_bad_rows(f"Screening of {state.file.name}", state.numbers("unreadable")),
    description="Screens each paper in a file, asks a researcher about the uncertain ones, and writes a report.",
)


@literature_review.step(to=["screen", "report"])
def read(state: Review, ctx: Context) -> Move:
    try:
        rows = read_papers(state.file)
    except InvalidInput as error:
        return fail(str(error))
    lines = [Line(number=number, title=paper.title, answer="waiting") for number, paper in rows.values.items()]
    lines += [Line(number=number, answer="unreadable", reason=why) for number, why in rows.problems.items()]
    state.lines = {line.number: line for line in sorted(lines, key=lambda line: line.number)}
    return goto("screen" if rows.values else "report")


@literature_review.step(to=["gather"])
def screen(state: Review, ctx: Context) -> Move:
    """All the papers at first, and after that only those that failed."""
    for number in state.numbers("failed"):
        state.lines[number].answer = "waiting"
    papers = read_papers(state.file).values
    criteria = Criteria(question=state.question, keywords=state.keywords)
    inputs = [Screening(number=each, paper=papers[each], criteria=criteria) for each in state.numbers("waiting")]
    # One that waits for a person counts towards `at_once`, and none should wait for another's researcher.
    return spawn(screening, inputs, at_once=len(inputs), on_failure="collect", then="gather")


@literature_review.step(to=["screen", "report"])
def gather(state: Review, ctx: Context) -> Move:
    for number, result in zip(state.numbers("waiting"), ctx.result, strict=True):
        line = state.lines[number]
        if isinstance(result, Failure):
            line.answer, line.reason = "failed", str(result)
        else:
            line.answer, line.reason = result.verdict.answer, result.verdict.reason
            line.by, line.cost_usd = result.by, result.cost
    if not (failed := state.numbers("failed")):
        return goto("report")
    return ask(
        None,
        title=f"Screen again the papers that failed ({len(failed):,} of {len(state.lines):,})",
        reviewers="research",
        timeout=WEEK,
        evidence=[state.table("Failed", "failed")],
        wording=Wording(button="Screen these again", rejected="the report lists them as failed."),
        approved="screen",
        rejected="report",
        timed_out="report",
    )


@literature_review.step(to=["finish"])
def report(state: Review, ctx: Context) -> Move:
    state.report = write_rows("screening-report.csv", Line, state.lines.values())
    cost = spent()
    tables = [state.table("Included", "include"), state.table("Not read", "unreadable")]
    return ask(
        None,
        title=f"Sign off the screening of {state.file.name}",
        reviewers="research",
        timeout=WEEK,
        evidence=[
            Facts("The report", {**state.counts(), "Cost": "unknown" if cost is None else f"${cost:f}"}),
            *(table for table in tables if table.rows),
            state.report,
        ],
        wording=Wording(button="Sign off", approved="the review is closed.", rejected="it is closed, unsigned."),
        approved="finish",
        rejected="finish",
        timed_out="finish",
    )


@literature_review.step()
def finish(state: Review, ctx: Context) -> Move:
    signed = "Signed off." if ctx.decision and ctx.decision.status == "approved" else "Not signed off."
    return done(" ".join([*(f"{answer}: {count:,}." for answer, count in state.counts().items()), signed]))
