"""Writing a real run as a case: where it stood at an event, what it was told from then on, and what it did."""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model

from agentflow.agents import memory, transcript
from agentflow.agents.agent import Agent
from agentflow.agents.state import INPUT
from agentflow.engine import contexts, lineage
from agentflow.engine.calls import writes
from agentflow.engine.models import Effect, Run, Stand
from agentflow.engine.repairs import forks
from agentflow.engine.reviews import asking
from agentflow.engine.statuses import EffectStatus, Status
from agentflow.engine.worker import entries
from agentflow.evals import cases, checking, moves, values
from agentflow.evals.moves import History, Move
from agentflow.workflow.context import Write
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import InvalidInput
from approvals.models import Obligation
from audit import attachments, codec
from audit.models import Event

WARNING = "It holds the run's data, decrypted. Take out what is private before you share or commit it."
MAX_EVENTS = 20_000

Table = dict[str, Any]

_CHANGED_BY_HAND = ("state.corrected", "run.migrated")
_ENDINGS = ("effect.done", "effect.failed", "effect.dropped")
_NOT_REPLAYED = (*_CHANGED_BY_HAND, "run.retried", "run.cancelled", "context.dropped", "budget.reached")
_FOR_OPERATORS = ("doubt.opened", "undo_failed.opened", "repeat.opened")
_NEVER_TRIED = ("rejected", "returned", "expired", "withdrawn", "superseded", "cancelled")
_AT_REST = (Stand.APPROVAL, Stand.QUESTION, Stand.SIGNAL, Stand.CHILD)
_DECISIONS = {"approved": "approve", "rejected": "reject", "returned": "return"}
_UNSTEADY = object()


class Unsaved(Exception):
    """The message says why the run cannot be a case."""


def save(run: Run, seq: int) -> str:
    if not 1 <= seq <= run.seq:
        raise Unsaved(f"This run's events go from 1 to {run.seq}.")
    if (workflow := workflows.newest().get(run.workflow)) is None:
        raise Unsaved(f"The workflow {run.workflow!r} is not loaded.")
    if Event.objects.filter(trail__in=lineage.with_descendants([run.id]))[MAX_EVENTS:].exists():
        raise Unsaved(f"With its descendants, this run has over {MAX_EVENTS:,} events, which is the limit.")
    point, history = _point(run, seq)
    made = [move for _, move in moves.moves_in(history)]
    family = list(dict.fromkeys([run, *(each for each, _ in history)]))
    why_not = _why_not_replayed(family, history)
    case: Table = {"format": cases.FORMAT, "workflow": run.workflow, **_beginning(run, workflow, point, history)}
    expect: Table = {"next": _some(move=made[0].move, name=_name(made[0]), arguments=_arguments(made[0]))}
    if why_not is None:
        turns = sum(event.kind == "effect.intended" and moves.is_model_call(by, event.about) for by, event in history)
        case |= _some(max_turns=2 * turns if 2 * turns > cases.Case.model_fields["max_turns"].default else None)
        case |= _some(stubs=_stubs(history), replies=list(_replies(history)))
        expect |= _ending(run, made)
    case = _with_files(case, family)
    own = [str(each.id) for each in family]
    case["expect"] = _steady(expect, own, point.at, max(each.updated_at for each in family))
    for stub in case.get("stubs", ()):
        stub |= _some(arguments=_steady_table(stub.pop("arguments", {}), own, point.at, run.updated_at))
    notes = [f"Saved from run {run.id}, as of its event {point.seq}.", WARNING]
    notes += [f"It expects only the next move, because {why_not}."] if why_not else []
    if any(_is_under_rules(by, event) for by, event in history):
        notes.append("Rules were in force, and a case runs without them: it may be asked for less, or for more.")
    written = values.write(case)
    try:
        checking.check(cases.read(written))
    except values.Mistake as mistake:
        notes.append(f"Mend this first, since it does not fit the code as it is now. {str(mistake)!a}")
    return "".join(f"# {note}\n" for note in notes) + written


def _point(run: Run, seq: int) -> tuple[Event, History]:
    """The last place, by that event, at which a case can begin and from which the run made a move. Or the first."""
    points = list(_possible_points(run))
    for point in [
        *(each for each in reversed(points) if each.seq <= seq),
        *(each for each in points if each.seq > seq),
    ]:
        history = moves.history(run, point.seq)
        if first := next(moves.moves_in(history), None):
            # The move was made from the state as it was corrected.
            later = [each for each in points if point.seq < each.seq < first[0].seq and each.kind in _CHANGED_BY_HAND]
            return (later[-1], moves.history(run, later[-1].seq)) if later else (point, history)
    raise Unsaved("This run has made no move yet, so a case would have nothing to expect.")


