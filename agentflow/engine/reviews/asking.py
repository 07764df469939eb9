"""A run's side of an approval: asking, and what follows inside the transaction that settles it."""

from collections.abc import Mapping, Sequence
from typing import Any

from agentflow.engine.calls import effects
from agentflow.engine.models import Effect, Stand
from agentflow.engine.reviews import requesting
from agentflow.engine.reviews.requesting import Frozen
from agentflow.engine.transition import Transition
from agentflow.engine.versions import provenance
from agentflow.engine.worker import progress
from agentflow.workflow.requests import Question
from approvals import deciding, obligations
from approvals.models import Obligation, Status
from approvals.rules import voting
from audit.database import rows


def ask(t: Transition, requests: Sequence[Frozen]) -> None:
    t.need_lock()
    if t.run.held and any(_replaces_held(t, each) for each in requests):
        _drop_held(t)
    opened = [_open(t, each) for each in requests]
    first, *later = [move for move, _ in opened]
    t.run.move, t.run.queue = first, [*later, *t.run.queue]
    # If a rule decides the first, the run never waits, and its worker goes straight on.
    if not obligations.ruled(opened[0][1]):
        t.stand_at(Stand.QUESTION if isinstance(requests[0].asked, Question) else Stand.APPROVAL)
    for _, obligation in opened:
        voting.cast(t, obligation)


def _open(t: Transition, frozen: Frozen) -> tuple[dict[str, Any], Obligation]:
    asked = frozen.asked
    effect = asked.call and effects.intend(t, asked.call)
    t.stage_data(code=provenance.of_request(t.run))
    obligation = obligations.open_for(t, requesting.request_for(t, frozen), frozen.ruling)
    if effect:
        effect.approval = obligation
    move = {"ways": dict(asked.ways), "obligation": str(obligation.id), "effect": effect and str(effect.id)}
    return {**move, "withdrawn_by": dict(asked.withdrawn_by)} if asked.withdrawn_by else move, obligation


def release(t: Transition, ways: Mapping[str, str]) -> None:
    """Take up the call that was approved with conditions."""
    t.run.move, t.run.held = {**t.run.held, "ways": dict(ways)}, {}
    t.stand_at(Stand.CALL)
    effects.note(t, t.effect(), "released")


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
    obligation = rows.by_id(Obligation, t.run.move["obligation"])
    obligation.keyring = t.run.keyring
    return obligation


def _take_up(t: Transition, obligation: Obligation, decision: dict[str, Any]) -> None:
    move, ways = t.run.move, t.run.move["ways"]
    if obligation.status == Status.ANSWERED:
        progress.note_news(t.run)
        t.enter(ways["then"], decision=decision, result=answer_to(obligation), model=obligation.request["model"])
    elif obligation.status == Status.REJECTED and (ruled := obligations.ruled(obligation)):
        message = f"The rule “{ruled['rule']}” refuses this call. {ruled['reason']}"
        t.take_failed_way("refused", message.strip(), decision=decision)
    elif obligation.status != Status.APPROVED and "timed_out" not in ways:
        # A `perform` that was sent to people.
        said = (
            f"{decision['by'][0]} rejected it. {decision['comment']}" if decision["by"] else "Nobody gave it in time."
        )
        t.take_failed_way(decision["status"], f"This call needs approval. {said}".strip(), decision=decision)
    elif obligation.status != Status.APPROVED:
        t.enter(ways["timed_out" if obligation.status == Status.EXPIRED else obligation.status], decision=decision)
    elif decision["conditions"]:
        if move["effect"]:
            _hold(t, move)
        t.enter(ways["conditional"], decision=decision)
    elif move["effect"]:
        t.stand_at(Stand.CALL)
    else:
        t.enter(ways["approved"], decision=decision)


def _hold(t: Transition, move: dict[str, Any]) -> None:
    t.run.held = {name: value for name, value in move.items() if name != "ways"}
    effects.note(t, t.effect(), "held")


def _replaces_held(t: Transition, frozen: Frozen) -> bool:
    """A run holds one call at a time, and gives it up by asking about its action afresh."""
    call, held = frozen.asked.call, t.effect(t.run.held["effect"])
    # A `perform` that a rule has sent to people is not the workflow asking.
    if call is None or frozen.ruling:
        return False
    return call.action.name == held.action or "conditional" in frozen.asked.ways


def _drop_held(t: Transition) -> None:
    effects.drop(t, t.effect(t.run.held["effect"]), "superseded", "The workflow asked again instead of releasing it.")
    t.run.held = {}


def answer_to(question: Obligation) -> Any:
    return question.current_decisions[-1].words["answer"]


def summary(obligation: Obligation, *, withdrawn: bool = False) -> dict[str, Any]:
    """What `ctx.decision` is made from. A withdrawn call never reads as approved, which a step would take for made."""
    status, decisions = Status.WITHDRAWN if withdrawn else obligation.status, obligation.current_decisions
    deciders = (
        []
        if status in (Status.EXPIRED, Status.WITHDRAWN)
        else decisions
        if status == Status.APPROVED
        else decisions[-1:]
    )
    request = obligation.request
    return {
        "obligation": str(obligation.id),
        "status": str(status),
        "by": [each.actor for each in deciders],
        "comment": "\n".join(comment for each in deciders if (comment := each.words["comment"])),
        "at": obligation.settled_at,
        "arguments": request["arguments"],
        "edited_from": request["edit"]["original"] if request.get("edit") else None,
        "conditions": [condition for each in deciders for condition in each.conditions],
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
            # Nor while it is held: only this run can release it, and its next call might need the key.
            if move is run.move and not decision["conditions"]:
                effects.reserve_once(t, effect)
        else:
            effects.drop(t, effect, obligation.status, "It was not approved.")
    if move is run.move:
        _take_up(t, obligation, decision)
