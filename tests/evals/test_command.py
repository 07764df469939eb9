"""The commands as their users meet them: each in a process of its own."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agentflow.examples.support import support
from agentflow.site.configuration.home import Home
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import workflows
from tests.agents import provider
from tests.evals.trying import failures

ROOT = Path(__file__).resolve().parents[2]
MANUAL = (ROOT / "docs/building/evals.md").read_text()
SUPPORT, CASES = "agentflow.examples.support", ROOT / "agentflow/examples/support/cases"


def agentflow(*words, folder=ROOT, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    command = [sys.executable, "-m", "agentflow", *map(str, words)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.thorough
def test_the_manuals_command_passes_without_pytest_and_leaves_the_installation_alone(tmp_path):
    command, *printed = re.search(r"```console\n\$ agentflow (.*?)…\n```", MANUAL, re.DOTALL)[1].splitlines()
    (tmp_path / "pytest.py").write_text("raise ImportError('pytest is not installed')")
    home = Home(tmp_path / "home")
    with socket.create_server(("127.0.0.1", 0)) as precious:
        address = f"127.0.0.1:{precious.getsockname()[1]}"
        servers = {"DATABASE_URL": f"postgresql://{address}/precious", "REDIS_URL": f"redis://{address}"}
        elsewhere = {"AGENTFLOW_HOME": str(home.path), "AGENTFLOW_SANDBOX_URL": f"http://{address}"}
        with home.publish(servers):
            ran = agentflow(*command.split(), PYTHONPATH=f"{tmp_path}:{ROOT}", **elsewhere, **servers)
        precious.setblocking(False)
        with pytest.raises(BlockingIOError):
            precious.accept()
    assert (ran.returncode, ran.stdout.startswith("\n".join(printed))) == (0, True), ran.stdout + ran.stderr
    assert ran.stdout.endswith("Cost: 7 calls of unknown cost.\n")
    assert (
        re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1] == (CASES / "asks-before-a-large-refund.toml").read_text()
    )


def test_every_mistake_is_named_before_anything_runs(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.toml").write_text('format = 1\nworkflow = "suport\\u001b"\nexpect.status = "completed"')
    ran = agentflow("eval", CASES, "a.toml", "empty", "gone.toml", "--workflows", SUPPORT, folder=tmp_path)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert ran.stderr.splitlines() == [
        "a.toml: workflow: There is no workflow 'suport\\x1b'. Did you mean 'support'?",
        "empty: It holds no .toml file.",
        "gone.toml: It cannot be read: No such file or directory.",
    ]


@pytest.mark.thorough
def test_another_model_is_compared_with_its_pass_rate_and_its_cost(monkeypatch):
    case, model = CASES / "looks-up-the-order-first.toml", "openai-chat:sample"
    right = provider.chat(tool="find_order", arguments={"order": "1003"})
    wrong = provider.chat(tool="refund_order", arguments={"order": "1003", "amount": 500})
    for _, body, _ in (right, wrong):
        body["model"] = "gpt-4o"
    with provider.serving(monkeypatch) as server:
        monkeypatch.delenv("AGENTFLOW_MODEL")
        server.answers += [right, wrong, right, right, provider.error(401, "invalid_api_key")]
        told = agentflow("eval", case, "--workflows", SUPPORT, "--model", model, "--repeat", 3)
        ran = agentflow("eval", case, "--workflows", SUPPORT, "--repeat", 2, "--json", AGENTFLOW_MODEL=model)

    assert told.returncode == 1
    assert told.stdout.splitlines() == [
        f"FAIL  {case}  2 of 3",
        "      next (1 of 3)",
        '        expected  call find_order { order = "1003" }',
        '        found     ask refund_order { order = "1003", amount = 500 }',
        "2 of 3 passed (66%). 3 calls to gpt-4o: 33 tokens in, 21 out. Cost: $0.000292.",
    ]
    report = json.loads(ran.stdout)
    assert (ran.returncode, report["pass_rate"], report["error"], report["cost"]["usd"]) == (2, 0.5, 1, "0.0000975")
    assert "refused the credentials" in report["cases"][0]["runs"][1]["error"]


@pytest.mark.thorough
def test_a_run_is_saved_by_its_id(engine, variables):
    workflows.add(support)
    for each in (support.model_call, *(tool.action for tool in support.desks[None].tools.values())):
        actions.add(each)
    run = engine.start(support, {"prompt": "Order 1001 arrived broken."})
    saved, late = (
        agentflow("save-case", run.id, "--at", seq, AGENTFLOW_WORKFLOWS=SUPPORT, **variables) for seq in (run.seq, 999)
    )
    last = engine.fresh(run).seq
    assert (late.returncode, late.stdout, late.stderr) == (1, "", f"This run's events go from 1 to {last}.\n")
    assert ("decrypted" in saved.stderr, 'move = "ask"' in saved.stdout, failures(saved.stdout)) == (True, True, [])
