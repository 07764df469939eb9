"""What `approvals` is told of runs: how to lock one, and what follows in the commit that settles its obligation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from agentflow.engine import access, transition
from agentflow.engine.costs import budgets
from agentflow.engine.models import NEEDS_WORKER
from agentflow.engine.repairs import forks
from agentflow.engine.reviews import answers, asking, editing, receipts
from agentflow.engine.transition import Transition
from approvals.models import Obligation, Status
from approvals.owners import Milestone, Reading
from audit.access import Account
from audit.models import Event
from audit.sensitive import masks


class RunOwner:
    def lock(self, owner_id: UUID) -> Transition:
        return transition.lock(owner_id)

    def read_answer(self, obligation: Obligation, answer: dict[str, Any]) -> Reading:
        with masks.watching() as watched:
            if obligation.is_for_operators:
                reading = Reading(answers.read(obligation, answer))
            else:
                reading = editing.read_answer(obligation, answer)
        return replace(reading, marked=watched.within(reading.value))

    def read_arguments(self, obligation: Obligation, edited: dict[str, Any]) -> Reading:
        with masks.watching() as watched:
            reading = editing.read_arguments(obligation, edited)
        return replace(reading, marked=watched.within(reading.value))

    def revised(self, trail: Transition, obligation: Obligation, reading: Reading) -> None:
        editing.take_edit(trail, obligation, reading.for_owner)

    def settled(self, trail: Transition, obligation: Obligation) -> None:
        if obligation.status == Status.WITHDRAWN:
            return
        if obligation.is_for_operators:
            answers.take_up(trail, obligation)
        elif trail.run.awaited_grant_id == obligation.id:
            budgets.look_again(trail)
        elif "sign_offs" in trail.run.move:
            forks.sign_off_settled(trail, obligation)
        else:
            asking.approval_settled(trail, obligation)
        if trail.run.stand in NEEDS_WORKER and any(_is_a_persons_decision(event) for event in trail.events):
            trail.run.is_urgent = True

    def progress(self, obligation: Obligation) -> list[Milestone]:
        return receipts.milestones(obligation)

    def mishaps(self, approved: Sequence[Obligation]) -> dict[UUID, str]:
        return receipts.mishaps(approved)

    def address(self, obligation: Obligation, account: Account) -> str | None:
        run = access.visible_to(account).filter(id=obligation.trail_id).only("id").first()
        return run.get_absolute_url() if run else None


def _is_a_persons_decision(event: Event) -> bool:
    return event.kind.startswith("decision.") and not event.actor.startswith("rule: ")
