"""The database's owner changes sealed history in SQL. The forger has the master key too, and hashes everything anew."""

import os
import shutil
from argparse import Namespace
from unittest import mock

import pytest
from django.db import transaction

from agentflow.cli.commands import auditing
from agentflow.engine.models import Run
from agentflow.site.errors import SetupError
from audit import chain, journals, states
from audit.encryption import keys
from audit.models import Event, Journal, Seal, Sealer
from audit.seals import checkpoints, sealing, tree, witness, witnessing
from audit.verification import Fault, verify
from tests.audit.happenings import happen, slow_writer
from tests.support import policy, storage
from tests.support.refunds import define_refund

EVENT = "WHERE trail = %(run)s AND seq"
COLUMNS = "at, trail, {seq}, format, subject, kind, actor, step, about, ref, commitment, hash, payload"
COPY = (
    f"INSERT INTO audit_event (id, {COLUMNS.format(seq='seq')}) SELECT {{id}}, {COLUMNS} FROM audit_event {EVENT} = 4"
)
NEW_ID = "nextval('audit_event_id_seq')"
DELETE_RUN = f"""
    DELETE FROM audit_event {EVENT} > 0; DELETE FROM engine_effect WHERE run_id = %(run)s;
    DELETE FROM approvals_decision;
    DELETE FROM approvals_obligation WHERE owner_id = %(run)s; DELETE FROM engine_run WHERE id = %(run)s;
    DELETE FROM audit_keyring WHERE id = %(run)s
"""


def renumber(new_seq):
    return f"UPDATE audit_event SET seq = -({new_seq}) {EVENT} > 0; UPDATE audit_event SET seq = -seq {EVENT} < 0"


@pytest.fixture
def run(engine, cast):
    """Nine events, of which the fourth is the approval, between those of two other runs, in three seals."""
    refund = cast.reviewer and define_refund()
    engine.start(refund.workflow)
    sealing.seal()
    run = engine.approve(engine.start(refund.workflow), cast.reviewer)
    sealing.seal()
    engine.start(refund.workflow)
    sealing.seal()
    whole = verify()
    assert (run.seq, whole.sealed, whole.witnessed) == (9, whole.events, whole.events)
    return run


def tamper(run, sql):
    with storage.past_the_triggers() as cursor:
        cursor.execute(sql, {"run": run.id})


def hash_again(run):
    """The chain needs no key."""
    head = chain.START
    with storage.past_the_triggers():
        for event in (events := Event.objects.filter(trail=run.id).order_by("seq")):
            event.hash = head = chain.link(head, event, event.commitment)
            event.save()
        Run.objects.filter(id=run.id).update(head=head, seq=len(events))


def seal_again(settings, tmp_path):
    """With the master key, and a witness of the forger's own."""
    true_witness, settings.AUDIT_WITNESS = settings.AUDIT_WITNESS, tmp_path / "forged"
    with storage.past_the_triggers():
        Seal.objects.all().delete()
        Sealer.objects.all().delete()
    sealing.seal()
    settings.AUDIT_WITNESS = true_witness


def found(says, **options):
    with pytest.raises(Fault, match=says) as fault:
        verify(**options)
    return fault.value.trail, fault.value.seq


REWRITINGS = {
    "approver changed": (f"UPDATE audit_event SET actor = 'sample-other' {EVENT} = 4", 4, "was changed"),
    "backdated": (f"UPDATE audit_event SET at = at - interval '1 day' {EVENT} = 4", 4, "was changed"),
    "payload replaced": (f"UPDATE audit_event SET commitment = sha256('x') {EVENT} = 4", 4, "was changed"),
    "removed": (f"DELETE FROM audit_event {EVENT} = 4; {renumber('seq - (seq > 4)::int')}", 4, "was removed"),
    "reordered": (renumber("CASE seq WHEN 4 THEN 5 WHEN 5 THEN 4 ELSE seq END"), 4, "was reordered"),
    "inserted": (f"{renumber('seq + (seq > 4)::int')}; {COPY.format(id=NEW_ID, seq=5)}", 5, "was added"),
    "cut short": (f"DELETE FROM audit_event {EVENT} > 6", 7, "was cut short"),
    "run deleted": (DELETE_RUN, 1, "the whole trail was deleted"),
}


