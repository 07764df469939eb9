"""Gathers what a run's page shows, as far as the reader may see it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Q
from django.urls import reverse

from agentflow.console import agents, causes, costs, drawing, family
from agentflow.engine import access, presence
from agentflow.engine.models import Effect, Interrupt, Run, Stand
from agentflow.engine.repairs import corrections
from agentflow.engine.reviews import choices
from agentflow.engine.statuses import RUN_TRANSITIONS, EffectStatus, Status
from agentflow.engine.versions import catalog
from agentflow.workflow.definition import workflows
from approvals import access as obligations
from approvals import owners
from approvals.models import Obligation
from audit import attachments, clock
from audit.access import Account
from audit.encryption.cipher import Erased, Unreadable
from audit.models import Event
from audit.pages import paging
from audit.states import Diverged

_SHOWN = 100
# The request has a page of its own, and digests and the engine's own notes mean nothing to a reader.
_NOT_DETAIL = ("request", "messages", "digest", "comment", "traceback", "entry", "sign_offs", "costs", "code")
_ABOUT_ANOTHER_RUN = ("child.", "run.forked", "fork.began", "run.rolling_back", "rollback.waiting")
_SETBACKS = ("step.failed", "effect.missed", "effect.unknown", "effect.not_found", "effect.unchecked")
_UNEVENTFUL = {("effect.intended", "effect.started"), ("effect.started", "effect.done")}


@dataclass(frozen=True)
class Line:
    event: Event
    detail: dict[str, Any]
    comment: str | None
    link: str | None
    told: str | None
    """Which answer an operator gave, where the event's own sentence cannot say."""


def tell(run: Run, account: Account, before: int | None, before_message: int | None) -> dict[str, Any]:
    with_state = access.may_read_state(account, run) and not run.erased_at
    its_own = Q(owner_id=run.id) | Q(id=run.awaited_grant_id)
    asked = list(Obligation.objects.filter(its_own).defer("request_box").order_by("-created_at")[:_SHOWN])
    owners.note_mishaps(asked)
    openable = obligations.visible_to(account).filter(id__in=[each.id for each in asked]).values_list("id", flat=True)
    links = {each.id: each.get_absolute_url() for each in asked if each.id in openable}
    relatives = family.relatives(run)
    events = Event.objects.filter(trail=run.id, seq__lt=min(before or run.seq + 1, run.seq + 1)).order_by("-seq")
    page = paging.newest(events, _SHOWN, cursor="seq")
    story = {
        "run": run,
        "with_state": with_state,
        "controls": [verb for verb in _possible(run) if access.may(account, verb, run)],
        "may_signal": not run.is_finished and access.may(account, "signal", run),
        "requests": [(each, links.get(each.id)) for each in asked],
        "may_roll_back": access.may(account, "roll back", run) and _can_roll_back(run, relatives["rollbacks"]),
        "may_correct": access.may(account, "correct", run) and _can_correct(run),
        "may_erase": run.is_finished and not run.erased_at and account.has_perm("privacy.erase"),
        "effects": _calls(run),
        "cost": costs.of_run(run),
        "advice": causes.of(run.cause).advice,
        **relatives,
        **_delay(run),
        "after_all": _call_done_after_all(run),
        "earlier": page.older,
        "drawing": _draw(run),
        **_prospects(run),
    }
    if run.erased_at:
        return story | {"timeline": _condense([_line(run, each, False, links, {}) for each in reversed(page.rows)])}
    try:
        story["ending"], story["reused"] = run.ending, _reused(run)
        # Its stages are read here, where damage is caught.
        story["undecidable"] = next((o for o in asked if o.is_pending and o.is_undecidable and o.stages), None)
        kinds = {each.id: each.kind for each in asked if each.is_for_operators}
        lines = [_line(run, event, with_state, links, kinds) for event in reversed(page.rows)]
        story["timeline"] = _condense([each for each in lines if each.detail or not agents.is_routine(run, each.event)])
        if with_state:
            state = run.read_state().value
            story |= {"state": state, "files": list(attachments.files_in(state))}
            if setback := story.get("setback"):
                story["why_set_back"] = setback.read(run.cipher).data.get("message")
            story |= agents.tell(run, state, account, before_message)
    except Erased:
        story["lacks_relative"] = True
    except (Unreadable, Diverged) as error:
        story["damage"] = str(error)
    return story


