"""A database clock that stands still at a chosen moment, and a workflow to schedule."""

from datetime import date, datetime
from uuid import UUID, uuid4

from pydantic import BaseModel, Field

from agentflow import Sensitive, Workflow, done, fail, wait_for
from agentflow.engine.models import Run
from agentflow.schedules import changing, firing
from agentflow.schedules.changing import Terms
from agentflow.schedules.models import Schedule
from agentflow.schedules.trouble import troubles
from tests.support import storage

IBAN = "DE89370400440532013000"


class Batch(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    size: int = 10


class Report(BaseModel):
    region: str = Field(description="Whose sales.")
    account: Sensitive[str] = Field("", description="Where to pay.")
    ending: str = "done"
    batch: Batch = Field(default_factory=Batch)
    reference: UUID = Field(default_factory=uuid4)
    day: date | None = None


def define_report(state=Report, version=1):
    report = Workflow("report", state=state, start="write", version=version)

    @report.step(to=["end"])
    def write(state, ctx):
        state.day = datetime.fromisoformat(ctx.labels["scheduled_for"]).date()
        return {"done": done(), "fail": fail("No data."), "wait": wait_for("go", then="end")}[state.ending]

    report.step(name="end")(lambda state, ctx: done())
    return report


class Calendar:
    def __init__(self):
        self.set("2030-01-01 00:00:30Z")

    def set(self, moment):
        storage.set_clock(f"timestamptz '{moment}'")

    def make(self, cron="0 9 * * *", zone="UTC", *, by=None, workflow="report", name="daily", **terms):
        terms.setdefault("input", {"region": "north"} if workflow == "report" else {})
        return changing.make(name, workflow, Terms(cron, zone, **terms), by)

    def reach(self, moment):
        """Gives the runs that a scheduler starts then."""
        self.set(moment)
        before = list(Run.objects.values_list("id", flat=True))
        firing.start_what_is_due()
        return list(Run.objects.exclude(id__in=before))

    @staticmethod
    def fresh(schedule):
        return Schedule.objects.get(id=schedule.id)

    @staticmethod
    def troubles():
        return {each.kind: each.cause for each in troubles()}
