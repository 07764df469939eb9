"""A call that its agent would make with no approval: judged by the rules and the stop switch, and put in history."""

import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from django.db import transaction

from agentflow.accounts.models import Account
from agentflow.engine import starting
from agentflow.outside import asking, redeeming
from agentflow.outside.models import CallLog
from agentflow.workflow import limits
from approvals.rules import rulings, totals, versions
from approvals.rules.judging import Case
from audit import codec
from audit.database import repeating, rows, storing
from audit.encryption import keys
from audit.models import Keyring
from audit.trails import Trail

_LOGS = uuid.uuid5(keys.INSTALLATION, "call logs")
# One statement, since an agent waits for this before each of its reads. Only if it finds a stop is that looked at.
_STANDING = """
    SELECT audit_now(), (SELECT stamp FROM rules_policy), EXISTS (SELECT FROM engine_stop WHERE lifted_at IS NULL)
"""


class Verdict(NamedTuple):
    then: Literal["pass", "ask", "refuse"]
    reason: str = ""


class _Log(Trail[CallLog]):
    def write(self) -> None:
        storing.insert(self.events)
        storing.update(self.subject, "seq", "head")


def judge(
    account: Account, action: str, arguments: Mapping[str, Any], labels: Mapping[str, str], *, refused: bool = False
) -> Verdict:
    """`refused` says that the agent has refused the call itself, and only tells of it."""
    asking.require_agent(account)
    starting.check_names(None, None, labels)
    limits.require_size(codec.dump(codec.pack(arguments, limits.WRAPPING)), "The call")
    name = account.username
    case = Case(action=action, arguments=arguments, labels=labels, asked_by=name, started_by=name, requested_by=None)
    with transaction.atomic():
        [(now, stamp, is_any_stop)] = repeating.fetch(_STANDING)
        version = seen if (seen := versions.last_seen()).stamp == stamp else versions.current()
        if refused or (is_any_stop and redeeming.stop_covering(action)):
            verdict = Verdict("refuse", "Its caller is set up to refuse it." if refused else "The stop switch is on.")
        else:
            verdict = _by_the_rules(case, now, version)
        if verdict.then != "ask":
            trail = _Log(_locked_log(account, now), now)
            data = {"arguments": arguments, "labels": labels, "rules": version.number, "reason": verdict.reason or None}
            trail.append(
                "call.passed" if verdict.then == "pass" else "call.refused", actor=name, about=action, data=data
            )
            trail.save()
    return verdict


def _by_the_rules(case: Case, now: datetime, version: versions.Version) -> Verdict:
    ruling = rulings.rule_on(case, now, version)
    if rule := ruling.verdict.rule:
        return Verdict("refuse", f"The rule “{rule.name}” refuses this call. {rule.reason}".strip())
    if needs := [*(stage["why"] for stage in ruling.verdict.stages), *ruling.verdict.errors]:
        return Verdict("ask", needs[0])
    totals.reserve(ruling.counts, uuid.uuid4())
    return Verdict("pass")


def _locked_log(account: Account, now: datetime) -> CallLog:
    day = totals.day_of(now)
    log_id = uuid.uuid5(_LOGS, f"{account.pk} {day}")
    try:
        return rows.with_keyring(CallLog, log_id, lock=True)
    except CallLog.DoesNotExist:
        title = f"Calls of {account.username} on {day}"
        log = CallLog(id=log_id, keyring_id=log_id, title=title, asked_by=account.username, created_at=now)
        Keyring.objects.bulk_create([keys.new_keyring(log_id)], ignore_conflicts=True)
        CallLog.objects.bulk_create([log], ignore_conflicts=True)
        return rows.with_keyring(CallLog, log_id, lock=True)
