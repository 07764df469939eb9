"""What a test holds of a run: plain values, read afresh each time, and what people can do to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from uuid import UUID

    from pydantic import BaseModel

    from agentflow import Failure, File
    from agentflow.testing.bench import Bench
    from agentflow.testing.reading import Standing

__tracebackhide__ = True
S = TypeVar("S", bound="BaseModel")


class Refused(AssertionError):
    """The engine would not do what the test asked. The message says why, and where the run stands."""


@dataclass(frozen=True)
class Effect:
    """The record of one call. `error` says why one that is `failed` or `dropped` did not happen."""

    action: str
    arguments: dict[str, Any]
    status: str = "done"
    result: Any = None
    error: Failure | None = None
    attempts: int = field(default=1, compare=False)
    key: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Request:
    """What a person is being asked, as its page shows it."""

    kind: str
    title: str
    action: str | None
    arguments: dict[str, Any] | None
    reviewers: list[str]
    quorum: int
    stages: list[tuple[list[str], int]] = field(repr=False)
    """The groups and the quorum of each. `reviewers` and `quorum` are those of the current one."""
    deadline: datetime | None = field(repr=False)
    evidence: list[dict[str, Any]] = field(repr=False)
    _bench: Bench = field(repr=False, compare=False)
    _id: UUID = field(repr=False)

    def approve(
        self,
        *,
        by: str | None = None,
        comment: str = "",
        edit: Mapping[str, object] | None = None,
        conditions: Sequence[str] = (),
    ) -> None:
        """As many sample reviewers as its stages need, or one vote `by` an account of that name."""
        self._bench.decide(self._id, "approve", by, comment=comment, arguments=edit, conditions=conditions)

    def reject(self, *, by: str | None = None, comment: str = "") -> None:
        self._bench.decide(self._id, "reject", by, comment=comment)

    def send_back(self, comment: str, *, by: str | None = None) -> None:
        self._bench.decide(self._id, "return", by, comment=comment)

    def answer(self, answer: Mapping[str, object] | BaseModel, *, by: str | None = None) -> None:
        """Answer a question, with its model or with that model's fields."""
        self._bench.answer(self._id, answer, by)

    def settle(self, *, happened: bool, result: object = None, retry: bool = False) -> None:
        """An operator's answer: the call happened, with `result`; or it did not, and is given up or tried again."""
        self._bench.settle(self._id, happened=happened, result=result, retry=retry)


class Run(Generic[S]):
    def __init__(self, bench: Bench, run_id: UUID, state: type[S] | None = None) -> None:
        self._bench, self._id, self._state = bench, run_id, state
        self.id = str(run_id)

    def __repr__(self) -> str:
        return f"<{self._bench.describe(self._id)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def _now(self) -> Standing:
        return self._bench.standing(self._id)

    @property
    def workflow(self) -> str:
        return self._now.run.workflow

    @property
    def status(self) -> str:
        return self._now.run.status

    @property
    def step(self) -> str:
        return self._now.run.step

    @property
    def state(self) -> S:
        return cast("S", self._now.state(self._state))

    @property
    def note(self) -> str:
        """What a completed run gave to `done`."""
        return self._now.note

    @property
    def error(self) -> Failure | None:
        """Why a failed run failed: a sentence, with a `cause`."""
        return self._now.error

    @property
    def effects(self) -> list[Effect]:
        """This run's own calls, oldest first, whatever became of them."""
        return self._now.effects()

    @property
    def requests(self) -> list[Request]:
        """What is pending, in this run and then in its descendants."""
        return self._now.requests(self._bench)

    @property
    def children(self) -> list[Run[Any]]:
        return [Run(self._bench, child) for child in self._now.children()]

    def read_file(self, file: File) -> bytes:
        """The content of one of this run's files, which `file.read()` gives only to a step or an action."""
        return self._now.read_file(file)

    def expect(self, status: str, step: str | None = None) -> None:
        """Fail, saying where the run stands and how it got there, unless it has this status and step."""
        now = self._now
        if now.run.status != status or step not in (None, now.run.step):
            raise AssertionError(f"The run should be {status}{f' at {step!r}' if step else ''}.\n{now.in_full()}")

    def approve(
        self,
        *,
        by: str | None = None,
        comment: str = "",
        edit: Mapping[str, object] | None = None,
        conditions: Sequence[str] = (),
    ) -> None:
        """Approve the one pending request. Of several, pick from `requests`."""
        self._only_request().approve(by=by, comment=comment, edit=edit, conditions=conditions)

    def reject(self, *, by: str | None = None, comment: str = "") -> None:
        self._only_request().reject(by=by, comment=comment)

    def send_back(self, comment: str, *, by: str | None = None) -> None:
        self._only_request().send_back(comment, by=by)

    def answer(self, answer: Mapping[str, object] | BaseModel, *, by: str | None = None) -> None:
        self._only_request().answer(answer, by=by)

    def settle(self, *, happened: bool, result: object = None, retry: bool = False) -> None:
        self._only_request().settle(happened=happened, result=result, retry=retry)

    def signal(self, name: str, payload: object = None) -> None:
        self._bench.signal(self._id, name, payload)

    def pause(self) -> None:
        self._bench.control(self._id, "pause")

    def resume(self) -> None:
        self._bench.control(self._id, "resume")

    def cancel(self) -> None:
        self._bench.control(self._id, "cancel")

    def retry(self) -> None:
        self._bench.control(self._id, "retry")

    def roll_back(self) -> Run[Any]:
        """Undo the run's effects, as an operator would. Gives the run that does so."""
        return Run(self._bench, self._bench.roll_back(self._id))

    def _only_request(self) -> Request:
        requests = self.requests
        if len(requests) != 1:
            problem = f"{len(requests)} requests are pending: pick from `requests`" if requests else "Nobody is asked"
            raise Refused(f"{problem}.\n{self._now.in_full()}")
        return requests[0]
