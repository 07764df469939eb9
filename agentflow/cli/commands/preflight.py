"""The command `agentflow preflight`: which live runs could new code not carry on? It changes nothing."""

import json
import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from agentflow.cli.terminal import counted
from agentflow.site import bootstrap
from agentflow.site.configuration import environment
from agentflow.site.errors import SetupError
from agentflow.workflow.definition import workflows
from audit.text import revealed

_SHOWN_IDS, _SHOWN_IDS_IN_JSON = 5, 1000
_ADVICE = {
    "no_migration": "Such a run stops, whole, until the code fits. Keep the old code loaded beside the new, "
    "or raise version= and add a migrate_from, or let these runs finish first.",
    "changed": "Such a call never runs: its run takes the failure path, or fails. Keep the old action loaded under "
    "its version=, or let these calls be made first.",
    "damaged": "No code can carry such a run on. Run `agentflow audit verify`.",
}


def preflight(options: Namespace) -> int:
    """Exits with 1 if there is any such run."""
    # Whatever the author's code prints must not get into the report.
    with redirect_stdout(sys.stderr):
        code = _load(options.workflows)
    if not options.json:
        print(revealed(_describe(code)), flush=True)
    with redirect_stdout(sys.stderr):
        checked, obstacles = _survey()
    blocked = sum(each["count"] for each in obstacles)
    if options.json:
        print(json.dumps({"code": code, "checked": checked, "blocked": blocked, "obstacles": obstacles}))
    else:
        _print(checked, blocked, obstacles)
    return 1 if blocked else 0


def _load(given: list[str]) -> dict[str, Any]:
    named_by = "--workflows" if given else "AGENTFLOW_WORKFLOWS"
    if given:
        os.environ |= environment.naming_workflows(given)
    elif os.environ.get("AGENTFLOW_WORKFLOWS"):
        # Or the folder of a running `up` would be adopted, and the old code found there.
        os.environ.setdefault("AGENTFLOW_WORKFLOWS_DIR", str(Path.cwd()))
    else:
        named_by = "the running `agentflow up`"
    bootstrap.connect()
    sources, _ = environment.workflow_sources()
    if not sources:
        raise SetupError("Name the code to check, with --workflows or AGENTFLOW_WORKFLOWS.")
    bootstrap.load_workflows()
    loaded = [{"name": each.name, "version": each.version, "place": each.place} for each in workflows.entries.values()]
    return {"named_by": named_by, "sources": sources, "workflows": loaded}


def _describe(code: dict[str, Any]) -> str:
    lines = [f"Checking the code named by {code['named_by']}, as it is on disk now:"]
    lines += [f"  {each['name']}, version {each['version']}, at {each['place']}" for each in code["workflows"]]
    return "\n".join(lines)


def _survey() -> tuple[int, list[dict[str, Any]]]:
    """How many runs were checked, and their obstacles, the commonest first."""
    # Imported late: models need Django, whose setting up adopts the running `up`'s variables.
    from agentflow.engine.versions.preflight import live_runs, survey
    from audit.database.outages import DATABASE_LOST

    checked, console = 0, Console(stderr=True)
    groups: dict[tuple[object, ...], dict[str, Any]] = {}
    try:
        shown: dict[str, Any] = {"console": console, "transient": True, "disable": not console.is_terminal}
        for run, obstacle in track(survey(live_runs()), "Checking live runs", live_runs().count(), **shown):
            checked += 1
            if obstacle is None:
                continue
            reason = {"workflow": run.workflow, "version": run.version, **vars(obstacle)}
            fresh = {**reason, "advice": _ADVICE[obstacle.cause], "count": 0, "runs": []}
            group = groups.setdefault(tuple(reason.values()), fresh)
            group["count"] += 1
            if group["count"] <= _SHOWN_IDS_IN_JSON:
                group["runs"].append(str(run.id))
    except DATABASE_LOST:
        raise SetupError(f"The database was lost after {checked:,} runs, so the check is not complete.") from None
    return checked, sorted(groups.values(), key=lambda group: -group["count"])


def _print(checked: int, blocked: int, obstacles: list[dict[str, Any]]) -> None:
    for each in obstacles:
        runs = counted(each["count"], "run")
        print(revealed(f"\n{runs} of {each['workflow']}, version {each['version']}: {each['message']}"))
        for run_id in each["runs"][:_SHOWN_IDS]:
            print(f"  {run_id}")
        if each["count"] > _SHOWN_IDS:
            print(f"  and {each['count'] - _SHOWN_IDS:,} more")
        print(f"  {each['advice']}")
    if blocked:
        print(f"\nThis code could not carry on {blocked:,} of {counted(checked, 'live run')}. Nothing was changed.")
    else:
        print(f"\nThis code can carry on every live run: {counted(checked, 'run')} checked.")
