import json
import subprocess
from pathlib import Path

import pytest

from agentflow import examples
from agentflow.workflow import loading
from agentflow.workflow.definition import workflows
from agentflow.workflow.files import field_for_a_file
from tests.support.installation import AGENTFLOW
from tests.test_docs import ROOT, shell_in

FOLDER = Path(examples.__file__).parent


@pytest.mark.thorough
def test_each_example_has_cases_and_passes_them():
    with_cases = {case.parent.parent.name for case in FOLDER.glob("*/cases/*.toml")}
    assert with_cases == {each.parent.name for each in FOLDER.glob("*/__init__.py")} - {"sandbox"}
    [in_the_manual] = shell_in(ROOT / "docs/examples/examples.md")
    command = [AGENTFLOW, *in_the_manual.split()[1:], "--json"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert json.loads(ran.stdout)["passed"] == len(list(FOLDER.rglob("*.toml")))


@pytest.mark.parametrize("name", ["pay-invoice", "loan-review", "literature-review", "contract-review"])
def test_each_that_reads_a_file_can_be_started_from_one(name):
    loading.load(["agentflow.examples"], FOLDER)
    assert field_for_a_file(workflows.newest()[name].state) == "file"
