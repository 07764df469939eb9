"""Calls under the admins' policy: a `perform` let through or made a request, and a waiting call stopped."""

from datetime import timedelta

from agentflow.engine.models import Effect
from agentflow.engine.reviews import requesting
from agentflow.engine.statements import Condition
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
    action = move.call.action
    if action.read_only and not authority:
        return None
    version = _in_force(t)
    if not (authority or version.document.covers(action.name)):
        return None
    if any(total.covers(action.name) for total in version.document.totals):
        t.need_lock()
    return rulings.rule_on(_case(t, action.name, move.call.encoded, authority), t.now, version)


def why_refused(t: Transition, effect: Effect) -> tuple[str, str] | None:
    """The cause and message, if a rule saved while the call waited rejects it. It costs no statement."""
    if effect.read_only and not effect.approval_id:
        return None
    version = _in_force(t)
    if not version.document.covers(effect.action):
        return None
    if (rule := rulings.rejection(_case(t, effect.action, effect.encoded_arguments, []), version.document)) is None:
        return None
    return "refused", f"The rule “{rule.name}” (version {version.number}) refuses this call. {rule.reason}".strip()


def _in_force(t: Transition) -> versions.Version:
    if t.is_locked:
        return versions.current()
    version = versions.last_seen()
    t.assumed["policy"] = Condition("(SELECT stamp FROM rules_policy) IS NOT DISTINCT FROM %s::uuid", [version.stamp])
    return version


def _case(t: Transition, action: str, arguments: bytes, authority: list[stages.Stage]) -> Case:
    run = t.run
    return Case(
        action=action,
        arguments=codec.decode(arguments),
        labels=run.labels,
        asked_by=run.workflow,
        started_by=run.started_by,
        requested_by=run.requested_by or None,
        groups=[group for stage in authority for group in stage["reviewers"]],
    )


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
