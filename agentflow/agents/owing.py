"""Matching the calls that are owed with those that were made. Each receipt closes one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from agentflow.agents.state import Owed, Realized
from audit import codec


def settles(owed: Owed, action: str | None, arguments: Mapping[str, Any]) -> bool:
    return owed.action == action and all(
        name in arguments and is_same(value, arguments[name]) for name, value in owed.arguments.items()
    )


def settle(owed: Sequence[Owed], receipts: Sequence[Realized]) -> tuple[list[Owed], list[Owed]]:
    """Those still open, and those closed. A receipt closes one."""
    still_open, closed, unused = list(owed), [], list(receipts)
    for item in most_exact_first(owed):
        if receipt := next((each for each in unused if settles(item, each.action, each.arguments)), None):
            unused.remove(receipt)
            still_open.remove(item)
            closed.append(item)
    return still_open, closed


def merge(inherited: Sequence[Owed], own: Sequence[Owed]) -> list[Owed]:
    """A successor that owes what its predecessor did owes it once."""
    unmatched, merged = list(inherited), list(inherited)
    for item in most_exact_first(own):
        twins = (each for each in unmatched if settles(item, each.action, item.arguments | each.arguments))
        if twin := next(twins, None):
            unmatched.remove(twin)
            merged[merged.index(twin)] = Owed(action=item.action, arguments=item.arguments | twin.arguments)
        else:
            merged.append(item)
    return merged


def has(owed: Sequence[Owed], action: str | None) -> bool:
    return any(each.action == action for each in owed)


def is_used_up(action: str | None, still_open: Sequence[Owed], closed: Sequence[Owed]) -> bool:
    return has(closed, action) and not has(still_open, action)


def is_exactly(owed: Owed, made: Realized) -> bool:
    return owed.arguments.keys() == made.arguments.keys() and settles(owed, made.action, made.arguments)


def most_exact_first(items: Sequence[Owed]) -> list[Owed]:
    return sorted(items, key=lambda item: -len(item.arguments))


def is_same(value: Any, wanted: Any) -> bool:
    """By value. `wanted` may have come as JSON, so "120" stands for 120.00 where a number is taken, and only there."""
    if type(value) in (int, float, Decimal) and type(wanted) in (int, float, Decimal, str):
        with suppress(InvalidOperation):
            return Decimal(str(value)) == Decimal(str(wanted))
    if isinstance(value, str) and type(wanted) is int:
        return value == str(wanted)
    return bool(value == wanted or codec.plain(value) == codec.plain(wanted))
