"""What an agent is bound by: choices that are accepted, calls that are made, and calls that are owed.

It is worked out from the state and the effect ledger. Nothing that a model says or remembers enters it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentflow.agents import owing, phrases, transcript
from agentflow.agents.state import AgentState, Contract, Owed, PlanItem, Realized, TurnedDown
from agentflow.workflow.context import Write

_LONGEST_RESULT = 300


@dataclass(frozen=True)
class Standing:
    choices: list[str]
    accepted: Mapping[str, Any]
    declined: list[dict[str, Any]]
    realized: list[Realized]
    by_others: list[Realized]
    """Those that were made before a handoff, or by a sub-agent."""
    open: list[Owed]
    closed: list[Owed]
    open_above: list[Owed]
    closed_above: list[Owed]
    """These two are owed by the agents that delegated to this one."""
    apart: list[str]
    turned_down: list[TurnedDown]
    writes: Sequence[Write]

    def freeze(self, by: str, to: str, reason: str, step: str | None) -> Contract:
        return Contract(
            by=by,
            to=to,
            reason=reason,
            step=step,
            choices=self.choices,
            accepted=dict(self.accepted),
            declined=self.declined,
            realized=self.realized,
            open=self.open,
            closed=self.closed,
            turned_down=self.turned_down,
            limits=[*self.closed_above, *self.open_above],
            apart=self.apart,
        )

    def delegate(self, by: str, to: str) -> Contract:
        """A sub-agent owes nothing of its parent's, but is bound like it, so that delegating gets round nothing."""
        limits = owing.merge([*self.closed_above, *self.open_above], [*self.closed, *self.open])
        apart = [each.receipt for each in self.realized if not self._is_the_last(each)]
        terms = {"is_delegation": True, "open": [], "closed": [], "limits": limits, "apart": apart}
        return self.freeze(by, to, "", None).model_copy(update=terms)

    def choices_made(self) -> dict[str, Any]:
        """To act on a choice is to accept it. The first call counts."""
        made: dict[str, Any] = {}
        for call in self.realized:
            if call.receipt not in self.apart:
                made = self._chosen(call.arguments) | made
        return made | dict(self.accepted)

    def fixed_in(self, action: str, arguments: Mapping[str, Any]) -> set[str]:
        """The arguments that are accepted or owed, or hold something that is."""
        owed = {name for each in (*self.open, *self.open_above) if each.action == action for name in each.arguments}
        return {*owed, *self.accepted, *(name for name, value in arguments.items() if self._has_a_choice(value))}

    def why_not(self, action: str, arguments: Mapping[str, Any]) -> str | None:
        """What a writing call would break."""
        if name := _changed_choice(arguments, self.accepted):
            return phrases.unchangeable(name, self.accepted)
        chosen = self._chosen(arguments)
        if name := _changed_choice(arguments, chosen):
            return f"It has more than one {name}, and only one can be chosen."
        if declined := next((each for each in self.declined if self._would_accept(chosen, each)), None):
            return f"A person refused {transcript.as_json(declined)}, so only a person can accept it."
        for still_open in (self.open, self.open_above):
            owed = [each for each in still_open if each.action == action]
            if owed and not any(owing.settles(each, action, arguments) for each in owed):
                return f"The call that is owed is {phrases.describe(owed[0])}."
        return self._why_a_repeat(action, arguments, self.open)

    def why_not_plan(self, plan: Sequence[PlanItem]) -> str | None:
        ahead = [item for item in plan if item.tool and not item.done]
        for item in ahead:
            if name := _changed_choice(item.arguments, self.accepted):
                return phrases.unchangeable(name, self.accepted)
        for owed in owing.most_exact_first(self.open):
            covering = (each for each in ahead if owing.settles(owed, each.tool, owed.arguments | each.arguments))
            if (found := next(covering, None)) is None:
                left_out = phrases.describe(owed)
                return f"It leaves out {left_out}, which is still open. Add an item with that tool, not done."
            ahead.remove(found)
        return next((why for item in ahead if (why := self._why_a_repeat(item.tool, item.arguments, []))), None)

    def why_turned_down(self, action: str, arguments: Mapping[str, Any]) -> str | None:
        return next((each.why for each in self.turned_down if _is_call(each, action, arguments)), None)

    def was_made(self, action: str, arguments: Mapping[str, Any]) -> bool:
        return any(_is_call(each, action, arguments) for each in self.realized)

    def _why_a_repeat(self, action: str | None, arguments: Mapping[str, Any], still_open: list[Owed]) -> str | None:
        """Another amount or another note does not make a second payment of the accepted invoice a new call."""
        made = [each for each in self.realized if each.action == action]
        if owing.is_used_up(action, still_open, self.closed) or owing.is_used_up(
            action, self.open_above, self.closed_above
        ):
            repeated = made
        elif owing.has(self.open_above, action):
            repeated = []
        elif owing.has(still_open, action):
            repeated = [each for each in made if each.receipt in self.apart and each.arguments == arguments]
        else:
            by_others = (each for each in self.by_others if each.action == action)
            repeated = [each for each in by_others if self._has_a_choice(each.arguments) or each.arguments == arguments]
        if not repeated:
            return None
        return f"{phrases.describe(repeated[0])} has been done already, with the receipt {repeated[0].receipt}."

    def _is_the_last(self, made: Realized) -> bool:
        """Whether a sub-agent could make no further call of its action."""
        accounts = ((self.open, self.closed), (self.open_above, self.closed_above))
        if any(owing.is_used_up(made.action, *account) for account in accounts):
            return True
        return self._has_a_choice(made.arguments) and not owing.has([*self.open, *self.open_above], made.action)

    def _has_a_choice(self, value: Any) -> bool:
        return any(name in self.accepted for name, _ in _fields(value))

    def _chosen(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in _fields(arguments) if name in self.choices}

    def _would_accept(self, chosen: Mapping[str, Any], declined: Mapping[str, Any]) -> bool:
        """Whether acting on `chosen` would accept the last of those that were declined together."""
        after = {**self.accepted, **chosen}
        is_new = any(name not in self.accepted for name in declined)
        return is_new and all(name in after and owing.is_same(after[name], value) for name, value in declined.items())


