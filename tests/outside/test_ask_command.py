import functools
import signal
import subprocess
import sys

import pytest

from approvals import obligations
from approvals.models import Obligation
from tests.support.waiting import until


@pytest.fixture
def ask(site, tmp_path):
    started = []

    def ask(*words):
        command = [sys.executable, "-m", "agentflow", "ask", "--reviewers", "finance", *words]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # A suite that was started in the background ignores Ctrl-C, and so would its children.
        heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, preexec_fn=heed, **pipes))
        return started[-1]

    yield ask
    for each in started:
        with each:
            each.kill()


def ended(process):
    out, errors = process.communicate("unseen input", timeout=60)
    return process.returncode, out, errors


def test_exactly_the_command_runs_once_after_a_kill_with_no_shell_no_input_and_no_token(ask, desk, tmp_path):
    words = ["--key", "r1", "--", "sh", "-c", 'cat; echo "$1$AGENTFLOW_TOKEN"; pwd', "-", "$(a); 'b' *"]
    first = ask(*words)
    [asked] = desk.pending()
    first.kill()
    assert asked.request["arguments"]["command"].startswith("sh -c 'cat;")
    second = ask(*words)
    desk.decide()
    assert ended(second)[:2] == (0, f"$(a); 'b' *\n{tmp_path}\n")
    status, out, errors = ended(ask(*words))
    assert (status, out, "has run already" in errors, desk.calls()) == (0, "", True, ["done"])


@pytest.mark.parametrize(("how", "status"), [("reject", 120), ("expire", 121), ("interrupt", 130)])
def test_without_an_approval_nothing_runs_and_the_status_says_why(ask, desk, engine, how, status):
    process = ask("--timeout", "1h", "--", "echo", "ran")
    [asked] = desk.pending()
    assert str(asked.id) in process.stderr.readline()
    if how == "reject":
        desk.decide("reject", comment="Not today.")
    elif how == "expire":
        engine.move_clock(hours=1)
        obligations.expire(asked)
    else:
        process.send_signal(signal.SIGINT)
    assert ended(process)[:2] == (status, "")
    assert not Obligation.objects.get().is_pending


@pytest.mark.thorough
def test_the_commands_own_status_is_passed_on(ask, desk):
    process = ask("--", "sh", "-c", "exit 3")
    desk.decide()
    assert (ended(process)[0], desk.calls()) == (3, ["failed"])


def test_a_command_that_is_killed_is_in_doubt_and_is_not_run_again(ask, desk, tmp_path):
    words = ["--", "sh", "-c", "echo once >> log; exec sleep 60"]
    process = ask(*words)
    desk.decide()
    until((tmp_path / "log").exists)
    process.terminate()
    assert (ended(process)[0], desk.calls()) == (143, ["in_doubt"])
    assert (ended(ask(*words))[0], (tmp_path / "log").read_text()) == (122, "once\n")


def test_mistakes_ask_nobody(ask, monkeypatch):
    missing = ask("--", "no-such-program")
    monkeypatch.setenv("AGENTFLOW_TOKEN", "wrong")
    assert (ended(missing)[0], ended(ask("--", "true"))[0], Obligation.objects.count()) == (127, 125, 0)
