"""All that an agent's run must know to go on. None of it is in the context, which may be compacted or dropped."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model


class Owed(BaseModel):
    """A call that must be made before the work is finished. Arguments that it leaves out are the model's to choose."""

    action: str
    arguments: dict[str, Any] = {}


class Realized(BaseModel):
    """A call that has been made. Its `receipt` is the key of its effect in the ledger."""

    action: str
    arguments: dict[str, Any]
    result: str
    receipt: str
    by: str


class TurnedDown(BaseModel):
    action: str
    arguments: dict[str, Any]
    why: str


class Contract(BaseModel):
    """What was accepted, realized and still open at a handoff."""

    by: str
    to: str
    reason: str
    step: str | None = None
    is_delegation: bool = False
    """Whether it binds a sub-agent, which has a task of its own."""
    choices: list[str] = []
    accepted: dict[str, Any] = {}
    declined: list[dict[str, Any]] = []
    realized: list[Realized] = []
    open: list[Owed] = []
    closed: list[Owed] = []
    turned_down: list[TurnedDown] = []
    limits: list[Owed] = []
    """What the agents that delegated owe, made or not. A sub-agent need not make these calls, and can make no more."""
    apart: list[str] = []
    """The receipts of other tasks, which do not stand for a call that a sub-agent owes itself."""


class PlanItem(BaseModel):
    what: Annotated[str, Field(min_length=1, max_length=300)]
    tool: Annotated[str | None, Field(max_length=64, description="The tool that does it, if one does.")] = None
    arguments: Annotated[dict[str, Any], Field(description="Those that you know already.")] = {}
    done: bool = False


class Window(BaseModel):
    """Which messages the model is shown, by their ordinals."""

    first: int = 1
    prompt: int = 1
    heard: int | None = None
    """The latest from a person, after the prompt."""
    summary: int | None = None
    setups: dict[str, int] = {}
    """Each set of instructions and tools is stored once, by its digest."""
    tokens: int = 0
    """The estimate for the latest turn's prompt."""
    room: int | None = None
    """A budget below the author's, once a provider has found a prompt too long."""
    scaled: int | None = None
    """The budget in estimated tokens, if the provider's latest count was above the estimate."""


class AgentState(BaseModel):
    prompt: str
    data: Any = None
    """The author's own state."""
    accepted: dict[str, Any] = {}
    declined: list[dict[str, Any]] = []
    """Choices that a person was asked to accept together, and refused."""
    output: Any = None
    by: str | None = None
    """The model that wrote the output."""
    reasoning: str | None = None
    confidence: float | None = None
    plan: list[PlanItem] = []
    contract: Contract | None = None
    """The one that this agent took its work under."""
    is_admitted: bool = False
    """Whether a plan has been found to cover the contract."""
    handed: Contract | None = None
    """The one that it gave its work away under."""
    learned: list[str] = []
    """The latest answers of people and sub-agents, and signals."""
    proposed: Any = None
    """An output that waits for a person's approval."""
    is_doubted: bool = False
    """Whether people have withheld that approval, so that every later output needs it."""
    is_abandoned: bool = False
    """Whether the latest handoff to people expired."""
    question: str | None = None
    confirming: dict[str, Any] = {}
    """The choices that the question asks a person to accept."""
    turns: int = 0
    """Model calls since a person last wrote."""
    misses: dict[str, int] = {}
    """How often each call has come to nothing since then."""
    calling: list[str] = []
    """The tools whose calls are under way."""
    queued: int = 0
    """Requests that were opened together, and are still to be taken up."""
    listening: bool = False
    """Whether a text reply waits for the next message."""
    window: Window = Window()


INPUT = ("prompt", "data", "accepted")
"""The other fields are the loop's own, whatever an input says."""


def state_type(
    data: type[BaseModel] | None, output: type[BaseModel] | None, prompt_description: str
) -> type[AgentState]:
    fields: dict[str, Any] = {
        "prompt": Annotated[str, Field(min_length=1, description=prompt_description)],
        "data": (None, None),
        "output": ((output or str) | None, None),
        "proposed": (output | None if output else None, None),
    }
    if data is not None:
        fields["data"] = (data, ... if needs_input(data) else Field(default_factory=data))
    return create_model("AgentState", __base__=AgentState, **fields)


def needs_input(data: type[BaseModel]) -> bool:
    return any(field.is_required() for field in data.model_fields.values())
