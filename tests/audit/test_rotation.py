import base64
import hmac
import itertools
import os
import threading
import uuid
from contextlib import contextmanager, suppress
from unittest import mock

import psycopg
import pytest
from django.conf import settings as django_settings
from django.db import OperationalError, connection, transaction
from django.test import Client

from agentflow.engine.calls import credentials
from agentflow.engine.models import Credential
from agentflow.privacy import notes
from agentflow.signin import two_step
from agentflow.site import unlocking
from agentflow.site.errors import SetupError
from audit import journals, sentences, verification
from audit.encryption import holders, keys, masters, rotation
from audit.encryption.masters import MasterKey, MasterKeys
from audit.models import Event, Keyring
from audit.seals import checkpoints, sealing, tree
from tests.privacy import erasing
from tests.support.identity import code_for
from tests.support.refunds import define_refund
from tests.support.waiting import in_background, until

PURPOSES = ("record", "context")


class Killed(BaseException):
    pass


@pytest.fixture
def file(database, monkeypatch):
    """The suite's own master.key, which each test leaves with one key in it."""
    monkeypatch.setattr(rotation, "GRACE_SECONDS", 0)
    source = django_settings.AUDIT_MASTER_KEYS
    yield source.file
    for retired in source.file.parent.glob("retired-*"):
        retired.unlink()
    assert len(source.read()) == 1


def restart(settings, file, given=None):
    """As a new process, which remembers no key."""
    settings.AUDIT_MASTER_KEYS = MasterKeys(given, file)
    unlocking.check()


def written(*master_keys):
    return ",".join(base64.b64encode(key.secret).decode() for key in master_keys)


def all_keys():
    return {(ring.id, purpose): ring.unwrap(purpose) for ring in Keyring.objects.all() for purpose in PURPOSES}


def wrappers():
    return {masters.id_in(box) for boxes in Keyring.objects.values_list(*PURPOSES) for box in boxes}


def steps():
    return list(Event.objects.filter(kind__startswith="keys.").order_by("seq").values_list("kind", "about"))


def add_keyring():
    keyring = keys.new_keyring(uuid.uuid4())
    keyring.save(force_insert=True)
    return keyring


def test_afterwards_the_new_key_alone_opens_everything_and_the_old_one_nothing(engine, cast, file, settings):
    run, old = engine.start(define_refund().workflow), file.read_text()
    before, secret = all_keys(), settings.SECRET_KEY

    outcome = rotation.rotate("owner")

    assert [each.read_text() for each in outcome.retired] == [old] != [file.read_text()]
    assert {each.stat().st_mode & 0o777 for each in (file, *outcome.retired)} == {0o600}
    with pytest.raises(SetupError, match=f"is not the one that .* The database needs {outcome.key_id}"):
        restart(settings, file, old)
    restart(settings, file)
    keys._installation.cache_clear()
    unlocking.unlock()
    assert (wrappers(), secret) == ({outcome.key_id}, settings.SECRET_KEY)
    assert before.items() <= all_keys().items()
    assert engine.approve(run, cast.reviewer).step == "refunded"
    said = sentences.say(Event.objects.get(kind=rotation.DONE))
    assert said == f"owner finished changing the master key to {outcome.key_id}"
    verification.verify()


def test_codes_credentials_checkpoints_journals_and_erasures_outlast_it(engine, cast, file, settings):
    secret = two_step.new_secret()
    app = two_step.for_an_app(cast.reviewer, secret)["key"]
    recovery_codes = two_step.turn_on(cast.reviewer, secret, code_for(app))
    credentials.store("bank", "a sample secret", "owner")
    erased, kept = (engine.start(erasing.define_note(name)) for name in ("erased", "kept"))
    erasure = erasing.erase(erased)
    sealing.seal()
    public_key, checkpoint = tree.key(), tree.Tree.latest().checkpoint

    outcome = rotation.rotate("owner")

    restart(settings, file)
    keys._installation.cache_clear()
    tree.signer.cache_clear()
    assert wrappers() == {outcome.key_id, ""} and erasing.erased(erased, kept) == [True, False]
    assert two_step.spend(cast.reviewer, code_for(app, 1)) == two_step.BY_APP
    assert two_step.spend(cast.reviewer, recovery_codes[0]) == two_step.BY_RECOVERY_CODE
    stored = Credential.objects.get()
    assert stored.cipher.read(stored.value_box, stored.place) == "a sample secret"
    assert [note.erasure.id for note in notes.read({erasure.id})] == [erasure.id]
    journals.record(journals.of(cast.reviewer), "two_step.new_codes")
    sealing.seal()
    assert checkpoints.read(tree.Tree.latest().checkpoint, public_key).size == Event.objects.count()
    assert verification.verify(held=[checkpoints.read(checkpoint, tree.key())]).erased_trails == 1


