"""`loan-review`: a file of applications, and a child run for each."""

from collections import Counter, defaultdict

from pydantic import BaseModel, Field

from agentflow import Context, Failure, File, InvalidInput, Move, Workflow, done, fail, read_rows, spawn

from ..batches import MOST_NAMED, naming_bad_rows
from .application import Application
from .workflow import loan


class Batch(BaseModel):
    file: File = Field(title="Applications", description="CSV or .xlsx, with the columns of the German Credit data.")
    bad_rows: dict[int, str] = {}


def title(state: Batch) -> str:
    return naming_bad_rows(f"Applications in {state.file.name}", list(state.bad_rows))


loan_review = Workflow(
    "loan-review",
    state=Batch,
    start="read",
    title=title,
    description="Scores each application in a file, and asks an officer about the doubtful and the large ones.",
)


def conflicts(applications: dict[int, Application]) -> dict[int, str]:
    """Rows that give one reference to different applications. Nothing says which is meant, so neither goes on."""
    said = defaultdict(set)
    for each in applications.values():
        said[each.identity().casefold()].add(each.digest())
    clashing = (number for number, each in applications.items() if len(said[each.identity().casefold()]) > 1)
    return dict.fromkeys(clashing, "reference: Another row has it too, and says something else")


def problems(state: Batch) -> list[str]:
    return [f"Row {number}: {why}." for number, why in list(state.bad_rows.items())[:MOST_NAMED]]


@loan_review.step(to=["sum_up"])
def read(state: Batch, ctx: Context) -> Move:
    try:
        rows = read_rows(state.file, Application)
    except InvalidInput as error:
        return fail(str(error))
    state.bad_rows = dict(sorted((rows.problems | conflicts(rows.values)).items()))
    inputs = [
        {"row": number, "application": each} for number, each in rows.values.items() if number not in state.bad_rows
    ]
    if not inputs:
        return fail(" ".join(["No row can be used.", *problems(state)]))
    # One that waits for a person counts towards `at_once`, and none should wait for another's officer.
    return spawn(loan, inputs, at_once=len(inputs), on_failure="collect", then="sum_up")


@loan_review.step()
def sum_up(state: Batch, ctx: Context) -> Move:
    outcomes = Counter("failed" if isinstance(each, Failure) else each.outcome for each in ctx.result)
    counts = [f"{outcome.capitalize()}: {count:,}." for outcome, count in sorted(outcomes.items())]
    return done(" ".join([*counts, *problems(state)]))
