"""Writing a real run as a case: where it stood at an event, what it was told from then on, and what it did."""

from agentflow.agents.state import INPUT
from agentflow.engine import lineage
from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import Status
from agentflow.evals import cases, checking, moves, values
from agentflow.evals.cases import Table
from agentflow.evals.moves import History, Move
from agentflow.evals.saving import beginnings, points, portable, sequels
from agentflow.evals.saving.errors import Unsaved
from agentflow.evals.values import some
from agentflow.workflow.definition import workflows
from approvals.models import Obligation
from audit.models import Event

__all__ = ["WARNING", "Unsaved", "save"]

WARNING = "It holds the run's data, decrypted. Take out what is private before you share or commit it."
MAX_EVENTS = 20_000


_NOT_REPLAYED = (*points.CHANGED_BY_HAND, "run.retried", "run.cancelled", "context.dropped", "budget.reached")
_FOR_OPERATORS = ("doubt.opened", "undo_failed.opened", "repeat.opened")
_AT_REST = (Stand.APPROVAL, Stand.QUESTION, Stand.SIGNAL, Stand.CHILD)


def save(run: Run, seq: int) -> str:
    if not 1 <= seq <= run.seq:
        raise Unsaved(f"This run's events go from 1 to {run.seq}.")
    if (workflow := workflows.newest().get(run.workflow)) is None:
        raise Unsaved(f"The workflow {run.workflow!r} is not loaded.")
    if Event.objects.filter(trail__in=lineage.with_descendants([run.id]))[MAX_EVENTS:].exists():
        raise Unsaved(f"With its descendants, this run has over {MAX_EVENTS:,} events, which is the limit.")
    point, history = points.find(run, seq)
    made = [move for _, move in moves.moves_in(history)]
    family = list(dict.fromkeys([run, *(each for each, _ in history)]))
    why_not = _why_not_replayed(family, history)
    case: Table = {"format": cases.FORMAT, "workflow": run.workflow, **beginnings.of(run, workflow, point, history)}
    expect: Table = {"next": some(move=made[0].move, name=_name(made[0]), arguments=_arguments(made[0]))}
    if why_not is None:
        turns = sum(event.kind == "effect.intended" and moves.is_model_call(by, event.about) for by, event in history)
        case |= some(max_turns=2 * turns if 2 * turns > cases.Case.model_fields["max_turns"].default else None)
        case |= some(stubs=sequels.stubs(history), replies=list(sequels.replies(history)))
        expect |= _ending(run, made)
    case = portable.with_files(case, family)
    own = [str(each.id) for each in family]
    case["expect"] = portable.steady(expect, own, point.at, max(each.updated_at for each in family))
    for stub in case.get("stubs", ()):
        stub |= some(arguments=portable.steady_table(stub.pop("arguments", {}), own, point.at, run.updated_at))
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


def _why_not_replayed(family: list[Run], history: History) -> str | None:
    if any(event.kind in (*_NOT_REPLAYED, *_FOR_OPERATORS) for _, event in history):
        return "an operator, a budget or new code came in later"
    for run in family:
        is_waiting = run.status == Status.WAITING and run.stand in _AT_REST
        if not (is_waiting or run.status in (Status.COMPLETED, Status.FAILED)):
            return "the run had not come to rest"
    return None


def _is_under_rules(run: Run, event: Event) -> bool:
    if event.kind != moves.OPENINGS[0]:
        return False
    request = Obligation.objects.select_related("keyring").get(id=str(event.ref)).request
    return bool(request.get("ruling", {}).get("version"))


def _ending(run: Run, made: list[Move]) -> Table:
    state, step = beginnings.migrated(workflows.newest()[run.workflow], run.version, run.read_state().tree, run.step)
    if moves.agent_of(run):
        state = some(**{name: state[name] for name in (*INPUT, "output") if name != "prompt"})
    calls = [some(name=move.name, arguments=move.arguments) for move in made if move.is_tool]
    return {"calls": calls, **some(status=run.status, step=moves.authors_step(run, step), state=state)}


def _name(move: Move) -> str | None:
    return move.name.partition(" or ")[0] if move.name and move.move == "wait" else move.name


def _arguments(move: Move) -> Table:
    """Not a model's own words, which no other would repeat."""
    if move.move == "question":
        return some(confirm=move.arguments.get("confirm"))
    return move.arguments if move.is_tool else {}
