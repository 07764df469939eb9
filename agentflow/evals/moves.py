"""What a run did, in its author's terms. One reading of history serves to save a case and to judge one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentflow.agents import handoffs, own_tools
from agentflow.agents.agent import Agent
from agentflow.engine.models import Effect, Run
from agentflow.engine.statuses import Status
from agentflow.evals.cases import Kind
from agentflow.workflow.definition import workflows
from approvals.models import Obligation
from audit import states
from audit.models import Event

OPENINGS = ("obligation.opened", "question.opened")
_PLAIN: dict[str, Kind] = {"run.completed": "finish", "run.sleeping": "sleep"}
_NAMED: dict[str, Kind] = {"run.listening": "wait", "effect.released": "release"}


@dataclass(frozen=True)
class Move:
    move: Kind
    name: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    is_tool: bool = False
    writes: bool = False


History = list[tuple[Run, Event]]


def history(run: Run, after: int) -> History:
    """Each child's events follow its start, so that the order does not depend on which worker was quicker."""
    found: History = []
    for event in Event.objects.filter(trail=run.id, seq__gt=after, seq__lte=run.seq).order_by("seq"):
        found.append((run, event))
        if event.kind == "child.spawned":
            found += history(Run.objects.select_related("keyring").get(id=str(event.ref)), 0)
    return found


def moves_in(events: History) -> Iterator[tuple[Event, Move]]:
    has_moved: set[Run] = set()
    for run, event in events:
        if event.kind == "step.entered":
            step = authors_step(run, event.step)
            is_move = event.about != "begin" and step != authors_step(run, event.about)
            if is_move if agent_of(run) else run not in has_moved:
                yield event, Move("goto", step)
            has_moved.discard(run)
        elif move := _move(run, event):
            has_moved.add(run)
            yield event, move


def agent_of(run: Run) -> Agent | None:
    workflow = workflows.get(run.workflow, run.version) or workflows.newest().get(run.workflow)
    return workflow if isinstance(workflow, Agent) else None


def authors_step(run: Run, step: str) -> str | None:
    """None for an agent that declares no steps."""
    if (agent := agent_of(run)) is None:
        return step
    return None if None in agent.desks else agent.drawn_as(step)


def is_model_call(run: Run, action: str) -> bool:
    agent = agent_of(run)
    return agent is not None and action == agent.model_call.name


def is_for_a_budget(event: Event) -> bool:
    return Obligation.objects.filter(id=str(event.ref), budget_request__isnull=False).exists()


def state_at(run: Run, seq: int) -> dict[str, Any]:
    found = states.state_at(run, seq)
    assert found is not None
    return dict(found.value)


def _move(run: Run, event: Event) -> Move | None:
    kind = event.kind
    if kind == "effect.intended" and not is_model_call(run, event.about):
        effect, arguments = Effect.objects.get(id=str(event.ref)), event.read(run.cipher).data["arguments"]
        return Move("ask" if effect.approval_id else "call", event.about, arguments, True, not effect.read_only)
    if kind in OPENINGS and not (Effect.objects.filter(run=run, approval_id=event.ref) or is_for_a_budget(event)):
        return _of_agent(run, event) if agent_of(run) else Move("ask" if kind == OPENINGS[0] else "question")
    if kind == "child.spawned":
        return _of_agent(run, event) if agent_of(run) else Move("spawn", event.about, _input_of(event))
    if kind == "run.failed":
        # One that was retried is not how the step ended.
        is_retried = Event.objects.filter(trail=run.id, seq__gt=event.seq, kind="run.retried").exists()
        return Move("fail") if run.status in (Status.FAILED, Status.CANCELLED) and not is_retried else None
    if kind in _NAMED:
        return Move(_NAMED[kind], event.about)
    return Move(_PLAIN[kind]) if kind in _PLAIN else None


def _of_agent(run: Run, event: Event) -> Move:
    state = state_at(run, event.seq)
    calling = next(iter(state.get("calling", ())), None)
    if calling in (handoffs.TO_AGENT, handoffs.TO_PEOPLE):
        return Move("handoff", state["handed"]["to"], {"reason": state["handed"]["reason"]})
    if event.kind == "child.spawned":
        task = {name: value for name, value in _input_of(event).items() if name in ("prompt", "data") and value}
        return Move("call", event.about, task, is_tool=True)
    if calling == own_tools.FINISH:
        return Move("ask", calling, state["proposed"])
    return Move("question", None, {"question": state.get("question"), "confirm": state.get("confirming", {})})


def _input_of(spawned: Event) -> dict[str, Any]:
    return state_at(Run.objects.select_related("keyring").get(id=str(spawned.ref)), 1)
