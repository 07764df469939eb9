import json
import logging
import os
import subprocess
import sys
import uuid

import pytest
from django.db import IntegrityError, connection

from agentflow import Workflow, done, spawn
from agentflow.telemetry import logs
from agentflow.telemetry.errors import WrongSetting
from tests.support.markers import MARKER
from tests.support.refunds import Refund, define_refund

authors = logging.getLogger("shop")

MISHAPS = """
import asyncio, logging.config, sys, threading, warnings
from agentflow.telemetry import logs
from agentflow.workflow import redacting

logging.config.dictConfig(logs.configuration())
payload, credential = sys.argv[1:]
redacting.watch_for(credential)

def fail(text=payload):
    try:
        {}[text]
    except KeyError as error:
        error.add_note(text)
        raise ExceptionGroup(text, [ValueError(f"one\\n{text}")]) from error

def catch(name, text):
    try:
        fail(text)
    except Exception:
        logging.getLogger(name).exception("It went wrong.")

class Doomed:
    __del__ = lambda self: fail()

async def call_back():
    asyncio.get_running_loop().call_soon(fail, payload)
    await asyncio.sleep(0)
"""


def written_by(script, **variables):
    command = [sys.executable, "-c", MISHAPS + script, MARKER, 'pass"word-of-the-bank']
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stderr


def test_whatever_goes_wrong_is_one_object_on_one_line_and_quotes_nothing():
    written = written_by(
        """
catch("agentflow.engine", payload)
catch("shop", payload)
catch("shop", payload + credential)
logging.getLogger("shop").warning("Two\\nlines\\u2028\\ud800 with %s", credential, extra={"order": payload})
logging.getLogger("shop").warning("A wrong format: %d", payload)
warnings.warn(payload)
thread = threading.Thread(target=fail)
thread.start(), thread.join()
Doomed()
asyncio.run(call_back())
fail()
""",
        AGENTFLOW_LOG_FORMAT="json",
    )
    lines = [json.loads(line) for line in written.splitlines()]

    assert MARKER not in written and "word-of-the-bank" not in written
    assert [line["message"].partition(" at ")[0] for line in lines] == [
        *["It went wrong."] * 3,
        "Two\nlines\u2028\ud800 with [credential]",
        "A wrong format: %d",
        "UserWarning",
        *["Nothing caught ExceptionGroup."] * 2,
        "Exception in callback fail",
        "This process ends on ExceptionGroup.",
    ]
    assert [", in fail" in line.get("traceback", "") for line in lines] == [True] * 3 + [False] * 3 + [True] * 4
    assert (lines[0]["level"], lines[0]["error"]) == ("error", "ExceptionGroup")
    assert "\nKeyError\n" in lines[0]["traceback"] and "\nValueError\n" in lines[0]["traceback"]


def test_as_text_only_an_authors_own_traceback_keeps_its_message():
    written = written_by('catch("agentflow.engine", payload); catch("shop", "theirs " + credential)')

    assert MARKER not in written and "word-of-the-bank" not in written
    assert written.count(" ERROR It went wrong.\n") == 2 and "KeyError: 'theirs [credential]'" in written


def test_debug_does_not_open_the_logs_of_libraries():
    script = 'for name in ("httpx", "django.db.backends", "approvals.links"): logging.getLogger(name).info(name)'
    assert written_by(script, AGENTFLOW_LOG_LEVEL="debug").split()[2:] == ["INFO", "approvals.links"]


@pytest.mark.parametrize(
    ("format_", "level", "chosen"),
    [("", "", "WARNING"), (" JSON ", "", "INFO"), ('"json"', "Warn", "WARNING"), ("text", "DEBUG", "DEBUG")],
)
def test_settings_are_read_as_people_type_them(monkeypatch, format_, level, chosen):
    monkeypatch.setenv("AGENTFLOW_LOG_FORMAT", format_)
    monkeypatch.setenv("AGENTFLOW_LOG_LEVEL", level)
    assert logs.configuration()["loggers"]["agentflow"]["level"] == chosen


@pytest.mark.parametrize("variable", ["AGENTFLOW_LOG_FORMAT", "AGENTFLOW_LOG_LEVEL"])
def test_a_wrong_setting_is_named(monkeypatch, variable):
    monkeypatch.setenv(variable, "loud")
    with pytest.raises(WrongSetting, match=f"^{variable} must be .* or .*, not 'loud'"):
        logs.configuration()


def test_a_database_error_gives_its_constraint_and_not_its_row(database, logged):
    with connection.cursor() as cursor, pytest.raises(IntegrityError, match=MARKER) as caught:
        cursor.execute("INSERT INTO auth_group (name) VALUES (%s), (%s)", [MARKER, MARKER])
    authors.error("Refused.", exc_info=caught.value)

    [line] = logged()
    assert "(SQLSTATE 23505, auth_group_name_key)" in line["traceback"] and MARKER not in str(line)


def test_each_committed_event_is_a_line_with_its_ids(engine, cast, logged):
    run = engine.start(define_refund().workflow, {"order": MARKER})
    [asked] = engine.pending(run)
    engine.approve(run, cast.reviewer)

    lines = {line["seq"]: line for line in logged() if line.get("run_id") == str(run.id)}
    assert [lines[seq]["event"] for seq in sorted(lines)] == engine.kinds(run)
    by_kind = {line["event"]: line for line in lines.values()}
    for kind in ("obligation.opened", "decision.approve", "effect.done"):
        assert by_kind[kind]["obligation_id"] == str(asked.id)
    assert by_kind["decision.approve"]["actor"] == cast.reviewer.username
    assert by_kind["effect.done"]["effect_id"] == str(run.effects.get().id)
    assert MARKER not in str(logged())


def test_what_an_action_logs_carries_the_ids_and_a_later_line_does_not(engine, cast, logged):
    run = engine.start(define_refund(bank=lambda calls: authors.warning("Slow.") or "receipt").workflow)
    [asked] = engine.pending(run)
    engine.approve(run, cast.reviewer)
    authors.warning("Idle.")

    slow, idle = (line for line in logged() if line["logger"] == "shop")
    assert (slow["run_id"], slow["obligation_id"]) == (str(run.id), str(asked.id))
    assert (slow["workflow"], slow["step"], slow["effect_id"]) == ("refund", "review", str(run.effects.get().id))
    assert idle.keys() == {"time", "level", "logger", "pid", "message"}


def test_an_event_of_a_parent_is_not_put_down_to_the_child_that_caused_it(engine, logged):
    child, parent = (Workflow(name, state=Refund, start="go") for name in ("child", "parent"))
    child.step(name="go")(lambda state, ctx: done())
    parent.step(name="go", to="end")(lambda state, ctx: spawn(child, {}, then="end"))
    parent.step(name="end")(lambda state, ctx: done())
    run = engine.start(parent)

    [told] = [line for line in logged() if line.get("event") == "child.completed"]
    assert (told["run_id"], told.get("workflow")) == (str(run.id), None)


def test_a_line_that_names_a_run_or_an_obligation_has_its_id(logged):
    run, obligation = uuid.uuid4(), uuid.uuid4()
    authors.warning("Run %s waits for obligation %s.", run, obligation)
    assert [(line["run_id"], line["obligation_id"]) for line in logged()] == [(str(run), str(obligation))]
