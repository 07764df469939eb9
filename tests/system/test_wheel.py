"""The built wheel, installed away from the checkout, does the whole job. AGENTFLOW_TEST_PROGRAM names another."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from tests.support.installation import Installation, approve, pending
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The wheel's, in an environment of its own that borrows our dependencies, but cannot see the checkout."""
    if installed := os.environ.get("AGENTFLOW_TEST_PROGRAM"):
        return installed
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    venv.create(folder / "venv")
    python, [wheel] = folder / "venv/bin/python", folder.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-index", "--no-deps", wheel], check=True)
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    found = subprocess.check_output([python, "-c", "import audit; print(audit.__file__)"], cwd=folder, text=True)
    assert found.startswith(str(packages))
    return str(python.with_name("agentflow"))


@pytest.mark.thorough
def test_the_demo_pays_an_invoice_from_the_wheel_and_adds_nothing_when_started_again(tmp_path, program):
    with Installation(tmp_path, program) as site:
        site.launch("demo")
        reviewer, bank = site.api("sample-reviewer"), site.bank()
        link = next(word for word in site.output.split() if "/demo/enter/" in word)
        with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False) as browser:
            assert "Pay EUR 12,480.00 to Sample Supplies" in browser.get(link).text
            assert browser.get("/static/agentflow/site.css").status_code == 200

        approve(reviewer, next(each for each in pending(reviewer) if "12,480.00" in each["title"]))
        until(lambda: "12,480.00" in bank.get("/").text, "the payment on the bank's page")

        auditor, password = site.api("sample-auditor"), site.password_of("sample-admin")
        runs = len(auditor.get("/runs").json()["items"])
        assert (site.stop(), site.process.returncode) == ([], 0)
        site.launch("demo")
        assert (len(auditor.get("/runs").json()["items"]), site.password_of("sample-admin")) == (runs, password)
        assert "Traceback" not in site.output


@pytest.mark.thorough
def test_an_authors_pytest_finds_the_fixture_by_itself(tmp_path, program):
    python = Path(program).with_name("python")
    project = tmp_path / "project"
    project.mkdir()
    (project / "test_refund.py").write_text(
        (ROOT / "docs/building/testing.md").read_text().split("```")[1].removeprefix("python")
    )
    command = [python, "-I", "-m", "pytest", "-q", "-k", "approved"]
    assert "1 passed" in subprocess.run(command, cwd=project, capture_output=True, text=True).stdout
