import subprocess
import sys

import pytest

from agentflow.examples.sandbox import client
from tests.agents.provider import serving
from tests.examples.outside import Outside


@pytest.fixture
def sandbox(tmp_path, monkeypatch, pytestconfig):
    """The client of an empty sandbox, which is a real process."""
    monkeypatch.setenv("AGENTFLOW_SANDBOX_KEY", "a sample key")
    command = [sys.executable, "-m", "agentflow.examples.sandbox", "--port", "0", "--data", tmp_path]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.PIPE, text=True) as process:
        try:
            monkeypatch.setenv("AGENTFLOW_SANDBOX_URL", process.stderr.readline().split()[-1])
            yield client
        finally:
            process.kill()


@pytest.fixture
def outside(tmp_path, monkeypatch):
    with Outside(tmp_path, monkeypatch) as sandbox:
        yield sandbox


@pytest.fixture
def provider(monkeypatch):
    """A scripted server, which AGENTFLOW_MODEL names."""
    with serving(monkeypatch) as server:
        yield server
