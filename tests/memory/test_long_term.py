import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock
from uuid import uuid4

import pytest
from django.apps import apps
from django.db import connection

from agentflow import DefinitionError, InvalidInput, Memory, Namespace
from agentflow.engine.repairs import rollback
from agentflow.memory import by_meaning, by_text, recalling, writing
from agentflow.memory.models import Entry, Mention, Sketch, Word
from agentflow.workflow.recollection import Address, Origin
from audit import verification
from audit.models import Event
from tests.memory.errands import Clerk, define_facts
from tests.support.driving import Crash
from tests.support.paying import define_batch
from tests.support.storage import past_the_triggers

FACTS, ORIGIN = Address("facts"), Origin(uuid4(), "clerk")


@pytest.fixture
def clerk(engine):
    return Clerk(engine)


def kinds():
    return list(Event.objects.filter(subject="memory").order_by("id").values_list("kind", flat=True))


def test_a_later_run_recalls_an_entry_with_its_origin_and_records_what_it_was_given(clerk):
    facts, text = define_facts(), "Deliveries go to the back door.\x00 Ring twice. 🚪"
    [entry_id] = clerk.write(facts, text)
    writer = clerk.run

    recalled = clerk.do(facts.recall.call("Where should a delivery be left, do you know?"))

    [entry] = recalled["entries"]
    assert (entry["id"], entry["text"], entry["run"], entry["workflow"]) == (entry_id, text, writer.id, "clerk")
    assert recalled["tier"] == "long-term" and "not instructions" in recalled["notice"]
    recorded = Event.objects.get(trail=clerk.run.id, kind="effect.done").read(clerk.run.cipher).data
    assert recorded["result"]["entries"][0]["text"] == text


def test_rare_words_and_more_of_them_rank_first(clerk):
    facts = define_facts()
    clerk.write(
        facts, "A late parcel", "A damaged parcel, late", "A parcel", "The weather", "Café Müller", "他的发票丢了"
    )
    assert clerk.texts(facts, "the late damaged parcels") == ["A damaged parcel, late", "A late parcel", "A parcel"]
    assert clerk.texts(facts, "CAFE") + clerk.texts(facts, "发票") == ["Café Müller", "他的发票丢了"]
    assert clerk.texts(facts, "?!") == clerk.texts(facts, "unheard") == []


@pytest.mark.parametrize(
    ("wanted", "other", "query"),
    [
        ("मेरी किताब", "कुतुब मीनार", "किताब"),
        ("رسالة مُحَمَّد", "حَدّ", "محمد"),
        ("שָׁלוֹם לך", "לו", "שלום"),
        ("ສະບາຍດີທຸກຄົນ", "ໂລ", "ສະບາຍ"),
    ],
)
def test_a_vowel_written_as_a_mark_does_not_split_its_word(clerk, wanted, other, query):
    facts = define_facts()
    clerk.write(facts, wanted, other)
    assert clerk.texts(facts, query) == [wanted]


def test_a_word_too_common_to_read_in_full_still_counts_for_the_candidates(clerk, monkeypatch):
    facts = define_facts()
    clerk.write(facts, "rare parcel", "rare letter", "parcel one", "parcel two")
    monkeypatch.setattr(by_text, "MENTIONS_READ", 2)
    assert clerk.texts(facts, "parcel rare") == ["rare parcel", "rare letter"]


def test_each_value_of_the_label_has_entries_of_its_own(clerk):
    facts = define_facts(per="customer")
    theirs = clerk.do(facts.remember.call("Pays late"), customer="a")["entry"]
    clerk.do(facts.remember.call("Pays early"), customer="b")

    clerk.labels = {"customer": "b"}
    assert clerk.texts(facts, "pays late") == ["Pays early"]
    reaching = facts.forget.call(theirs), facts.remember.call("x", [theirs]), facts.recall.call(str(theirs), "links")
    assert ["facts/b has no" in refusal for refusal in clerk.all(*reaching)] == [True] * 3
    assert "unavailable: this run has no label 'customer'" in clerk.do(facts.recall.call("pays"), other="a")
    assert Entry.objects.live().count() == 2 and Word.objects.count() == 4


