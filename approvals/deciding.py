"""The one function that decides. Every route goes through it, and it alone checks who may."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from approvals import access, freshness, links, obligations, owners, refusals, staffing, stages, votes
from approvals.access import Standing
from approvals.errors import NotAllowed, NotVisible, Outdated
from approvals.links import Link
from approvals.models import Choice, Decision, Obligation, Status
from approvals.owners import Reading
from approvals.votes import Vote
from audit import attachments, codec, editing
from audit.access import Account, as_it_is_now, provenance
from audit.database import storing
from audit.encryption.cipher import Unreadable
from audit.trails import Trail

_SETTLED_BY = {
    Choice.REJECT.value: Status.REJECTED,
    Choice.RETURN.value: Status.RETURNED,
    Choice.ANSWER.value: Status.ANSWERED,
}


@dataclass(frozen=True)
class Prepared:
    """A vote that has been read, which runs an author's validators. Casting it runs none."""

    obligation: Obligation
    voter: Account | Link
    vote: Vote
    reading: Reading | None
    provenance: Mapping[str, Any]


def decide(
    obligation_id: UUID,
    voter: Account | Link,
    choice: str,
    digest: str,
    *,
    comment: str = "",
    answer: Any = None,
    arguments: Mapping[str, Any] | None = None,
    conditions: Sequence[str] = (),
    route: votes.Route = "python",
    signed_in_at: datetime | None = None,
) -> Obligation:
    """Record one person's decision on the revision with this digest. The same decision again changes nothing."""
    vote = Vote(choice, digest, comment, answer, arguments, conditions, route, signed_in_at)
    who = links.OUTSIDER if isinstance(voter, Link) else voter
    with refusals.recorded(refusals.Attempt(obligation_id, who, route, choice)):
        return cast(prepare(obligation_id, voter, vote))


def prepare(obligation_id: UUID, voter: Account | Link, vote: Vote) -> Prepared:
    """The first half of `decide`, for a caller that opens a transaction of its own for the second.

    That caller puts `refusals.recorded` around both.
    """
    origin = {} if isinstance(voter, Link) else provenance(voter)
    if isinstance(voter, Link):
        seen = links.find(voter)
    # Read again: whoever may decide is judged now, not when the page was opened or the object was loaded.
    elif current := as_it_is_now(voter):
        voter, seen = current, access.find(current, obligation_id)
    else:
        seen = None
    if seen is None or seen.id != obligation_id:
        raise NotVisible
    if not isinstance(voter, Link):
        access.require_role(voter, seen)
    is_current = seen.is_pending and vote.digest == seen.digest
    if not is_current and vote.choice in votes.offered(seen):
        # It is a repeat or it is stale, and either way nothing in it will be kept.
        return Prepared(seen, voter, vote, None, origin)
    return Prepared(seen, voter, vote, votes.read(seen, vote), origin)


def cast(prepared: Prepared) -> Obligation:
    voter, vote = prepared.voter, prepared.vote
    with owners.locked(prepared.obligation) as (trail, obligation):
        if _is_repeat(obligation, voter, vote):
            return obligation
        obligations.expire_if_late(trail, obligation)
        if obligation.is_pending and vote.digest == obligation.digest == prepared.obligation.digest:
            _count(trail, obligation, prepared)
            return obligation
    # Outside the transaction, so that an expiry which this decision noticed is kept.
    raise Outdated(_what_changed(obligation))


def _count(trail: Trail[Any], obligation: Obligation, prepared: Prepared) -> None:
    voter, vote, reading = prepared.voter, prepared.vote, prepared.reading
    if isinstance(voter, Link):
        if obligation.link_digest is None or bytes(obligation.link_digest) != voter.digest:
            raise NotVisible
        decision, standing = Decision(actor=links.OUTSIDER), Standing([])
    else:
        # Read once more: an author's validators, or the wait for the lock, may have taken a while.
        if (current := as_it_is_now(voter)) is None:
            raise NotVisible
        standing = access.standing(current, obligation)
        decision = Decision(account_id=voter.pk, actor=voter.username, on_behalf_of=standing.on_behalf_of)
    noted: dict[str, Any] = {"groups": standing.groups, "route": vote.route, **prepared.provenance}
    if vote.choice == Choice.APPROVE and freshness.demanded(obligation):
        freshness.require(obligation, vote.signed_in_at, trail.now)
        noted["signed_in_at"] = vote.signed_in_at
    words = {"comment": vote.comment, "answer": None, "conditions": [each.strip() for each in vote.conditions]}
    decision.choice, decision.stage = vote.choice, obligation.stage
    if reading:
        attachments.store(obligation.keyring, reading.files)
        trail.subject.mark(reading.marked)
    if vote.choice == Choice.ANSWER:
        assert reading is not None
        words["answer"] = reading.value
    elif reading:
        addressed = obligation.stages[obligation.stage]["reviewers"]
        obligations.revise(trail, obligation, reading, decision.actor)
        decision.stage = _editors_stage(obligation, decision.stage, addressed, standing)
    elif vote.choice == Choice.APPROVE and decision.actor in obligation.counted:
        raise NotAllowed("Your approval, or one given for you, already counts. The rest must come from other people.")
    record(trail, obligation, decision, words, intent=vote.intent, **noted)


