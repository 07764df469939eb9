import re
import sys

import pytest
from rich.cells import cell_len

from agentflow import Alert, Check, Facts, Reasoning, Table, Workflow, fail
from agentflow.cli import terminal
from tests.support.refunds import Refund, define_refund

HOSTILE = "x\x1b[2J\x1b]0;t\x07\x9b1A\r\u202e\b\x7f\nFORGED" + " " * 130 + "FORGED"
STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_no_text_steers_the_terminal_or_begins_a_line(engine, cast, agentflow, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    evidence = [Alert(HOSTILE, HOSTILE), Check(HOSTILE), Facts(HOSTILE, {HOSTILE: [HOSTILE]}), Reasoning(HOSTILE)]
    evidence.append(Table(HOSTILE, [HOSTILE], [[HOSTILE]]))
    refund = define_refund(asking={"evidence": evidence, "quorum": 2}).workflow
    run = engine.start(refund, {"order": HOSTILE}, key=HOSTILE, requested_by=HOSTILE, labels={HOSTILE: HOSTILE})
    [asked] = engine.pending(run)
    engine.decide(asked, cast.reviewer, comment=HOSTILE)
    failing = Workflow("failing", state=Refund, start="end")
    failing.step(name="end")(lambda state, ctx: fail(HOSTILE))
    shown = [("runs", "show", each.id) for each in (run, engine.start(failing))] + [("obligations", "show", asked.id)]
    for words in (*shown, ("runs", "list"), ("obligations", "list"), ("runs", "show", HOSTILE + "?")):
        for ended in (agentflow(*words), agentflow(*words, "--json")):
            said = ended.out + ended.err
            assert "[2J" in said and not STEERING.search(said) and not re.search(r"(?m)^ *FORGED", said), said
    lines = agentflow("obligations", "show", asked.id).out.splitlines()
    assert (max(map(cell_len, lines)) <= 120) == is_terminal


def test_columns_line_up_whatever_the_script_and_are_cut_only_on_a_terminal(capsys, monkeypatch):
    rows = [("請求書", "a" * 100), ("e\u0301", "b")]
    terminal.print_table(("NAME", "TITLE"), rows)
    assert capsys.readouterr().out.splitlines() == ["NAME    TITLE", "請求書  " + "a" * 100, "e\u0301       b"]
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    terminal.print_table(("NAME", "TITLE"), rows)
    assert capsys.readouterr().out.splitlines()[1] == "請求書  " + "a" * 31 + "…"


def test_a_long_value_is_wrapped_and_none_of_it_is_lost(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    terminal.print_values({"memo": "[bold]" + "9" * 200, "empty": "", "none": None})
    shown = capsys.readouterr().out
    assert shown.count("9") == 200 and "[bold]" in shown and shown.endswith('empty  ""\nnone   null\n')
