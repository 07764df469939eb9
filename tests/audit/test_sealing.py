import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, connection, transaction

from audit.models import Event, Seal, Sealer
from audit.seals import checkpoints, merkle, sealing, tree, witness, witnessing
from audit.seals.tree import BrokenSeal, Tree
from tests.audit.happenings import happen, slow_writer
from tests.support import storage

pytestmark = pytest.mark.usefixtures("database")


def sealed_ids():
    return [leaf.id for leaf in Tree.latest().leaves()]


def test_each_event_is_sealed_once_under_a_signed_checkpoint():
    events = happen(3)
    sealing.seal()
    events += happen(2)
    sealing.seal()
    sealing.seal()
    sealed = Tree.latest()
    assert list(sealed.leaves()) == [(each.id, each.trail, each.seq, each.hash) for each in events]
    assert Seal.objects.count() == 2
    assert checkpoints.read(sealed.checkpoint, tree.key()) == (tree.key().name, 5, sealed.frontier.root)


@pytest.mark.parametrize("most", [1, 3, 4, 1024])
def test_proofs_hold_wherever_seals_begin_and_end(monkeypatch, most):
    monkeypatch.setattr(sealing, "_MOST_LEAVES", most)
    for times in (5, 1, 7):
        happen(times)
        sealing.seal()
    sealed = Tree.latest()
    assert sealed.size == 13
    for index, leaf in enumerate(sealed.leaves()):
        assert sealed.index_of(leaf.id) == index
        assert list(sealed.leaves(index, index + 1)) == [leaf]
        hashed = merkle.leaf_hash(leaf.encoded)
        assert merkle.verify_inclusion(hashed, index, 13, sealed.inclusion(index), sealed.frontier.root)
    assert all(sealed.extends(checkpoints.read(seal.checkpoint, tree.key())) for seal in Seal.objects.all())
    assert sealed.index_of(happen()[0].id) is None


def test_a_slow_transaction_is_sealed_when_it_commits():
    with slow_writer() as slow:
        later = [each.id for each in happen(2)]
        for _ in range(3):
            sealing.seal()
        assert sealed_ids() == later
    sealing.seal()
    assert sealed_ids() == [*later, slow.id]
    assert Tree.latest().index_of(slow.id) == 2
    assert Sealer.objects.get().gaps == []


def test_the_id_of_a_transaction_that_rolled_back_is_given_up():
    with slow_writer(commits=False):
        happen()
        sealing.seal()
        assert Sealer.objects.get().gaps
    sealing.seal()
    assert Sealer.objects.get().gaps == []


def test_late_events_beyond_one_seal_are_not_given_up(monkeypatch):
    monkeypatch.setattr(sealing, "_MOST_LEAVES", 2)
    with slow_writer(), slow_writer(), slow_writer(), slow_writer(), slow_writer():
        happen()
        sealing.seal()
    sealing.seal()
    assert sorted(sealed_ids()) == sorted(Event.objects.values_list("id", flat=True))


def test_two_sealers_beside_concurrent_slow_writers_skip_and_repeat_nothing(monkeypatch):
    monkeypatch.setattr(sealing, "_MOST_LEAVES", 7)
    finished = threading.Event()

    def write(seed):
        chance = random.Random(seed)
        for _ in range(15):
            with transaction.atomic(), connection.cursor() as cursor:
                happen(chance.randint(1, 2))
                cursor.execute("SELECT pg_sleep(%s)", [chance.choice([0, 0, 0.01, 0.1])])
                transaction.set_rollback(chance.random() < 0.2)
        connection.close()

    def keep_sealing():
        while not finished.is_set():
            sealing.seal()
        connection.close()

    with ThreadPoolExecutor(8) as pool:
        sealers = [pool.submit(keep_sealing) for _ in range(2)]
        try:
            list(pool.map(write, range(6)))
        finally:
            finished.set()
        for each in sealers:
            each.result()
    sealing.seal()
    sealed = sealed_ids()
    assert sealed != sorted(sealed), "No transaction was overtaken, so this showed nothing."
    assert sorted(sealed) == sorted(Event.objects.values_list("id", flat=True))
    assert b"".join(packed for packed, _ in witnessing.copies()) == b"".join(
        leaf.encoded for leaf in Tree.latest().leaves()
    )


def test_seals_are_append_only():
    happen()
    sealing.seal()
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        Seal.objects.all().delete()


def test_the_witness_holds_the_key_and_the_latest_checkpoint():
    happen(2)
    sealing.seal()
    key = checkpoints.Key.parse((witness.folder() / "key").read_text())
    assert checkpoints.read((witness.folder() / "checkpoint").read_text("utf-8"), key).size == 2


def test_a_witness_that_lost_power_in_mid_line_catches_up():
    happen()
    sealing.seal()
    first = witnessing.latest_note()
    happen()
    sealing.seal()
    (witness.folder() / "checkpoint").write_text(first, "utf-8")
    with next((witness.folder() / "seals").iterdir()).open("a") as stream:
        stream.write('{"start":2,"lea')
    happen()
    sealing.seal()
    assert [note for _, note in witnessing.copies()] == [seal.checkpoint for seal in Seal.objects.order_by("start")]


def test_a_database_behind_its_witness_signs_nothing():
    for _ in range(2):
        happen()
        sealing.seal()
    seen = witnessing.latest()
    with storage.past_the_triggers():
        Seal.objects.filter(start=1).delete()
    happen()
    with pytest.raises(BrokenSeal, match="has 2 events sealed, and the database has 1"):
        sealing.seal()
    assert (Seal.objects.count(), witnessing.latest()) == (1, seen)


def test_a_seal_that_was_changed_is_not_built_on():
    happen(2)
    sealing.seal()
    with storage.past_the_triggers() as cursor:
        cursor.execute("UPDATE audit_seal SET leaves = set_byte(leaves, 40, get_byte(leaves, 40) # 1)")
    happen()
    with pytest.raises(BrokenSeal, match="signs other leaves"):
        sealing.seal()
    assert Seal.objects.count() == 1
