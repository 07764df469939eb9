"""Gathers what a run's page shows, as far as the reader may see it."""

from dataclasses import dataclass, replace
from typing import Any

from agentflow.accounts import people
from agentflow.console import drawing
from agentflow.engine import access, lending, presence
from agentflow.engine.models import Interrupt, Run
from agentflow.engine.statuses import RUN_TRANSITIONS, Status
from agentflow.workflow.definition import workflows
from approvals import access as obligations
from approvals.models import Obligation
from audit import attachments, codec, paging
from audit.access import Account
from audit.cipher import Unreadable
from audit.models import Event
from audit.states import Diverged

_SHOWN = 100
# The request has a page of its own, and digests mean nothing to a reader.
_NOT_DETAIL = ("request", "messages", "digest", "comment", "traceback")
_UNEVENTFUL = {("effect.intended", "effect.started"), ("effect.started", "effect.done")}


@dataclass(frozen=True)
class Line:
    event: Event
    detail: dict[str, Any]
    comment: str | None
    link: str | None


def tell(run: Run, account: Account, before: int | None) -> dict[str, Any]:
    with_state = access.may_read_state(account, run)
    asked = list(Obligation.objects.filter(owner_id=run.id).defer("request_box").order_by("-created_at")[:_SHOWN])
    openable = obligations.visible_to(account).filter(id__in=[each.id for each in asked]).values_list("id", flat=True)
    children = list(run.children.only("title", "status", "workflow").order_by("-created_at")[:_SHOWN])
    links = {each.id: each.get_absolute_url() for each in [*(a for a in asked if a.id in openable), *children]}
    events = Event.objects.filter(trail=run.id, seq__lt=min(before or run.seq + 1, run.seq + 1)).order_by("-seq")
    page = paging.newest(events, _SHOWN, cursor="seq")
    story = {
        "run": run,
        "with_state": with_state,
        "controls": [verb for verb in _possible(run) if access.may(account, verb, run)],
        "may_signal": not run.is_finished and access.may(account, "signal", run),
        "requests": [(each, links.get(each.id)) for each in asked],
        "effects": run.effects.defer("arguments_box", "decision_box", "outcome_box").order_by("-ordinal")[:_SHOWN],
        "children": children,
        "earlier": page.older,
        "drawing": _draw(run),
        "empty_groups": _empty_groups(asked),
        "unattended": run.status == Status.READY and _has_no_worker(run),
    }
    try:
        story["ending"] = run.ending
        story["timeline"] = _condense([_line(run, event, with_state, links) for event in reversed(page.rows)])
        if with_state:
            state = run.read_state().value
            conversation = map(codec.decode, lending.read_messages(run, max(0, run.message_count - _SHOWN)))
            story |= {"state": state, "files": list(attachments.files_in(state)), "conversation": list(conversation)}
    except (Unreadable, Diverged) as error:
        story["damage"] = str(error)
    return story


def _possible(run: Run) -> list[str]:
    onward, is_cancelling = RUN_TRANSITIONS[run.status], run.interrupt == Interrupt.CANCEL
    possible = {
        "retry": run.status == Status.FAILED,
        "resume": run.status == Status.PAUSED or run.interrupt == Interrupt.PAUSE,
        "pause": Status.PAUSED in onward and not run.interrupt,
        "cancel": Status.CANCELLED in onward and not is_cancelling,
    }
    return [verb for verb, is_possible in possible.items() if is_possible]


def _line(run: Run, event: Event, with_state: bool, links: dict[Any, str]) -> Line:
    data = event.read(run.cipher).data if with_state else {}
    detail = {name: item for name, item in data.items() if name not in _NOT_DETAIL and item not in (None, {})}
    opens_something = event.kind.endswith((".opened", ".spawned"))
    return Line(event, detail, data.get("comment"), links.get(event.ref) if opens_something else None)


def _condense(lines: list[Line]) -> list[Line]:
    """A call that was stored, started and done with nothing between reads as one line. The history has all three."""
    condensed: list[Line] = []
    for line in lines:
        last = condensed[-1] if condensed else None
        if last and last.event.ref == line.event.ref and (last.event.kind, line.event.kind) in _UNEVENTFUL:
            line = replace(line, detail=condensed.pop().detail | line.detail)
        condensed.append(line)
    return condensed


def _draw(run: Run) -> drawing.Drawing | None:
    workflow = workflows.get(run.workflow, run.version)
    if workflow is None:
        return None
    taken = set(Event.objects.filter(trail=run.id, kind="step.entered").values_list("about", "step").distinct())
    return drawing.draw({name: step.to for name, step in workflow.steps.items()}, workflow.first_step, taken, run.step)


def _empty_groups(asked: list[Obligation]) -> list[str]:
    """The groups of a pending approval that no reviewer is in, as when a group's name is misspelt."""
    waiting = [each.reviewers for each in asked if each.is_pending and each.reviewers]
    staffed = people.groups_with_reviewers() if waiting else set()
    return next((groups for groups in waiting if staffed.isdisjoint(groups)), [])


def _has_no_worker(run: Run) -> bool:
    return not presence.live(presence.WORKER).filter(workflows__contains=[f"{run.workflow}:{run.version}"]).exists()
