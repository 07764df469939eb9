"""Playing a scenario once for each boundary, and holding each round to the one with no crash."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import pytest

from agentflow.testing import comparing
from agentflow.testing.bench import Bench
from agentflow.testing.crashing import Boundaries
from agentflow.testing.reading import Standing
from audit import verification

__tracebackhide__ = True
_MOST_SHOWN = 10


@dataclass(frozen=True)
class Ending:
    """`tree` is all that a round is judged by."""

    tree: dict[str, Any]
    runs: list[str]

    def differences_from(self, clean: "Ending", fixed: Collection[str]) -> str:
        expected, found = (comparing.renumbered(each.tree, fixed, each.runs) for each in (clean, self))
        lines = sorted(comparing.differences(expected, found), key=lambda line: not line.startswith("world"))
        return "".join(f"\n  {line}" for line in lines[:_MOST_SHOWN])


def crash_everywhere(bench: Bench, scenario: Callable[[], object], ignore: Collection[str]) -> list[str]:
    def play(boundaries: Boundaries) -> Ending:
        with bench.round(boundaries):
            return _ending(bench, boundaries, scenario(), ignore)

    survey = Boundaries()
    clean, again = play(survey), play(Boundaries())
    # An id that two rounds share is the scenario's own, and must not change.
    fixed = comparing.ids_in(clean.tree) & comparing.ids_in(again.tree)
    if differences := again.differences_from(clean, fixed):
        raise AssertionError(
            f"The scenario ends differently the second time, with no crash:{differences}\n"
            "Make the fake world inside the scenario, and name in ignore= the fields that may differ."
        )
    for index, name in enumerate(survey.passed):
        boundaries, crash = Boundaries(fatal=index), f"A crash {name} (boundary {index + 1} of {len(survey.passed)})"
        try:
            ending = play(boundaries)
        except (Exception, pytest.fail.Exception) as error:
            raise AssertionError(f"{crash} made the scenario fail. {type(error).__name__}: {error}") from error
        if boundaries.crashed_at != name:
            raise AssertionError(f"{crash} was never reached: the scenario must do the same each time.")
        if differences := ending.differences_from(clean, fixed):
            raise AssertionError(f"{crash} changed the ending:{differences}")
    return survey.passed


def _ending(bench: Bench, boundaries: Boundaries, world: object, ignore: Collection[str]) -> Ending:
    if world is None:
        raise TypeError("The scenario must return what reached the world, such as a fake bank's list of payments.")
    runs = bench.run_ids()
    if not runs:
        raise TypeError("The scenario started no run, so there is nothing to crash.")
    verification.verify()
    tree = {"runs": [_run(Standing(each), boundaries) for each in runs], "world": world}
    return Ending(comparing.plain(tree, ignore), [str(each) for each in runs])


def _run(standing: Standing, boundaries: Boundaries) -> dict[str, Any]:
    run = standing.run
    effects = [
        {
            "action": effect.action,
            "arguments": effect.arguments,
            "status": effect.status,
            "result": effect.result,
            "cause": effect.error and effect.error.cause,
            "times_made": _times_made(boundaries, effect.key),
        }
        for effect in standing.effects()
    ]
    return {
        "id": run.id,
        "workflow": run.workflow,
        "status": run.status,
        "step": run.step,
        "note": standing.note,
        "cause": run.cause,
        "state": run.read_state().value,
        "effects": effects,
        "requests": [each.request["title"] for each in standing.pending()],
    }


def _times_made(boundaries: Boundaries, key: str) -> int:
    """Whether it did harm to repeat a call that claims to be repeatable is for the world to show."""
    if (attempts := boundaries.calls.get(key)) is None:
        return 0
    return min(len(attempts.results), 1) if attempts.repeatable else len(attempts.results)
