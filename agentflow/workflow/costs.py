"""What calls cost, and how much they may: an action's report of a cost, and a workflow's budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Literal

from agentflow.workflow import scope
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.requirements import require_duration, require_groups

Amount = Decimal | int | float | str
Period = Literal["run", "day", "week", "month"]

MOST_TOKENS = 10**12
_MOST_DOLLARS = 10**12
_PERIODS = ("run", "day", "week", "month")


@dataclass(frozen=True, kw_only=True)
class Charge:
    """A line of the ledger, before it is committed. None is unknown, and never 0."""

    usd: Decimal | None = None
    model: str = ""
    prompt_version: str = ""
    input_tokens: int | None = None
    """With those read from the cache, and those written to it."""
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    latency_ms: int | None = None
    outcome: str = ""
    """Of a request that came to nothing. Any other has the outcome of its attempt."""


def report_cost(amount: Amount | None, *, model: str = "", input_tokens: int = 0, output_tokens: int = 0) -> None:
    """Put a cost of the running action in the ledger, in US dollars, or None if it is not known.

    It is kept however the attempt ends. Outside a run, as when a test calls the action, nothing is recorded.
    """
    if not isinstance(model, str):
        raise DefinitionError(f"report_cost's model= must be a name, not {model!r}.")
    charge = Charge(
        usd=None if amount is None else dollars(amount, "A cost"),
        model=model,
        input_tokens=_tokens(input_tokens, "input_tokens=", least=0),
        output_tokens=_tokens(output_tokens, "output_tokens=", least=0),
    )
    add(charge)


def add(charge: Charge) -> None:
    if running := scope.current.get():
        running.add_charge(charge)


class Budget:
    """The most that may be spent before `reviewers` are asked whether to go on.

    It covers one run with all its descendants or, with `per`, all of a workflow's runs in a calendar period.
    """

    def __init__(
        self,
        *,
        usd: Amount | None = None,
        tokens: int | None = None,
        per: Period = "run",
        reviewers: str | Sequence[str],
        timeout: timedelta = timedelta(days=1),
    ) -> None:
        self.usd = None if usd is None else dollars(usd, "A budget's usd=")
        self.tokens = None if tokens is None else _tokens(tokens, "A budget's tokens=", least=1)
        if self.usd == 0 or (usd is None and tokens is None):
            raise DefinitionError("A budget needs usd= above 0, or tokens=, or both.")
        if per not in _PERIODS:
            raise DefinitionError(f"A budget's per= is one of {', '.join(map(repr, _PERIODS))}, not {per!r}.")
        self.per = per
        self.reviewers = require_groups(reviewers)
        self.timeout = require_duration(timeout, "A budget's timeout=")


def require_budgets(given: Budget | Sequence[Budget] | None) -> tuple[Budget, ...]:
    budgets = () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
    checked = tuple(each for each in budgets if isinstance(each, Budget))
    if len(checked) < len(budgets):
        raise DefinitionError(f"budget= takes a Budget, or a list of them, not {given!r}.")
    if len({each.per for each in checked}) < len(checked):
        raise DefinitionError("A workflow can have one budget for each per=. One budget can hold usd= and tokens=.")
    return checked


def dollars(amount: object, what: str) -> Decimal:
    try:
        exact = Decimal(str(amount))
    except InvalidOperation:
        exact = Decimal("NaN")
    if not (exact.is_finite() and 0 <= exact < _MOST_DOLLARS):
        raise DefinitionError(f"{what} must be a number of US dollars from 0 to under a trillion, not {amount!r}.")
    return exact


def _tokens(count: int, what: str, *, least: int) -> int:
    if type(count) is not int or not least <= count <= MOST_TOKENS:
        raise DefinitionError(f"{what} must be a whole number from {least} to a trillion, not {count!r}.")
    return count


def spent() -> Decimal | None:
    """The dollars that this run and its descendants have cost so far, or None if any of that is unknown."""
    return scope.require("Reading what was spent").spent()
