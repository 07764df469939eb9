"""Where a saved case begins: the run's state, messages and ledger as they were at an event."""

from collections.abc import Iterator, Mapping
from typing import Any

from agentflow.agents import memory, transcript
from agentflow.agents.agent import Agent
from agentflow.engine import contexts, lineage
from agentflow.engine.calls import writes
from agentflow.engine.models import Effect, Run
from agentflow.engine.repairs import forks
from agentflow.engine.statuses import EffectStatus
from agentflow.evals import moves, values
from agentflow.evals.cases import Table
from agentflow.evals.moves import History
from agentflow.evals.saving.errors import Unsaved
from agentflow.evals.values import some
from agentflow.workflow.context import Write
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from audit import codec
from audit.models import Event


def of(run: Run, workflow: Workflow[Any], point: Event, history: History) -> Table:
    beginning = forks.beginning_at(run, point)
    state, step = migrated(workflow, beginning.version, beginning.state.tree, beginning.step)
    case = some(step=None if step == "think" and moves.agent_of(run) else step, now=point.at, key=run.key)
    case |= some(requested_by=run.requested_by, labels=run.labels)
    if isinstance(workflow, Agent):
        case |= some(state=_agents_state(workflow, state), messages=list(_messages(run, point, state["window"])))
    else:
        case |= some(state=state, given=_given(run, beginning.entry))
    later = {Effect.objects.get(id=str(event.ref)).key for _, event in history if event.kind == "effect.intended"}
    # What a contract names is in the state already, under its own receipt.
    later |= {
        each["receipt"] for each in (state.get("contract") or {}).get("realized", ()) if isinstance(workflow, Agent)
    }
    earlier = [_earlier(each) for each in writes.read(run, {}) if each.key not in later]
    return case | some(ledger=[*earlier, *_notes(run, point)])


def migrated(workflow: Workflow[Any], version: int, tree: codec.Tree, step: str) -> tuple[Table, str]:
    if (route := workflow.route_from(version)) is None:
        raise Unsaved(f"A case runs on the newest {workflow.name!r}, which has no migration from version {version}.")
    try:
        return codec.unpack(route.tree(tree)), route.step(step)
    except InvalidInput as error:
        raise Unsaved(f"The run's state cannot be migrated: {error}") from None


def _agents_state(agent: Agent, state: Table) -> Table:
    """Without what the loop would have by itself. The window follows from the messages."""
    usual = {name: field.default for name, field in agent.state.model_fields.items() if name != "data"}
    usual |= {"listening": agent.conversation is not None, "window": state["window"], "data": None}
    return {name: value for name, value in state.items() if name not in usual or value != usual[name]}


def _messages(run: Run, point: Event, window: Table) -> Iterator[Table]:
    """Those that the model was still shown."""
    last = forks.messages_at(run, point.seq)
    stored = {ordinal: codec.decode(each) for ordinal, each in contexts.read(run, last=last).items()}
    first = window["first"]
    for summary in [each for each in stored.values() if each["role"] == "summary"][-1:]:
        first = max(first, summary["last"] + 1)
        yield {"role": "summary", "text": summary["text"]}
    for ordinal, message in stored.items():
        is_shown = (ordinal >= first or ordinal == window["heard"]) and ordinal != window["prompt"]
        if is_shown and message["role"] in transcript.SPOKEN:
            calls = [{"name": call["name"], "arguments": _as_written(call)} for call in message.get("calls", ())]
            outcome = None if message.get("outcome") == "done" else message.get("outcome")
            said = {"role": message["role"]} | ({"text": message["text"]} if message["text"] or not calls else {})
            yield said | some(calls=calls, outcome=outcome, automatic=message.get("automatic"))


def _as_written(call: Table) -> Table | str:
    """As a table, unless that would change a number."""
    arguments = call["arguments"]
    is_plain = isinstance(arguments, dict) and "$" not in values.write({"arguments": arguments})
    return dict(arguments) if is_plain else str(call["json"])


def _given(run: Run, entry: Mapping[str, Any]) -> Table:
    result, source = entry.get("result"), entry.get("action") or entry.get("workflow") or [entry.get("model")]
    if "children" in entry:
        parent, ordinal, _ = entry["children"]
        child = Run.objects.select_related("keyring").get(parent_id=parent, ordinal=ordinal)
        result, source = child.read_state().value, [child.workflow]
    given = some(result_of=source[0], signal=entry.get("signal")) | ({} if result is None else {"result": result})
    if error := entry.get("error"):
        given |= {"error": error["message"], "cause": error["cause"]}
    if decision := entry.get("decision"):
        told = {name: value for name, value in decision.items() if name not in ("obligation", "action")}
        given["decision"] = some(**told, name=decision["action"][0])
        given["decision"] |= {} if decision["arguments"] is None else {"arguments": decision["arguments"]}
    return given


def _earlier(write: Write) -> Table:
    decision = write.decision
    line = some(name=write.action, arguments=write.arguments, edited_from=decision and decision.edited_from)
    if decision and decision.status == "rejected":
        return line | {"rejected": decision.comment}
    line |= some(approved=decision is not None and decision.status == "approved")
    # Whatever has undone it came after the case begins.
    if write.status in (EffectStatus.DONE, EffectStatus.UNDONE):
        return line | ({} if write.result is None else {"result": write.result})
    return line | {"error": write.error}


def _notes(run: Run, point: Event) -> Iterator[Table]:
    """A run's notes are stored nowhere but in the calls that wrote them."""
    written = lineage.calls_made(run, memory.WRITE_NOTE)
    later = Event.objects.filter(trail=run.id, seq__gt=point.seq, kind="effect.done", about=memory.WRITE_NOTE).count()
    for note in map(codec.decode, written[: len(written) - later]):
        if note["tier"] == "run":
            result = {"tier": "run", "name": note["name"], "status": "written" if note["text"] else "deleted"}
            yield {"name": memory.WRITE_NOTE, "arguments": note, "result": result}
