"""What a line of "needs attention" is made of, and the kinds that there are."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from django.urls import reverse

from agentflow.engine.repairs import rollback

OPERATE = "engine.operate_runs"


class Kind(StrEnum):
    """The most urgent first. The values are in metrics and webhooks, so they never change."""

    RESTORED = "restored"
    NO_WORKER = "no_worker"
    NO_SCHEDULER = "no_scheduler"
    STOPPED = "stopped"
    NO_CODE = "no_code"
    UNSERVED = "unserved"
    IN_DOUBT = "in_doubt"
    UNDO_FAILED = "undo_failed"
    REPEAT = "repeat"
    NOT_RUN = "not_run"
    FAILED = "failed"
    UNDECIDABLE = "undecidable"
    OVERDUE = "overdue"
    SCHEDULE_FAILING = "schedule_failing"
    UNDELIVERED = "undelivered"
    LATE_SEAL = "late_seal"


class Halts(StrEnum):
    """How much work stands still because of a line."""

    NOTHING = "nothing"
    SOME = "some"
    EVERYTHING = "everything"


@dataclass(frozen=True)
class Link:
    label: str
    address: str
    permission: str = OPERATE


@dataclass(frozen=True)
class Line:
    """Its headline, cause and remedy hold only counts and names from the code, so they may go anywhere."""

    kind: Kind
    headline: str
    cause: str
    remedy: str
    links: tuple[Link, ...]
    which: str = ""
    """Tells the lines of one kind apart. It stays the same for as long as the line lasts."""
    count: int = 1
    since: datetime | None = None
    latest: datetime | None = None
    """When the last thing that it counts came about. A button acts on none that came later."""
    lapses_at: datetime | None = None
    halts: Halts = Halts.NOTHING
    is_routine: bool = False
    """It is how things are meant to work, unless it lasts."""
    takes_admin: bool = False
    detail: str = ""
    """What a person or another system wrote. It is for the page alone."""
    example: UUID | None = None
    """A failed run, whose error stands for those of its group."""

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.which}" if self.which else self.kind.value


def rows_of(kind: Kind, which: str = "") -> str:
    """The address of the page that lists what a line counts."""
    return reverse("attention", args=[kind.value], query={"which": which} if which else None)


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def workflow_name(workflow: str) -> str:
    """As people read it."""
    return f"{workflow.removesuffix(rollback.SUFFIX)} (rollback)" if workflow.endswith(rollback.SUFFIX) else workflow
