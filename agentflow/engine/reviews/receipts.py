"""What has become of an obligation's call, told from committed rows."""

from collections.abc import Sequence
from uuid import UUID

from agentflow.engine.models import Effect, ForgottenCall, OnceKey, Run, Stand
from agentflow.engine.obstacles import recalling, stops, testimony
from agentflow.engine.statuses import CONCLUDED, EffectStatus, Status
from approvals.models import Kind, Obligation
from approvals.models import Status as ObligationStatus
from approvals.owners import Milestone
from approvals.rules import rulings
from audit.database import repeating, rows
from audit.models import SYSTEM, Event

_IN_THE_WAY = (Stand.ONCE, Stand.BUDGET, Stand.STOPPED, Stand.LIMIT)
MISHAPS = {
    EffectStatus.FAILED.value: "call failed",
    EffectStatus.DROPPED.value: "never ran",
    EffectStatus.IN_DOUBT.value: "call in doubt",
    EffectStatus.UNDONE.value: "later undone",
}


def milestones(obligation: Obligation) -> list[Milestone]:
    if obligation.status == ObligationStatus.WITHDRAWN:
        return [Milestone(f"Withdrawn. {why_withdrawn(obligation)}", "bad", obligation.settled_at)]
    if obligation.kind == Kind.UNDO_FAILED:
        return [] if obligation.is_pending else [_of_the_rollback(Run.objects.get(id=obligation.trail_id))]
    its_own = rows.where(Effect, "run_id = %s AND %s IN (approval_id, doubt_id)", obligation.trail_id, obligation.id)
    if not its_own:
        return []
    effect = its_own[0]
    effect.run = rows.with_keyring(Run, effect.run_id)
    if obligation.is_for_operators:
        return _late_words(effect) + ([] if obligation.is_pending else [_now(effect)])
    if obligation.is_pending:
        return _since_it_was_asked(effect) + newer_rules(obligation)
    if obligation.status != ObligationStatus.APPROVED:
        return []
    return ([Milestone(f"Started {effect.action}", "good", effect.started_at)] if effect.attempts else []) + [
        _now(effect)
    ]


def mishaps(approved: Sequence[Obligation]) -> dict[UUID, str]:
    # By hand, since each request's page asks.
    sql = "SELECT approval_id, status FROM engine_effect WHERE run_id = ANY(%s) AND approval_id = ANY(%s)"
    calls = repeating.fetch(sql, [[each.trail_id for each in approved], [each.id for each in approved]])
    return {asked: MISHAPS[status] for asked, status in calls if status in MISHAPS}


def why_withdrawn(obligation: Obligation) -> str | None:
    """Told from the events on either side of the withdrawal, which are of the same commit."""
    if obligation.status != ObligationStatus.WITHDRAWN:
        return None
    events = Event.objects.filter(trail=obligation.trail_id).defer("payload").order_by("seq")
    if withdrawal := events.filter(kind="obligation.withdrawn", ref=obligation.id).first():
        others = events.exclude(kind__in=["obligation.withdrawn", "effect.dropped"])
        before, after = others.filter(seq__lt=withdrawal.seq).last(), others.filter(seq__gt=withdrawal.seq).first()
        if before and before.kind == "run.cancelled":
            return "The run was cancelled" + ("." if before.actor == SYSTEM else f" by {before.actor}.")
        if after and after.kind == "run.completed":
            return "The run completed without it."
        if before and before.kind == "signal.received":
            return f"{before.actor} sent the signal {before.about}."
    return "It is no longer asked."


def _of_the_rollback(run: Run) -> Milestone:
    if run.status == Status.COMPLETED:
        return Milestone(f"The rollback has ended. {run.ending['note']}", "good", run.updated_at)
    if run.status in (Status.FAILED, Status.CANCELLED, Status.PAUSED):
        return Milestone(f"The rollback is {run.status}", "bad")
    return Milestone("The rollback goes on", "waiting")


