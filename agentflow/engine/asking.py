"""A run's side of an obligation: asking, and what follows inside the transaction that settles it."""

import dataclasses
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from agentflow.engine import access, effects, receipts, transition
from agentflow.engine.models import Effect, Stand
from agentflow.engine.statuses import EffectStatus
from agentflow.engine.transition import Transition
from agentflow.workflow.actions import actions
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.evidence import Evidence
from agentflow.workflow.files import File
from agentflow.workflow.moves import Ask
from approvals import deciding, obligations
from approvals.errors import Malformed
from approvals.models import Kind, Obligation, Status
from approvals.owners import Stage
from audit import codec
from audit.access import Account


def freeze(evidence: Sequence[Evidence]) -> list[dict[str, Any]]:
    """Evidence as plain stored values. Done before any lock, since encoding can run an author's code."""
    blocks = [{"block": "file" if isinstance(b, File) else type(b).__name__.lower(), **codec.pack(b)} for b in evidence]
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
    request = obligations.Request(
        title=asked.title,
        asked_by=run.workflow,
        started_by=run.started_by,
        requested_by=run.requested_by or None,
        action=call.action.name if call else None,
        action_version=call.action.version if call else None,
        arguments=codec.decode(call.encoded) if call else None,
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
    return {"ways": dict(asked.ways), "obligation": str(obligation.id), "effect": effect and str(effect.id)}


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
    obligation = Obligation.objects.get(id=t.run.move["obligation"])
    obligation.keyring = t.run.keyring
    t.append("run.proceeded", ref=obligation.id)
    if obligation.is_pending:
        t.stand_at(Stand.APPROVAL)
    else:
        _take_up(t, obligation, _summary(obligation))


def _take_up(t: Transition, obligation: Obligation, decision: dict[str, Any]) -> None:
    move = t.run.move
    if obligation.status == Status.APPROVED and move["effect"]:
        t.stand_at(Stand.CALL)
    else:
        way = "timed_out" if obligation.status == Status.EXPIRED else obligation.status
        t.enter(move["ways"][way], decision=decision)


def _summary(obligation: Obligation) -> dict[str, Any]:
    """What `ctx.decision` is made from."""
    decisions = obligation.current_decisions
    deciders = {Status.APPROVED.value: decisions, Status.REJECTED.value: decisions[-1:]}.get(obligation.status, [])
    request = obligation.request
    return {
        "obligation": str(obligation.id),
        "status": obligation.status,
        "by": [each.actor for each in deciders],
        "comment": "\n".join(comment for each in deciders if (comment := each.words["comment"])),
        "at": obligation.settled_at,
        "arguments": request["arguments"],
        "action": [request["action"], request["action_version"]],
    }


def why_not_approved(t: Transition, effect: Effect) -> tuple[str, str] | None:
    """Checked just before the first attempt: the cause and message, if the approval does not cover this call now."""
    obligation = Obligation.objects.get(id=t.run.move["obligation"])
    obligation.keyring = t.run.keyring
    if not deciding.is_approval_of(obligation, effect.action, effect.action_version, effect.encoded_arguments):
        return "changed", "The stored call is not the one that was approved."
    if t.now >= obligation.settled_at + obligation.request["valid_for"]:
        return "lapsed", "The approval lapsed before the call could be made."
    return None


class RunOwner:
    """Registered with `approvals` as the owner of obligations that runs open."""

    def lock(self, owner_id: UUID) -> Transition:
        return transition.lock(owner_id)

    def read_answer(self, obligation: Obligation, answer: dict[str, Any]) -> dict[str, Any]:
        action = actions.get(obligation.request["action"], obligation.request["action_version"])
        if action is None or not answer["happened"]:
            return answer
        try:
            return {**answer, "result": action.read_found_result(answer.get("result"))}
        except InvalidInput as error:
            raise Malformed("answer.result", f"The result is not one that {action.name} gives: {error}.") from None

    def settled(self, trail: Transition, obligation: Obligation) -> None:
        if obligation.kind == Kind.IN_DOUBT:
            _doubt_answered(trail, obligation)
        elif obligation.status != Status.WITHDRAWN:
            _approval_settled(trail, obligation)

    def progress(self, obligation: Obligation) -> list[Stage]:
        return receipts.stages(obligation)

    def address(self, obligation: Obligation, account: Account) -> str | None:
        run = access.visible_to(account).filter(id=obligation.trail_id).only("id").first()
        return run.get_absolute_url() if run else None


def _approval_settled(t: Transition, obligation: Obligation) -> None:
    run = t.run
    move = next(each for each in [run.move, *run.queue] if each.get("obligation") == str(obligation.id))
    decision = _summary(obligation)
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


def _doubt_answered(t: Transition, obligation: Obligation) -> None:
    effect = t.effect(t.run.effects.get(doubt=obligation, status=EffectStatus.IN_DOUBT).id)
    [decision] = obligation.current_decisions
    answer = decision.words["answer"]
    if answer["happened"]:
        effects.succeed(t, effect, {"result": answer.get("result")})
    else:
        effects.fail(t, effect, "did_not_happen", f"{decision.actor} found that {effect.action} did not happen.")
    if t.run.stand == Stand.DOUBT:
        t.stand_at(Stand.CALL)
