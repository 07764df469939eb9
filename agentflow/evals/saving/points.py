"""The events of a run at which a case can begin."""

from collections.abc import Iterator

from agentflow.agents.agent import Agent
from agentflow.engine.models import Run
from agentflow.evals import moves
from agentflow.evals.cases import Table
from agentflow.evals.moves import History
from agentflow.evals.saving.errors import Unsaved
from audit.models import Event

CHANGED_BY_HAND = ("state.corrected", "run.migrated")
_ENDINGS = ("effect.done", "effect.failed", "effect.dropped")


def find(run: Run, seq: int) -> tuple[Event, History]:
    """The last place, by that event, at which a case can begin and from which the run made a move. Or the first."""
    points = list(_possible_points(run))
    for point in [
        *(each for each in reversed(points) if each.seq <= seq),
        *(each for each in points if each.seq > seq),
    ]:
        history = moves.history(run, point.seq)
        if first := next(moves.moves_in(history), None):
            # The move was made from the state as it was corrected.
            later = [each for each in points if point.seq < each.seq < first[0].seq and each.kind in CHANGED_BY_HAND]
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
        is_entry = event.kind in ("run.started", "step.entered", *CHANGED_BY_HAND)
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
