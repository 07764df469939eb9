"""The tutorial's commands as they are written, in one shell, from a copy of the checkout."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentflow.cli.supervising import ports
from agentflow.site.configuration.environment import DEFAULT_PORT
from tests.browser.moving import follow
from tests.support.telling import MailServer
from tests.support.waiting import until
from tests.test_docs import ROOT, python_in

TUTORIAL = ROOT / "docs/tutorial.md"
PASSWORD = "a long sample password"


class Shell(subprocess.Popen):
    def __init__(self, folder):
        self.log, self.blocks = folder / "output.txt", re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
        left_out = shutil.ignore_patterns(".*", "__pycache__", "tests")
        checkout = shutil.copytree(ROOT, folder / "checkout", ignore=left_out)
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        variables |= {
            "AGENTFLOW_HOME": str(folder / "home"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        with self.log.open("a") as log:
            options = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "text": True, "start_new_session": True}
            super().__init__(["bash", "-e"], cwd=checkout, env=variables, **options)

    def go_on(self, until_it_says=""):
        """Gives what the next block printed."""
        before, mark = len(self.log.read_text()), f"Blocks left: {len(self.blocks)}."
        print(f"{{\n{self.blocks.pop(0)}}} </dev/null\necho {mark}", file=self.stdin, flush=True)

        def said():
            assert self.poll() is None, self.log.read_text()
            text = self.log.read_text()[before:]
            return mark in text and until_it_says in text and text

        return until(said, mark, 300)


@pytest.fixture
def shell(tmp_path):
    if ports.is_listening(DEFAULT_PORT):
        pytest.skip(f"The tutorial's port, {DEFAULT_PORT}, is taken.")
    with Shell(tmp_path) as shell:
        yield shell
        os.killpg(shell.pid, signal.SIGTERM)
    print(shell.log.read_text())


def sign_in(page, name, password):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    follow(page.get_by_role("button", name="Sign in"))


@pytest.mark.thorough
def test_the_tutorial_from_the_install_to_a_colleagues_approval(shell, browser, tmp_path):
    refunds = tmp_path / "helpdesk/refunds.log"

    def approve(page, order):
        follow(page.get_by_role("button", name="Approve and run"))
        until(lambda: refunds.exists() and f"{order} 120" in refunds.read_text(), "the refund")

    def approve_from_the_inbox(order):
        me.goto(f"{address}/inbox/")
        follow(me.get_by_role("link", name="helpdesk asks to run give_back"))
        approve(me, order)

    shell.go_on()
    shell.go_on()
    refunds.with_name("helpdesk.py").write_text(*python_in(TUTORIAL))
    address = re.search(r"ready at (\S+)", shell.go_on("Ctrl-C"))[1]
    password = re.search(r"\b\w{4}(-\w{4}){3}\b", shell.go_on())[0]
    with browser.new_context() as mine, browser.new_context() as theirs, MailServer() as mail:
        (me := mine.new_page()).goto(address)
        sign_in(me, "sample-me", password)
        approve_from_the_inbox(7)
        assert "7 120.00" in shell.go_on()

        shell.go_on()
        until(lambda: not ports.is_listening(DEFAULT_PORT), "the server to be dead")
        shell.go_on("Ctrl-C")
        approve_from_the_inbox(8)
        shell.go_on()

        for link in ("Admin", "Channels", "Set up mail"):
            follow(me.get_by_role("link", name=link, exact=True))
        for label, value in {"SMTP server": "127.0.0.1", "Port": mail.port, "Send from": "desk@example.com"}.items():
            me.get_by_label(label, exact=True).fill(str(value))
        me.get_by_label("Security").select_option("none")
        follow(me.get_by_role("button", name="Save"))
        shell.go_on()
        until(lambda: len(mail.mails) == 2, "two mails")
        invitation, request = sorted(mail.mails, key=lambda each: "give_back" in each["Subject"])
        (colleague := theirs.new_page()).goto(re.search(r"http://\S+", invitation.text)[0])
        for label in ("New password", "Once more"):
            colleague.get_by_label(label).fill(PASSWORD)
        follow(colleague.get_by_role("button", name="Set the password"))
        colleague.goto(re.search(r"http://\S+", request.text)[0])
        sign_in(colleague, "sample-colleague", PASSWORD)
        approve(colleague, 9)
        for page in (me, colleague):
            page.goto("about:blank")
    assert "7 120.00\n8 120.00\n9 120.00\nBlocks" in shell.go_on()
    assert shell.blocks == []