@pytest.mark.parametrize("how", REWRITINGS)
def test_a_trail_that_was_hashed_anew_is_found_by_its_seals(run, how):
    sql, seq, says = REWRITINGS[how]
    tamper(run, sql)
    hash_again(run)
    assert found(says) == (run.id, seq)


@pytest.mark.parametrize("how", REWRITINGS)
def test_history_that_was_sealed_anew_is_found_by_the_witness(run, how, settings, tmp_path):
    sql, seq, says = REWRITINGS[how]
    tamper(run, sql)
    hash_again(run)
    seal_again(settings, tmp_path)
    assert found(f"{says}.* checkpoint .*kept outside") == (run.id, seq)


def test_a_run_deleted_with_every_seal_is_found_by_the_witness(run):
    tamper(run, f"{DELETE_RUN}; DELETE FROM audit_seal")
    assert found("whole trail was deleted.* and the database has 0") == (run.id, 1)


def test_a_database_put_back_to_an_earlier_day_is_found(run):
    last = Seal.objects.order_by("start").last()
    first_lost = Event.objects.get(id=last.lowest)
    tamper(run, f"DELETE FROM audit_event WHERE id >= {last.lowest}; DELETE FROM audit_seal WHERE start = {last.start}")
    assert found("restored from a backup") == (first_lost.trail, first_lost.seq)


def test_a_checkpoint_held_outside_exposes_a_forger_who_reached_the_witness_too(run, settings, tmp_path, capsys):
    held = witnessing.latest()
    (kept := tmp_path / "kept.txt").write_bytes(witnessing.latest_note().replace("\n", "\r\n").encode("utf-16"))
    happen()
    sealing.seal()
    assert auditing.verify(Namespace(checkpoint=[kept])) == 0
    assert f"grown from the checkpoint of {held.size} events" in capsys.readouterr().out

    tamper(run, DELETE_RUN)
    shutil.rmtree(witness.folder())
    seal_again(settings, tmp_path)
    sealing.seal()
    assert verify()
    assert auditing.verify(Namespace(checkpoint=[kept])) == 1
    assert "checkpoint that was kept outside" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (lambda note: note.replace(note.split("\n")[1] + "\n", "1\n", 1), "signature does not match"),
        (lambda note: note.split("\n\n")[0], "not a signed checkpoint"),
        (lambda note: checkpoints.Signer(bytes(32)).sign(1, bytes(32)), "is of the log"),
        (lambda note: "", "not a signed checkpoint"),
    ],
)
def test_a_file_that_is_no_checkpoint_of_this_log_is_refused(run, tmp_path, content, says):
    (file := tmp_path / "kept.txt").write_text(content(witnessing.latest_note()), "utf-8")
    with pytest.raises(SetupError, match=says):
        auditing.verify(Namespace(checkpoint=[file]))


@pytest.mark.parametrize("line_end", ["\r\n", "\r", "  \n"])
def test_a_checkpoint_is_read_however_its_lines_end(line_end):
    signer = checkpoints.Signer(bytes(32))
    assert checkpoints.read(signer.sign(3, bytes(32)).replace("\n", line_end), signer.key).size == 3


def test_a_cosigned_checkpoint_is_read():
    ours, theirs = checkpoints.Signer(bytes(32)), checkpoints.Signer(b"x" * 32)
    cosigned = ours.sign(3, bytes(32)) + theirs.sign(3, bytes(32)).split("\n\n")[1]
    assert checkpoints.read(cosigned, checkpoints.Key.parse(str(ours.key))).size == 3


def test_the_verifier_key_of_the_specifications_example_has_its_id():
    written = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
    assert str(checkpoints.Key.parse(written)) == written


