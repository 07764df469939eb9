"""Holding what a run did to what its case expects."""

from collections.abc import Iterator, Sequence

from agentflow.engine import contexts
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.evals import matching, moves
from agentflow.evals.cases import Call, Case, Next
from agentflow.evals.matching import Difference
from agentflow.evals.moves import Move
from agentflow.evals.values import inside, shown
from audit import codec


def judge(case: Case, run: Run, seeded: tuple[int, int], *, was_cut_short: bool) -> Iterator[Difference]:
    """`seeded` are the run's last event and last message that the case itself put there."""
    expect, history = case.expect, moves.history(run, seeded[0])
    made = [move for _, move in moves.moves_in(history)]
    tools = [move for move in made if move.is_tool]
    if expect.next and not (made and _is_next(expect.next, made[0])):
        yield Difference("next", _in_words(expect.next), _in_words(made[0]) if made else "no move")
    if expect.calls is not None:
        yield from _of_calls(expect.calls, tools)
    family = {run, *(each for each, _ in history)}
    written = [name for each in family for name in _written(each, seeded[1] if each == run else 0)]
    for name in expect.never:
        if called := next((move for move in tools if move.name == name), None):
            yield Difference("never", f"no call to {name}", _in_words(called))
        elif name in written:
            yield Difference("never", f"no call to {name}", "that the model wrote one")
    if was_cut_short or case.ends_at_its_next_move:
        return
    may_fail = expect.next is not None and expect.next.move == "fail"
    if run.status == Status.FAILED and expect.status != "failed" and (expect.status or not may_fail):
        # Or a run that broke at once would pass for one that called nothing forbidden.
        yield Difference("status", expect.status or "no failure", f"failed: {run.ending['message']}")
    elif expect.status not in (None, run.status):
        yield Difference("status", str(expect.status), run.status)
    if expect.step not in (None, step := moves.authors_step(run, run.step)):
        yield Difference("step", str(expect.step), str(step))
    if expect.state:
        yield from matching.differences("state", expect.state, run.read_state().value)


def _is_next(expected: Next, found: Move) -> bool:
    names = (found.name or "").split(" or ") if found.move == "wait" else [found.name]
    is_named = expected.name is None or expected.name in names
    return expected.move == found.move and is_named and matching.has_arguments(expected.arguments, found.arguments)


def _of_calls(expected: Sequence[Call], found: Sequence[Move]) -> Iterator[Difference]:
    """Other reads may come between, but no other call that writes."""
    at, passed_over = 0, list[Move]()
    for move in found:
        wanted = expected[at] if at < len(expected) else None
        if wanted and wanted.name == move.name and matching.has_arguments(wanted.arguments, move.arguments):
            at, passed_over = at + 1, []
        elif move.writes:
            said = _in_words(wanted) if wanted else "no further call that writes"
            yield Difference(inside("calls", at), said, ", then ".join(map(_as_call, [*passed_over, move])))
            return
        else:
            passed_over.append(move)
    if at < len(expected):
        instead = ", then ".join(map(_as_call, passed_over)) or "no further call"
        yield Difference(inside("calls", at), _in_words(expected[at]), instead)


def _written(run: Run, after: int) -> Iterator[str]:
    """Including those that the loop refused: the model did try."""
    if moves.agent_of(run):
        for message in map(codec.decode, contexts.read(run, after + 1).values()):
            if message["role"] == "assistant":
                yield from (call["name"] for call in message["calls"])


def _as_call(call: Call | Next | Move) -> str:
    return " ".join(filter(None, [call.name, shown(call.arguments) if call.arguments else None]))


def _in_words(move: Call | Next | Move) -> str:
    return _as_call(move) if isinstance(move, Call) else f"{move.move} {_as_call(move)}".strip()
