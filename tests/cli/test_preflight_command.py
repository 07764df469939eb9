import json
import os
import subprocess
import sys

import pytest

from audit.models import Event
from tests.support.refunds import define_refund

SAME = "from tests.support.refunds import define_refund\nprint('noise')\nrefund = define_refund().workflow\n"
NEWER = """
from pydantic import BaseModel
from agentflow import Workflow, done
refund = Workflow("refund", version=2, state=type("State", (BaseModel,), {}), start="end")
refund.step(name="end")(lambda state, ctx: done())
"""


@pytest.fixture
def preflight(variables, tmp_path):
    (tmp_path / "same.py").write_text(SAME)
    (tmp_path / "newer.py").write_text(NEWER)

    def run(*words):
        environment = os.environ | variables | {"AGENTFLOW_WORKFLOWS": str(tmp_path / "same.py")}
        command = [sys.executable, "-m", "agentflow", "preflight", *words]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)

    return run


def test_preflight_names_the_code_and_the_runs_that_it_could_not_carry_on(engine, preflight, tmp_path):
    refund = define_refund().workflow
    waiting = [str(engine.start(refund).id) for _ in range(7)]
    engine.start(refund, {"amount": 1})
    events = Event.objects.count()

    fits = preflight("--json")
    report = json.loads(fits.stdout)
    assert (fits.returncode, report["checked"], report["obstacles"]) == (0, 7, [])
    assert report["code"]["named_by"] == "AGENTFLOW_WORKFLOWS"

    misfit = preflight("--workflows", str(tmp_path / "newer.py"))
    assert misfit.returncode == 1
    for words in ("newer.py:4", "7 runs of refund", "migrate_from(1)", min(waiting), "and 2 more", "7 of 7 live runs"):
        assert words in misfit.stdout
    assert Event.objects.count() == events