def test_a_crash_before_any_statement_or_write_loses_nothing_and_the_next_try_finishes(file, settings):
    add_keyring()
    journals.record(journals.INSTALLATION, rotation.DONE)
    for point in itertools.count():
        before, events, countdown = all_keys(), len(steps()), itertools.count(point, -1)

        def unless_killed(function, *arguments, countdown=countdown, **options):
            if "advisory" not in str(arguments[0]) and next(countdown) <= 0:
                raise Killed
            return function(*arguments, **options)

        with (
            suppress(Killed),
            connection.execute_wrapper(unless_killed),
            mock.patch("os.fsync", lambda descriptor: unless_killed(int, descriptor)),
        ):
            rotation.rotate("owner")
            break
        restart(settings, file)
        assert all_keys() == before
        add_keyring()
        outcome = rotation.rotate("owner")
        restart(settings, file)
        assert before.items() <= all_keys().items() and wrappers() == {outcome.key_id}
        # Killed as it was all but over, it leaves the next try a rotation of its own.
        assert [kind for kind, _ in steps()[events:]] in ([rotation.BEGUN, rotation.DONE] * n for n in (1, 2))
    assert point > 20


@pytest.mark.parametrize("purpose", PURPOSES)
def test_a_key_that_is_destroyed_between_the_read_and_the_write_stays_destroyed(engine, file, monkeypatch, purpose):
    run, swap, left = engine.start(define_refund().workflow), rotation._swap, [purpose]

    def erase_then_swap(swaps):
        if left:
            keys.destroy(run, left.pop())
        return swap(swaps)

    monkeypatch.setattr(rotation, "_swap", erase_then_swap)
    outcome = rotation.rotate("owner")

    run = engine.fresh(run)
    assert keys.is_tombstone(run, "context")
    assert (
        keys.is_tombstone(run, "record")
        if purpose == "record"
        else run.keyring.wrapper_of("record").id == outcome.key_id
    )


def test_it_waits_for_a_keyring_that_a_slow_transaction_made_under_the_old_key(file):
    told = []
    with transaction.atomic():
        add_keyring()
        rotating = in_background(lambda: rotation.rotate("owner", told.append))
        until(lambda: any("Waiting" in each for each in told), "the rotation to wait")
        with pytest.raises(TimeoutError):
            rotating.result(0.3)
    key_id = rotating.result(30).key_id
    assert wrappers() == {key_id}


def test_it_comes_back_for_a_row_that_was_locked_and_is_the_only_rotation_meanwhile(file):
    keyring, told = add_keyring(), threading.Semaphore(0)
    with transaction.atomic():
        Keyring.objects.select_for_update().get(id=keyring.id)
        rotating = in_background(lambda: rotation.rotate("owner", lambda doing: told.release()))
        assert all(told.acquire(timeout=30) for _ in range(4))
        with pytest.raises(rotation.Refused, match="Another"):
            rotation.rotate("owner")
    key_id = rotating.result(30).key_id
    assert wrappers() == {key_id}


def test_a_process_that_slept_through_it_cannot_store_a_keyring_under_the_old_key(file, settings):
    sleeper, late, read_early = MasterKeys(None, file), keys.new_keyring(uuid.uuid4()), add_keyring()
    sleeper.held()
    outcome = rotation.rotate("owner")

    settings.AUDIT_MASTER_KEYS = sleeper
    with pytest.raises(OperationalError, match="try again"):
        late.save(force_insert=True)
    assert add_keyring().wrapper_of("record").id == outcome.key_id
    assert read_early.unwrap("record") == Keyring.objects.get(id=read_early.id).unwrap("record")


