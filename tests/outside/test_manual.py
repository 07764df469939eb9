"""Each way in that the pages of `docs/integrating` show, as it is written."""

import ast
import asyncio
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentflow.engine.models import Run
from tests.outside.agents import shop
from tests.outside.test_gateway import calling
from tests.support.refunds import define_refund
from tests.support.waiting import in_background, until

DOCS = Path(__file__).parents[2] / "docs/integrating"


def block(marker):
    pages = "".join(page.read_text() for page in DOCS.glob("*.md"))
    [code] = [each for each in re.findall(r"```\w+\n(.*?)```", pages, re.DOTALL) if marker in each]
    return code


def run(code, **names):
    """Gives the names that the block has set."""
    outcome = eval(compile(code, "the manual", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)
    return names


@pytest.fixture(autouse=True)
def _commands_are_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def on_langgraph(folder):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    from tests.outside.agents.on_langgraph import Scripted

    return {"create_agent": create_agent, "checkpointer": InMemorySaver(), "model": Scripted(orders=["A-1"])}


def on_pydantic_ai(folder):
    from tests.outside.agents import on_pydantic_ai as framework

    return vars(framework) | {"model": framework.agent_for(folder, ["A-1"]).model}


def on_openai_agents(folder):
    from tests.outside.agents import on_openai_agents as framework

    return vars(framework) | {"model": framework.agent_for(folder, ["A-1"]).model}


@pytest.mark.parametrize(
    ("marker", "names"),
    [
        ("Client().gate", lambda folder: {}),
        ("client.langgraph", on_langgraph),
        ("client.pydantic_ai", on_pydantic_ai),
        ("client.openai_agents", on_openai_agents),
    ],
)
def test_five_lines_gate_a_refund(site, desk, tmp_path, marker, names):
    code, given = block(marker), names(tmp_path) | {"refund": shop.refund_into(tmp_path)}
    working = in_background(lambda: run(code, **given))
    desk.pending()
    assert shop.ledger(tmp_path) == []
    desk.decide()
    working.result(60)
    assert (len(shop.ledger(tmp_path)), desk.calls()) == (1, ["done"])
    assert len(list(filter(None, code.splitlines()))) <= 5


def test_the_client_starts_a_run_and_waits_for_its_end(site, desk, engine):
    define_refund()
    working = in_background(lambda: run(block("client.start")))
    started = engine.work(until(Run.objects.first, "the run"))
    desk.decide()
    engine.work(started)
    assert working.result(60)["run"].status == "completed"


def test_an_mcp_client_asks(site, desk):
    working = in_background(lambda: run(block("request_approval"), url=site.url, token=site.token))
    desk.decide()
    assert working.result(60)["answer"].structured_content["status"] == "approved"


def test_an_a2a_client_starts_a_run(site, desk, engine):
    define_refund()
    working = in_background(lambda: run(block("ROLE_USER"), url=site.url, token=site.token))
    started = engine.work(until(Run.objects.first, "the run"))
    desk.decide()
    assert engine.work(started).status == "completed"
    assert "COMPLETED" in str(working.result(60)["answer"][-1])


@pytest.mark.parametrize(("marker", "script", "words"), [("deploy.sh", "deploy.sh", "1.4"), ("jq", "refund.sh", "A-1")])
def test_a_shell_script_asks(site, desk, tmp_path, marker, script, words):
    if marker == "jq" and not (shutil.which("jq") and shutil.which("curl")):
        pytest.skip("The example uses curl and jq.")
    (tmp_path / script).write_text('#!/bin/sh\necho "$@" >> ran\n')
    (tmp_path / script).chmod(0o700)
    with subprocess.Popen(["sh", "-c", block(marker)], cwd=tmp_path) as shell:
        desk.decide()
    assert (shell.returncode, (tmp_path / "ran").read_text(), desk.calls()) == (0, f"{words}\n", ["done"])


@pytest.mark.thorough
def test_the_gateway_refuses_what_it_is_told_to(site, desk, tmp_path):
    with calling(shlex.split(block("agentflow gateway"))) as call:
        assert call("git_reset", repo_path=str(tmp_path)).is_error
    assert desk.kinds() == ["call.refused"]


@pytest.mark.thorough
def test_an_mcp_servers_tools_become_an_agents():
    assert run(block("McpServer("))["committer"].name == "committer"