def detail_of(data: dict[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in data.items() if name not in _NOT_DETAIL and item not in (None, {})}


def _can_roll_back(run: Run, rollbacks: list[Run]) -> bool:
    has_acted = bool(run.effect_count or run.child_count)
    is_possible = has_acted and not run.rolls_back_id and not run.erased_at
    return is_possible and all(each.is_finished or each.cause for each in rollbacks)


def _can_correct(run: Run) -> bool:
    return run.status in corrections.CORRECTABLE and not run.rolls_back_id


def _calls(run: Run) -> list[tuple[Effect, causes.Cause | None]]:
    """With why each came to nothing. The cause is one of the engine's own words, so anyone may read it."""
    newest = run.effects.defer("arguments_box", "decision_box").order_by("-ordinal")
    listed = list(newest.defer("outcome_box")[:_SHOWN])
    unmade = [each.id for each in listed if each.status in (EffectStatus.FAILED, EffectStatus.DROPPED)]
    why = {}
    with suppress(Unreadable):
        why = {each.id: causes.CAUSES.get(each.outcome["cause"]) for each in newest.filter(id__in=unmade)}
    return [(each, why.get(each.id)) for each in listed]


def _delay(run: Run) -> dict[str, Any]:
    """Why a run that is not waiting for anyone has yet to go on."""
    if run.stand == Stand.CALL and (effect := run.effects.filter(id=run.move["effect"], reconciling=True).first()):
        return {"reconciling": effect}
    if run.not_before is None or run.stand == Stand.JOIN:
        return {}
    since = Event.objects.filter(trail=run.id, seq__gt=run.entered_seq, kind__in=_SETBACKS)
    return {"setback": since.order_by("seq").last()}


def _call_done_after_all(run: Run) -> str | None:
    """The action of a call that the run had written off, if that is why it stands still."""
    if run.status not in (Status.PAUSED, Status.FAILED):
        return None
    events = Event.objects.filter(trail=run.id, kind__in=["effect.after_all", "run.resumed", "run.retried"])
    last = events.defer("payload").order_by("seq").last()
    return last.about if last and last.kind == "effect.after_all" else None


def _reused(run: Run) -> list[Effect]:
    """A fork's calls that an operator counted as made."""
    dropped = run.effects.filter(status=EffectStatus.DROPPED, doubt__isnull=False).order_by("-ordinal")
    return [each for each in dropped[:_SHOWN] if "result" in each.outcome] if run.origin_id else []


def _possible(run: Run) -> list[str]:
    onward, is_cancelling = RUN_TRANSITIONS[run.status], run.interrupt == Interrupt.CANCEL
    possible = {
        "retry": run.status == Status.FAILED,
        "resume": run.status == Status.PAUSED or run.interrupt == Interrupt.PAUSE,
        "pause": Status.PAUSED in onward and not run.interrupt,
        "cancel": Status.CANCELLED in onward and not is_cancelling,
    }
    return [verb for verb, is_possible in possible.items() if is_possible]


def _line(run: Run, event: Event, with_state: bool, links: dict[Any, str], kinds: dict[Any, str]) -> Line:
    data = event.read(run.cipher).data if with_state else {}
    link = links.get(event.ref) if event.kind.endswith(".opened") else None
    if event.ref and event.kind.startswith(_ABOUT_ANOTHER_RUN):
        link = reverse("run", args=[event.ref])
    told = None
    if event.kind == "decision.answer" and event.ref in kinds:
        told = f"{event.actor} {choices.told(kinds[event.ref], event.read(run.cipher).data['answer'])}"
    return Line(event, detail_of(data), data.get("comment"), link, told)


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
    workflow = catalog.find(run.workflow, run.version)
    if workflow is None:
        return None
    fold = workflow.drawn_as
    entered = Event.objects.filter(trail=run.id, kind="step.entered").values_list("about", "step").distinct()
    taken = {(fold(left), fold(to)) for left, to in entered}
    return drawing.draw(workflow.outline(), workflow.first_step, taken, fold(run.step))


def _prospects(run: Run) -> dict[str, Any]:
    """What the live workers mean for a run that has yet to go on."""
    if run.is_finished or run.status == Status.FAILED:
        return {}
    workers = presence.live(presence.WORKER)
    is_served = presence.newest_versions(workers).get(run.workflow, -1) >= run.version
    if run.lease_until is not None:
        return {"has_silent_worker": not is_served or run.lease_until <= clock.now()}
    if not is_served:
        return {"unattended": run.status == Status.READY}
    has_its_version = any((run.workflow, run.version) in each.workflow_versions for each in workers)
    # Heartbeats do not tell of migrations, so this goes by the code that is loaded here.
    newest = workflows.newest().get(run.workflow)
    if not has_its_version and newest and newest.version > run.version and not catalog.route(run.workflow, run.version):
        return {"unmigrated_to": newest.version}
    return {}
