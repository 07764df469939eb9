"""What an outside agent sends to ask for approval, by HTTP or by MCP."""

import math
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt

from agentflow.workflow.requests import VALID_FOR
from audit.access import ROLE_PREFIX
from audit.text import for_column

_CENTURY = 36_500 * 86_400


def _exact(value: Any) -> Any:
    """A number that a float would round is refused, since the reviewer would approve another than was sent."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _exact(item)
    elif isinstance(value, float) and not (math.isfinite(value) and Decimal(str(value)) == Decimal(repr(float(value)))):
        raise ValueError(f"The number {str(value)[:40]} cannot be kept exactly. Send it as a string")
    return value


def _groups(names: list[str]) -> list[str]:
    if any(not name or name != for_column(name, 150) or name.startswith(ROLE_PREFIX) for name in names):
        raise ValueError("This cannot be the name of a group")
    return list(dict.fromkeys(names))


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("Must not be blank")
    return text


ActionName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.:/%-]{0,199}$")]
Arguments = Annotated[dict[str, Any], AfterValidator(_exact)]
Seconds = Annotated[float, Field(ge=0.001, le=_CENTURY, allow_inf_nan=False, strict=True)]
Groups = Annotated[
    list[str],
    Field(min_length=1, max_length=20),
    AfterValidator(_groups),
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given, str | list[str]),
]
Decision = Literal["approve", "reject", "return", "edit"]


class Wording(BaseModel):
    """The button, and what each answer leads to, in the reviewer's terms."""

    model_config = ConfigDict(extra="forbid")

    button: str | None = Field(None, max_length=100)
    approved: str | None = Field(None, max_length=1000)
    rejected: str | None = Field(None, max_length=1000)
    returned: str | None = Field(None, max_length=1000)
    timed_out: str | None = Field(None, max_length=1000)


class Terms(BaseModel):
    """A call that the agent will make itself, once it is approved."""

    model_config = ConfigDict(extra="forbid")

    title: Annotated[str, Field(max_length=1000), AfterValidator(_not_blank)] = Field(description="Not encrypted.")
    action: ActionName = Field(description="The name by which rules know the call.")
    arguments: Arguments = Field(default_factory=dict, description="Send money as strings.")
    reviewers: Groups = Field(description="A group, or several. Rules may require others too.")
    timeout_seconds: Seconds
    quorum: StrictInt = Field(1, ge=1, le=100)
    decisions: list[Decision] = Field(
        ["approve", "reject"], description="Add `return` to let it be sent back, or `edit` for all arguments."
    )
    editable: list[str] = Field([], max_length=200, description="The arguments that a reviewer may change.")
    json_schema: dict[str, Any] | None = Field(
        None, alias="schema", description="Edited arguments must fit it. Without one, each keeps its type."
    )
    evidence: list[dict[str, Any]] = Field(
        [],
        max_length=100,
        description="Each has a `block`: alert, check, reasoning, facts, table, diff, markdown, link, file or image.",
    )
    wording: Wording | None = None
    valid_for_seconds: Seconds = Field(VALID_FOR.total_seconds(), description="How long an approval can be redeemed.")
    key: str | None = Field(None, description="Unique for the agent: asking again gives the same obligation.")
    reusable_key: StrictBool = Field(False, description="The key is free again once the agent knows how it ended.")
    requested_by: str | None = Field(None, description="The name or address of who asked. They cannot approve.")
    labels: dict[str, str] = {}
    previous: UUID | None = Field(None, description="The request that this follows, which was sent back or rejected.")
    by_rule: StrictBool = Field(False, description="Whether an admin's rule may approve it.")
