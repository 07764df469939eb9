"""The plugin as an author meets it: in a pytest process and a folder of their own."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agentflow.site.configuration.home import Home

ROOT = Path(__file__).resolve().parents[2]
MANUAL = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/building/testing.md").read_text(), re.DOTALL))


def run_pytest(folder, code, *options, **variables):
    (folder / "test_authors.py").write_text(code)
    command = [sys.executable, "-m", "pytest", "-p", "agentflow.testing.plugin", "-q", "-W", "error", *options]
    # These came with our own tools, and an author would not have them.
    command += ["-p", "no:schemathesis", "-p", "no:langsmith_plugin"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300).stdout


def test_a_suite_that_never_names_the_fixture_loads_nothing(tmp_path):
    code = """
import sys
from agentflow.testing import Effect, Harness, Refused, Request, Run

def test_nothing_heavy_is_loaded():
    assert not {"django", "celery", "pydantic", "psycopg"} & sys.modules.keys()
"""
    assert "1 passed" in run_pytest(tmp_path, code, "-p", "no:django")


@pytest.mark.parametrize(
    ("options", "passed"),
    [
        (["-p", "no:django", "-p", "no:xdist"], 5),
        pytest.param(["-n", "1", "-k", "not crash"], 4, marks=pytest.mark.thorough),
    ],
    ids=["alone", "with pytest-django and xdist"],
)
@pytest.mark.thorough
def test_the_manual_passes_and_leaves_the_authors_installation_alone(tmp_path, options, passed):
    afterwards = """

def test_the_environment_is_as_it_was():
    import os
    assert os.environ["DATABASE_URL"].endswith("/precious")
    assert "DJANGO_SETTINGS_MODULE" not in os.environ

def test_that_forgets_its_stand_in(agentflow):
    run = agentflow.start(refund, {"order": "A-1"})
    run.approve()
    assert run.status == "completed"
"""
    home = Home(tmp_path / "home")
    with socket.create_server(("127.0.0.1", 0)) as precious:
        address = f"127.0.0.1:{precious.getsockname()[1]}"
        servers = {"DATABASE_URL": f"postgresql://{address}/precious", "REDIS_URL": f"redis://{address}"}
        with home.publish(servers):
            output = run_pytest(tmp_path, MANUAL + afterwards, *options, AGENTFLOW_HOME=str(home.path), **servers)
        precious.setblocking(False)
        with pytest.raises(BlockingIOError):
            precious.accept()
    assert f"1 failed, {passed} passed" in output, output
    assert "doubt about pay_back: NotImplementedError: Call your bank here." in output
    assert list(home.path.iterdir()) == []


@pytest.mark.thorough
def test_a_process_with_another_projects_settings_is_refused_and_its_database_is_safe(tmp_path):
    (tmp_path / "shop_settings.py").write_text("SECRET_KEY = 'sample'")
    code = """
import pytest
from agentflow.site.errors import SetupError
from agentflow.testing.installation import require_temporary

def test_the_fixture(agentflow): ...

def test_nothing_can_be_emptied():
    with pytest.raises(SetupError, match="would damage a real database"):
        require_temporary()
"""
    output = run_pytest(tmp_path, code, "--ds", "shop_settings")
    assert "Django is already set up in this process, with shop_settings" in output
    assert "1 passed, 1 error" in output
