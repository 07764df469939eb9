"""The moves that put something before people: a call to approve, or a question to answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any

from pydantic import BaseModel

from agentflow.workflow import schemas
from agentflow.workflow.actions import Call
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.evidence import Evidence, Wording
from agentflow.workflow.moves import Move, require_call, signal_ways, ways_of
from agentflow.workflow.requirements import require_count, require_duration, require_groups, require_quorum

VALID_FOR = timedelta(hours=24)
_MAX_STAGES = 10

Groups = str | Sequence[str]


@dataclass(frozen=True)
class Stage:
    """`quorum` distinct people from any of these groups."""

    reviewers: Groups
    _: KW_ONLY
    quorum: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "reviewers", require_groups(self.reviewers))
        require_quorum(self.quorum)


@dataclass(frozen=True)
class WorkingDays:
    """A time that counts only the installation's working days."""

    days: int

    def __post_init__(self) -> None:
        if require_count(self.days, "WorkingDays") > 2500:
            raise DefinitionError("WorkingDays takes up to 2,500 days.")


Span = timedelta | WorkingDays


@dataclass(frozen=True, kw_only=True)
class Request(Move):
    title: str
    stages: tuple[Stage, ...]
    timeout: Span
    evidence: tuple[Evidence, ...]
    wording: Wording
    withdrawn_by: Mapping[str, str]
    remind_after: Span | None
    escalate_to: tuple[str, ...]
    escalate_after: Span | None
    disclose: bool
    call: Call | None = None

    def signal_ways(self) -> Mapping[str, str]:
        return self.withdrawn_by


@dataclass(frozen=True, kw_only=True)
class Ask(Request):
    valid_for: timedelta
    editable: tuple[str, ...]
    bulk: bool
    by_rule: bool


@dataclass(frozen=True, kw_only=True)
class Question(Request):
    model: type[BaseModel]
    outsiders: bool


@dataclass(frozen=True)
class AskEach(Move):
    """Put several requests before reviewers at once, and take up the first. `Proceed` takes up each later one.

    They can be decided in any order, while their calls run in this order. An agent's turn needs that.
    """

    asks: tuple[Ask, ...]

    def targets(self) -> set[str]:
        return {target for each in self.asks for target in each.targets()}


@dataclass(frozen=True)
class Proceed(Move):
    """With no request left, as in a fork, it takes its way `then`."""


@dataclass(frozen=True)
class Release(Move):
    pass


def ask(
    call: Call | None,
    *,
    title: str,
    reviewers: Groups | None = None,
    timeout: Span,
    approved: str,
    rejected: str,
    timed_out: str,
    failed: str | None = None,
    returned: str | None = None,
    conditional: str | None = None,
    quorum: int = 1,
    stages: Sequence[Groups | Stage] = (),
    editable: Sequence[str] = (),
    valid_for: timedelta = VALID_FOR,
    evidence: Sequence[Evidence] = (),
    wording: Wording | None = None,
    withdrawn_by: Mapping[str, str] | None = None,
    remind_after: Span | None = None,
    escalate_to: Groups | None = None,
    escalate_after: Span | None = None,
    bulk: bool = True,
    by_rule: bool = False,
    disclose: bool = False,
) -> Ask:
    """Run a call only once `quorum` people from the `reviewers` groups approve. With None, it is a plain sign-off.

    `stages` names several groups in order instead. Reviewers may change the `editable` arguments, send the request
    back to `returned`, or approve with conditions, which holds the call and leads to `conditional`.
    """
    if call is not None:
        require_call(call)
    editable = (editable,) if isinstance(editable, str) else tuple(editable)
    if unknown := [name for name in editable if call is None or name not in call.action.parameter_names]:
        raise DefinitionError(f"editable= names {unknown[0]!r}, which is not an argument of the call.")
    required = {"approved": approved, "rejected": rejected, "timed_out": timed_out}
    return Ask(
        **_terms(title, timeout, evidence, wording, withdrawn_by, remind_after, escalate_to, escalate_after),
        call=call,
        stages=_stages(reviewers, quorum, stages),
        valid_for=require_duration(valid_for, "valid_for="),
        editable=editable,
        bulk=bool(bulk),
        by_rule=bool(by_rule),
        disclose=bool(disclose),
        ways=ways_of(required, failed=failed, returned=returned, conditional=conditional),
    )


