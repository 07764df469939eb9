"""The command `agentflow graph`: a workflow's steps as Mermaid or as SVG. It needs no database."""

import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from html import escape
from pathlib import Path
from typing import Any

from agentflow.console import drawing
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError
from agentflow.workflow import loading
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import DefinitionError


def graph(options: Namespace) -> None:
    # Whatever the author's code prints must not get into the drawing.
    with redirect_stdout(sys.stderr):
        _load(options.workflows)
    if (workflow := workflows.newest().get(options.workflow)) is None:
        known = ", ".join(sorted(name for name in workflows.newest() if "/" not in name))
        raise SetupError(f"There is no workflow {options.workflow!r}. Name its file with --workflows. Loaded: {known}.")
    print(_as_svg(workflow) if options.svg else _as_mermaid(workflow))


def _load(given: list[str]) -> None:
    named = os.environ if given or os.environ.get("AGENTFLOW_WORKFLOWS") else Home.default().running() or {}
    sources = given or [each.strip() for each in named.get("AGENTFLOW_WORKFLOWS", "").split(",") if each.strip()]
    try:
        loading.load(
            sources or ["agentflow.examples"],
            Path("" if given else named.get("AGENTFLOW_WORKFLOWS_DIR", "")).absolute(),
        )
    except DefinitionError as error:
        raise SetupError(str(error)) from error


def _as_mermaid(workflow: Workflow[Any]) -> str:
    steps = workflow.outline()
    # A step may be called `end`, which Mermaid keeps for itself.
    ids = {name: f"s{number}" for number, name in enumerate(steps)}
    lines = ["flowchart TD", f"start(( )) --> {ids[workflow.first_step]}"]
    for name, onward in steps.items():
        label = "".join(each if each.isalnum() or each in " .-_" else f"#{ord(each)};" for each in name)
        lines.append(f'{ids[name]}["{label}"]' if onward else f'{ids[name]}(["{label}"])')
    lines += [f"{ids[name]} --> {ids[target]}" for name, onward in steps.items() for target in onward]
    return "\n    ".join(lines)


def _as_svg(workflow: Workflow[Any]) -> str:
    drawn = drawing.draw(workflow.outline(), workflow.first_step)
    size = f'width="{drawn.width:g}" height="{drawn.height:g}" viewBox="0 0 {drawn.width:g} {drawn.height:g}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="12" text-anchor="middle">',
        f"<title>The steps of {escape(workflow.name)}</title>",
        '<marker id="tip" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="7" markerHeight="7" orient="auto">',
        '<path d="M0 0 8 4 0 8z" fill="#667"/></marker>',
        '<rect width="100%" height="100%" fill="#fff"/>',
        *(f'<path d="{arrow.path}" fill="none" stroke="#667" marker-end="url(#tip)"/>' for arrow in drawn.arrows),
    ]
    for node in drawn.nodes:
        box, (x, y) = f'x="{node.x:g}" y="{node.y:g}" width="{node.width:g}" height="{node.height}"', node.centre
        lines.append(f'<rect {box} rx="7" fill="#f4f5f9" stroke="#667"/>')
        lines.append(f'<text x="{x:g}" y="{y + 4:g}">{escape(node.label)}</text>')
    return "\n  ".join(lines) + "\n</svg>"
