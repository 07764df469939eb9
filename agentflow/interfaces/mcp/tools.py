"""The tools. None decides. A handle names a request or a run, and only for the account that made it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from pydantic import Field

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.engine import access, signals
from agentflow.engine.models import Run
from agentflow.interfaces import listening, starts
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.representations import describe_obligation, describe_run
from agentflow.interfaces.rest import naming, workflows
from agentflow.interfaces.rest.outside import OutcomeIn, RedeemIn
from agentflow.interfaces.rest.wire import Fields
from agentflow.outside import asking, redeeming, reporting
from agentflow.outside.terms import Terms
from approvals.models import Obligation

REQUEST, RUN = "request_", "run_"
_NOT_FOUND = "There is no such handle."
_NEXT = {
    "pending": "Do not make the call yet. Use check to wait for the decision.",
    "intended": "Use redeem_approval, make the call with the arguments that it gives, and use report_outcome.",
    "started": "The approval is spent. Use report_outcome.",
}


class Handle(Fields):
    handle: str


class Check(Handle):
    wait_seconds: float = Field(25, ge=0, le=300, description="How long to wait while nothing has changed.")


class Redeem(Handle, RedeemIn):
    pass


class Report(Handle, OutcomeIn):
    pass


class Signal(Handle):
    name: str
    payload: Any = None


@dataclass(frozen=True)
class Tool:
    run: Callable[[Account, Any], dict[str, Any]]
    takes: type[Any]
    scope: Scope
    is_read_only: bool = False


def request_approval(account: Account, terms: Terms) -> dict[str, Any]:
    """Ask people to approve a call that you would then make yourself. Gives a handle for `check`."""
    return _of_request(asking.ask(asking.prepare(account, terms))[0])


def check(account: Account, given: Handle) -> dict[str, Any]:
    """How a request or a run stands. It waits a while if the request is pending or the run is working."""
    return _of_run(_run(account, given)) if given.handle.startswith(RUN) else _of_request(_request(account, given))


def redeem_approval(account: Account, given: Redeem) -> dict[str, Any]:
    """Spend an approval, just before making its call. It works once, and gives the exact arguments to use."""
    found = _request(account, given)
    redeeming.look_for_a_restore()
    call = redeeming.redeem(found, timedelta(seconds=given.report_within_seconds))
    redeeming.tell_the_witness(found.id)
    return _of_request(call.obligation) | {"effect_key": call.effect_key}


def report_outcome(account: Account, given: Report) -> dict[str, Any]:
    """Say what happened when you made a call whose approval you had redeemed."""
    return _of_request(reporting.report(_request(account, given), given.outcome, given.result, given.message))


def withdraw_request(account: Account, given: Handle) -> dict[str, Any]:
    """Take back a request that is no longer wanted."""
    return _of_request(redeeming.withdraw(_request(account, given), account.username))


def list_workflows(account: Account, given: Fields) -> dict[str, Any]:
    """The workflows that can be started, each with the schema of its input."""
    starts.require_starter(account)
    return {"workflows": workflows.summaries()}


def start_workflow(account: Account, given: starts.StartIn) -> dict[str, Any]:
    """Start a run of a workflow. Gives a handle for `check`. With a key, starting again gives the same run."""
    run, _ = starts.prepare(account, given)()
    if run.started_by != account.username:
        raise Problem(409, starts.KEY_IS_TAKEN)
    return _of_run(run)


def signal_run(account: Account, given: Signal) -> dict[str, Any]:
    """Send your run a signal, such as the answer to its question. This approves nothing."""
    run = _run(account, given)
    signals.deliver(run.id, signals.prepare(run, given.name, given.payload), account.username)
    return _of_run(_run(account, given))


TOOLS = {
    each.run.__name__: each
    for each in (
        Tool(request_approval, Terms, Scope.ASK),
        Tool(check, Check, Scope.READ_OBLIGATIONS, is_read_only=True),
        Tool(redeem_approval, Redeem, Scope.ASK),
        Tool(report_outcome, Report, Scope.ASK),
        Tool(withdraw_request, Handle, Scope.ASK),
        Tool(list_workflows, Fields, Scope.START_RUNS, is_read_only=True),
        Tool(start_workflow, starts.StartIn, Scope.START_RUNS),
        Tool(signal_run, Signal, Scope.SIGNAL_RUNS),
    )
}


def id_in(handle: str) -> UUID:
    """If it holds none, one that nothing has."""
    return naming.as_id(handle.partition("_")[2]) or UUID(int=0)


def _request(account: Account, given: Handle) -> Obligation:
    own = Obligation.objects.filter(started_by=account.username, call__isnull=False).select_related("keyring", "call")
    if not given.handle.startswith(REQUEST) or (found := own.filter(id=id_in(given.handle)).first()) is None:
        raise Problem(404, _NOT_FOUND)
    asking.require_agent(account)
    return found


def _run(account: Account, given: Handle) -> Run:
    own = access.visible_to(account).filter(started_by=account.username, rolls_back=None).select_related("keyring")
    if not given.handle.startswith(RUN) or (found := own.filter(id=id_in(given.handle)).first()) is None:
        raise Problem(404, _NOT_FOUND)
    starts.require_starter(account)
    return found


def _of_request(obligation: Obligation) -> dict[str, Any]:
    whole = describe_obligation(obligation)
    told = {name: whole[name] for name in ("status", "title", "action", "arguments", "deadline", "url")}
    told["decisions"] = [{name: each[name] for name in ("decision", "actor", "comment")} for each in whole["decisions"]]
    standing = whole["call"]["status"] if whole["status"] == "approved" else whole["status"]
    if whole["status"] == "approved":
        told["call"] = {name: whole["call"][name] for name in ("status", "result", "message")}
    return {"handle": f"{REQUEST}{obligation.id}", **told, "next": _NEXT.get(standing, "Do not make the call.")}


def _of_run(run: Run) -> dict[str, Any]:
    whole = describe_run(run, with_state=True)
    told = {name: whole[name] for name in ("workflow", "status", "step", "waiting_for", "state", "note", "url")}
    told["failure"] = listening.failure_of(run)
    if wanted := listening.wanted_by(run):
        told |= {"signals": wanted.signals, "question": wanted.question}
    return {"handle": f"{RUN}{run.id}", **told}