def question(
    model: type[BaseModel],
    *,
    title: str,
    reviewers: Groups,
    timeout: Span,
    then: str,
    timed_out: str,
    evidence: Sequence[Evidence] = (),
    wording: Wording | None = None,
    withdrawn_by: Mapping[str, str] | None = None,
    remind_after: Span | None = None,
    escalate_to: Groups | None = None,
    escalate_after: Span | None = None,
    outsiders: bool = False,
    disclose: bool = False,
) -> Move:
    """Have a person fill in a form made from `model`. `then` gets the answer as one.

    With `outsiders`, a reviewer may pass the question, with its evidence, to someone with no account, by a link.
    """
    if not (isinstance(model, type) and issubclass(model, BaseModel) and model.model_fields):
        raise DefinitionError("question takes a pydantic model class with fields.")
    schemas.schema_of(model)
    return Question(
        **_terms(title, timeout, evidence, wording, withdrawn_by, remind_after, escalate_to, escalate_after),
        stages=(Stage(reviewers),),
        model=model,
        outsiders=bool(outsiders),
        disclose=bool(disclose),
        ways=ways_of({"then": then, "timed_out": timed_out}),
    )


def release(*, then: str, failed: str | None = None) -> Move:
    """Run the call that was approved with conditions, now that they are met. Its approval must still be valid."""
    return Release(ways=ways_of({"then": then}, failed=failed))


def as_stages(given: Sequence[Groups | Stage], quorum: int = 1) -> tuple[Stage, ...]:
    if isinstance(given, str) or len(given) > _MAX_STAGES:
        raise DefinitionError(f"stages= takes a list of up to {_MAX_STAGES} groups or Stages, not {given!r}.")
    return tuple(each if isinstance(each, Stage) else Stage(each, quorum=quorum) for each in given)


def _stages(reviewers: Groups | None, quorum: int, given: Sequence[Groups | Stage]) -> tuple[Stage, ...]:
    if not given:
        return (Stage(reviewers or (), quorum=quorum),)
    stages = as_stages(given, quorum)
    staged = {group for stage in stages for group in stage.reviewers}
    if reviewers is not None and (strays := set(require_groups(reviewers)) - staged):
        raise DefinitionError(f"reviewers= names {min(strays)!r}, which is in no stage. With stages=, leave it out.")
    return stages


def _terms(
    title: str,
    timeout: Span,
    evidence: Sequence[Evidence],
    wording: Wording | None,
    withdrawn_by: Mapping[str, str] | None,
    remind_after: Span | None,
    escalate_to: Groups | None,
    escalate_after: Span | None,
) -> dict[str, Any]:
    if not isinstance(title, str) or not title.strip():
        raise DefinitionError("title= must say what the reviewer is deciding.")
    blocks = tuple(evidence) if isinstance(evidence, Iterable) else None
    if blocks is None or not all(isinstance(block, Evidence) for block in blocks):
        kinds = ", ".join(sorted(kind.__name__ for kind in Evidence.__args__))
        raise DefinitionError(f"evidence= takes a list of {kinds}.")
    if not isinstance(wording, Wording | None):
        raise DefinitionError('wording= takes a Wording, such as Wording(button="Pay").')
    if escalate_after is not None and escalate_to is None:
        raise DefinitionError("escalate_after= needs escalate_to=.")
    for name, early in (("remind_after", remind_after), ("escalate_after", escalate_after)):
        if early is not None and type(early) is type(timeout) and _length(early, name) >= _length(timeout, "timeout"):
            raise DefinitionError(f"{name}= must be shorter than timeout=.")
    for name, span in (("timeout", timeout), ("remind_after", remind_after), ("escalate_after", escalate_after)):
        if span is not None or name == "timeout":
            _length(span, name)
    return {
        "title": title,
        "timeout": timeout,
        "evidence": blocks,
        "wording": wording or Wording(),
        "withdrawn_by": signal_ways(withdrawn_by or {}),
        "remind_after": remind_after,
        "escalate_to": () if escalate_to is None else require_groups(escalate_to),
        "escalate_after": escalate_after,
    }


def _length(span: Any, name: str) -> timedelta:
    return timedelta(days=span.days) if isinstance(span, WorkingDays) else require_duration(span, f"{name}=")
