"""What an operator is offered about a call, in the words of each kind of obligation, with what follows from each."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from agentflow.engine import lineage
from agentflow.engine.calls import effects
from agentflow.engine.models import Effect, Run
from agentflow.engine.reviews import answers, referring
from approvals.models import Kind, Obligation
from approvals.pages.forms import ANSWERS
from audit import clock

# Each choice's button, and how a receipt tells of it.
_WORDS: dict[str, dict[str, tuple[str, str]]] = {
    Kind.IN_DOUBT: {
        "happened": ("It happened", "found that it happened"),
        "retry": ("It did not happen: try again", "found that it did not happen, and had it tried again"),
        "did_not_happen": ("It did not happen: give it up", "found that it did not happen, and gave it up"),
    },
    Kind.UNDO_FAILED: {
        "happened": ("It was undone by hand", "said that it was undone by hand"),
        "retry": ("Try the undo again", "had the undo tried again"),
        "did_not_happen": ("Leave it, and go on", "chose to leave the call standing"),
    },
    Kind.REPEAT: {
        "happened": ("Count it as made", "chose to count it as made"),
        "retry": ("Make the call again", "agreed that the call is made again"),
        "did_not_happen": ("Do not make it", "chose that the call is not made"),
    },
}


@dataclass(frozen=True)
class Choice:
    name: str
    label: str
    consequence: str

    @property
    def answer(self) -> dict[str, bool]:
        return ANSWERS[self.name]


@dataclass(frozen=True)
class Offer:
    choices: list[Choice] = field(default_factory=list)
    takes_result: bool = False
    why_fewer: str = ""
    may_arrive_until: datetime | None = None
    """While an attempt may be on its way, not finding it proves nothing."""


def offer(obligation: Obligation) -> Offer:
    """Empty unless the obligation waits for an operator."""
    if not (obligation.is_for_operators and obligation.is_pending):
        return Offer()
    if obligation.kind == Kind.UNDO_FAILED:
        return _for_failed_undo()
    if obligation.owner_kind != Run.subject_kind:
        return _for_outside_call()
    if referring.is_landing(obligation):
        return Offer(_choices(Kind.IN_DOUBT, happened="The history notes that you have seen this. Nothing is called."))
    if (effect := answers.effect_of(obligation)) is None:
        return Offer()
    return _for_repeat(effect) if obligation.kind == Kind.REPEAT else _for_doubt(effect)


def told(kind: str, answer: dict[str, Any]) -> str:
    """What an operator did, to follow their name."""
    return _WORDS[kind]["happened" if answer["happened"] else "retry" if answer.get("retry") else "did_not_happen"][1]


def _for_doubt(effect: Effect) -> Offer:
    run = effect.run
    onward = "The run stays cancelled." if run.is_finished else "The run goes on with its result."
    happened = f"The call is recorded as done, and is not made again. {onward}"
    if effects.late_success(effect):
        why = "Its worker has since reported that the call succeeded, so it did happen. That result is used."
        return Offer(_choices(Kind.IN_DOUBT, happened=happened), why_fewer=why)
    until = effect.lands_by if effect.lands_by and effect.lands_by > clock.now() else None
    if run.is_finished:
        choices = _choices(Kind.IN_DOUBT, happened=happened, did_not_happen=f"The call is recorded as failed. {onward}")
        return Offer(choices, True, "The run was cancelled, so the call cannot be tried again.", until)
    choices = _choices(
        Kind.IN_DOUBT,
        happened=happened,
        retry="The call is made again, if its approval is still valid and its precondition still holds. "
        "Should the earlier attempt have arrived after all, it happens twice.",
        did_not_happen=f"The call is recorded as failed. {_failure_path(run)}",
    )
    return Offer(choices, True, may_arrive_until=until)


def _for_outside_call() -> Offer:
    choices = _choices(
        Kind.IN_DOUBT,
        happened="The call is recorded as done. If its agent asks, it is told so.",
        did_not_happen="The call is recorded as failed. Its agent needs a new approval to make it.",
    )
    return Offer(choices, takes_result=True)


def _for_repeat(effect: Effect) -> Offer:
    same = lineage.same_call(effect.run, effect.action, effect.encoded_arguments)
    result = f"the result that “{same.run.title}” got" if same else "the result that you give"
    who = "The fork" if effect.run.origin_id else "The run"
    choices = _choices(
        Kind.REPEAT,
        happened=f"Nothing is called. {who} goes on with {result}.",
        retry=f"{who} calls {effect.action}, {'so it happens a second time' if same else 'which may repeat it'}.",
        did_not_happen=f"Nothing is called. {_failure_path(effect.run)}",
    )
    return Offer(choices, takes_result=same is None)


def _for_failed_undo() -> Offer:
    choices = _choices(
        Kind.UNDO_FAILED,
        happened="The call is recorded as undone, and the rollback goes on to any older calls.",
        retry="The undo is made again, after a new approval if it needs one. If it fails, you are asked again.",
        did_not_happen="The call stands, and the rollback goes on to undo any older calls all the same.",
    )
    return Offer(choices)


def _failure_path(run: Run) -> str:
    if run.rolls_back_id:
        return "The rollback then asks an operator how to go on."
    if step := run.move.get("ways", {}).get("failed"):
        return f"The run takes its failure path, to “{step}”."
    return "The run has no failure path here, so it stops as failed, and can be retried."


def _choices(kind: Kind, **consequences: str) -> list[Choice]:
    return [Choice(name, _WORDS[kind][name][0], consequence) for name, consequence in consequences.items()]
