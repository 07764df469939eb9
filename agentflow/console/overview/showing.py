"""A line as one reader sees it: with the links that they can use, and a failed group's error."""

from collections.abc import Iterable
from dataclasses import dataclass

from agentflow.attention import failures
from agentflow.attention.line import Halts, Kind, Line, Link
from agentflow.console import causes
from agentflow.engine.models import Run
from agentflow.engine.repairs import batches
from audit.access import Account

_GRAVE = (Kind.IN_DOUBT, Kind.UNDO_FAILED, Kind.FAILED)


@dataclass(frozen=True)
class Shown:
    line: Line
    links: list[Link]
    cause: str
    remedy: str
    detail: str
    is_retriable: bool = False

    @property
    def id(self) -> str:
        """The same from one live update to the next, so that the focus stays. Names from the code may hold anything."""
        return f"line-{self.line.kind}-{self.line.which.encode().hex()}"

    @property
    def tone(self) -> str:
        if self.line.is_routine:
            return "waiting"
        return "bad" if self.line.halts == Halts.EVERYTHING or self.line.kind in _GRAVE else "alert"

    @property
    def retry(self) -> str:
        """The words on its button, if it has one."""
        return f"Retry {self._batch}" if self.is_retriable else ""

    @property
    def cancel(self) -> str:
        return f"Cancel {self._batch}"

    @property
    def _batch(self) -> str:
        count, most = self.line.count, batches.MOST_AT_A_TIME
        return "the run" if count == 1 else f"{most} of them" if count > most else f"all {count}"


def for_reader(lines: Iterable[Line], account: Account) -> list[Shown]:
    lines = list(lines)
    failed = Run.objects.select_related("keyring").only("cause", "ending_box", "keyring__record")
    examples = failed.in_bulk([line.example for line in lines if line.example])
    return [_shown(line, examples.get(line.example), account) for line in lines]


def _shown(line: Line, example: Run | None, account: Account) -> Shown:
    links = [link for link in line.links if account.has_perm(link.permission)]
    if example is None or not example.cause:
        return Shown(line, links, line.cause, line.remedy, line.detail)
    cause = causes.of(example.cause)
    # Until a worker has code that fits, a retry only fails again. From then on, none is needed.
    is_retriable = example.cause != "no_migration"
    return Shown(line, links, f"{cause.label}.", cause.advice or line.remedy, failures.error_of(example), is_retriable)
