import hashlib
import os
from datetime import UTC, datetime
from types import SimpleNamespace
from uuid import UUID

import pytest
from django.apps import apps
from django.db import IntegrityError, connection, transaction

from agentflow.engine import signals
from agentflow.engine.models import Run
from audit import chain, codec, journals, sentences, verification, walking
from audit.models import Event, Keyring
from audit.seals import sealing
from audit.verification import Fault, verify
from tests.support import storage
from tests.support.refunds import define_refund


@pytest.fixture
def run(engine, cast):
    refund = cast.reviewer and define_refund()
    engine.start(refund.workflow)
    return engine.approve(engine.start(refund.workflow), cast.reviewer)


@pytest.mark.parametrize(
    "sql", ["UPDATE audit_event SET actor = 'x'", "DELETE FROM audit_event", "TRUNCATE audit_event"]
)
def test_history_is_append_only(run, sql):
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(sql)


EVENT = "WHERE trail = %(run)s AND seq"


@pytest.mark.parametrize(
    ("sql", "seq", "says"),
    [
        *(
            (f"UPDATE audit_event SET {change} {EVENT} = 4", 4, "was changed")
            for change in (
                "actor = 'someone-else'",
                "kind = 'decision.reject'",
                "at = at + interval '1 microsecond'",
                "step = 'other'",
                "about = 'other'",
                "ref = NULL",
                "subject = 'obligation'",
                "format = 2",
                "commitment = sha256('x')",
                "hash = sha256('x')",
                "payload = set_byte(payload, 20, get_byte(payload, 20) # 1)",
                f"payload = (SELECT payload FROM audit_event {EVENT} = 5)",
            )
        ),
        (f"DELETE FROM audit_event {EVENT} = 4", 4, "was removed"),
        (f"DELETE FROM audit_event {EVENT} > 7", 8, "cut short"),
        (f"DELETE FROM audit_event {EVENT} > 0", 1, "cut short"),
        ("UPDATE engine_run SET seq = 8 WHERE id = %(run)s", 9, "was added"),
        ("UPDATE engine_run SET head = sha256('x') WHERE id = %(run)s", 9, "not the trail's head"),
        ("UPDATE engine_run SET state_box = 'x' WHERE id = %(run)s", 9, "does not open"),
        ("DELETE FROM engine_run WHERE id = %(run)s", 1, "subject was deleted"),
    ],
)
def test_tampering_is_found_and_named(run, sql, seq, says):
    assert verify().events == 12
    with storage.past_the_triggers() as cursor:
        cursor.execute(sql, {"run": run.id})
    with pytest.raises(Fault, match=says) as fault:
        verify()
    assert (fault.value.trail, fault.value.seq) == (run.id, seq)


def test_a_payload_rewritten_with_the_key_is_found_by_its_commitment(run):
    event = Event.objects.get(trail=run.id, seq=4)
    forged = run.cipher.encrypt(chain.salt_payload({"comment": "forged"}, b""), event.place)
    with storage.past_the_triggers():
        Event.objects.filter(id=event.id).update(payload=forged)
    with pytest.raises(Fault, match="not the one that was committed to"):
        verify()


def test_a_stored_state_rewritten_with_the_key_is_found(run):
    forged = codec.encode({**run.read_state().value, "receipt": "forged"})
    Run.objects.filter(id=run.id).update(state_box=run.cipher.encrypt(forged, f"state {run.state_seq}"))
    with pytest.raises(Fault, match="differs from the stored one"):
        verify()


def test_the_chain_verifies_without_any_key(run):
    head = chain.START
    for event in Event.objects.filter(trail=run.id).order_by("seq"):
        head = chain.link(head, event, event.commitment)
    assert head == run.head


def test_the_hash_of_a_header_is_fixed():
    header = SimpleNamespace(
        format=1,
        subject="run",
        trail=UUID(int=1),
        seq=2,
        kind="k",
        at=datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC),
        actor="é",
        step="s",
        about="",
        ref=None,
    )
    fields = ["1", "run", "00000000-0000-0000-0000-000000000001", "2", "k", "1000000", "é", "s", "", ""]
    written = b"".join(len(field.encode()).to_bytes(4, "big") + field.encode() for field in fields)
    assert chain.link(b"P" * 32, header, b"C" * 32) == hashlib.sha256(b"P" * 32 + written + b"C" * 32).digest()


def test_equal_payloads_have_different_commitments(engine):
    run = engine.start(define_refund().workflow)
    for _ in range(2):
        signals.send(run.id, "note", "yes", "sample-operator")
    assert Event.objects.filter(kind="signal.received").values("commitment").distinct().count() == 2


def test_no_payload_is_in_the_database_in_the_clear(engine, cast):
    refund = define_refund(bank=lambda calls: "MARKER", once=lambda order: order, asking={"title": "Refund"})
    refund.workflow.title = None
    run = engine.start(refund.workflow, {"order": "MARKER"})
    signals.send(run.id, "note", "MARKER", "sample-operator")
    engine.decide(engine.pending(run)[0], cast.reviewer, comment="MARKER")
    assert engine.work(run).read_state().value["receipt"] == "MARKER"

    with connection.cursor() as cursor:
        for model in apps.get_models():
            cursor.execute(f"SELECT coalesce(string_agg(t::text, ''), '') FROM {model._meta.db_table} t")
            dump = cursor.fetchone()[0]
            assert "MARKER" not in dump and b"MARKER".hex() not in dump, model


def test_each_run_has_keys_of_its_own_for_record_and_context(run):
    keys = [keyring.unwrap(purpose) for keyring in Keyring.objects.all() for purpose in ("record", "context")]
    assert len(set(keys)) == len(keys) >= 4


def test_each_event_reads_as_a_sentence(run):
    said = [sentences.say(event) for event in Event.objects.filter(trail=run.id).order_by("seq")]
    assert said[2:4] == ["Asked finance for approval", "sample-reviewer approved"]
    assert set(Event.objects.values_list("kind", flat=True)) <= set(sentences.labels())


@pytest.mark.parametrize("batch", [1, 2, 3, 9, 12])
def test_no_event_falls_between_two_pages(run, monkeypatch, batch):
    monkeypatch.setattr(verification.trails, "_BATCH", batch)
    monkeypatch.setattr(verification.seals, "_BATCH", batch)
    sealing.seal()
    assert (verify().trails, verify().events) == (2, 12)


def test_a_page_of_events_is_bounded_by_their_size_too(database, monkeypatch):
    monkeypatch.setattr(walking, "_ENOUGH_BYTES", 15_000)
    for size in (10_000, 10_000, 30_000, 1, 1):
        journals.record(journals.INSTALLATION, "sample.happened", data={"noise": os.urandom(size)})
    pages = walking.pages(Event.objects.all(), "seq")
    assert [[event.seq for event in page] for page in pages] == [[1, 2], [3], [4, 5]]


def test_a_state_that_is_put_back_to_an_earlier_one_is_found(engine, cast):
    earlier = engine.start(define_refund().workflow)
    run = engine.approve(earlier, cast.reviewer)
    assert run.read_state() != earlier.read_state()
    columns = ("state_box", "state_seq", "changed_seq")
    with storage.past_the_triggers():
        Run.objects.update(**{name: getattr(earlier, name) for name in columns})
    with pytest.raises(Fault, match=f"Event {run.seq} of run {run.id} .* differs from the stored one"):
        verify()
