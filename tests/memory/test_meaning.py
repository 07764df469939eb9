import csv
import os
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import numpy
import pytest
from django.db import connection

from agentflow.cli.commands.memory import embed
from agentflow.memory import by_meaning, embedding, pgvector, recalling, writing
from agentflow.memory.models import Entry, Sketch
from agentflow.site.errors import SetupError
from agentflow.workflow.recollection import Address, Origin
from tests.memory.errands import Clerk, define_facts

PAPERS = Path(__file__).resolve().parents[3] / "shared/data/literature-screening/papers.csv"
FACTS, ORIGIN = Address("facts"), Origin(uuid4(), "clerk")
TEXTS = ["She cannot eat peanuts.", "The invoice was settled in March.", "His dog bites couriers."]


@pytest.fixture
def clerk(engine):
    return Clerk(engine)


@pytest.fixture
def facts():
    return define_facts(by_meaning=True)


def write(address, *texts, **options):
    return [writing.remember(address, text, origin=ORIGIN, key=text, **options) for text in texts]


@pytest.mark.thorough
@pytest.mark.skipif(not PAPERS.exists(), reason="../shared/data/literature-screening is absent")
def test_titles_find_their_abstracts_among_the_first_ten(model):
    with PAPERS.open(encoding="utf-8", newline="") as file:
        papers = [paper for paper in csv.DictReader(file) if paper["abstract"].strip()]
    ids = write(FACTS, *(paper["abstract"] for paper in papers))
    assert len(set(ids)) == 183
    for by in ("text", "meaning"):
        found = [[each.id for each in recalling.recall(FACTS, paper["title"], by, 10).entries] for paper in papers]
        assert sum(wanted in ten for wanted, ten in zip(ids, found, strict=True)) / 183 >= 0.9, by


def test_an_idea_is_found_without_any_of_its_words(clerk, facts, model):
    clerk.write(facts, *TEXTS)
    assert clerk.texts(facts, "food allergy") == []
    assert clerk.texts(facts, "food allergy", by="meaning", limit=1) == TEXTS[:1]


def test_the_end_of_a_long_text_counts(model):
    opening, query = "The meeting was moved again. " * 50, model.embed("food allergy")
    assert model.embed(opening + TEXTS[0] * 20) @ query > model.embed(opening + TEXTS[1] * 20) @ query + 0.05


def test_closer_entries_of_other_namespaces_crowd_nothing_out(model, monkeypatch):
    monkeypatch.setattr(by_meaning, "CANDIDATES", 2)
    for number in range(6):
        write(Address("facts", str(number)), "food allergy", "allergic to food")
    write(FACTS, *TEXTS[1:])
    assert {each.text for each in recalling.recall(FACTS, "food allergy", "meaning", 2).entries} == {*TEXTS[1:]}


def test_a_stored_vector_says_nothing_to_the_model_or_to_another_namespace(model):
    write(FACTS, *TEXTS[:2])
    write(Address("other"), TEXTS[0])
    first, second, elsewhere = (numpy.array(each.vector) for each in Entry.objects.order_by("number"))
    plain = [model.embed(text) for text in TEXTS]
    # Chance gives 0 ± 0.05, and no rotation 1.
    assert abs(first @ plain[0]) < 0.4 and abs(first @ elsewhere) < 0.4
    assert first @ second == pytest.approx(plain[0] @ plain[1], abs=1e-4)


def test_the_rotation_of_stored_vectors_never_changes():
    turned = embedding.turn(numpy.arange(384, dtype=numpy.float32), b"a sample key")
    assert turned[:3].tolist() == pytest.approx([-191.65, -534.48, -5.31], abs=0.01)


def test_without_the_extra_it_says_so_and_what_was_written_is_found_later(
    model, clerk, facts, without_extra, monkeypatch
):
    assert "Recall by meaning is unavailable" in clerk.do(facts.recall.call("anything", by="meaning"))
    clerk.write(facts, *TEXTS)
    assert "without its extra `embeddings`" in clerk.do(facts.recall.call("food allergy", by="meaning"))
    assert clerk.texts(facts, "peanut") == TEXTS[:1]
    with pytest.raises(SetupError, match="extra `embeddings`"):
        embed(None)

    monkeypatch.undo()
    monkeypatch.setattr(recalling, "CAUGHT_UP_AT_ONCE", 2)
    first, second = clerk.all(*[facts.recall.call("food allergy", by="meaning")] * 2)
    assert len(first["entries"]) == 2 and "1 of its entries" in first["incomplete"]
    assert (second["entries"][0]["text"], second["incomplete"]) == (TEXTS[0], None)


def test_without_pgvector_it_migrates_writes_and_says_so(clerk, facts, model, capsys):
    with connection.cursor() as cursor:
        cursor.execute("DROP EXTENSION vector; CREATE ROLE sample_guest; SET ROLE sample_guest")
        try:
            pgvector.switch_on()
        finally:
            cursor.execute("RESET ROLE; DROP ROLE sample_guest")
    try:
        clerk.write(facts, *TEXTS)
        assert "unavailable: the database lacks pgvector" in clerk.do(facts.recall.call("allergy", by="meaning"))
        assert clerk.texts(facts, "peanut") == TEXTS[:1]
    finally:
        pgvector.switch_on()
    write(Address("wordy"), "It wants no vector.", with_vector=False)
    embed(None)
    assert "now have one: 3." in capsys.readouterr().out and Sketch.objects.count() == 3


def test_a_server_that_has_lost_the_library_is_not_taken_for_an_outage(database):
    renaming = "UPDATE pg_proc SET probin = %s WHERE proname = 'hamming_distance'"
    with connection.cursor() as cursor:
        cursor.execute(renaming, ["$libdir/absent"])
        try:
            assert "lacks the library" in pgvector.obstacle()
        finally:
            cursor.execute(renaming, ["$libdir/vector"])
    assert pgvector.obstacle() is None


def test_a_namespace_without_vectors_says_so(clerk):
    assert "unavailable: it is off for 'facts'" in clerk.do(define_facts().recall.call("x", by="meaning"))


def test_an_entry_deleted_while_it_is_embedded_gets_no_vector(model):
    write(FACTS, TEXTS[0], with_vector=False)
    entry = Entry.objects.get()
    writing.forget(FACTS, entry.id, ORIGIN)
    by_meaning.add(entry.namespace, [(entry, model.embed(entry.text))])
    assert not Sketch.objects.exists() and Entry.objects.get().vector is None


def test_a_folder_must_hold_the_very_model(model, tmp_path, monkeypatch):
    real = {name: embedding._locate(name) for name in embedding._SHA256}
    monkeypatch.setenv("AGENTFLOW_EMBEDDING_DIR", str(tmp_path))
    with pytest.raises(embedding.Unavailable, match=r"has no tokenizer\.json"):
        embedding.Model()
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(embedding.Unavailable, match="is not that of"):
        embedding.Model()
    (tmp_path / "onnx").mkdir()
    for name, path in real.items():
        (tmp_path / name).write_bytes(path.read_bytes())
    assert embedding.Model().embed("a") @ model.embed("a") == pytest.approx(1)


def test_a_process_that_recalls_nothing_loads_none_of_the_libraries(variables):
    code = """if True:
        import sys
        from agentflow.site import bootstrap
        bootstrap.configure()
        import agentflow.engine.worker.process, agentflow.engine.scheduler, agentflow.memory.views
        from agentflow import Memory, Namespace
        Memory(Namespace("facts", readers=[], writers=[]))
        print({"numpy", "onnxruntime", "tokenizers", "huggingface_hub", "snowballstemmer"} & set(sys.modules))"""
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
