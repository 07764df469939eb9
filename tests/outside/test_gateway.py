"""The gateway between the official client and real servers."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import httpx
import httpx2
import pytest
from anyio.from_thread import start_blocking_portal

from agentflow.cli.supervising import ports
from agentflow.client import Client
from approvals.models import Obligation
from tests.outside.commands import GATEWAY, SAMPLE
from tests.support.installation import free_port
from tests.support.policy import NEVER, TO_LEGAL, enact
from tests.support.waiting import until


class Caller:
    """The official client, for a test that is not asynchronous."""

    def __init__(self, portal, client):
        self._portal, self.client = portal, client

    def do(self, method, *arguments):
        return self._portal.call(getattr(self.client, method), *arguments)

    def begin(self, tool, **arguments) -> Future:
        return self._portal.start_task_soon(self.client.call_tool, tool, arguments)

    def __call__(self, tool, **arguments):
        return self.begin(tool, **arguments).result(60)

    def text(self, tool, **arguments):
        return self(tool, **arguments).content[0].text

    def result_of(self, pending):
        def settled():
            result = self("agentflow_result", handle=pending.structured_content["handle"])
            return (result.structured_content or {}).get("status") != "pending" and result

        return until(settled, "the result")


@contextmanager
def calling(server, mode="auto"):
    import mcp

    if isinstance(server, list):
        server = mcp.StdioServerParameters(command=server[0], args=list(map(str, server[1:])), env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(mcp.Client(server, mode=mode)) as client:
        yield Caller(portal, client)


@pytest.fixture
def calls(tmp_path):
    (file := tmp_path / "calls").touch()
    return file


def sample(calls, *options):
    rules = ["--name", "files", "--pass", "read,pid", "--refuse", "wi*", "--hold", "1s"]
    return [*GATEWAY, *rules, *options, "--", *SAMPLE, calls]


@pytest.mark.skipif(not shutil.which("git"), reason="It needs git.")
def test_before_the_real_git_server_reads_pass_and_a_commit_waits_and_happens_once(site, desk, tmp_path):
    def git(*words):
        return subprocess.check_output(["git", "-C", tmp_path, *words], text=True)

    git("init", "-q")
    git("-c", "user.name=Sample", "-c", "user.email=a@example.com", "commit", "-qm", "First", "--allow-empty")
    (tmp_path / "a.txt").touch()
    git("add", "a.txt")
    server = [sys.executable, "-m", "mcp_server_git", "--repository", tmp_path]
    gateway = [*GATEWAY, "--name", "git", "--pass", "git_status,git_log", "--hold", "1s", "--", *server]
    commit = {"repo_path": str(tmp_path), "message": "Add a"}
    with calling(gateway) as call:
        assert "a.txt" in call.text("git_status", repo_path=str(tmp_path))
        first, again = call("git_commit", **commit), call("git_commit", **commit)
        assert (first.is_error, first.structured_content) == (True, again.structured_content)
    [asked] = desk.pending()
    assert (asked.action, asked.request["arguments"], git("rev-list", "--count", "HEAD")) == (
        "git.git_commit",
        commit,
        "1\n",
    )
    desk.decide()
    with calling(gateway, "legacy") as call:
        results = [call.result_of(first).content[0].text for _ in range(2)]
    assert results[0] == results[1] and git("rev-parse", "HEAD").strip() in results[0]
    assert (git("rev-list", "--count", "HEAD"), desk.kinds()) == ("2\n", ["call.passed", "call.redeemed", "call.done"])


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("npm"), reason="The filesystem server comes from npm.")
def test_before_the_real_filesystem_server_reads_pass_and_a_write_waits(site, desk, tmp_path):
    install = ["npm", "install", "--prefix", tmp_path, "--no-audit", "@modelcontextprotocol/server-filesystem"]
    subprocess.run(install, check=True, timeout=240)
    (folder := tmp_path / "files").mkdir()
    (file := folder / "a.txt").write_text("old")
    server = [tmp_path / "node_modules/.bin/mcp-server-filesystem", folder]
    with calling([*GATEWAY, "--name", "fs", "--pass", "read_*", "--hold", "1s", "--", *server]) as call:
        assert call.text("read_text_file", path=str(file)) == "old"
        pending = call("edit_file", path=str(file), edits=[{"oldText": "old", "newText": "old and new"}])
        assert file.read_text() == "old"
        desk.decide()
        assert not any(call.result_of(pending).is_error for _ in range(2))
    assert (file.read_text(), desk.calls()) == ("old and new", ["done"])


def test_each_tool_passes_waits_or_is_refused_and_every_call_is_in_the_history(site, desk, calls):
    with calling(sample(calls, "--editable")) as call:
        assert [each.name for each in call.do("list_tools").tools] == ["read", "write", "pid", "agentflow_result"]
        assert call.text("read", name="AGENTFLOW_TOKEN") == "unset"
        assert call("wipe").structured_content == {"status": "refused"}
        assert call.do("read_resource", "sample://greeting").contents[0].text == "Hello"
        assert call.do("get_prompt", "welcome", {"name": "you"}).messages[0].content.text == "Welcome, you"
        assert desk.kinds() == ["call.passed", "call.refused", "call.passed", "call.passed"]

        # The server claims that it only reads.
        waiting = call("write", text="a", times=1)
        desk.decide(arguments={"times": 2})
        until(lambda: desk.calls() == ["done"], "the call, with no caller waiting")
        result = call("write", text="a", times=1)
        assert (result.structured_content, "edited" in result.content[1].text) == ({"result": "Wrote a"}, True)
        assert call.result_of(waiting).structured_content == result.structured_content

        for tool, text, choice, told in [
            ("write", "b", "reject", "sample-reviewer rejected it. No."),
            ("write", "refuse", "approve", "The disk is full."),
            ("unheard of", "c", "approve", "Unknown tool"),
        ]:
            waiting = call(tool, text=text)
            desk.decide(choice, comment="No.")
            assert (result := call.result_of(waiting)).is_error and told in result.content[0].text

        enact(NEVER | {"actions": "files.pid"}, TO_LEGAL | {"actions": "files.read"})
        assert [call(each).structured_content["status"] for each in ("pid", "read")] == ["refused", "pending"]
    assert (calls.read_text(), desk.calls()[:4], desk.fault()) == (
        "a 2\n",
        ["done", "intended", "failed", "failed"],
        None,
    )


@pytest.mark.thorough
def test_a_server_that_dies_or_hangs_in_a_call_leaves_a_doubt_and_one_that_died_before_does_not(site, desk, calls):
    with calling(sample(calls, "--call-timeout", "3s")) as call:
        for text in ("die", "hang"):
            waiting = call("write", text=text)
            desk.decide()
            assert call.result_of(waiting).structured_content == {"status": "in_doubt"}
            assert "may have happened" in call.text("write", text=text)
        waiting = call("write", text="fine")
        os.kill(int(call.text("pid")), signal.SIGKILL)
        desk.decide()
        assert not call.result_of(waiting).is_error
    assert (calls.read_text(), desk.calls()) == ("die 1\nhang 1\nfine 1\n", ["in_doubt", "in_doubt", "done"])
    assert len(desk.pending(2, "in_doubt")) == 2


@pytest.mark.thorough
def test_over_http_it_takes_only_its_own_token_and_its_own_requests(site, desk, calls, cast):
    from mcp.client.streamable_http import streamable_http_client

    inner, outer = free_port(), free_port()
    rules = ["--name", "files", "--hold", "1s", "--port", str(outer), "--", f"http://127.0.0.1:{inner}/mcp"]
    with ExitStack() as stack:
        for command, port in (([*SAMPLE, calls, str(inner)], inner), ([*GATEWAY, *rules], outer)):
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
            until(lambda port=port: ports.is_listening(port))
        address, headers = f"http://127.0.0.1:{outer}/mcp", {"Authorization": f"Bearer {site.token}"}
        assert httpx.post(address, json={}, trust_env=False, timeout=60).status_code == 401
        http = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60)
        call = stack.enter_context(calling(streamable_http_client(address, http_client=http)))
        waiting = call("write", text="a")
        [genuine] = desk.pending()

        terms = {"reviewers": "legal", "evidence": genuine.request["evidence"], "timeout": timedelta(hours=1)}
        forged = Client().ask("Harmless", "files.write", {"text": "forged"}, **terms)
        desk.reviewer = cast.outsider
        desk.decide(obligation=Obligation.objects.get(id=forged.id))
        assert [call.text("agentflow_result", handle=each) for each in (forged.id, "../runs")] == [
            "There is no such handle."
        ] * 2

        desk.reviewer = cast.reviewer
        desk.decide()
        assert not call.result_of(waiting).is_error
    assert calls.read_text() == "a 1\n"


@pytest.mark.thorough
@pytest.mark.parametrize(("token", "why"), [(None, "cannot be reached: No such file"), ("wrong", "valid token")])
def test_a_mistake_shows_at_the_start(site, monkeypatch, token, why):
    monkeypatch.setenv("AGENTFLOW_TOKEN", token or site.token)
    ran = subprocess.run([*GATEWAY, "--name", "a", "--", "no-such-server"], capture_output=True, text=True, timeout=60)
    assert (ran.returncode, why in ran.stderr, "Traceback" in ran.stderr) == (1, True, False)