@pytest.mark.parametrize(
    ("sql", "seq", "says"),
    [
        (COPY.format(id=NEW_ID, seq=10), 10, "was added: it lies beyond"),
        (COPY.format(id=0, seq=10), 10, "was added: it was not there"),
        (f"UPDATE audit_event SET id = {NEW_ID} {EVENT} = 4", 4, "another put in its place"),
        (f"UPDATE audit_event SET trail = gen_random_uuid() {EVENT} = 9", 9, "was moved to the trail"),
        (f"UPDATE audit_event SET at = 'infinity' {EVENT} = 4", 4, "was changed"),
        (f"UPDATE audit_event SET at = 'infinity', hash = sha256('x') {EVENT} = 4", 4, "was changed"),
        ("UPDATE approvals_decision SET at = 'infinity'", 4, "stored decision"),
        ("DELETE FROM audit_keyring WHERE id = %(run)s", 1, "or its keys were"),
        ("UPDATE audit_keyring SET record = context WHERE id = %(run)s", 1, "its keys were changed"),
        ("UPDATE audit_keyring SET record = '\\x00'::bytea || sha256('x') WHERE id = %(run)s", 1, "no erasure left"),
        ("UPDATE audit_keyring SET context = '\\x00'::bytea || sha256('x') WHERE id = %(run)s", 1, "not by erasure"),
        ("UPDATE approvals_decision SET actor = 'sample-other'", 4, "stored decision"),
        ("DELETE FROM approvals_decision", 4, "stored decision"),
        ("UPDATE approvals_obligation SET status = 'rejected' WHERE owner_id = %(run)s", 5, "status of the obligation"),
        ("UPDATE approvals_obligation SET revision = 2 WHERE owner_id = %(run)s", None, "revision of the obligation"),
        ("UPDATE engine_effect SET status = 'failed' WHERE run_id = %(run)s", 7, "status of the effect"),
        ("UPDATE engine_effect SET started_at = 'epoch' WHERE run_id = %(run)s", 6, "status of the effect"),
        ("UPDATE engine_effect SET finished_at = 'epoch' WHERE run_id = %(run)s", 7, "status of the effect"),
        ("DELETE FROM engine_effect WHERE run_id = %(run)s", 2, "stored effect"),
        ("UPDATE engine_run SET status = 'failed' WHERE id = %(run)s", 9, "status of the run"),
    ],
)
def test_other_tampering_is_found_and_named(run, sql, seq, says):
    tamper(run, sql)
    assert found(says) == (run.id, seq)


def test_rules_that_are_put_back_to_an_earlier_version_are_found(run):
    policy.enact(policy.SMALL)
    verify()
    tamper(run, "UPDATE rules_policy SET version = 0")
    assert found("stored version of the rules")[1] == 1


def test_an_event_appended_with_its_hash_is_found_even_once_it_is_sealed(run):
    tamper(run, COPY.format(id=NEW_ID, seq=10))
    hash_again(run)
    sealing.seal()
    assert found("payload does not open") == (run.id, 10)


@pytest.mark.parametrize(
    "change",
    [
        "SET leaves = set_byte(leaves, 40, get_byte(leaves, 40) # 1)",
        "SET leaves = substr(leaves, 2)",
        "SET frontier = frontier || 'x'",
        "SET highest = highest + 1000",
        "SET checkpoint = replace(checkpoint, 'agentflow', 'other')",
    ],
)
def test_a_changed_seal_is_found_and_no_event_is_blamed(run, change):
    tamper(run, f"UPDATE audit_seal {change}")
    assert found("seal that begins at leaf") == (None, None)


def test_a_witness_of_another_log_is_a_fault(run):
    (witness.folder() / "checkpoint").write_text(checkpoints.Signer(bytes(32)).sign(1, bytes(32)), "utf-8")
    assert found(f"does not belong with this database.* not of {tree.key().name}") == (None, None)


@pytest.mark.parametrize("change", ["actor = 'x'", "hash = sha256('x')"])
def test_of_several_faults_the_earliest_is_named(run, change):
    first = Event.objects.filter(subject="run").order_by("id")[1]
    tamper(run, f"UPDATE audit_event SET {change} WHERE id >= {first.id}")
    assert found("was changed") == (first.trail, first.seq)


def test_an_erased_trail_verifies_and_cannot_be_lengthened(run):
    keys.destroy(run, "record")
    assert verify().erased_trails == 1
    tamper(run, COPY.format(id=NEW_ID, seq=10))
    hash_again(run)
    assert found("no erasure left the trail as it now is") == (run.id, 1)