def test_keys_and_sessions_of_earlier_releases_are_carried_over(cast, file, settings):
    [old], client = settings.AUDIT_MASTER_KEYS.read(), Client(headers={"host": "localhost"})
    settings.SECRET_KEY = hmac.new(old.secret, b"django secret key", "sha256").hexdigest()
    client.force_login(cast.reviewer)
    add_keyring()
    before = all_keys()
    for ring in Keyring.objects.all():
        bare = {each: old.cipher.encrypt(ring.unwrap(each), f"key {ring.id} {each}") for each in PURPOSES}
        Keyring.objects.filter(id=ring.id).update(**bare)
    restart(settings, file)
    unlocking.unlock()
    assert client.get("/inbox/").status_code == 200

    outcome = rotation.rotate("owner")

    restart(settings, file)
    unlocking.unlock()
    assert before.items() <= all_keys().items() and wrappers() == {outcome.key_id}
    assert client.get("/inbox/").status_code == 200


def test_a_damaged_keyring_is_named_and_left(file):
    damaged = add_keyring()
    Keyring.objects.filter(id=damaged.id).update(record=damaged.context)
    assert rotation.rotate("owner").damaged == {damaged.id}
    assert bytes(Keyring.objects.get(id=damaged.id).record) == damaged.context


@contextmanager
def connected(variables, source):
    with psycopg.connect(variables["DATABASE_URL"], application_name=holders.announcement(source, "7@far")):
        yield
    until(
        lambda: (
            "7@far" not in holders.without(MasterKey(os.urandom(32)), MasterKeys(written(MasterKey(bytes(32))), None))
        )
    )


@pytest.mark.parametrize("has", ["the variable", "a copy of the file"])
def test_nothing_changes_while_a_process_could_not_follow(file, variables, tmp_path, has):
    old = file.read_text()
    (tmp_path / "master.key").write_text(old)
    with (
        connected(variables, MasterKeys(old if has == "the variable" else None, tmp_path / "master.key")),
        pytest.raises(rotation.Refused, match="without the new key: 7@far"),
    ):
        rotation.rotate("owner")
    assert (file.read_text(), steps()) == (old, [])


def test_with_the_variable_the_old_key_serves_until_the_rotation_and_the_order_is_checked(file, settings, monkeypatch):
    [old], new = settings.AUDIT_MASTER_KEYS.read(), MasterKey(os.urandom(32))
    # The suite's other connections were made with the file.
    monkeypatch.setattr(holders, "without", lambda *_: [])
    for given, says in [(written(old), "NEW,OLD"), (written(old, new), "put a new one first")]:
        restart(settings, file, given)
        with pytest.raises(rotation.Refused, match=says):
            rotation.rotate("owner")

    restart(settings, file, written(new, old))
    assert add_keyring().wrapper_of("record").id == old.id
    outcome = rotation.rotate("owner")
    masters.write(file, [new])
    assert (outcome.retired, wrappers(), add_keyring().wrapper_of("record").id) == ([], {new.id}, new.id)


def test_a_missing_key_is_not_replaced_and_a_retired_one_is_pointed_out(file, settings, tmp_path):
    with pytest.raises(SetupError, match="The master key is missing"):
        restart(settings, tmp_path / "master.key")
    assert not list(tmp_path.iterdir())

    [current] = MasterKeys(None, file).read()
    (tmp_path / "master.key").write_text(written(MasterKey(os.urandom(32))))
    (tmp_path / f"retired-{current.id}.key").write_text(written(current))
    with pytest.raises(SetupError, match=f"put .*retired-{current.id}.key in place of master.key"):
        restart(settings, tmp_path / "master.key")

    (tmp_path / "master.key").write_text("")
    with pytest.raises(SetupError, match="must hold 32 bytes"):
        restart(settings, tmp_path / "master.key")
