"""A workflow's drawing, with how many runs stand at each of its steps now."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse

from agentflow.attention.line import workflow_name
from agentflow.console import drawing
from agentflow.console.trends import wording
from agentflow.console.trends.charts import Figure, Table
from agentflow.console.trends.sheet import MOST_ROWS, Sheet
from agentflow.engine.repairs import rollback
from agentflow.engine.statuses import UNFINISHED
from agentflow.engine.versions import catalog
from agentflow.figures import reading
from agentflow.workflow.definition import workflows


def now(sheet: Sheet) -> dict[str, Any] | None:
    """Of the chosen workflow, or else of the one with the most unfinished runs."""
    counts = reading.standing(sheet.scope.workflow)
    sizes: Counter[str] = Counter()
    for workflow, _, _, count in counts:
        sizes[workflow] += count
    ranked = sorted(sizes, key=lambda each: (-sizes[each], each))[:MOST_ROWS]
    if not (name := sheet.scope.workflow or next(iter(ranked), "")):
        return None
    code = catalog.find(name, rollback.workflow.version) if name.endswith(rollback.SUFFIX) else None
    code = code or workflows.newest().get(name)

    # An agent's step is drawn as one with its parts.
    by_status: defaultdict[str, Counter[str]] = defaultdict(Counter)
    parts: defaultdict[str, set[str]] = defaultdict(set)
    for workflow, step, status, count in counts:
        if workflow == name:
            drawn = code.drawn_as(step) if code else step
            by_status[drawn][status] += count
            parts[drawn].add(step)

    def listed(count: int, steps: Sequence[str], **further: str) -> Figure:
        query = urlencode({"workflow": name, "step": steps, **further}, doseq=True)
        return Figure(wording.count(count), f"{reverse('runs')}?{query}" if count else "")

    totals = {step: listed(each.total(), sorted(parts[step]), unfinished="on") for step, each in by_status.items()}
    outline = code.outline() if code else {}
    rows = []
    for step in [*(each for each in outline if each in totals), *sorted(totals.keys() - outline.keys())]:
        cells = [listed(by_status[step][status], sorted(parts[step]), status=status) for status in UNFINISHED]
        rows.append((Figure(step), [totals[step], *cells]))
    notes = {step: each.text for step, each in totals.items()}
    picture = code and drawing.draw(outline, code.first_step, notes=notes)
    return {
        "workflow": name,
        "total": listed(sizes[name], [], unfinished="on"),
        "drawing": picture,
        "nodes": [(node, totals.get(node.name)) for node in picture.nodes] if picture else [],
        "table": Table("standing", ["Step", "In all", *map(str.capitalize, UNFINISHED)], rows),
        "others": [(workflow_name(each), sheet.narrowed_to(each), sizes[each]) for each in ranked[1:]],
    }