def test_events_that_wait_to_be_sealed_are_no_fault(run):
    before = verify().events
    with slow_writer():
        happen()
        sealing.seal()
    happen()
    assert (verify().events, verify().sealed) == (before + 3, before + 1)


def test_a_large_payload_is_checked_too(database):
    event = journals.record(journals.INSTALLATION, "sample.happened", data={"noise": os.urandom(40_000)})
    assert verify().events == 1
    with storage.past_the_triggers() as cursor:
        cursor.execute("UPDATE audit_event SET payload = payload || 'x'")
    assert found("payload does not open") == (event.trail, 1)


def test_new_keys_are_never_made_for_an_installation_that_has_lost_its_own(run):
    with storage.past_the_triggers() as cursor:
        cursor.execute("DELETE FROM audit_keyring WHERE id = %s", [keys.INSTALLATION])
        with pytest.raises(keys.InstallationKeyMissing):
            keys._installation.__wrapped__()
        transaction.set_rollback(True)


def test_without_a_whole_copy_at_the_witness_a_broken_seal_blames_no_event(run):
    tamper(run, f"{DELETE_RUN}; DELETE FROM audit_seal WHERE start = 0")
    assert found("whole trail was deleted. The seal that holds leaf 0 is missing") == (run.id, 1)
    for copy in witness.folder().rglob("*"):
        if copy.is_file() and copy.name != "checkpoint":
            copy.write_bytes(copy.read_bytes().partition(b"\n")[2])
    assert found("^The seal that holds leaf 0 is missing") == (None, None)
    shutil.rmtree(witness.folder())
    assert found("^The seal that holds leaf 0 is missing") == (None, None)


def test_an_event_that_was_given_a_free_number_is_named_as_reordered(run):
    tamper(run, f"UPDATE audit_event SET seq = 20 {EVENT} = 4")
    assert found("was reordered: it is now event 20") == (run.id, 4)


@pytest.mark.parametrize(
    ("sql", "seq", "says"),
    [
        (f"DELETE FROM audit_event {EVENT} = 4", 4, "was removed.$"),
        (f"DELETE FROM audit_event {EVENT} = 9", 9, "was cut short"),
        ("UPDATE engine_run SET head = sha256('x') WHERE id = %(run)s", 9, "is not the trail's head"),
    ],
)
def test_a_trail_that_is_not_yet_sealed_is_checked_by_its_chain(engine, cast, sql, seq, says):
    run = engine.approve(engine.start(define_refund().workflow), cast.reviewer)
    with storage.past_the_triggers():
        Seal.objects.all().delete()
        Sealer.objects.all().delete()
    shutil.rmtree(witness.folder(), ignore_errors=True)
    tamper(run, sql)
    assert found(says) == (run.id, seq)


def test_a_stored_state_as_of_an_event_that_had_none_is_found(database):
    trail = happen()[0].trail
    with mock.patch.object(Journal, "stored_state", return_value=(1, b"{}")):
        assert found("rebuilds a state that differs") == (trail, 1)


def test_a_sealed_event_that_is_missing_from_the_middle_is_not_taken_for_a_cut(run):
    tamper(run, f"DELETE FROM audit_event {EVENT} = 4")
    assert found("was removed.$") == (run.id, 4)


def test_a_damaged_copy_at_the_witness_blames_no_event(run):
    tamper(run, "DELETE FROM audit_seal WHERE start = 0")
    damaged = [(packed[:-1] + bytes([packed[-1] ^ 1]), rest) for packed, rest in witnessing.copies()]
    with mock.patch.object(witnessing, "copies", return_value=damaged):
        assert found("^The seal that holds leaf 0 is missing") == (None, None)


def test_a_row_may_hold_an_earlier_state_but_not_one_that_never_was(run):
    def store(encoded):
        Run.objects.filter(id=run.id).update(state_seq=1, state_box=run.cipher.encrypt(encoded, "state 1"))

    store(states.state_at(run, 1).encoded)
    assert verify()
    store(b"{}")
    assert found("rebuilds a state that differs") == (run.id, 1)
