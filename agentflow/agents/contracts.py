"""What an agent is bound by: choices that are accepted, calls that are made, and calls that are owed.

It is worked out from the state and the effect ledger. Nothing that a model says or remembers enters it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from agentflow.agents import transcript
from agentflow.agents.state import AgentState, Contract, Owed, PlanItem, Realized, TurnedDown
from agentflow.workflow.context import Decision, Write
from audit import codec, editing

_LONGEST_RESULT = 300


@dataclass(frozen=True)
class Standing:
    accepted: Mapping[str, Any]
    realized: list[Realized]
    by_others: list[Realized]
    """Those that were made before a handoff, or by a sub-agent."""
    open: list[Owed]
    closed: list[Owed]
    turned_down: list[TurnedDown]
    writes: Sequence[Write]

    def freeze(self, by: str, to: str, reason: str, step: str | None) -> Contract:
        return Contract(
            by=by,
            to=to,
            reason=reason,
            step=step,
            accepted=dict(self.accepted),
            realized=self.realized,
            open=self.open,
            closed=self.closed,
            turned_down=self.turned_down,
        )

    def why_not(self, action: str, arguments: Mapping[str, Any]) -> str | None:
        """What a writing call would break."""
        if name := _changed_choice(arguments, self.accepted):
            return unchangeable(name, self.accepted)
        if any(_settles(owed, action, arguments) for owed in self.open):
            return None
        if owed := next((each for each in self.open if each.action == action), None):
            return f"The call that is owed is {describe(owed)}."
        return self._why_a_repeat(action, arguments)

    def why_not_plan(self, plan: Sequence[PlanItem]) -> str | None:
        ahead = [item for item in plan if item.tool and not item.done]
        for item in ahead:
            if name := _changed_choice(item.arguments, self.accepted):
                return unchangeable(name, self.accepted)
        for owed in _most_exact_first(self.open):
            covering = (each for each in ahead if _settles(owed, each.tool, owed.arguments | each.arguments))
            if (found := next(covering, None)) is None:
                return f"It leaves out {describe(owed)}, which is still open. Add an item with that tool, not done."
            ahead.remove(found)
        return next((why for item in ahead if (why := self._why_a_repeat(item.tool, item.arguments))), None)

    def why_turned_down(self, action: str, arguments: Mapping[str, Any]) -> str | None:
        return next((each.why for each in self.turned_down if _is_call(each, action, arguments)), None)

    def was_made(self, action: str, arguments: Mapping[str, Any]) -> bool:
        return any(_is_call(each, action, arguments) for each in self.realized)

    def _why_a_repeat(self, action: str | None, arguments: Mapping[str, Any]) -> str | None:
        """Another amount or another note does not make a second payment of the accepted invoice a new call."""
        was_owed = any(owed.action == action for owed in self.closed)
        for made in self.realized if was_owed else self.by_others:
            is_about_a_choice = any(name in self.accepted for name, _ in _fields(made.arguments))
            if made.action == action and (was_owed or is_about_a_choice or _is_call(made, made.action, arguments)):
                return f"{describe(made)} has been done already, with the receipt {made.receipt}."
        return None


def standing(state: AgentState, owes: Sequence[Owed], writes: Sequence[Write]) -> Standing:
    contract = state.contract or Contract(by="", to="", reason="")
    ledger = {write.key: write for write in writes}
    # After a handoff to a person, the contract and the ledger overlap. The ledger knows of any undoing since.
    inherited = [each for each in contract.realized if each.receipt not in ledger]
    realized = [*inherited, *(_realized(write) for write in writes if write.status == "done")]
    frozen = {each.receipt for each in contract.realized}
    owed = _merge([*contract.closed, *contract.open], owes)
    receipts = [each for each in realized if not _changed_choice(each.arguments, state.accepted)]
    closed = []
    for item in _most_exact_first(owed):
        if receipt := next((each for each in receipts if _settles(item, each.action, each.arguments)), None):
            receipts.remove(receipt)
            owed.remove(item)
            closed.append(item)
    turned_down = [each for write in writes for each in _turned_down(write)]
    return Standing(
        accepted=state.accepted,
        realized=realized,
        by_others=[each for each in realized if each.receipt in frozen or not ledger[each.receipt].is_own],
        open=owed,
        closed=closed,
        turned_down=[*(each for each in contract.turned_down if each not in turned_down), *turned_down],
        writes=writes,
    )


def choices_made(names: Sequence[str], writes: Sequence[Write]) -> dict[str, Any]:
    """To act on a choice is to accept it. The first call counts."""
    made: dict[str, Any] = {}
    for write in writes:
        if write.status == "done":
            made = {name: value for name, value in _fields(write.arguments) if name in names} | made
    return made


def describe(call: Owed | Realized | TurnedDown | Write) -> str:
    written = ", ".join(f"{name}={transcript.as_json(value)}" for name, value in call.arguments.items())
    return f"{call.action}({transcript.cut(written, _LONGEST_RESULT)})"


def unchangeable(name: str, accepted: Mapping[str, Any]) -> str:
    return f"{name} was accepted as {transcript.as_json(accepted[name])}, and cannot be changed."


def rejection(decision: Decision) -> str:
    reason = f"The reason: {decision.comment}" if decision.comment else "No reason was given."
    return f"A reviewer rejected the call, so it did not run. {reason}"


def edit(decision: Decision | None) -> str | None:
    # A second edit can have put back what the first changed.
    if not (decision and (old := decision.edited_from) and (new := decision.arguments) and old != new):
        return None
    changes = ", ".join(
        f"{name} from {transcript.as_json(old[name])} to {transcript.as_json(new[name])}"
        for name in editing.changed_names(old, new)
    )
    return f"A reviewer changed {changes}. Do not ask again for what you wrote, or make up the difference."


def is_same(value: Any, wanted: Any) -> bool:
    """By value. `wanted` may have come as JSON, so "120" stands for 120.00 where a number is taken, and only there."""
    if type(value) in (int, float, Decimal) and type(wanted) in (int, float, Decimal, str):
        with suppress(InvalidOperation):
            return Decimal(str(value)) == Decimal(str(wanted))
    if isinstance(value, str) and type(wanted) is int:
        return value == str(wanted)
    return bool(value == wanted or codec.plain(value) == codec.plain(wanted))


def _realized(write: Write) -> Realized:
    result = transcript.cut(transcript.as_json(write.result), _LONGEST_RESULT)
    return Realized(action=write.action, arguments=write.arguments, result=result, receipt=write.key, by=write.workflow)


def _turned_down(write: Write) -> Iterator[TurnedDown]:
    """To edit a call is to turn down what the model wrote."""
    if (decision := write.decision) is None:
        return
    if decision.edited_from and (why := edit(decision)):
        yield TurnedDown(action=write.action, arguments=decision.edited_from, why=why)
    if decision.status == "rejected":
        yield TurnedDown(action=write.action, arguments=write.arguments, why=rejection(decision))


def _merge(inherited: Sequence[Owed], own: Sequence[Owed]) -> list[Owed]:
    """A successor that owes what its predecessor did owes it once."""
    unmatched, merged = list(inherited), list(inherited)
    for item in _most_exact_first(own):
        twins = (each for each in unmatched if _settles(item, each.action, item.arguments | each.arguments))
        if twin := next(twins, None):
            unmatched.remove(twin)
            merged[merged.index(twin)] = Owed(action=item.action, arguments=item.arguments | twin.arguments)
        else:
            merged.append(item)
    return merged


def _most_exact_first(items: Sequence[Owed]) -> list[Owed]:
    return sorted(items, key=lambda item: -len(item.arguments))


def _settles(owed: Owed, action: str | None, arguments: Mapping[str, Any]) -> bool:
    return owed.action == action and all(
        name in arguments and is_same(value, arguments[name]) for name, value in owed.arguments.items()
    )


def _is_call(known: Realized | TurnedDown, action: str, arguments: Mapping[str, Any]) -> bool:
    return known.action == action and known.arguments == arguments


def _changed_choice(arguments: Mapping[str, Any], accepted: Mapping[str, Any]) -> str | None:
    changed = (name for name, value in _fields(arguments) if name in accepted and not is_same(value, accepted[name]))
    return next(changed, None)


def _fields(value: Any) -> Iterator[tuple[Any, Any]]:
    """At any depth. One that is left empty chooses nothing."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            if item is not None:
                yield name, item
                yield from _fields(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _fields(item)