def _since_it_was_asked(effect: Effect) -> list[Milestone]:
    found = []
    if effect.once is not None and (key := OnceKey.objects.filter(fingerprint=effect.once).first()):
        if key.effect.status in CONCLUDED:
            text = "A duplicate has already run. Approving this one runs nothing, and fails the call."
            found.append(Milestone(text, "bad", stops_the_call=True))
        else:
            found.append(
                Milestone("A duplicate of this call is under way. This one runs only if that one fails.", "waiting")
            )
    if forgotten := recalling.concerning(effect):
        found.append(Milestone(_of_the_forgotten(forgotten, effect), "bad", forgotten.started_at))
    if stops.covering(effect.run, effect.action):
        found.append(Milestone("The stop switch is on. If approved, the call waits until it is off.", "waiting"))
    if effect.run.status == Status.PAUSED:
        found.append(Milestone("The run is paused. If approved, the call waits until it is resumed.", "waiting"))
    return found


def _of_the_forgotten(call: ForgottenCall, effect: Effect) -> str:
    if call.happened is None:
        return "The database was restored, and this call may have been made already. An admin is finding out."
    if call.run_id != effect.run_id:
        return "Another run made this call before the database was restored. Approving alone does not repeat it."
    if call.call != testimony.call_of(effect):
        return "This call was made already, with other arguments, before the database was restored."
    return (
        "This call was made already, before the database was restored. Approving records it, and repeats nothing. "
        "Rejecting does not undo it."
    )


def newer_rules(obligation: Obligation) -> list[Milestone]:
    verdict = rulings.since_it_was_asked(obligation.request)
    if verdict.rule:
        text = f"The rule “{verdict.rule.name}” now rejects this call, so approving it runs nothing."
        return [Milestone(f"{text} {verdict.rule.reason}".strip(), "bad", stops_the_call=True)]
    return [
        Milestone(
            f"The rules have changed: {stage['why']} A new request would need {stage['quorum']} from "
            f"{' or '.join(stage['reviewers'])}. This one runs without them if it is approved.",
            "bad",
        )
        for stage in verdict.stages
    ]


def _now(effect: Effect) -> Milestone:
    outcome, run = effect.outcome, effect.run
    match effect.status:
        case EffectStatus.DONE:
            return Milestone("Done", "good", effect.finished_at, outcome.get("result"))
        case EffectStatus.UNDONE:
            return Milestone("Done, and later undone", "bad", effect.finished_at, outcome.get("result"))
        case EffectStatus.DROPPED if "result" in outcome:
            return Milestone("Counted as made. Nothing was called.", "good", effect.finished_at)
        case EffectStatus.FAILED | EffectStatus.DROPPED:
            return Milestone(f"Not done. {outcome['message']}", "bad", effect.finished_at)
        case EffectStatus.IN_DOUBT:
            return Milestone("Nobody knows whether it happened. An operator has been asked to find out.", "bad")
    if run.held.get("effect") == str(effect.id):
        return Milestone("Held until the workflow has seen the conditions met", "waiting")
    if run.cause == "budget":
        return Milestone("Held: the run is out of budget, and has failed", "bad")
    if run.status in (Status.PAUSED, Status.FAILED):
        return Milestone(f"Held: the run is {run.status}", "waiting")
    if effect.in_flight:
        return Milestone("Running", "waiting")
    if effect.reconciling:
        return Milestone("Its outcome never arrived. The other system is being asked whether it happened.", "waiting")
    if effect.attempts:
        return Milestone(f"Will be tried again. {outcome['message']}", "waiting")
    if run.move.get("effect") != str(effect.id):
        return Milestone("Waiting for the requests before it", "waiting")
    awaited = Stand(run.stand).label if run.stand in _IN_THE_WAY else "a worker"
    return Milestone(f"Waiting for {awaited}", "waiting")


def _late_words(effect: Effect) -> list[Milestone]:
    found = []
    for event in Event.objects.filter(trail=effect.run_id, kind="effect.late", ref=effect.id).order_by("seq"):
        data = event.read(effect.run.cipher).data
        said = f"with an error: {data['message']}" if "message" in data else "that the call succeeded"
        found.append(
            Milestone(f"The worker that was thought lost answered late, {said}", "bad", event.at, data.get("result"))
        )
    return found