def standing(state: AgentState, choices: Sequence[str], owes: Sequence[Owed], writes: Sequence[Write]) -> Standing:
    contract = state.contract or Contract(by="", to="", reason="")
    ledger = {write.key: write for write in writes}
    # After a handoff to a person, the contract and the ledger overlap. The ledger knows of any undoing since.
    inherited = [each for each in contract.realized if each.receipt not in ledger]
    realized = [*inherited, *(_realized(write) for write in writes if write.status == "done")]
    frozen = {each.receipt for each in contract.realized}
    owed = owing.merge([*contract.closed, *contract.open], owes)
    open_above, closed_above = owing.settle(contract.limits, realized)
    # Another task's call does stand for one that is owed to the last argument, since that could not be made again.
    exact = [item for item in owed if not owing.has(open_above, item.action)]
    still_open, closed = owing.settle(
        owed,
        [
            each
            for each in realized
            if each.receipt not in contract.apart or any(owing.is_exactly(i, each) for i in exact)
        ],
    )
    turned_down = [each for write in writes for each in _turned_down(write)]
    return Standing(
        choices=list(dict.fromkeys([*contract.choices, *choices])),
        accepted=state.accepted,
        declined=[*(each for each in contract.declined if each not in state.declined), *state.declined],
        realized=realized,
        by_others=[each for each in realized if each.receipt in frozen or not ledger[each.receipt].is_own],
        open=still_open,
        closed=closed,
        open_above=open_above,
        closed_above=closed_above,
        apart=contract.apart,
        turned_down=[*(each for each in contract.turned_down if each not in turned_down), *turned_down],
        writes=writes,
    )


def _realized(write: Write) -> Realized:
    result = transcript.cut(transcript.as_json(write.result), _LONGEST_RESULT)
    return Realized(action=write.action, arguments=write.arguments, result=result, receipt=write.key, by=write.workflow)


def _turned_down(write: Write) -> Iterator[TurnedDown]:
    """To edit a call is to turn down what the model wrote."""
    if (decision := write.decision) is None:
        return
    if decision.edited_from and (why := phrases.edit(decision)):
        yield TurnedDown(action=write.action, arguments=decision.edited_from, why=why)
    if decision.status == "rejected":
        yield TurnedDown(action=write.action, arguments=write.arguments, why=phrases.rejection(decision))


def _is_call(known: Realized | TurnedDown, action: str, arguments: Mapping[str, Any]) -> bool:
    return known.action == action and known.arguments == arguments


def _changed_choice(arguments: Mapping[str, Any], accepted: Mapping[str, Any]) -> str | None:
    changed = (
        name for name, value in _fields(arguments) if name in accepted and not owing.is_same(value, accepted[name])
    )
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
