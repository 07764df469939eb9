"""A gate: how a function's or a tool's calls are put before reviewers."""

import hashlib
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from agentflow.client import api, carrying, values
from agentflow.client.api import Api
from agentflow.client.carrying import Made, MadeEarlier
from agentflow.client.errors import Rejected
from agentflow.client.line import Line
from agentflow.client.records import Approval, Obligation
from agentflow.client.terms import AskTerms, GateTerms, Terms

T = TypeVar("T")


@dataclass(frozen=True)
class Proposal:
    """One call, as its function would get it and as reviewers see it."""

    arguments: dict[str, Any]
    shown: dict[str, Any]
    schema: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any], schema: Mapping[str, Any] | None = None) -> "Proposal":
        shown = {}
        for name, value in arguments.items():
            try:
                shown[name] = values.plain(value)
            except ValueError:
                kind = type(value).__name__
                raise TypeError(
                    f"Reviewers cannot be shown {name}, a {kind}. Name it in hidden=, or pass data."
                ) from None
        return cls(dict(arguments), shown, schema)

    def edits_in(self, approved: Mapping[str, Any]) -> dict[str, Any]:
        return {name: item for name, item in approved.items() if digest(item) != digest(self.shown.get(name))}


class Gate:
    def __init__(self, name: str, terms: Mapping[str, Any], allowed: Any = GateTerms) -> None:
        if unknown := terms.keys() - allowed.__required_keys__ - allowed.__optional_keys__:
            raise TypeError(f"This gate takes no {min(unknown)}=.")
        if not terms.get("reviewers"):
            raise TypeError("A gate needs reviewers=, the group that approves its calls.")
        self.terms = cast(GateTerms, terms)
        self.name = self.terms.get("name", name)
        self.editable, self.hidden = names(self.terms.get("editable", ())), names(self.terms.get("hidden", ()))

    async def lets_pass(self, line: Line, proposal: Proposal) -> bool:
        """Whether it needs no approval, in which case it is in the history. Raises `Rejected` if a rule forbids it."""
        # Only a clear no will do: a `when` that forgot to return has not said it.
        if "when" not in self.terms or (needed := _apply(self.terms["when"], proposal)) is None or needed:
            return False
        if any(isinstance(value, float) and value != value for value in proposal.arguments.values()):
            return False
        verdict, reason = await api.announce(line, self.name, proposal.shown, self.terms.get("labels", {}))
        if verdict == "refuse":
            raise Rejected(None, f"{self.name} did not run. {reason}")
        return verdict == "pass"

    async def ask(self, line: Line, proposal: Proposal, place: object, *, reusable: bool = False) -> Obligation:
        """`place` says where the call stands in its agent's work, so that a restart finds the same request."""
        terms: dict[str, Any] = {name: value for name, value in self.terms.items() if name in Terms.__annotations__}
        if "key" in self.terms:
            if (business := _apply(self.terms["key"], proposal)) is None:
                raise TypeError(f"The key= of {self.name} gave None, which names no piece of business.")
            terms["key"] = digest([self.name, values.plain(business)])
        else:
            terms |= {"key": digest([self.name, proposal.shown, place]), "reusable_key": reusable}
        if "evidence" in self.terms:
            terms["evidence"] = _apply(self.terms["evidence"], proposal)
        if self.editable:
            terms |= {"editable": self.editable, "schema": proposal.schema}
        # Titles are not encrypted, so the usual one holds no argument.
        title = self.terms.get("title", f"Call {self.name}")
        title = title if isinstance(title, str) else _apply(title, proposal)
        return await Api(line).ask(title, self.name, proposal.shown, **cast(AskTerms, terms))

    async def carry_out(
        self, line: Line, obligation: Obligation, make: Callable[[Approval], Awaitable[T]]
    ) -> Made[T] | MadeEarlier:
        return await carrying.carry_out(line, obligation, make, report_within=self.terms.get("report_within"))


def names(given: str | Sequence[str]) -> list[str]:
    """One name alone would otherwise be taken for its letters."""
    return [given] if isinstance(given, str) else list(given)


def digest(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def told_of(edits: Mapping[str, Any], result: Any) -> Any:
    """A model must hear that the call which ran is not the one that it made."""
    if not edits:
        return result
    outcome = result if isinstance(result, str) else json.dumps(values.plain(result, or_text=True))
    return f"A reviewer changed {json.dumps(edits)} before approving. Do not call again for the rest. Result: {outcome}"


def _apply(function: Callable[..., Any], proposal: Proposal) -> Any:
    wanted = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
    return function(**{name: item for name, item in proposal.arguments.items() if takes_all or name in wanted})
