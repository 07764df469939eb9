"""What the pages show of an agent's run: its conversation, plan and contracts, and all that a model call was shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe
from pydantic import ValidationError

from agentflow.agents import contracts, transcript, views
from agentflow.agents.agent import Agent
from agentflow.agents.state import AgentState, Contract, Owed
from agentflow.console.finding import find_run
from agentflow.engine import access, contexts
from agentflow.engine.calls import writes
from agentflow.engine.models import Run
from agentflow.engine.transition import IllegalTransition
from agentflow.engine.versions import catalog
from agentflow.privacy import holds
from audit import codec
from audit.access import Account, account_of
from audit.encryption.cipher import Unreadable
from audit.models import Event

_SHOWN = 150


@dataclass(frozen=True)
class Handoff:
    contract: Contract
    open: list[tuple[Owed, bool]]
    """With whether each has a receipt by now."""


def tell(run: Run, state: Mapping[str, Any], account: Account, before: int | None) -> dict[str, Any]:
    if not run.message_count:
        return {}
    last = min(before - 1, run.message_count) if before else run.message_count
    first = max(last - _SHOWN + 1, 1)
    stored = _read(run, first, last)
    conversation = [{**each, "ordinal": at} for at, each in stored.items() if each["role"] not in ("setup", "note")]
    told = {
        "conversation": conversation,
        "earlier_messages": first if first > 1 and first in stored else None,
        "has_dropped": len(stored) <= last - first,
        "may_see_prompts": _may_see_prompts(account),
        "may_drop": bool(stored) and run.status in contexts.DROPPABLE and access.may(account, "correct", run),
    }
    try:
        agent = AgentState.model_validate(state)
    except ValidationError:
        return told
    frozen = [each for each in (agent.contract, agent.handed) if each]
    ledger = writes.read(run, {}) if frozen else []
    handoffs = []
    for contract in frozen:
        still_open = contracts.standing(agent.model_copy(update={"contract": contract}), [], [], ledger).open
        handoffs.append(Handoff(contract, [(owed, owed not in still_open) for owed in contract.open]))
    return {**told, "agent": agent, "handoffs": handoffs}


def is_routine(run: Run, event: Event) -> bool:
    """Whether it is only the loop going round within one of the author's steps, as it does thrice in a turn."""
    if event.kind != "step.entered" or not isinstance(agent := catalog.find(run.workflow, run.version), Agent):
        return False
    return None in agent.desks or agent.drawn_as(event.about) == agent.drawn_as(event.step)


@require_safe
def shown(request: HttpRequest, run_id: UUID, ordinal: int) -> HttpResponse:
    account = account_of(request)
    run = find_run(account, run_id)
    if not _may_see_prompts(account):
        raise PermissionDenied
    run.require_unerased()
    if not 1 <= ordinal <= run.message_count:
        raise Http404
    context: dict[str, Any] = {"run": run}
    try:
        view = _read(run, ordinal, ordinal).get(ordinal)
        if view and view["role"] != "view":
            raise Http404
        if view and (prompt := views.render(view, lambda first, last: _read(run, first, last))):
            reply = _read(run, ordinal + 1, ordinal + 1).get(ordinal + 1)
            context |= {"view": view, "prompt": prompt, "is_proven": prompt.digest == view["digest"]}
            context["reply"] = reply if reply and reply["role"] in ("assistant", "summary") else None
    except Unreadable as error:
        context["damage"] = str(error)
    return render(request, "console/shown.html", context)


@require_POST
def drop_context(request: HttpRequest, run_id: UUID) -> HttpResponse:
    account = account_of(request)
    run = find_run(account, run_id, to="correct")
    if hold := holds.on_runs([run.id]):
        messages.error(request, f"The messages were not dropped. {hold}")
        return redirect(run)
    try:
        contexts.drop(run.id, account.username)
    except IllegalTransition as refusal:
        messages.error(request, str(refusal))
    return redirect(run)


def _may_see_prompts(account: Account) -> bool:
    """Whoever started a run is not thereby entitled to the agent's instructions."""
    return account.has_perm("engine.read_runs")


def _read(run: Run, first: int, last: int) -> dict[int, transcript.Message]:
    return {ordinal: codec.decode(each) for ordinal, each in contexts.read(run, first, last).items()}
