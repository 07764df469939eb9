"""An agent: a workflow whose steps have a model think, and then make the calls that it wrote.

Where a turn stands is read from the committed messages, so a step that runs again loses and doubles nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from pydantic import BaseModel, Field, RootModel, create_model

from agentflow.agents import admitting, briefing, transcript
from agentflow.agents.tools import FINISH, Tool, by_name
from agentflow.agents.transcript import Message, Outcome, ToolCall
from agentflow.workflow.actions import Action, action
from agentflow.workflow.context import Context
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.moves import Move, done, fail, goto, perform, wait_for
from agentflow.workflow.requests import Ask, AskEach, Proceed
from agentflow.workflow.requirements import require_duration
from agentflow.workflow.retry import Retry

if TYPE_CHECKING:
    from pydantic_ai.models import Model

ModelChoice: TypeAlias = "str | Model | Callable[[], str | Model] | None"

MAX_REPEATS = 3
_RETRY = Retry(attempts=10)


class AgentState(BaseModel):
    prompt: str
    output: Any = None
    by: str | None = None
    """The model that wrote the output."""
    turns: int = 0
    """Model calls since a person last wrote."""
    queued: int = 0
    """Requests that were opened together, and are still to be taken up."""
    listening: bool = False
    """Whether a text reply waits for the next message."""


class Agent(Workflow[AgentState]):
    """A model with tools. Its input is `{"prompt": …}`, and its final state holds `output`.

    With `conversation`, a text reply waits that long for the signal `message`; the signal `end`, or silence, ends it.
    """

    def __init__(
        self,
        name: str,
        *,
        instructions: str,
        tools: Sequence[Action | Tool] = (),
        output: type[BaseModel] | None = None,
        model: ModelChoice = None,
        conversation: timedelta | None = None,
        max_turns: int = 30,
        retry: Retry = _RETRY,
        title: Callable[[AgentState], str] | None = None,
        description: str = "",
        prompt_description: str = "What the agent should do.",
        version: int = 1,
    ) -> None:
        if not isinstance(instructions, str):
            raise DefinitionError("instructions= must be text.")
        if output is not None and not _is_record(output):
            raise DefinitionError("output= must be a pydantic model class with fields. Leave it out for text.")
        if type(max_turns) is not int or max_turns < 1:
            raise DefinitionError(f"max_turns= must be a whole number from 1, not {max_turns!r}.")
        self.instructions = instructions
        self.tools = by_name(tools)
        self.output = output
        self.model = model
        self.conversation = None if conversation is None else require_duration(conversation, "conversation=")
        self.max_turns = max_turns
        state = _state_type(output, prompt_description)
        super().__init__(name, state=state, start="begin", version=version, title=title, description=description)
        self._model_call = action(name=f"{name}.model", version=version, read_only=True, retry=retry)(self._ask_model)

        self.step(name="begin", to="think")(self._begin)
        self.step(name="think", to="call")(self._think)
        self.step(name="call", to=["record", "think", *(["hear", "close"] if conversation else [])])(self._call)
        self.step(name="record", to=["record", "call", "think"])(self._record)
        if conversation:
            self.step(name="hear", to=["think", "hear", "close"])(self._hear)
            self.step(name="close", to=["think"] if output else [])(self._close)

    def _ask_model(self) -> dict[str, Any]:
        # Imported late: pydantic-ai is large, and most processes never call a model.
        from agentflow.agents import providers, translating

        history = translating.history(transcript.read(), self.instructions)
        response, by = providers.reply(
            self.model, history, translating.parameters(self), prompt_version=str(self.version)
        )
        translating.store(response, by)
        return {"model": by, "input_tokens": response.usage.input_tokens, "output_tokens": response.usage.output_tokens}

    def _begin(self, state: AgentState, ctx: Context) -> Move:
        # These are the loop's own, whatever the input said.
        state.output, state.by, state.turns, state.queued = None, None, 0, 0
        state.listening = self.conversation is not None
        transcript.add_user(state.prompt)
        return goto("think")

    def _think(self, state: AgentState, ctx: Context) -> Move:
        if state.turns >= self.max_turns:
            state.turns = 0
            return fail(f"The agent had not finished after {self.max_turns} turns. A retry gives it as many again.")
        state.turns += 1
        return perform(self._model_call.call(), then="call")

    def _call(self, state: AgentState, ctx: Context) -> Move:
        messages = transcript.read()
        reply, _ = transcript.last_turn(messages)
        if not reply["calls"]:
            return self._take_text(state, reply)
        for written in transcript.unanswered(messages):
            try:
                return self._take_call(state, written, messages)
            except admitting.Refused as refusal:
                transcript.add_result(written, refusal.outcome, str(refusal))
                messages = transcript.read()
                if refusal.outcome == "repeated" and admitting.repeats(messages) >= MAX_REPEATS:
                    return fail(f"The agent was stopped: it kept asking for {written['name']} after a rejection.")
        return goto("think")

    def _take_text(self, state: AgentState, reply: Message) -> Move:
        has_text = bool(reply["text"].strip())
        if has_text and state.listening:
            return self._listen()
        if has_text and self.output is None:
            state.output, state.by = reply["text"], reply["by"]
            return done()
        how = f"To finish, call {FINISH}." if self.output else "Answer in text."
        transcript.add_reminder(how if has_text else f"Your reply was empty. {how}")
        return goto("think")

    def _take_call(self, state: AgentState, written: ToolCall, messages: Sequence[Message]) -> Move:
        if self.output and written["name"] == FINISH:
            state.output = admitting.admit_output(written, self.output, messages)
            state.by = transcript.last_turn(messages)[0]["by"]
            transcript.add_result(written, "done", "Recorded.")
            return done()
        call, gate = admitting.admit(written, self.tools, messages)
        if gate is None:
            return perform(call, then="record", failed="record")
        asks = self._consecutive_requests(messages)
        state.queued = len(asks) - 1
        return AskEach(tuple(asks))

    def _consecutive_requests(self, messages: Sequence[Message]) -> list[Ask]:
        asks: list[Ask] = []
        for written in transcript.unanswered(messages):
            try:
                call, gate = admitting.admit(written, self.tools, messages)
            except admitting.Refused:
                break  # It is answered in its turn, since results are paired by position.
            if gate is None:
                break
            is_repeat = any(each.call == call for each in asks) or admitting.was_made(call, self.tools, messages)
            asks.append(briefing.request(self.name, gate, call, messages, is_repeat=is_repeat, then="record"))
        return asks

    def _record(self, state: AgentState, ctx: Context) -> Move:
        written, *later = transcript.unanswered(transcript.read())
        decision = ctx.decision
        # A second edit can have put back what the first changed.
        if decision and decision.edited_from and decision.arguments and decision.edited_from != decision.arguments:
            transcript.add_edited_result(written, *_outcome(ctx), decision.edited_from, decision.arguments)
        else:
            transcript.add_result(written, *_outcome(ctx))
        if state.queued:
            state.queued -= 1
            return Proceed(ways={"then": "call"})
        return goto("call" if later else "think")

    def _listen(self) -> Move:
        return wait_for({"message": "hear", "end": "close"}, timeout=self.conversation, timed_out="close")

    def _hear(self, state: AgentState, ctx: Context) -> Move:
        text = ctx.result.get("text") if isinstance(ctx.result, Mapping) else ctx.result
        if not isinstance(text, str) or not text.strip():
            return self._listen()
        transcript.add_user(text)
        state.turns = 0
        return goto("think")

    def _close(self, state: AgentState, ctx: Context) -> Move:
        state.listening = False
        if self.output:
            state.turns = 0
            transcript.add_reminder(f"The conversation is over. Call {FINISH}.")
            return goto("think")
        reply, _ = transcript.last_turn(transcript.read())
        state.output, state.by = reply["text"], reply["by"]
        return done("The conversation was ended." if ctx.signal else "No further message came in time.")


def _outcome(ctx: Context) -> tuple[Outcome, object]:
    if ctx.error is not None and ctx.error.cause in ("rejected", "refused", "expired"):
        return "expired" if ctx.error.cause == "expired" else "rejected", f"The call did not run. {ctx.error}"
    if ctx.error is not None:
        return "failed", f"Error: the call did not take effect. {ctx.error}"
    if ctx.decision and ctx.decision.status == "rejected":
        reason = f"The reason: {ctx.decision.comment}" if ctx.decision.comment else "No reason was given."
        return "rejected", f"A reviewer rejected the call, so it did not run. {reason}"
    if ctx.decision and ctx.decision.status != "approved":
        return "expired", "Nobody approved the call in time, so it did not run."
    return "done", ctx.result


def _is_record(output: object) -> bool:
    return isinstance(output, type) and issubclass(output, BaseModel) and not issubclass(output, RootModel)


def _state_type(output: type[BaseModel] | None, prompt_description: str) -> type[AgentState]:
    fields: dict[str, Any] = {
        "prompt": Annotated[str, Field(min_length=1, description=prompt_description)],
        "output": ((output or str) | None, None),
    }
    return create_model("AgentState", __base__=AgentState, **fields)
