"""Writing the ledger of costs. Its rows commit with the outcome of their attempt, whose event holds a copy."""

from collections.abc import Sequence
from dataclasses import asdict
from decimal import ROUND_UP, Context, Decimal

from agentflow.engine.costs import budgets
from agentflow.engine.models import Cost, CostOutcome, Effect
from agentflow.engine.transition import Transition
from agentflow.workflow.costs import Charge
from audit.text import for_column

_SMALLEST = Decimal(1).scaleb(-12)
# The thread's own is whatever the action left it as.
_ROUNDING = Context(prec=28, rounding=ROUND_UP, traps=[])


def record(t: Transition, effect: Effect, attempt: int, charges: Sequence[Charge], outcome: CostOutcome) -> None:
    """The next event vouches for the rows."""
    if not charges:
        return
    run, tallies = t.run, budgets.tallies_of(t.run, t.now)
    lines = [
        asdict(charge)
        | {
            "usd": None if charge.usd is None else _ROUNDING.quantize(charge.usd, _SMALLEST),
            "model": for_column(charge.model, 200),
            "prompt_version": for_column(charge.prompt_version, 200),
            "outcome": charge.outcome or outcome.value,
        }
        for charge in charges
    ]
    place = {"effect_id": effect.id, "action": effect.action, "attempt": attempt, "seq": run.seq + 1}
    t.costs += [Cost(run=run, at=t.now, tallies=tallies, **place, **line) for line in lines]
    t.stage_data(costs=lines)


def record_lost(t: Transition, effect: Effect) -> None:
    """An attempt in flight is being written off. If it could cost money, nobody knows how much."""
    if effect.in_flight and effect.metered:
        t.need_lock()
        if not Cost.objects.filter(run_id=effect.run_id, effect=effect, attempt=effect.attempts).exists():
            record(t, effect, effect.attempts, [Charge()], CostOutcome.LOST)


def forget_lost(effect: Effect, attempt: int) -> None:
    """Its worker has reported after all. This locks tallies, so it comes after every other lock."""
    Cost.objects.filter(run_id=effect.run_id, effect=effect, attempt=attempt, outcome=CostOutcome.LOST).delete()
