"""A `perform` under the admins' policy: let through, or turned into a request."""

from datetime import timedelta

from agentflow.engine import requesting
from agentflow.engine.transition import Transition
from agentflow.workflow import requests
from agentflow.workflow.evidence import Wording
from agentflow.workflow.moves import Perform
from approvals import stages
from approvals.rules import rulings, versions
from approvals.rules.judging import Case
from approvals.rules.rulings import Ruling
from audit import codec


def rule_on(t: Transition, move: Perform, authority: list[stages.Stage]) -> Ruling | None:
    """None if nothing has a say in the call. It costs no statement unless a running total counts the call."""
    run, action = t.run, move.call.action
    if action.read_only and not authority:
        return None
    version = versions.current() if t.is_locked else versions.last_seen()
    if not t.is_locked:
        t.policy_stamps = [version.stamp]
    if not (authority or version.document.covers(action.name)):
        return None
    if any(total.covers(action.name) for total in version.document.totals):
        t.need_lock()
    case = Case(
        action=action.name,
        arguments=codec.decode(move.call.encoded),
        labels=run.labels,
        asked_by=run.workflow,
        started_by=run.started_by,
        requested_by=run.requested_by or None,
        groups=[group for stage in authority for group in stage["reviewers"]],
    )
    return rulings.rule_on(case, t.now, version)


def as_request(t: Transition, move: Perform, authority: list[stages.Stage], ruling: Ruling) -> requesting.Frozen:
    """It keeps the ways of the `perform`, so that anything but an approval leads to `failed=`."""
    name, failed = move.call.action.name, move.ways.get("failed")
    otherwise = "nothing runs, and " + (f"the run goes on to “{failed}”." if failed else "the run fails.")
    asked = requests.Ask(
        call=move.call,
        ways=move.ways,
        title=f"Call {name} in “{t.run.title}”",
        stages=(),
        timeout=timedelta(hours=ruling.version.document.wait_hours),
        valid_for=requests.VALID_FOR,
        wording=Wording(
            button=f"Approve and run {name}",
            approved=f"{name} runs once, and the run goes on to “{move.ways['then']}”.",
            rejected=otherwise,
            timed_out=f"it expires, {otherwise}",
        ),
        evidence=(),
        editable=(),
        withdrawn_by={},
        remind_after=None,
        escalate_to=(),
        escalate_after=None,
        disclose=False,
        bulk=True,
        by_rule=False,
    )
    return requesting.Frozen(asked, [], None, authority, ruling)