def _possible_points(run: Run) -> Iterator[Event]:
    """An agent's are where its model is about to be asked. No call is open at one, and no fork's sign-off."""
    agent, open_calls, is_given = moves.agent_of(run), set(), True
    events = list(Event.objects.filter(trail=run.id, seq__lte=run.seq).order_by("seq"))
    began = next((each for each in events if each.kind == "fork.began"), None)
    for event in events[began.seq if began and began.read(run.cipher).data["sign_offs"] else 0 :]:
        if event.kind == "effect.intended":
            open_calls.add(event.ref)
        elif event.kind in _ENDINGS:
            open_calls.discard(event.ref)
        elif event.kind in ("run.started", "step.entered"):
            is_given = _can_be_given(event.read(run.cipher).data.get("entry", {}))
        is_entry = event.kind in ("run.started", "step.entered", *_CHANGED_BY_HAND)
        if is_entry and is_given and not open_calls and (agent is None or _is_thinking(agent, event.step)):
            yield event


def _can_be_given(entry: Table) -> bool:
    """The ends of many children, or of a rollback, are had by beginning at the step that started them."""
    if "children" not in entry:
        return True
    parent, ordinal, _ = entry["children"]
    return not entry["many"] and Run.objects.filter(parent_id=parent, ordinal=ordinal, rolls_back=None).exists()


def _is_thinking(agent: Agent, step: str) -> bool:
    return step == "think" if None in agent.desks else step != "begin" and "." not in step


def _why_not_replayed(family: list[Run], history: History) -> str | None:
    if any(event.kind in (*_NOT_REPLAYED, *_FOR_OPERATORS) for _, event in history):
        return "an operator, a budget or new code came in later"
    for run in family:
        is_waiting = run.status == Status.WAITING and run.stand in _AT_REST
        if not (is_waiting or run.status in (Status.COMPLETED, Status.FAILED)):
            return "the run had not come to rest"
    return None


def _beginning(run: Run, workflow: Workflow[Any], point: Event, history: History) -> Table:
    beginning = forks.beginning_at(run, point)
    state, step = _migrated(workflow, beginning.version, beginning.state.tree, beginning.step)
    case = _some(step=None if step == "think" and moves.agent_of(run) else step, now=point.at, key=run.key)
    case |= _some(requested_by=run.requested_by, labels=run.labels)
    if isinstance(workflow, Agent):
        case |= _some(state=_agents_state(workflow, state), messages=list(_messages(run, point, state["window"])))
    else:
        case |= _some(state=state, given=_given(run, beginning.entry))
    later = {Effect.objects.get(id=str(event.ref)).key for _, event in history if event.kind == "effect.intended"}
    # What a contract names is in the state already, under its own receipt.
    later |= {
        each["receipt"] for each in (state.get("contract") or {}).get("realized", ()) if isinstance(workflow, Agent)
    }
    earlier = [_earlier(each) for each in writes.read(run, {}) if each.key not in later]
    return case | _some(ledger=[*earlier, *_notes(run, point)])


def _notes(run: Run, point: Event) -> Iterator[Table]:
    """A run's notes are stored nowhere but in the calls that wrote them."""
    written = lineage.calls_made(run, memory.WRITE_NOTE)
    later = Event.objects.filter(trail=run.id, seq__gt=point.seq, kind="effect.done", about=memory.WRITE_NOTE).count()
    for note in map(codec.decode, written[: len(written) - later]):
        if note["tier"] == "run":
            result = {"tier": "run", "name": note["name"], "status": "written" if note["text"] else "deleted"}
            yield {"name": memory.WRITE_NOTE, "arguments": note, "result": result}


def _migrated(workflow: Workflow[Any], version: int, tree: codec.Tree, step: str) -> tuple[Table, str]:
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
            yield said | _some(calls=calls, outcome=outcome, automatic=message.get("automatic"))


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
    given = _some(result_of=source[0], signal=entry.get("signal")) | ({} if result is None else {"result": result})
    if error := entry.get("error"):
        given |= {"error": error["message"], "cause": error["cause"]}
    if decision := entry.get("decision"):
        told = {name: value for name, value in decision.items() if name not in ("obligation", "action")}
        given["decision"] = _some(**told, name=decision["action"][0])
        given["decision"] |= {} if decision["arguments"] is None else {"arguments": decision["arguments"]}
    return given


def _earlier(write: Write) -> Table:
    decision = write.decision
    line = _some(name=write.action, arguments=write.arguments, edited_from=decision and decision.edited_from)
    if decision and decision.status == "rejected":
        return line | {"rejected": decision.comment}
    line |= _some(approved=decision is not None and decision.status == "approved")
    # Whatever has undone it came after the case begins.
    if write.status in (EffectStatus.DONE, EffectStatus.UNDONE):
        return line | ({} if write.result is None else {"result": write.result})
    return line | {"error": write.error}


def _stubs(history: History) -> list[Table]:
    """Each names only the arguments that tell it from its action's others."""
    ended: list[tuple[str, Table, Table]] = []
    for run, event in history:
        if event.kind == "effect.intended" and not moves.is_model_call(run, event.about):
            effect = Effect.objects.select_related("run__keyring").get(id=str(event.ref))
            outcome, arguments = effect.outcome, codec.decode(effect.encoded_arguments)
            if "result" in outcome:
                ended.append(
                    (effect.action, arguments, {} if outcome["result"] is None else {"result": outcome["result"]})
                )
            elif outcome.get("cause", "cancelled") not in _NEVER_TRIED:
                ended.append((effect.action, arguments, {"error": outcome["message"], "cause": outcome["cause"]}))
    calls = Counter(name for name, _, _ in ended)
    uses = Counter((name, key, codec.encode(value)) for name, arguments, _ in ended for key, value in arguments.items())
    stubs = []
    for name, arguments, ending in ended:
        telling = {key: value for key, value in arguments.items() if uses[name, key, codec.encode(value)] < calls[name]}
        stubs.append(_some(name=name, arguments=telling) | ending)
    return stubs


