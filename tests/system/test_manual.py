"""The commands on the pages for builders and integrators, as they are written, against one installation.

A block's `agentflow up` cannot be run alone, since the pages share that installation. It gets every such line's files,
and whatever the blocks export before them.
"""

import re
import subprocess
from pathlib import Path

import pytest

from tests.agents import provider
from tests.support.installation import Installation
from tests.support.waiting import until
from tests.test_docs import ROOT, python_in, shell_in

BUILDING = {page.stem: page for page in (ROOT / "docs/building").glob("*.md")}
BLOCKS = {name: "".join(blocks) for name, page in BUILDING.items() if (blocks := shell_in(page))}
UP = re.compile(r"(?s:.*)^agentflow up .*\n", re.MULTILINE)
UUID = r"[0-9a-f]{8}-[0-9a-f-]{27}"

pytestmark = pytest.mark.thorough


def run_shell(site, script):
    environment = site.environment | {"PATH": f"{Path(site.program).parent}:{site.environment['PATH']}"}
    options = {"cwd": site.folder, "env": environment, "stdin": subprocess.DEVNULL, "text": True, "timeout": 60}
    return subprocess.check_output(["sh", "-ec", script], **options)


def as_the_pages_start_it(site):
    """The arguments of every `up`, and the environment that they would have had."""
    noting = 'agentflow() { shift; words="$words $*"; }\n'
    starts = "".join(found[0] for block in BLOCKS.values() if (found := UP.match(block)))
    words, *variables = run_shell(site, noting + starts + 'printf "%s\\0" "$words"; env -0').split("\0")[:-1]
    return words.split(), dict(each.split("=", 1) for each in variables)


def test_the_commands_of_the_manual_work_as_written(tmp_path, monkeypatch):
    for page in BUILDING.values():
        if named := re.search(r"`(\w+\.py)`", page.read_text().partition("```")[0]):
            (tmp_path / named[1]).write_text(python_in(page)[0])
    (tmp_path / "bank.key").write_text("a sample key\n")
    unrun = dict(BLOCKS)

    def commands_of(name, replacing=("$^", "")):
        return run_shell(site, re.sub(*replacing, UP.sub("", unrun.pop(name))))

    with provider.serving(monkeypatch) as model, Installation(tmp_path) as site:
        words, site.environment = as_the_pages_start_it(site)
        site.launch("up", *words)
        model.answers += [provider.response("I am sorry."), provider.response("I will remember.")]

        assert "claim, version 2" in commands_of("deploying")
        shown = commands_of("workflows")
        assert "waiting at the step await_parcel" in shown
        until(lambda: "receipt for A-1" in site.run("runs", "show", "A-1").stdout, "the refund")
        run_id = re.search(UUID, shown)[0]
        commands_of("evals", replacing=(UUID, run_id))
        assert 'workflow = "return"' in (tmp_path / "late-parcel.toml").read_text()
        assert "I am sorry." in commands_of("agents")
        assert "I will remember." in commands_of("memory")
        assert "bank: stored" in commands_of("credentials")
        commands_of("webhooks")
        assert site.api_with("no token").post(f"{site.url}/webhooks/bookings").status_code == 401
        assert unrun == {}

        accounts = shell_in(ROOT / "docs/integrating/integrating.md")[0].replace("http://127.0.0.1:8000", site.url)
        asking = (
            "from agentflow.client import Client; print(Client().ask('T', 'a', reviewers='finance').is_undecidable)"
        )
        assert run_shell(site, f'{accounts}python -c "{asking}"').endswith("False\n")
