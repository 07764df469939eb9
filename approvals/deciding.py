"""The one function that decides. Every route goes through it, and it alone checks who may."""

import hashlib
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from approvals import access, obligations, owners
from approvals.errors import Malformed, NotAllowed, NotVisible, Outdated
from approvals.models import Choice, Decision, Obligation, Status
from audit import codec
from audit.access import Account, as_it_is_now
from audit.cipher import Unreadable
from audit.trails import Trail

MAX_COMMENT = 10_000


def decide(
    obligation_id: UUID,
    account: Account,
    choice: str,
    digest: str,
    *,
    comment: str = "",
    answer: Any = None,
    arguments: Mapping[str, Any] | None = None,
) -> Obligation:
    """Record one person's decision on the revision with this digest. The same decision again changes nothing."""
    # Read again: whoever may decide is judged now, not when the page was opened or the object was loaded.
    current = as_it_is_now(account)
    seen = access.find(current, obligation_id) if current else None
    if current is None or seen is None:
        raise NotVisible("There is no such obligation, or it is not yours to see.")
    account = current
    if reason := access.why_not(account, seen):
        raise NotAllowed(reason)
    _check_form(seen, choice, comment, answer, arguments)
    if choice == Choice.ANSWER and (owner := owners.owner_of(seen)):
        answer = owner.read_answer(seen, answer)

    with owners.locked(seen) as (trail, obligation):
        earlier = list(obligation.current_decisions)
        if any(_is_repeat(each, account, choice, digest, answer) for each in earlier):
            return obligation
        obligations.expire_if_late(trail, obligation)
        if obligation.is_pending and digest == obligation.digest:
            _record(trail, obligation, account, choice, {"comment": comment, "answer": answer})
            if status := _outcome(obligation, choice, earlier):
                obligations.settle(trail, obligation, status, account.username)
            return obligation
    # Outside the transaction, so that an expiry which this decision noticed is kept.
    raise Outdated(_what_changed(obligation, earlier))


def _check_form(
    obligation: Obligation, choice: str, comment: str, answer: Any, arguments: Mapping[str, Any] | None
) -> None:
    offered = [Choice.ANSWER] if obligation.is_for_operators else [Choice.APPROVE, Choice.REJECT]
    if choice not in offered:
        raise Malformed("decision", f"The decision must be {' or '.join(offered)}.")
    if len(comment) > MAX_COMMENT:
        raise Malformed("comment", f"A comment can have up to {MAX_COMMENT:,} characters.")
    if arguments is not None and arguments != codec.plain(obligation.request["arguments"]):
        raise Malformed("arguments", "The arguments of this request cannot be edited.")
    if choice != Choice.ANSWER:
        if answer is not None:
            raise Malformed("answer", "This request takes no answer.")
    elif not _is_operators_answer(answer):
        raise Malformed(
            "answer", "Say whether it happened: `happened` is true, with an optional `result`, or false, with `retry`."
        )


def _is_operators_answer(answer: Any) -> bool:
    if not isinstance(answer, dict) or answer.keys() - {"happened", "result", "retry"}:
        return False
    happened, retry = answer.get("happened"), answer.get("retry", False)
    return type(happened) is type(retry) is bool and not (happened and retry)


def _is_repeat(earlier: Decision, account: Account, choice: str, digest: str, answer: Any) -> bool:
    same_vote = (earlier.account_id, earlier.choice, earlier.digest) == (account.pk, choice, digest)
    return same_vote and earlier.words["answer"] == answer


def _record(trail: Trail[Any], obligation: Obligation, account: Account, choice: str, words: dict[str, Any]) -> None:
    decision = Decision(
        obligation=obligation,
        revision=obligation.revision,
        digest=obligation.digest,
        account_id=account.pk,
        actor=account.username,
        choice=choice,
        at=trail.now,
    )
    decision.words_box = obligation.cipher.write(words, decision.words_place)
    decision.save()
    obligation.current_decisions.append(decision)
    data = {"digest": obligation.digest, "groups": access.groups_of(account), **words}
    trail.append(f"decision.{choice}", actor=account.username, ref=obligation.id, data=data)


def _outcome(obligation: Obligation, choice: str, earlier: list[Decision]) -> Status | None:
    if choice == Choice.APPROVE:
        return Status.APPROVED if len(earlier) + 1 >= obligation.quorum else None
    return Status.REJECTED if choice == Choice.REJECT else Status.ANSWERED


def _what_changed(obligation: Obligation, earlier: list[Decision]) -> str:
    if obligation.is_pending:
        return "This request is not the one that you saw. Read it again before you decide."
    if obligation.status == Status.EXPIRED:
        return "This request expired before your decision arrived, so it was not recorded."
    if obligation.status == Status.WITHDRAWN:
        return "This request was withdrawn before your decision arrived, so it was not recorded."
    return f"{earlier[-1].actor} has already {obligation.status} this request, so your decision was not recorded."


def is_approval_of(obligation: Obligation, action: str, version: int, arguments: bytes) -> bool:
    """Whether enough distinct people approved exactly this call, judged from the stored bytes and votes alone."""
    try:
        encoded = obligation.cipher.decrypt(obligation.request_box, obligation.request_place)
        digest, request = hashlib.sha256(encoded).hexdigest(), codec.decode(encoded)
        votes = [each for each in obligation.current_decisions if each.digest == digest and each.words]
    except Unreadable:
        return False
    return (
        obligation.status == Status.APPROVED
        and all(vote.choice == Choice.APPROVE for vote in votes)
        and len({vote.account_id for vote in votes}) >= request["quorum"]
        and (request["action"], request["action_version"]) == (action, version)
        and codec.encode(request["arguments"]) == arguments
    )
