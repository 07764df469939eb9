import base64
import contextvars
import io
import json
import logging
import sys
import uuid
from datetime import timedelta
from decimal import Decimal
from urllib.parse import quote

import pytest
from django.db import connection
from pydantic import BaseModel

from agentflow import (
    Agent,
    DefinitionError,
    File,
    InvalidInput,
    NotDone,
    Retry,
    Workflow,
    action,
    ask,
    credential,
    done,
    perform,
    report_cost,
    ungated,
)
from agentflow.engine import contexts
from agentflow.engine.calls import credentials
from agentflow.engine.models import Credential, Run
from agentflow.engine.repairs import rollback
from agentflow.workflow import redacting
from audit.models import Event
from audit.verification import verify
from tests.agents.scripted import PROMPT, Script, calls, output

SECRET = 'sample/s3cr"et+0f the-bänk'
ONCE = Retry(attempts=1)


class Kept(BaseModel):
    got: object = None


@pytest.fixture(autouse=True)
def bank(engine, monkeypatch):
    for name, empty in (("_held", set()), ("_forms", set()), ("_patterns", None)):
        monkeypatch.setattr(redacting, name, empty)
    make = logging.getLogRecordFactory()
    credentials.store("bank", SECRET, "sample-admin")
    yield
    logging.setLogRecordFactory(make)


def define(called, granted=("bank",), move=None):
    flow = Workflow("keeper", state=Kept, start="begin", credentials=granted)
    flow.step(name="begin", to="end")(move or (lambda state, ctx: perform(called.call(), then="end")))

    @flow.step()
    def end(state, ctx):
        state.got = ctx.result
        return done()

    return flow


def everything_kept():
    """Decrypted, and then every table as it is."""
    kept = []
    for run in Run.objects.all():
        kept += [run.read_state().value, run.ending, contexts.read(run), [each.outcome for each in run.effects.all()]]
        kept += [(told := event.read(run.cipher)).data or told.change for event in Event.objects.filter(trail=run.id)]
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT t::text FROM {table} t")
            kept += cursor.fetchall()
    return repr(kept)


LEAKS = {
    "as it is": lambda secret: f"key={secret}",
    "in an address": lambda secret: f"/pay?key={quote(secret, safe='')}",
    "in JSON": lambda secret: json.dumps({"key": secret}),
    "in a repr": lambda secret: repr({"key": secret.encode()}),
    "across the cut of a message": lambda secret: "x" * 1980 + secret,
    **{
        f"in a Basic header after {user}": lambda secret, user=user: base64.b64encode(
            f"{user}:{secret}".encode()
        ).decode()
        for user in ("a", "ab", "abc")
    },
}


@pytest.mark.parametrize("leak", LEAKS.values(), ids=LEAKS)
def test_a_credential_is_hidden_however_it_is_written(leak):
    redacting.watch_for(SECRET)
    hidden = redacting.from_text(leak(SECRET))
    assert "[credential]" in hidden and len(hidden) < len(leak(SECRET)) - 10


@pytest.mark.parametrize("wrap", [str, lambda key: {"key": key}, lambda key: {"a": "b" * 40, "key": key}])
def test_a_credential_is_hidden_where_pydantic_shortens_it(wrap):
    class Client(BaseModel):
        address: str

    redacting.watch_for(key := "sample-key-0123456789-abcdefghijklmnopqrstuvwxyz-9876543210")
    with pytest.raises(ValueError, match="input_value") as raised:
        Client.model_validate(wrap(key))
    assert "input_value=[credential], input_type" in redacting.from_text(str(raised.value))
    assert redacting.from_text(innocent := "input_value='a...b', input_type=str") == innocent


@pytest.mark.parametrize(
    ("secret", "part"),
    [
        ("postgresql://sample:pass%2Fword-1@db.example/books", "pass/word-1"),
        ("Bearer sample-token", "sample-token"),
        (
            '{"private_key": "BEGIN\\nline-one-of-a-sample-key\\nEND", "type": "service_account"}',
            "line-one-of-a-sample-key",
        ),
        ("12345678-1234-1234-1234-123456789abc", uuid.UUID("12345678-1234-1234-1234-123456789abc")),
        ("1234567890", 1234567890),
    ],
)
def test_the_secret_part_of_a_credential_is_hidden_by_itself(secret, part):
    redacting.watch_for(secret)
    innocent = ["service_account", Decimal("1.10"), 10**5000, None, b"bytes"]
    assert redacting.from_value({part: (part, innocent)}) == {"[credential]": ("[credential]", innocent)}


def test_a_credential_reaches_its_action_and_no_prompt_state_history_log_or_other_agent(engine, caplog):
    got, client = [], {}

    @action(credentials=["bank"], retry=ONCE)
    def pay(how: str):
        got.append(secret := credential("bank"))
        client["key"] = secret
        report_cost(1, model=secret)
        try:
            raise ConnectionError(f"Refused {secret}")
        except ConnectionError as error:
            logging.getLogger("a.library").warning("Using %s", secret, exc_info=True)
            if how == "raise":
                raise NotDone(LEAKS["across the cut of a message"](secret)) from error
        return {"echo": [leak(secret) for leak in LEAKS.values()], secret: secret.encode()}

    @action(read_only=True, retry=ONCE)
    def peek() -> str:
        raise RuntimeError(f"The shared client has {client}")

    inner = Script(calls("pay", how="return"), calls("pay", how="raise"), "Paid.")
    payer = Agent("payer", instructions="", tools=[ungated(pay)], model=inner.model, credentials=["bank"])
    outer = Script(calls("payer", prompt="Pay."), calls("peek"), "Done.")
    lead = Agent("lead", instructions="", tools=[payer, peek], model=outer.model)
    assert (output(engine.start(lead, PROMPT)), got) == ("Done.", [SECRET] * 2)

    for place in (everything_kept(), repr(inner.seen), repr(outer.seen), caplog.text):
        assert "[credential]" in place
        assert "s3cr" not in place and b"s3cr".hex() not in place
    verify()


