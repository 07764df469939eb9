"""A run's side of an approval: asking, and what follows inside the transaction that settles it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from agentflow.engine import effects, lineage
from agentflow.engine.models import Effect, Stand
from agentflow.engine.transition import Transition
from agentflow.workflow import limits
from agentflow.workflow.files import File
from agentflow.workflow.moves import Ask
from approvals import deciding, obligations
from approvals.models import Obligation, Status
from audit import codec


def freeze(asked: Ask) -> list[dict[str, Any]]:
    """Evidence as plain stored values. Done before any lock, since encoding can run an author's code."""
    blocks = [
        {"block": "file" if isinstance(b, File) else type(b).__name__.lower(), **codec.pack(b, limits.WRAPPING)}
        for b in asked.evidence
    ]
    limits.require_size(codec.dump([blocks, asked.title, dataclasses.asdict(asked.wording)]), "The request")
    frozen: list[dict[str, Any]] = codec.unpack(blocks)
    return frozen


def ask(t: Transition, asks: Sequence[tuple[Ask, list[dict[str, Any]]]]) -> None:
    t.need_lock()
    first, *later = [_open(t, each, evidence) for each, evidence in asks]
    t.run.move, t.run.queue = first, [*later, *t.run.queue]
    t.stand_at(Stand.APPROVAL)


def _open(t: Transition, asked: Ask, evidence: list[dict[str, Any]]) -> dict[str, Any]:
    run, call = t.run, asked.call
    effect = call and effects.intend(t, call)
    writes = call is not None and not call.action.read_only
    if call and writes and (warning := lineage.warning(run, call.action.name, call.encoded)):
        evidence = [{"block": "alert", "text": warning, "was": None, "now": None}, *evidence]
    request = obligations.Request(
        title=asked.title,
        asked_by=run.workflow,
        started_by=run.started_by,
        requested_by=run.requested_by or None,
        action=call.action.name if call else None,
        action_version=call.action.version if call else None,
        arguments=codec.decode(call.encoded) if call else None,
        reversible=call.action.undo is not None and not call.undoes if call and writes else None,
        reviewers=list(asked.reviewers),
        barred=run.barred,
        quorum=asked.quorum,
        timeout=asked.timeout,
        valid_for=asked.valid_for if call else None,
        evidence=evidence,
        wording=_wording(asked),
    )
    obligation = obligations.open_for(t, request)
    if effect:
        effect.approval = obligation
    move = {"ways": dict(asked.ways), "obligation": str(obligation.id), "effect": effect and str(effect.id)}
    return {**move, "withdrawn_by": dict(asked.withdrawn_by)} if asked.withdrawn_by else move


def _wording(asked: Ask) -> dict[str, str]:
    onward = {way: f"the run goes on to “{step}”." for way, step in asked.ways.items()}
    runs = f"{asked.call.action.name} runs once, and " if asked.call else ""
    does_not = "nothing runs, and " if asked.call else ""
    defaults = {
        "button": f"Approve and run {asked.call.action.name}" if asked.call else "Approve",
        "approved": runs + onward["approved"],
        "rejected": does_not + onward["rejected"],
        "timed_out": f"it expires, {does_not or 'and '}{onward['timed_out']}",
    }
    return defaults | {name: text for name, text in dataclasses.asdict(asked.wording).items() if text}


def proceed(t: Transition) -> None:
    """Take up the next of the requests that were asked together. It may have been settled long ago."""
    t.need_lock()
    t.run.move, *t.run.queue = t.run.queue
    obligation = _of_the_move(t)
    t.append("run.proceeded", ref=obligation.id)
    if obligation.is_pending:
        t.stand_at(Stand.APPROVAL)
    else:
        _take_up(t, obligation, summary(obligation))


def expire_if_late(t: Transition) -> None:
    obligations.expire_if_late(t, _of_the_move(t))


def withdraw(t: Transition, why: str) -> dict[str, Any]:
    """Take back the request of the move under way, and drop its call, of which nothing has happened."""
    obligation = _of_the_move(t)
    if obligation.is_pending:
        obligations.settle(t, obligation, Status.WITHDRAWN)
    if t.run.move["effect"]:
        effects.drop(t, t.effect(), "withdrawn", why)
    return summary(obligation, withdrawn=True)


def _of_the_move(t: Transition) -> Obligation:
    """It cannot change meanwhile, since whoever changes an obligation locks its run first."""
    obligation = Obligation.objects.get(id=t.run.move["obligation"])
    obligation.keyring = t.run.keyring
    return obligation


def _take_up(t: Transition, obligation: Obligation, decision: dict[str, Any]) -> None:
    move = t.run.move
    if obligation.status == Status.APPROVED and move["effect"]:
        t.stand_at(Stand.CALL)
    else:
        way = "timed_out" if obligation.status == Status.EXPIRED else obligation.status
        t.enter(move["ways"][way], decision=decision)


def summary(obligation: Obligation, *, withdrawn: bool = False) -> dict[str, Any]:
    """What `ctx.decision` is made from. A withdrawn call never reads as approved, which a step would take for made."""
    status, decisions = Status.WITHDRAWN if withdrawn else obligation.status, obligation.current_decisions
    deciders = {Status.APPROVED.value: decisions, Status.REJECTED.value: decisions[-1:]}.get(status, [])
    request = obligation.request
    return {
        "obligation": str(obligation.id),
        "status": str(status),
        "by": [each.actor for each in deciders],
        "comment": "\n".join(comment for each in deciders if (comment := each.words["comment"])),
        "at": obligation.settled_at,
        "arguments": request["arguments"],
        "action": [request["action"], request["action_version"]],
    }


def why_not_approved(t: Transition, effect: Effect) -> tuple[str, str] | None:
    """The cause and message, if the approval does not cover this call now. Checked until something has happened."""
    obligation = _of_the_move(t)
    if not deciding.is_approval_of(obligation, effect.action, effect.action_version, effect.encoded_arguments):
        return "changed", "The stored call is not the one that was approved."
    if t.now >= obligation.settled_at + obligation.request["valid_for"]:
        return "lapsed", "The approval lapsed before the call could be made."
    return None


def approval_settled(t: Transition, obligation: Obligation) -> None:
    run = t.run
    move = next(each for each in [run.move, *run.queue] if each.get("obligation") == str(obligation.id))
    decision = summary(obligation)
    if move["effect"]:
        effect = t.effect(move["effect"])
        if obligation.status == Status.APPROVED:
            effect.decision_box = run.cipher.write(decision, effect.place("decision"))
            # Now rather than at the call, so that of two copies it is the first approved that runs. Not while it
            # is queued, though: the call ahead of it might need the same key, and each would wait for the other.
            if move is run.move:
                effects.reserve_once(t, effect)
        else:
            effects.drop(t, effect, obligation.status, "It was not approved.")
    if move is run.move:
        _take_up(t, obligation, decision)
