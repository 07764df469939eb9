"""The tools that the loop itself answers: their names, and what a model must write to call them."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from agentflow.agents.state import PlanItem
from agentflow.agents.views import READ_RESULT

FINISH = "final_result"
MOVE_TO = "move_to"
SET_PLAN = "set_plan"
ASK_PERSON = "ask_person"
HAND_OFF = "hand_off"

_Words = Annotated[str, Field(min_length=1, max_length=4000)]


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


class MoveTo(_Arguments):
    """Go on to another step."""

    step: str


class SetPlan(_Arguments):
    """Write your plan, or replace it. It is kept for you, and shown at every turn."""

    items: Annotated[list[PlanItem], Field(max_length=50)]


class AskPerson(_Arguments):
    """Ask a person, and wait for the answer."""

    question: _Words
    confirm: Annotated[
        dict[str, Any], Field(description="Choices for them to accept or refuse, by name. Then none can be changed.")
    ] = {}


class HandOff(_Arguments):
    """Hand the work over. What is accepted, done and still open goes with it."""

    to: str
    reason: Annotated[_Words, Field(description="Why, and what they need to know.")]


class ReadResult(_Arguments):
    """Read on in a text that was cut."""

    handle: int
    offset: Annotated[int, Field(ge=0)] = 0


class Assessment(BaseModel):
    """Asked for with each writing call and with the output, where low confidence goes to a person."""

    agent_reasoning: Annotated[str, Field(description="Why this is right, in a sentence or two.")]
    agent_confidence: Annotated[
        float, Field(ge=0, le=1, strict=True, description="How sure you are of that, from 0 to 1.")
    ]


ARGUMENTS: dict[str, type[BaseModel]] = {
    MOVE_TO: MoveTo,
    SET_PLAN: SetPlan,
    ASK_PERSON: AskPerson,
    HAND_OFF: HandOff,
    READ_RESULT: ReadResult,
}