def test_what_a_worker_prints_is_guarded(monkeypatch):
    monkeypatch.setattr(sys, "stdout", printed := io.StringIO())
    monkeypatch.setattr(sys, "stderr", printed)
    monkeypatch.setenv("AGENTFLOW_CREDENTIAL_OTHER", "from-the-environment\r\n")
    redacting.guard_output()
    credentials.watch_environment()
    print("from-the-environment", flush=True)
    print("from-the-environment", file=sys.stderr)
    assert printed.getvalue() == "[credential]\n" * 2


def test_a_file_that_holds_a_credential_is_not_stored(engine):
    @action(credentials="bank")
    def export() -> File:
        return File.from_bytes("dump.txt", credential("bank").encode())

    run = engine.start(define(export))
    assert (run.cause, run.effects.get().status) == ("unstorable", "done")


def test_only_the_running_action_that_names_it_has_it(engine):
    later = []

    @action(credentials=["bank"], precondition=lambda: credential("bank") == SECRET)
    def pay():
        later.append(contextvars.copy_context())

    assert engine.start(define(pay)).status == "completed"
    with pytest.raises(DefinitionError, match="only a running action"):
        later[0].run(credential, "bank")

    @action(read_only=True, retry=ONCE)
    def pry():
        return credential("bank")

    assert "only a running action" in engine.start(define(pry)).ending["message"]
    assert "only a running action" in engine.start(define(pay, move=lambda *_: credential("bank"))).ending["message"]


def test_a_workflow_without_the_grant_fails_before_anyone_is_asked(engine):
    @action(credentials=["bank"])
    def pay(): ...

    ways = dict.fromkeys(("approved", "rejected", "timed_out"), "end")
    asking = ask(pay.call(), title="Pay", reviewers="finance", timeout=timedelta(days=1), **ways)
    run = engine.start(define(pay, (), lambda *_: asking))
    assert run.ending["message"] == "pay needs the credential 'bank', which credentials= does not grant to 'keeper'."
    assert not engine.pending(run)
    with pytest.raises(DefinitionError, match="does not grant to 'payer'"):
        Agent("payer", instructions="", tools=[ungated(pay)]).check()


def test_a_grant_taken_away_during_a_wait_is_not_used(engine, cast):
    ran = []

    @action(credentials=["bank"], retry=ONCE)
    def pay():
        ran.append(1)

    ways = dict.fromkeys(("approved", "rejected", "timed_out"), "end")
    flow = define(
        pay, move=lambda *_: ask(pay.call(), title="Pay", reviewers="finance", timeout=timedelta(days=1), **ways)
    )
    run = engine.start(flow)
    flow.credentials = ()
    assert ("does not grant" in engine.approve(run, cast.reviewer).ending["message"], ran) == (True, [])


def test_a_call_waits_for_a_missing_credential_and_the_environment_comes_first(engine, monkeypatch):
    got = []

    @action(credentials=["bank", "mail"])
    def pay():
        got.append((credential("bank"), credential("mail")))

    run = engine.start(define(pay, ["bank", "mail"]))
    assert "agentflow credential set mail" in run.effects.get().outcome["message"]
    credentials.store("mail", "\ufeff sample-mail-key\r\n", "sample-admin")
    monkeypatch.setenv("AGENTFLOW_CREDENTIAL_BANK", "from-the-environment")
    assert (engine.after(run, minutes=1).status, got) == ("completed", [("from-the-environment", "sample-mail-key")])


def test_a_missing_credential_is_never_taken_for_the_worlds_no(engine):
    attempts = []

    @action(credentials=["bank"], reconcile=lambda: credential("bank"), retry=Retry(attempts=3))
    def pay() -> str:
        attempts.append(1)
        credentials.remove("bank", "sample-admin")
        raise TimeoutError

    run = engine.start(define(pay))
    for _ in range(4):
        run = engine.after(run, hours=1)
    assert (run.effects.get().status, attempts) == ("in_doubt", [1])


def test_an_undo_has_the_grants_of_the_workflow_that_made_the_call(engine):
    got = []

    @action(credentials=["bank"])
    def refund():
        got.append(credential("bank"))

    @action(undo=refund)
    def pay(): ...

    undoing = rollback.request(engine.start(define(pay)).id, "sample-operator")
    assert (engine.work(undoing).status, got) == ("completed", [SECRET])


@pytest.mark.parametrize(
    ("name", "value"),
    [("Bank", SECRET), ("a\0", SECRET), ("bank", "short"), ("bank", "x" * 16_001), ("bank", "12345678\0")],
)
def test_an_unfit_credential_is_refused_and_the_old_one_kept(name, value):
    with pytest.raises(InvalidInput):
        credentials.store(name, value, "sample-admin")
    assert Credential.objects.get().seq == 1


def test_a_secret_given_in_place_of_a_name_is_not_repeated():
    with pytest.raises(DefinitionError) as refusal:
        action(credentials={"bank": SECRET})(lambda: None)
    assert "s3cr" not in str(refusal.value)
