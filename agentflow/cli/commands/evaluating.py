"""The command `agentflow eval`."""

import io
import json
import logging
import os
import signal
import sys
import traceback
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentflow.agents.agent import Agent
from agentflow.cli.terminal import counted
from agentflow.evals import cases, checking
from agentflow.evals.cases import Case
from agentflow.evals.values import Mistake
from agentflow.site import bootstrap
from agentflow.site.configuration import environment
from agentflow.site.errors import SetupError
from agentflow.testing import installation
from agentflow.workflow.definition import workflows
from audit.text import revealed

if TYPE_CHECKING:
    from agentflow.engine.costs.spending import Total
    from agentflow.testing.evals.playing import Outcome

_ABOUT_MODELS = ("AGENTFLOW_MODEL", "AGENTFLOW_PRICES")
_LONGEST_VALUE = 500

Results = list[tuple[Path, list["Outcome"]]]


def evaluate(options: Namespace) -> int:
    """Exits with 1 if a case failed, and with 2 if one could not be run."""
    if isinstance(report := sys.stdout, io.TextIOWrapper):
        # A model writes any character, and a report that has been paid for must not be lost to a terminal's encoding.
        report.reconfigure(errors="backslashreplace")
    # As Ctrl-C, which no step can catch, so that the servers are stopped and their data is deleted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Whatever the author's code prints must not get into the report.
        with redirect_stdout(sys.stderr):
            _load(options.workflows, options.model)
            found, results = _read(options.cases), Results()
            with _throwaway_installation():
                from agentflow.testing.evals import playing

                for path, case in found:
                    results.append((path, [playing.play(case) for _ in range(options.repeat)]))
                    if not options.json:
                        print(*map(revealed, _lines(*results[-1])), sep="\n", file=report, flush=True)
    except SetupError as error:
        print(*map(revealed, str(error).splitlines()), sep="\n", file=sys.stderr)
        return 2
    except Exception:
        # Python's own exit code would read as a case that failed.
        traceback.print_exc()
        return 2
    outcomes = [each for _, several in results for each in several]
    print(json.dumps(_as_json(results, outcomes)) if options.json else revealed(_summary(outcomes)))
    verdicts = {each.verdict for each in outcomes}
    return 2 if "error" in verdicts else 1 if "failed" in verdicts else 0


def _load(given: list[str], model: str | None) -> None:
    if given:
        os.environ |= environment.naming_workflows(given)
    elif not os.environ.get("AGENTFLOW_WORKFLOWS"):
        environment.adopt_running()
    if not environment.workflow_sources()[0]:
        raise SetupError("Name the code that the cases are about, with --workflows or AGENTFLOW_WORKFLOWS.")
    bootstrap.load_workflows()
    if model is not None:
        for workflow in workflows.entries.values():
            if isinstance(workflow, Agent):
                # Or another could answer in its place, and be counted as this one.
                workflow.model, workflow.fallbacks = model, ()


def _read(names: list[str]) -> list[tuple[Path, Case]]:
    """All of them, before any model is paid."""
    found, problems = [], []
    for named in map(Path, names):
        paths = (
            sorted(each for each in named.rglob("*") if each.suffix.lower() == ".toml") if named.is_dir() else [named]
        )
        problems += [] if paths else [f"{named}: It holds no .toml file."]
        for path in paths:
            try:
                checking.check(case := cases.load(path))
                found.append((path, case))
            except Mistake as mistake:
                problems.append(f"{path}: {mistake}")
    if problems:
        raise SetupError("\n".join(problems))
    return found


@contextmanager
def _throwaway_installation() -> Iterator[None]:
    kept = {name: os.environ[name] for name in _ABOUT_MODELS if name in os.environ}
    installation.forget_other_installations()
    with installation.temporary() as variables:
        os.environ |= variables | kept
        bootstrap.connect(migrate=True)
        # The report says what went wrong, with its case.
        logging.disable(logging.WARNING)
        yield


def _lines(path: Path, outcomes: list["Outcome"]) -> Iterator[str]:
    verdicts = Counter(each.verdict for each in outcomes)
    word = "ERROR" if verdicts["error"] else "FAIL" if verdicts["failed"] else "pass"
    yield f"{word:<6}{path}" + (f"  {verdicts['passed']} of {len(outcomes)}" if len(outcomes) > 1 else "")
    for trouble in dict.fromkeys(each.trouble for each in outcomes if each.trouble):
        yield f"      {trouble}"
    for failure, count in Counter(failure for each in outcomes for failure in each.failures).items():
        yield f"      {failure.place}" + (f" ({count} of {len(outcomes)})" if len(outcomes) > 1 else "")
        yield f"        expected  {_cut(failure.expected)}"
        yield f"        found     {_cut(failure.found)}"


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}… (--json has the rest)"


def _summary(outcomes: list["Outcome"]) -> str:
    verdicts, cost = Counter(each.verdict for each in outcomes), _total(outcomes)
    # Rounded down, so that 100% means all.
    words = [f"{verdicts['passed']} of {len(outcomes)} passed ({100 * verdicts['passed'] // len(outcomes)}%)."]
    words += [f"{verdicts['error']} could not be run."] if verdicts["error"] else []
    if not cost.calls:
        return " ".join([*words, "No model was called."])
    calls = f"{counted(cost.calls, 'call')} to {' and '.join(_models(outcomes)) or 'a model'}"
    return " ".join([*words, f"{calls}: {cost.input_tokens:,} tokens in, {cost.output_tokens:,} out. Cost: {cost}."])


def _as_json(results: Results, outcomes: list["Outcome"]) -> dict[str, Any]:
    def tally(several: list["Outcome"]) -> dict[str, Any]:
        verdicts, cost = Counter(each.verdict for each in several), _total(several)
        counts = {verdict: verdicts[verdict] for verdict in ("passed", "failed", "error")}
        spent = asdict(cost) | {"usd": None if cost.unknown_calls else f"{cost.usd:f}", "known_usd": f"{cost.usd:f}"}
        return {**counts, "pass_rate": verdicts["passed"] / len(several), "models": _models(several), "cost": spent}

    def run(outcome: "Outcome") -> dict[str, Any]:
        return {"verdict": outcome.verdict, "error": outcome.trouble, "failures": list(map(asdict, outcome.failures))}

    listed = [{"file": str(path), **tally(several), "runs": list(map(run, several))} for path, several in results]
    return {**tally(outcomes), "cases": listed}


def _models(outcomes: list["Outcome"]) -> list[str]:
    return sorted({model for each in outcomes for model in each.models})


def _total(outcomes: list["Outcome"]) -> "Total":
    from agentflow.engine.costs.spending import Total

    sums: dict[str, Any] = {
        part.name: sum(getattr(each.cost, part.name) for each in outcomes) for part in fields(Total)
    }
    return Total(**sums)
