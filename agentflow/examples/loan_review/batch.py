"""`loan-review`: a file of applications, and a child run for each."""

from collections import Counter

from pydantic import BaseModel, Field

from agentflow import Context, Failure, File, InvalidInput, Move, Workflow, done, fail, goto, read_rows, spawn

from .application import Application
from .workflow import loan


class Batch(BaseModel):
    file: File = Field(title="Applications", description="CSV or .xlsx, with the columns of the German Credit data.")
    bad_rows: dict[int, str] = {}


def title(state: Batch) -> str:
    bad = f", bad rows: {len(state.bad_rows):,}" if state.bad_rows else ""
    return f"Applications in {state.file.name}{bad}"


loan_review = Workflow(
    "loan-review",
    state=Batch,
    start="read",
    title=title,
    description="Scores each application in a file, and asks an officer about the doubtful and the large ones.",
)


@loan_review.step(to=["sum_up"])
def read(state: Batch, ctx: Context) -> Move:
    try:
        rows = read_rows(state.file, Application)
    except InvalidInput as error:
        return fail(str(error))
    state.bad_rows = rows.problems
    if not (inputs := [{"row": number, "application": each} for number, each in rows.values.items()]):
        return goto("sum_up")
    # One that waits for a person counts towards `at_once`, and none should wait for another's officer.
    return spawn(loan, inputs, at_once=len(inputs), on_failure="collect", then="sum_up")


@loan_review.step()
def sum_up(state: Batch, ctx: Context) -> Move:
    outcomes = Counter("failed" if isinstance(each, Failure) else each.outcome for each in ctx.result or [])
    counts = [f"{outcome.capitalize()}: {count:,}." for outcome, count in sorted(outcomes.items())]
    return done(" ".join([*counts, *(f"Row {number}: {why}." for number, why in state.bad_rows.items())]))
