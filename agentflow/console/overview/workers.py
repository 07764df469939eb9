"""The workers and the schedulers, as of their last heartbeats."""

from dataclasses import dataclass
from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agentflow.attention import machinery
from agentflow.attention.line import OPERATE
from agentflow.engine import presence
from agentflow.engine.models import Process
from agentflow.engine.repairs import rollback
from audit import clock
from audit.access import account_of


@dataclass(frozen=True)
class Row:
    process: Process
    silence: timedelta

    @property
    def is_live(self) -> bool:
        return self.silence < presence.SILENT_AFTER

    @property
    def share(self) -> float:
        return round(100 * min(self.process.busy / (self.process.threads or 1), 1), 1)

    @property
    def loaded(self) -> list[str]:
        """Without the rollbacks, since each comes with its workflow."""
        known = self.process.workflow_versions
        return [f"{name} v{version}" for name, version in known if not name.endswith(rollback.SUFFIX)]


@require_safe
def workers(request: HttpRequest) -> HttpResponse:
    account_of(request, OPERATE)
    known, now = list(Process.objects.order_by("name", "started_at")), clock.now()
    rows = sorted((Row(each, now - each.seen_at) for each in known), key=lambda row: not row.is_live)
    live = [row.process for row in rows if row.is_live]
    context = {
        "missing": list(machinery.processes(known, now)),
        "workers": [row for row in rows if row.process.role == presence.WORKER],
        "schedulers": [row for row in rows if row.process.role == presence.SCHEDULER],
        "has_mixed_code": len({(each.version, each.release) for each in live}) > 1,
        "has_split_witness": len({each.witness for each in live} - {""}) > 1,
        "silent_after": presence.SILENT_AFTER,
    }
    return render(request, "console/workers.html", context)