def _editors_stage(revised: Obligation, stood_at: int, addressed: Sequence[str], standing: Standing) -> int:
    """The editor counts where they stood. If the edit has done away with that stage, they count towards none."""
    same = (index for index, stage in enumerate(revised.stages) if stage["reviewers"] == addressed)
    index = stood_at if stood_at < len(revised.request["asked_stages"]) else next(same, -1)
    # Someone who came in by an escalation or a move has no say in a stage that their edit has taken from them.
    return -1 if set(revised.groups_at(index)).isdisjoint(standing.groups) else index


def record(
    trail: Trail[Any], obligation: Obligation, decision: Decision, words: dict[str, Any], *, intent: str, **noted: Any
) -> None:
    """Store a decision that has been allowed, and move the locked obligation on. For this module and for rules."""
    earlier = obligation.current_decisions
    decision.obligation, decision.at = obligation, trail.now
    decision.revision, decision.digest = obligation.revision, obligation.digest
    decision.words_box = obligation.cipher.write(
        {**words, "intent": intent, "actor": decision.actor}, decision.words_place
    )
    storing.insert([decision])
    earlier.append(decision)
    data = {"digest": obligation.digest, "stage": decision.stage, **noted, **words}
    kind = f"decision.{decision.choice}{'_for' if decision.on_behalf_of else ''}"
    trail.append(kind, actor=decision.actor, about=decision.on_behalf_of, ref=obligation.id, data=data)
    if decision.choice != Choice.APPROVE:
        obligations.settle(trail, obligation, _SETTLED_BY[decision.choice], decision.actor)
    elif decision.rule or (stage := stages.first_open(obligation.stages, (each.stage for each in earlier))) is None:
        obligations.settle(trail, obligation, Status.APPROVED, decision.actor)
    else:
        obligations.pass_on(trail, obligation, stage, counted=[name for each in earlier for name in each.people])
        # Whoever has just counted may be the one that a later stage needed.
        staffing.judge(trail, obligation)


def _is_repeat(obligation: Obligation, voter: Account | Link, vote: Vote) -> bool:
    actor = links.OUTSIDER if isinstance(voter, Link) else voter.username
    every = obligation.current_decisions if obligation.revision == 1 else obligation.decisions.all()
    own = (each for each in every if (each.actor, each.choice) == (actor, vote.choice))
    # An edit is stored under the digest that it made, so only its intent shows it to be the same.
    return any(each.words.get("intent") == vote.intent or _has_same_effect(obligation, each, vote) for each in own)


def _has_same_effect(obligation: Obligation, earlier: Decision, vote: Vote) -> bool:
    """Said otherwise, but on the same revision: with the arguments as they are, or without them."""
    shown = obligation.request["arguments"] or {}
    is_edit = earlier.digest != obligation.digest or editing.changed_names(
        shown, editing.with_changes(shown, vote.arguments or {})
    )
    same_words = (earlier.words["answer"], earlier.conditions) == (vote.answer, list(vote.conditions))
    return earlier.digest == vote.digest and same_words and not (vote.arguments and is_edit)


def _what_changed(obligation: Obligation) -> str:
    if obligation.is_pending:
        if edit := obligation.request.get("edit"):
            return f"{edit['by']} has edited this request since you saw it. Read it again before you decide."
        return "This request is not the one that you saw. Read it again before you decide."
    if obligation.status == Status.EXPIRED:
        return "This request expired before your decision arrived, so it was not recorded."
    if obligation.status == Status.WITHDRAWN:
        return "This request was withdrawn before your decision arrived, so it was not recorded."
    actor = obligation.current_decisions[-1].actor
    return f"{actor} has already {obligation.status} this request, so your decision was not recorded."


def is_approval_of(obligation: Obligation, action: str, version: int, arguments: bytes) -> bool:
    """Whether enough distinct people approved exactly this call, judged from the stored bytes and votes alone."""
    try:
        encoded = obligation.cipher.decrypt(obligation.request_box, obligation.request_place)
        digest, request = hashlib.sha256(encoded).hexdigest(), codec.decode(encoded)
        cast_votes = [each for each in obligation.current_decisions if each.digest == digest and each.words]
    except Unreadable:
        return False
    people = [name for vote in cast_votes for name in vote.people]
    by_people = stages.first_open(stages.of(request), (vote.stage for vote in cast_votes if not vote.rule)) is None
    by_rule = request.get("by_rule") and not request.get("fresh_sign_in") and any(vote.rule for vote in cast_votes)
    return (
        obligation.status == Status.APPROVED
        and all(vote.choice == Choice.APPROVE for vote in cast_votes)
        and len(set(people)) == len(people)
        and bool(by_people or by_rule)
        and (request["action"], request["action_version"]) == (action, version)
        and codec.encode(request["arguments"]) == arguments
    )
