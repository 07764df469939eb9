"""Turning an `ask` or a `question` into all that its page will show."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet

from agentflow.engine import lineage
from agentflow.engine.transition import Transition
from agentflow.workflow import limits, requests, schemas
from agentflow.workflow.actions import Call, call_with
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.evidence import Evidence
from agentflow.workflow.files import File
from agentflow.workflow.requests import Ask, Question, Span, WorkingDays
from approvals import obligations, stages, working_days
from approvals.models import Kind, Obligation, Status
from approvals.rules.rulings import Ruling
from audit import codec


@dataclass(frozen=True)
class Frozen:
    """A request whose parts are plain stored values. Making one runs the author's code, so that opening it does not."""

    asked: requests.Request
    evidence: list[dict[str, Any]]
    schema: dict[str, Any] | None
    required_stages: list[stages.Stage]
    ruling: Ruling | None = None
    """Of a `perform` that has become a request."""


def as_blocks(evidence: Sequence[Evidence]) -> list[codec.Tree]:
    return [
        {"block": "file" if isinstance(b, File) else type(b).__name__.lower(), **codec.pack(b, limits.WRAPPING)}
        for b in evidence
    ]


def freeze(asked: requests.Request) -> Frozen:
    blocks = as_blocks(asked.evidence)
    limits.require_size(codec.dump([blocks, asked.title, dataclasses.asdict(asked.wording)]), "The request")
    schema = None
    if isinstance(asked, Question):
        schema = schemas.schema_of(asked.model)
    elif isinstance(asked, Ask) and asked.editable and asked.call:
        schema = schemas.schema_of(asked.call.action.parameters)
    return Frozen(asked, codec.unpack(blocks), schema, authority_over(asked.call) if asked.call else [])


def authority_over(call: Call) -> list[stages.Stage]:
    """Whom the action itself requires for these arguments, whatever a step asked for. Runs the author's code."""
    action = call.action
    if action.authority is None or not (needed := call_with(action.authority, call.arguments)):
        return []
    if not isinstance(needed, str | requests.Stage | list | tuple):
        raise DefinitionError(f"The authority= of {action.name!r} must give a group, a Stage, a list of those or None.")
    listed = requests.as_stages([needed] if isinstance(needed, str | requests.Stage) else needed)
    return [{**_as_stored(stage), "why": f"{action.name} requires it for these arguments."} for stage in listed]


def request_for(t: Transition, frozen: Frozen) -> obligations.Request:
    run, asked, call = t.run, frozen.asked, frozen.asked.call
    writes, evidence = call is not None and not call.action.read_only, frozen.evidence
    if call and writes and (warning := lineage.warning(run, call.action.name, call.encoded)):
        evidence = [obligations.alert(warning), *evidence]
    request = obligations.Request(
        title=asked.title,
        asked_by=run.workflow,
        started_by=run.started_by,
        requested_by=run.requested_by or None,
        forked_by=lineage.forked_by(run),
        labels=run.labels,
        asked_stages=[_as_stored(stage) for stage in asked.stages],
        required_stages=frozen.required_stages,
        timeout=_length(t, asked.timeout),
        remind_after=_length(t, asked.remind_after),
        escalate_to=list(asked.escalate_to),
        escalate_after=_length(t, asked.escalate_after),
        schema=frozen.schema,
        disclose=asked.disclose,
        evidence=evidence,
        wording=dataclasses.asdict(asked.wording) if frozen.ruling else _wording(asked),
    )
    if isinstance(asked, Question):
        model = schemas.name_of(asked.model)
        return dataclasses.replace(request, kind=Kind.QUESTION, model=model, outsiders=asked.outsiders, bulk=False)
    assert isinstance(asked, Ask)
    return dataclasses.replace(
        request,
        action=call.action.name if call else None,
        action_version=call.action.version if call else None,
        arguments=codec.decode(call.encoded) if call else None,
        reversible=call.action.undo is not None and not call.undoes if call and writes else None,
        barred=run.barred,
        valid_for=asked.valid_for if call else None,
        editable=list(asked.editable),
        returnable="returned" in asked.ways,
        conditional="conditional" in asked.ways,
        bulk=asked.bulk,
        by_rule=asked.by_rule,
        fresh_sign_in=call.action.fresh_sign_in if call else None,
        previous=_came_back_from(t, asked),
        follows_a_no=asked.by_rule and (run.origin_id is not None or _turned_down(t, asked).exists()),
    )


def _as_stored(stage: requests.Stage) -> stages.Stage:
    return {"reviewers": list(stage.reviewers), "quorum": stage.quorum}


def _length(t: Transition, span: Span | None) -> timedelta | None:
    return working_days.after(t.now, span.days) - t.now if isinstance(span, WorkingDays) else span


def _earlier(t: Transition, asked: Ask) -> QuerySet[Obligation]:
    action = asked.call.action.name if asked.call else ""
    return Obligation.objects.filter(owner_id=t.run.id, kind=Kind.APPROVAL, action=action, budget_request=None)


def _turned_down(t: Transition, asked: Ask) -> QuerySet[Obligation]:
    return _earlier(t, asked).filter(status__in=[Status.RETURNED, Status.REJECTED])


def _came_back_from(t: Transition, asked: Ask) -> Obligation | None:
    """The run's last request for this action, if it was sent back or turned down, and was meant for these groups."""
    last = _earlier(t, asked).order_by("-created_at", "-settled_at").first()
    if last is None or last.status not in (Status.RETURNED, Status.REJECTED):
        return None
    last.keyring = t.run.keyring
    then = {
        *last.audience,
        *last.request.get("escalate_to", ()),
        *(group for stage in last.stages for group in stage["reviewers"]),
    }
    now = {*asked.escalate_to, *(group for stage in asked.stages for group in stage.reviewers)}
    return last if now and now <= then else None


def _wording(asked: requests.Request) -> dict[str, str]:
    onward = {way: f"the run goes on to “{step}”." for way, step in asked.ways.items()}
    name = asked.call.action.name if asked.call else ""
    runs, does_not = (f"{name} runs once, and ", "nothing runs, and ") if asked.call else ("", "")
    defaults = {"timed_out": f"it expires, {does_not or 'and '}{onward['timed_out']}"}
    if isinstance(asked, Question):
        defaults |= {"button": "Send the answer", "approved": onward["then"]}
    else:
        defaults |= {
            "button": f"Approve and run {name}" if asked.call else "Approve",
            "approved": runs + onward["approved"],
            "rejected": does_not + onward["rejected"],
        }
    if "returned" in onward:
        defaults["returned"] = does_not + onward["returned"]
    if "conditional" in onward:
        defaults["conditional"] = (
            f"{name} is held until the workflow has seen them met." if name else onward["conditional"]
        )
    return defaults | {name: text for name, text in dataclasses.asdict(asked.wording).items() if text}
