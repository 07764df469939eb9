"""An agent's memory in three tiers: working (this context), run (durable notes) and long-term (across runs).

A working note is a message of the context. A run note is stored nowhere but in the call that wrote it: so it
commits with that call, lies under the run's keys, and reaches a fork only from before its point.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from agentflow.agents import transcript
from agentflow.agents.namespaces import Namespace
from agentflow.agents.situation import Section
from agentflow.agents.tools import Tool, ungated
from agentflow.workflow import scope
from agentflow.workflow.actions import action
from agentflow.workflow.errors import DefinitionError, NotDone

MAX_NOTES, MAX_NOTE = 50, 4000
WRITE_NOTE = "memory_write_note"

Tier = Literal["working", "run"]
NoteName = Annotated[str, Field(pattern=r"^[\w.-]{1,40}$")]


class Notes(BaseModel):
    tier: Tier
    notes: dict[str, str]


class Noted(BaseModel):
    tier: Tier
    name: str
    status: Literal["written", "deleted"]


class Memory:
    """Gives an agent working and run notes, and the namespaces of long-term memory that are named.

    A plain workflow performs `write_note` and `read_notes` itself.
    """

    def __init__(self, *namespaces: Namespace) -> None:
        for each in namespaces:
            if not isinstance(each, Namespace):
                raise DefinitionError(f"Memory takes Namespace(…) objects, not {each!r}.")
        self.namespaces = namespaces
        # They change nothing outside the run, so there is nothing to approve, to doubt or to undo.
        self.write_note = action(name=WRITE_NOTE, read_only=True)(_write_note)
        self.read_notes = action(name="memory_read_notes", read_only=True)(_read_notes)

    def tools(self, agent: str, listed: Sequence[object]) -> list[Tool]:
        """What the access rules let this agent use. An action that its author has listed keeps the author's terms."""
        own = {getattr(each.action if isinstance(each, Tool) else each, "name", None) for each in listed}
        offered = [self.write_note, self.read_notes]
        for each in self.namespaces:
            if agent not in (*each.readers, *each.writers):
                raise DefinitionError(f"The namespace {each.name!r} has {agent!r} among neither readers nor writers.")
            offered += [each.recall] * (agent in each.readers) + [each.remember] * (agent in each.writers)
        return [ungated(each) for each in offered if each.name not in own]

    def sections(self) -> list[Section]:
        """For each model call. Notes are quoted, so that none can pass for a line of ours."""
        kept = ", ".join(each.name for each in self.namespaces)
        tiers = '"working" notes go with this context; "run" notes last for this run; '
        tiers += f"long-term memory ({kept}) outlasts it" if kept else "there is no long-term memory"
        notes = [f"{name}: {transcript.as_json(text)}" for name, text in _notes("run").items()]
        return [("Your memory", [tiers]), (f"Your run notes, whole in {self.read_notes.name}", notes)]


def _write_note(tier: Tier, name: NoteName, text: Annotated[str, Field(max_length=MAX_NOTE)]) -> Noted:
    """Write a note, in place of any with that name. Empty text deletes it. In the tier "working" it lasts while it is
    in your context; in the tier "run", until the run ends."""
    notes = _notes(tier)
    if text and name not in notes and len(notes) >= MAX_NOTES:
        raise NotDone(f"The {tier} tier holds up to {MAX_NOTES} notes. Replace or delete one.")
    if tier == "working":
        transcript.add("note", text, tier=tier, name=name)
    return Noted(tier=tier, name=name, status="written" if text else "deleted")


def _read_notes(tier: Tier, name: NoteName | None = None) -> Notes:
    """Read one note of a tier, or all of them."""
    notes = _notes(tier)
    if name is not None and name not in notes:
        raise NotDone(f"The {tier} tier has no note {name!r}. It has: {', '.join(notes) or 'none'}.")
    return Notes(tier=tier, notes=notes if name is None else {name: notes[name]})


def _notes(tier: Tier) -> dict[str, str]:
    """The last written comes last."""
    notes: dict[str, str] = {}
    for write in scope.require("Memory").calls_made(WRITE_NOTE) if tier == "run" else _writes_in_context():
        if write["tier"] == tier:
            notes.pop(write["name"], None)
            if write["text"]:
                notes[write["name"]] = write["text"]
    return notes


def _writes_in_context() -> Sequence[Mapping[str, Any]]:
    """Those in the window that the model was last shown, or written since."""
    ordinal = scope.require("Memory").message_count
    while message := transcript.get(ordinal):
        if message["role"] == "view" and message["purpose"] == "turn":
            return [each for each in transcript.read(message["first"]).values() if each["role"] == "note"]
        ordinal -= 1
    raise NotDone('Working memory is unavailable: this run has no context, or it was dropped. Use the tier "run".')