def _replies(history: History) -> Iterator[Table]:
    has_passed_one = False
    for run, event in history:
        if event.kind in moves.OPENINGS:
            obligation = Obligation.objects.select_related("keyring").get(id=str(event.ref))
            has_passed_one = has_passed_one or obligation.is_pending
            if reply := _reply_to(obligation):
                yield reply | _some(title=has_passed_one and obligation.title)
        elif event.kind == "run.timed_out":
            yield {"timeout": True}
        elif event.kind == "step.entered" and "signal" in event.read(run.cipher).data.get("entry", {}):
            entry = entries.recall(run, event)
            yield {"signal": entry["signal"]} | ({} if entry["result"] is None else {"payload": entry["result"]})


def _reply_to(obligation: Obligation) -> Table | None:
    if obligation.status == "expired":
        return {"timeout": True}
    if obligation.status not in (*_DECISIONS, "answered"):
        return None
    decided, request = asking.summary(obligation), obligation.request
    # A rule or an outsider is not an account, and a sample reviewer takes its place.
    accounts = set(get_user_model().objects.filter(username__in=decided["by"]).values_list("username", flat=True))
    words = _some(by=[name for name in decided["by"] if name in accounts], comment=decided["comment"])
    if obligation.status == "answered":
        return {"answer": asking.answer_to(obligation), **words}
    old = decided["edited_from"]
    edit = old and {name: value for name, value in request["arguments"].items() if value != old[name]}
    return {"decision": _DECISIONS[obligation.status], **words, **_some(edit=edit, conditions=decided["conditions"])}


def _is_under_rules(run: Run, event: Event) -> bool:
    if event.kind != moves.OPENINGS[0]:
        return False
    request = Obligation.objects.select_related("keyring").get(id=str(event.ref)).request
    return bool(request.get("ruling", {}).get("version"))


def _ending(run: Run, made: list[Move]) -> Table:
    state, step = _migrated(workflows.newest()[run.workflow], run.version, run.read_state().tree, run.step)
    if moves.agent_of(run):
        state = _some(**{name: state[name] for name in (*INPUT, "output") if name != "prompt"})
    calls = [_some(name=move.name, arguments=move.arguments) for move in made if move.is_tool]
    return {"calls": calls, **_some(status=run.status, step=moves.authors_step(run, step), state=state)}


def _name(move: Move) -> str | None:
    return move.name.partition(" or ")[0] if move.name and move.move == "wait" else move.name


def _arguments(move: Move) -> Table:
    """Not a model's own words, which no other would repeat."""
    if move.move == "question":
        return _some(confirm=move.arguments.get("confirm"))
    return move.arguments if move.is_tool else {}


def _with_files(case: Table, family: list[Run]) -> Table:
    """Each file with its content, since a reference is of no use in another database."""
    contents = {key: each for run in family for key, each in attachments.read_all(run.keyring, case).items()}

    def filled(value: Any) -> Any:
        if next(attachments.files_in(value), None) is value and value is not None and value["id"] in contents:
            return {"name": value["name"], "base64": base64.b64encode(contents[value["id"]]).decode()}
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        return type(value)(map(filled, value)) if isinstance(value, list | tuple) else value

    stubs = [stub | {key: filled(stub[key]) for key in stub if key == "result"} for stub in case.get("stubs", ())]
    return dict(filled({key: value for key, value in case.items() if key != "stubs"})) | _some(stubs=stubs)


def _steady_table(table: Table, run_ids: list[str], first: datetime, last: datetime) -> Table:
    kept = _steady(table, run_ids, first, last)
    return {} if kept is _UNSTEADY else dict(kept)


def _steady(value: Any, run_ids: list[str], first: datetime, last: datetime) -> Any:
    """Without what no other run could have: these runs' ids, the times at which they ran, and the ids of files."""
    if isinstance(value, dict):
        is_file = next(attachments.files_in(value), None) is value
        items = {
            key: _steady(item, run_ids, first, last) for key, item in value.items() if not (is_file and key == "id")
        }
        kept = {key: item for key, item in items.items() if item is not _UNSTEADY}
        return kept if kept or not value else _UNSTEADY
    if isinstance(value, list | tuple):
        listed = [_steady(item, run_ids, first, last) for item in value]
        return _UNSTEADY if any(item is _UNSTEADY for item in listed) else type(value)(listed)
    if isinstance(value, datetime):
        return _UNSTEADY if value.tzinfo and first <= value <= last else value
    return _UNSTEADY if isinstance(value, str | UUID) and any(each in str(value) for each in run_ids) else value


def _some(**given: Any) -> Table:
    """Those that say anything."""
    return {name: value for name, value in given.items() if value}
