"""The page that says what a rollback would do, and starts it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agentflow.console.finding import find_run
from agentflow.engine import access, lineage
from agentflow.engine.models import Effect, Run
from agentflow.engine.repairs import rollback
from agentflow.engine.statuses import FINISHED, EffectStatus, Status
from agentflow.engine.transition import IllegalTransition
from agentflow.workflow.actions import actions
from agentflow.workflow.requirements import require_groups
from audit import codec
from audit.access import account_of

_SHOWN = 100
_MAY_STAND = (EffectStatus.DONE, EffectStatus.STARTED, EffectStatus.IN_DOUBT)


@dataclass(frozen=True)
class Fate:
    """What a rollback does about the calls of one action."""

    name: str
    undo: str = ""
    reviewers: tuple[str, ...] = ()


@require_http_methods(["GET", "HEAD", "POST"])
def roll_back(request: HttpRequest, run_id: UUID) -> HttpResponse:
    account = account_of(request)
    run = find_run(account, run_id, to="roll back")
    if request.method == "POST":
        try:
            return redirect(rollback.request(run.id, account.username))
        except IllegalTransition as refusal:
            messages.error(request, str(refusal))
            return redirect(run)
    context = {"run": run, "begun": run.rollbacks.exclude(status__in=[*FINISHED, Status.FAILED]).first()}
    return render(request, "console/rollback.html", context | _plan(run, access.may_read_state(account, run)))


def _plan(run: Run, with_arguments: bool) -> dict[str, Any]:
    standing = rollback.effects_of(run.id).filter(status__in=_MAY_STAND)
    totals: Counter[str] = Counter()
    for name, version, count in standing.order_by().values_list("action", "action_version").annotate(Count("id")):
        totals[_fate(name, version).name] += count
    newest = standing.select_related("run__keyring").defer("outcome_box", "run__state_box", "run__entry_box")[:_SHOWN]
    calls = [(each, _fate(each.action, each.action_version), with_arguments and _arguments(each)) for each in newest]
    return {
        "calls": calls,
        "totals": dict(totals),
        "older": totals.total() - len(calls),
        "inherited": lineage.inherited(run).count(),
    }


def _fate(name: str, version: int) -> Fate:
    action = actions.get(name, version)
    if action is None:
        return Fate("unknown")
    if action.undo is None:
        return Fate("stands")
    if action.undo.reviewers is None:
        return Fate("undone", action.undo.action.name)
    return Fate("asked", action.undo.action.name, tuple(require_groups(action.undo.reviewers)))


def _arguments(effect: Effect) -> Any:
    return codec.decode(effect.encoded_arguments)
