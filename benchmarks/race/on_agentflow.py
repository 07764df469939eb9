"""agentflow, from a script beside a running `agentflow up`. Every run passes through Redis to a Celery worker."""

import os
import time

import httpx
from django.db import connection

from agentflow.site import bootstrap

bootstrap.connect()

from agentflow.accounts import people, tokens  # noqa: E402
from agentflow.engine.models import Run  # noqa: E402
from approvals import deciding  # noqa: E402
from approvals.models import Obligation  # noqa: E402
from audit.seals import sealing  # noqa: E402
from benchmarks.race import work, workflows  # noqa: E402
from benchmarks.stopwatch import stopwatch  # noqa: E402

_LOOK_SECONDS = 0.02
_BUSY = "SELECT EXISTS (SELECT FROM engine_run WHERE status IN ('ready', 'running'))"


def come_to_rest():
    with connection.cursor() as cursor:
        while cursor.execute(_BUSY).fetchone()[0]:
            time.sleep(_LOOK_SECONDS)


def final_states(started):
    come_to_rest()
    found = {str(each.id): each for each in Run.objects.filter(id__in=[each.id for each in started]).select_related()}
    assert {each.status for each in found.values()} == {"completed"}
    return [found[each.id].read_state().value for each in started]


class OnAgentflow:
    def __init__(self):
        self._reviewer = people.add("sample-reviewer", ["reviewer"], ["stopwatch"])
        headers = {"Authorization": f"Bearer {tokens.issue(self._reviewer)}"}
        self._api = httpx.Client(base_url=f"{os.environ['AGENTFLOW_URL']}/api/v1", headers=headers, trust_env=False)

    def count_to(self, size):
        return final_states([workflows.count.start({"size": size})])[0]["total"]

    def run_at_once(self, ledger, size):
        started = [workflows.order.start({"ledger": ledger, "number": each, "total": each}) for each in range(size)]
        come_to_rest()
        return lambda: [each["total"] for each in final_states(started)]

    def wait(self):
        """As with the peers, the decision is a call in Python. It is the one function that every route uses."""
        return self._wait(lambda asked: deciding.decide(asked.id, self._reviewer, "approve", asked.digest))

    def wait_for_http(self):
        def decide(asked):
            decision = {"decision": "approve", "digest": asked.digest}
            self._api.post(f"/obligations/{asked.id}/decisions", json=decision).raise_for_status()

        return self._wait(decide)

    def _wait(self, decide):
        started = stopwatch.start({"with_call": False})
        come_to_rest()
        asked = Obligation.objects.get(owner_id=started.id)
        return lambda: decide(asked), lambda: final_states([started])[0]["resumed_at"]

    def collect(self, size):
        [state] = final_states([workflows.collect.start({"size": size})])
        # So that the seals are counted too.
        sealing.seal()
        return state["pieces"]

    def ask_models(self, size):
        assert [each["total"] for each in final_states([workflows.thought.start() for _ in range(size)])] == [1] * size


if __name__ == "__main__":
    work.main(OnAgentflow())
