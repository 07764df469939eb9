"""What can befall any command: noisy workflows, a lost database, Ctrl-D and a stray tilde."""

import getpass
import sys

import pytest
from django.db import OperationalError

from agentflow.accounts import people
from agentflow.site import bootstrap
from tests.support.refunds import define_refund


@pytest.mark.parametrize("words", [("start", "refund", "--json"), ("credential", "list"), ("rules", "backtest")])
def test_what_workflows_print_as_they_load_stays_out_of_the_output(agentflow, monkeypatch, words):
    define_refund()
    monkeypatch.setattr(bootstrap, "load_workflows", lambda: print("Noise"))
    ended = agentflow(*words)
    assert (ended.status, "Noise" in ended.out, "Noise" in ended.err) == (0, False, True)


def test_a_database_that_is_lost_midway_is_one_sentence(agentflow, monkeypatch):
    def lost(name):
        raise OperationalError("server closed the connection unexpectedly")

    monkeypatch.setattr(people, "find", lost)
    assert "may or may not have been done" in agentflow("token", "add", "sample").err


@pytest.mark.parametrize("words", [("credential", "set", "bank"), ("user", "add", "sample", "--role", "auditor")])
def test_ctrl_d_at_a_secrets_prompt_is_one_sentence(agentflow, monkeypatch, words):
    def ctrl_d(prompt):
        raise EOFError

    monkeypatch.setattr(getpass, "getpass", ctrl_d)
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert agentflow(*words).err == "Nothing was changed."


def test_a_tilde_that_names_no_user_is_part_of_a_name(agentflow, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENTFLOW_HOME", str(tmp_path / "home"))
    assert "There is no folder" in agentflow("backup", "~no-such-user/today").err
    assert "cannot be read" in agentflow("restore", "~no-such-user/today").err
    assert agentflow("init", "~no-such-user").status == 0 and (tmp_path / "~no-such-user/refunds.py").exists()