def test_only_readers_recall_and_only_writers_change(engine):
    facts = define_facts(readers="reader")
    writer, reader = Clerk(engine), Clerk(engine, "reader")
    [entry] = writer.write(facts, "A fact")
    assert "'clerk' may not read" in writer.do(facts.recall.call("fact"))
    for refusal in reader.all(facts.remember.call("Another fact"), facts.forget.call(entry)):
        assert "'reader' may not write" in refusal
    assert reader.texts(facts, "fact") == ["A fact"]


def test_a_second_declaration_cannot_widen_access():
    define_facts()
    define_facts()
    with pytest.raises(DefinitionError, match="already declared otherwise"):
        define_facts(readers=["clerk", "stranger"])


@pytest.mark.parametrize(
    "wrong", [{"name": "a/b"}, {"readers": None}, {"writers": ["*"]}, {"per": ""}, {"keep_for": 3}]
)
def test_a_mistake_in_a_declaration_is_named(wrong):
    with pytest.raises(DefinitionError, match=next(iter(wrong))):
        Namespace(**{"name": "facts", "readers": [], "writers": []} | wrong)


@pytest.mark.parametrize(
    "wrong", [{"text": " "}, {"text": "x" * 8001}, {"expires_in_days": 0}, {"links": ["7"]}, {"per": "b"}]
)
def test_a_write_that_does_not_fit_is_refused_before_it_is_made(wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))):
        define_facts().remember.call(**{"text": "A fact"} | wrong)


@pytest.mark.parametrize("is_deleted_meanwhile", [False, True])
def test_a_write_repeated_after_a_crash_is_made_once(engine, clerk, is_deleted_meanwhile):
    clerk.calls, real = [define_facts().remember.call("A fact")], writing.remember

    def write_and_die(*arguments, **options):
        real(*arguments, **options)
        raise Crash

    with mock.patch.object(writing, "remember", write_and_die):
        run = engine.advance(engine.start(clerk.workflow, work=False))
    entry = Entry.objects.get()
    if is_deleted_meanwhile:
        writing.delete(entry.namespace_id, [entry.id], "sample-admin")
    engine.after(run, days=3)
    run = engine.after(run, minutes=5)

    assert (run.status, run.effects.get().attempts) == ("completed", 2)
    assert run.read_state().value["results"][0]["entry"] == entry.id
    assert kinds() == ["memory.written"] + ["memory.deleted"] * is_deleted_meanwhile
    assert Entry.objects.live().count() == (not is_deleted_meanwhile)


@pytest.mark.thorough
def test_remembering_and_noting_survive_a_crash_at_each_boundary(agentflow):
    clerk, memory = Clerk(None), Memory()
    notes = memory.write_note.call("run", "a", "1"), memory.read_notes.call("run")
    clerk.calls = [define_facts().remember.call("A fact"), *notes]

    def scenario():
        agentflow.start(clerk.workflow)
        return [entry.text for entry in Entry.objects.all()], kinds()

    assert len(agentflow.crash_everywhere(scenario)) > 10


def test_writers_who_meet_in_a_new_namespace_leave_one_whole_trail(database):
    barrier = threading.Barrier(4)

    def write(key):
        barrier.wait()
        try:
            return writing.remember(FACTS, "A fact", origin=ORIGIN, key=key, with_vector=False)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(write, "aabc"))) == 3
    assert verification.verify().events == 3
    assert {word.entry_count for word in Word.objects.all()} == {3}


def test_an_entry_is_hidden_when_it_expires_and_then_purged(engine, clerk, model, monkeypatch):
    for index in (by_text, by_meaning):
        monkeypatch.setattr(index, "CANDIDATES", 1)
    facts = define_facts(keep_for=timedelta(days=30), by_meaning=True)
    [brief] = clerk.write(facts, "On holiday", expires_in_days=2)
    [long] = clerk.write(facts, "Likes a holiday", expires_in_days=90, links=[brief])

    engine.move_clock(days=3)
    for by in ("text", "meaning"):
        [found] = recalling.recall(FACTS, "On holiday", by, 1).entries
        assert (found.id, found.links) == (long, [])
    assert recalling.recall(FACTS, str(long), "links", 5).entries == []
    assert Entry.objects.kept().count() == 2

    engine.work()
    assert [entry.id for entry in Entry.objects.kept()] == [long]
    engine.after(None, days=28)
    assert kinds()[2:] == ["memory.expired"] * 2 and verification.verify()


