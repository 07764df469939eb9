"""What is amiss with agentflow's own parts: its processes, its switches, its schedules, its messages and its seals."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.db.models import Count, Max, Min
from django.urls import reverse

from agentflow.attention.line import Halts, Kind, Line, Link, counted
from agentflow.engine import presence
from agentflow.engine.models import Process, Stop
from agentflow.schedules import trouble
from approvals.notifications import deliveries
from audit.access import READ_HISTORY
from audit.models import Event, Seal, Sealer

SEAL_IS_LATE_AFTER = timedelta(minutes=1)


def live(processes: Sequence[Process], role: str, now: datetime) -> list[Process]:
    return [each for each in processes if each.role == role and each.seen_at > now - presence.SILENT_AFTER]


def processes(known: Sequence[Process], now: datetime) -> Iterator[Line]:
    def last_heard(role: str) -> datetime | None:
        return max((each.seen_at for each in known if each.role == role), default=None)

    links, workers = (Link("See the workers", reverse("workers")),), live(known, presence.WORKER, now)
    if not any(each.hearing for each in workers):
        yield Line(
            Kind.NO_WORKER,
            "No worker is taking messages",
            "A worker is alive, but it is stopping, or Redis does not reach it and it has to look for its runs."
            if workers
            else "No worker has a heartbeat, so no step runs and no call starts. Nothing is lost. "
            "A call that was under way may have happened: the next worker finds out, or asks you.",
            "Unless workers are being restarted, see that Redis is running and that they can reach REDIS_URL."
            if workers
            else _how_to_start(presence.WORKER),
            links,
            since=None if workers else last_heard(presence.WORKER),
            halts=Halts.EVERYTHING,
        )
    if not live(known, presence.SCHEDULER, now):
        yield Line(
            Kind.NO_SCHEDULER,
            "No scheduler is running",
            "Deadlines, timers, schedules, notifications and seals wait, and so do the runs of a lost worker.",
            _how_to_start(presence.SCHEDULER),
            links,
            since=last_heard(presence.SCHEDULER),
            halts=Halts.EVERYTHING,
        )


def _how_to_start(role: str) -> str:
    """`up` and systemd restart a process that has ended, and leave alone one that has frozen."""
    return f"Start one with “agentflow {role}”. If one should be running, read its log, and end it if it has frozen."


def stops() -> Iterator[Line]:
    for stop in Stop.objects.filter(lifted_at=None).order_by("placed_at"):
        if stop.is_for_restore:
            yield Line(
                Kind.RESTORED,
                "The database was restored, so no call starts",
                "It may have forgotten calls that really happened, and would make them again.",
                "An admin must settle the forgotten calls, and then let calls start again.",
                (Link("Settle the restore", reverse("restored"), "engine.settle_restores"),),
                since=stop.placed_at,
                halts=Halts.EVERYTHING,
                takes_admin=True,
            )
        else:
            yield Line(
                Kind.STOPPED,
                f"The stop switch is on for {stop.covers}",
                f"{stop.placed_by} turned it on. No call that it covers starts, and nothing is lost.",
                "Turn it off once it is safe to go on.",
                (Link("Open the stop switch", reverse("stop-switch"), "engine.stop_calls"),),
                which=f"action:{stop.action}" if stop.action else stop.workflow and f"workflow:{stop.workflow}",
                since=stop.placed_at,
                halts=Halts.SOME if stop.workflow or stop.action else Halts.EVERYTHING,
                detail=stop.reason,
            )


def schedules() -> Iterator[Line]:
    """One line for each, with the first of its troubles. A failed run has a line of its own."""
    firsts = {each.schedule.id: each for each in reversed(trouble.troubles()) if each.kind != "failed"}
    for each in reversed(firsts.values()):
        yield Line(
            Kind.SCHEDULE_FAILING,
            f"The schedule {each.schedule.name} does not start as it should",
            each.cause,
            each.remedy,
            (Link("Open the schedule", each.schedule.get_absolute_url()),),
            which=str(each.schedule.id),
        )


def undelivered() -> Iterator[Line]:
    by_medium = deliveries.in_trouble().values_list("channel__medium").annotate(n=Count("*"), first=Min("created_at"))
    if rows := sorted(by_medium):
        count = sum(count for _, count, _ in rows)
        yield Line(
            Kind.UNDELIVERED,
            counted(count, "message", "messages") + " could not be delivered",
            f"By {' and '.join(medium for medium, _, _ in rows)}. The requests are in the inbox all the same.",
            "Read the cause, and retry or dismiss them. A wrong address or secret takes an admin.",
            (Link("See the messages", reverse("failed-messages"), "approvals.settle_doubts"),),
            count=count,
            since=min(first for _, _, first in rows),
            takes_admin=True,
        )


def unsealed_since() -> datetime | None:
    through = Seal.objects.aggregate(last=Max("highest"))["last"] or 0
    return Event.objects.filter(id__gt=through).order_by("id").values_list("at", flat=True).first()


def late_seal(has_scheduler: bool, now: datetime) -> Iterator[Line]:
    of_sealing, of_webhook = Sealer.objects.values_list("trouble", "webhook_trouble").first() or ("", "")
    proof = Link("Open the proof", reverse("proof"), READ_HISTORY)
    links, since = (proof, Link("See the schedulers", reverse("workers"))), unsealed_since()
    if of_sealing:
        yield Line(
            Kind.LATE_SEAL,
            "The history's seal is late",
            "The scheduler cannot seal, or cannot write to the witness.",
            "An admin must mend the witness's folder, or find the fault with “agentflow audit verify”.",
            links,
            since=since,
            takes_admin=True,
            detail=of_sealing,
        )
    elif since and now - since > SEAL_IS_LATE_AFTER:
        yield Line(
            Kind.LATE_SEAL,
            "The history's seal is late",
            "The newest events are not sealed, so their loss could not be proved.",
            "Look in the scheduler's log." if has_scheduler else "Start a scheduler, which seals them at once.",
            links,
            since=since,
        )
    if of_webhook:
        yield Line(
            Kind.LATE_SEAL,
            "The witness's webhook lacks the latest seal",
            "The server at AGENTFLOW_WITNESS_URL does not accept it.",
            "An admin must mend that server or that setting. The scheduler keeps trying.",
            links,
            which="webhook",
            takes_admin=True,
            detail=of_webhook,
        )
