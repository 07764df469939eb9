"""`agentflow init`, `graph` and `up --reload`."""

import re
import subprocess
import sys

import pytest
from lxml import etree

from agentflow.cli.supervising.reloading import Watch
from tests.support.installation import Installation
from tests.support.waiting import until


@pytest.fixture
def project(tmp_path):
    site = Installation(tmp_path)
    assert site.run("init", ".").returncode == 0
    return site


def test_init_writes_over_nothing(project):
    (project.folder / "refunds.py").unlink()
    (project.folder / "README.md").write_text("Mine")
    again = project.run("init", ".")
    assert (again.returncode, "README.md already" in again.stderr) == (1, True)
    assert ((project.folder / "README.md").read_text(), (project.folder / "refunds.py").exists()) == ("Mine", False)
    assert "cannot be written to" in project.run("init", "README.md/inside").stderr


def test_a_workflow_is_drawn_without_a_database(project):
    with (project.folder / "refunds.py").open("a") as code:
        code.write("print('Noise')\n")
    mermaid = project.run("graph", "refund", "--workflows", "refunds.py").stdout.split("\n    ")
    assert mermaid == [
        *("flowchart TD", "start(( )) --> s0", 's0["review"]', 's1(["refunded"])', 's2(["declined"])'),
        *("s0 --> s1", "s0 --> s2\n"),
    ]
    svg = etree.fromstring(project.run("graph", "refund", "--svg", "--workflows", "refunds.py").stdout)
    assert sorted(each.text for each in svg.iter("{*}text")) == ["declined", "refunded", "review"]


def test_with_no_code_named_the_examples_are_drawn(project):
    assert '["authorise"]' in project.run("graph", "incident").stdout
    assert "Name its file with --workflows" in project.run("graph", "refund").stderr


def test_an_edit_is_noticed_once_it_has_settled_and_only_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (listing := tmp_path / "listing").write_text(str(elsewhere))
    watch = Watch(listing)
    (tmp_path / ".#editor.py").touch()
    assert [watch.has_changed() for _ in range(2)] == [False, False]
    for file in (tmp_path / "a.py", elsewhere / "b.py"):
        file.touch()
        assert [watch.has_changed() for _ in range(3)] == [False, True, False]


@pytest.mark.thorough
def test_the_new_projects_tests_pass(project):
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd=project.folder, capture_output=True, text=True)
    assert "3 passed" in ran.stdout, ran.stdout


@pytest.mark.thorough
def test_its_readme_works_and_edits_are_picked_up_and_a_mistake_stops_nothing(project):
    code, readme = project.folder / "refunds.py", (project.folder / "README.md").read_text()
    up, *commands = re.findall(r"^agentflow .*", readme, re.MULTILINE)
    with project.launch(*up.split()[1:]) as site:
        for command in commands:
            subprocess.run(
                site.program + command.removeprefix("agentflow"), shell=True, env=site.environment, check=True
            )

        starter = site.api("sample-starter", "--role", "agent")

        def status_of(order):
            run = starter.post("/runs", json={"workflow": "refund", "input": {"order": order, "amount": 120}}).json()
            return starter.get(f"/runs/{run['id']}", params={"wait": 50}).json()["status"]

        sound = code.read_text()
        code.write_text(sound.replace('["refunded", "declined"]', '["refunded", "declind"]'))
        until(lambda: "goes on running" in site.output, "the mistake")
        assert (f"{code}:" in site.output, status_of("B")) == (True, "waiting")
        code.write_text(sound.replace("< 50", "< 500"))
        until(lambda: "Loaded the edited code" in site.output, "the edit", 120)
        assert (status_of("C"), "restarting" in site.output) == ("completed", False)