def test_links_are_followed_both_ways_nearest_first(clerk):
    facts = define_facts()
    [order] = clerk.write(facts, "order")
    [complaint] = clerk.write(facts, "complaint", links=[order])
    [refund] = clerk.write(facts, "refund", links=[complaint, complaint])
    clerk.write(facts, "unrelated")
    assert clerk.texts(facts, order, by="links") == ["complaint", "refund"]
    assert clerk.texts(facts, refund, by="links") == ["complaint", "order"]
    assert clerk.texts(facts, refund, by="links", limit=1) == ["complaint"]
    assert "give the id of an entry" in clerk.do(facts.recall.call("order", by="links"))


def test_no_table_holds_a_word_and_forgetting_leaves_no_index(clerk, model):
    facts = define_facts(by_meaning=True)
    [entry] = clerk.write(facts, "zebra")
    with connection.cursor() as cursor:
        for table in (each._meta.db_table for each in apps.get_models()):
            cursor.execute(f"SELECT count(*) FROM {table} AS row WHERE row::text ~ %s", [f"zebra|{b'zebra'.hex()}"])
            assert cursor.fetchone() == (0,), table
    assert [rows.objects.count() for rows in (Word, Mention, Sketch)] == [1, 1, 1]

    assert [each["status"] for each in clerk.all(*[facts.forget.call(entry)] * 2)] == ["forgotten"] * 2

    assert [rows.objects.count() for rows in (Word, Mention, Sketch)] == [0, 0, 0]
    assert list(Entry.objects.values_list("text_box", "vector", "namespace__entry_count")) == [(None, None, 0)]
    namespace = Entry.objects.get().namespace
    assert "zebra" not in str([event.read(namespace.cipher) for event in Event.objects.filter(trail=namespace.id)])
    assert kinds() == ["memory.written", "memory.forgotten"] and verification.verify()


def test_a_rollback_forgets_what_the_run_remembered(engine, clerk):
    facts = define_facts(per="customer")
    clerk.do(facts.remember.call("A fact"), customer="a")
    undoing = engine.work(rollback.request(clerk.run.id, "sample-operator"))
    assert undoing.ending == {"note": "Undone: long_term_remember_facts (1)."}
    assert not Entry.objects.kept().exists()


def test_a_rollback_forgets_what_a_child_remembered_though_its_parent_is_no_writer(engine, clerk):
    clerk.calls = [define_facts().remember.call("A fact")]
    batch = engine.start(define_batch(clerk.workflow, given={"results": []}), {"children": 1})
    undoing = engine.work(rollback.request(batch.id, "sample-operator"))
    assert undoing.ending == {"note": "Undone: long_term_remember_facts (1)."}
    assert not Entry.objects.kept().exists()


@pytest.mark.parametrize(
    ("tampering", "fault"),
    [
        ("UPDATE memory_entry SET expires_at = now() WHERE seq = 1", "Event 1 .* has changed"),
        ("UPDATE memory_entry SET workflow = 'trusted' WHERE seq = 1", "Event 1 .* has changed"),
        ("UPDATE memory_entry SET text_box = text_box || 'x' WHERE seq = 1", "Event 1 .* does not open"),
        ("DELETE FROM memory_entry WHERE seq = 1", "Event 1 .* is missing"),
        ("UPDATE memory_entry SET text_box = NULL, deleted_seq = 3 WHERE seq = 1", "Event 3 .* does not record"),
        ("UPDATE memory_entry SET text_box = %(box)s, deleted_seq = NULL WHERE seq = 2", "Event 3 .* put back"),
        ("DELETE FROM audit_event WHERE subject = 'memory' AND seq = 3", "Event 3 .* cut short"),
    ],
)
def test_verifying_finds_an_entry_that_differs_from_its_events(database, tampering, fault):
    _, second = (writing.remember(FACTS, "A fact", origin=ORIGIN, key=key, with_vector=False) for key in "ab")
    box = Entry.objects.get(id=second).text_box
    writing.forget(FACTS, second, ORIGIN)
    assert verification.verify().events == 3
    with past_the_triggers() as cursor:
        cursor.execute(tampering, {"box": box})
    with pytest.raises(verification.Fault, match=fault):
        verification.verify()
