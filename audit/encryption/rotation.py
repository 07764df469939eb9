"""Changing the master key while everything runs. Each step can be cut off, and rotating again carries on from there.

The installation's own keyring says how far it has got. New keyrings go under the master key that wraps its record key.
A trigger refuses any that is under neither that one nor the one that wraps its context key.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction

from audit import journals
from audit.database.turns import turn
from audit.database.writers import writers_of
from audit.encryption import holders, masters
from audit.encryption.cipher import Unreadable
from audit.encryption.keys import INSTALLATION, Purpose
from audit.encryption.masters import MasterKey, MasterKeys
from audit.models import TOMBSTONE, Event, Keyring

BEGUN, DONE = "keys.rotation_begun", "keys.rotated"
GRACE_SECONDS = 2.0
"""For a keyring that was made just before the change to reach the database, rather than be refused."""

_BATCH = 500
_PAUSE_SECONDS = 0.05

_BEHIND = """
SELECT id, record, context FROM audit_keyring
WHERE id > %(after)s AND (
    substr(record, 1, 1) <> %(tombstone)s AND substr(record, 1, %(width)s) <> %(label)s
    OR substr(context, 1, 1) <> %(tombstone)s AND substr(context, 1, %(width)s) <> %(label)s
)
ORDER BY id LIMIT %(batch)s
"""
# Only where the row is still as it was read, so a key that erasure has destroyed since stays destroyed.
# It waits for no row, so it can be no part of a deadlock.
_SWAP = """
WITH free AS (
    SELECT id, new_record, new_context FROM audit_keyring
    JOIN unnest(%s::uuid[], %s::bytea[], %s::bytea[], %s::bytea[], %s::bytea[])
        AS read (id, record, context, new_record, new_context) USING (id, record, context)
    FOR NO KEY UPDATE OF audit_keyring SKIP LOCKED
)
UPDATE audit_keyring SET record = new_record, context = new_context FROM free WHERE audit_keyring.id = free.id
"""


class Refused(Exception):
    pass


@dataclass
class Outcome:
    key_id: str
    rewrapped: int = 0
    damaged: set[UUID] = field(default_factory=set)
    """Keyrings that no key opens. They are left as they are."""
    retired: list[Path] = field(default_factory=list)


def retired_file(file: Path, key_id: str) -> Path:
    return file.with_name(f"retired-{key_id}.key")


def rotate(actor: str, tell: Callable[[str], None] = lambda doing: None) -> Outcome:
    """To the first of several master keys, or else to a new one in the file. Call it outside any transaction."""
    source: MasterKeys = settings.AUDIT_MASTER_KEYS
    with _alone():
        new, *old = _prepare(source)
        outcome = Outcome(new.id)
        if _is_unfinished(new):
            _switch(new, actor)
            grace_ends = time.monotonic() + GRACE_SECONDS
            _sweep(new, outcome, tell)
            time.sleep(max(0.0, grace_ends - time.monotonic()))
            _rewrap_own("context", new)
            tell("Waiting for transactions that began under the old key")
            _outwait_writers()
            _sweep(new, outcome, tell)
            data = {"old": [key.id for key in old], "damaged": len(outcome.damaged)}
            journals.record(journals.INSTALLATION, DONE, actor=actor, about=new.id, data=data)
        elif not source.file:
            raise Refused(
                f"The first key in {masters.VARIABLE}, {new.id}, is already the only one in use. "
                "To rotate, put a new one first."
            )
        if source.file:
            # Backups from before now open only under these, so destroying them is left to their owner.
            outcome.retired = [retired_file(source.file, key.id) for key in old]
            for key, file in zip(old, outcome.retired, strict=True):
                masters.write(file, [key], beside=source.file)
            masters.write(source.file, [new])
    return outcome


@contextmanager
def _alone() -> Iterator[None]:
    with turn("agentflow keys rotate", wait=False) as is_ours:
        if not is_ours:
            raise Refused("Another `agentflow keys rotate` is at work.")
        yield


def _prepare(source: MasterKeys) -> list[MasterKey]:
    """The new key and then the old, once every process can get at the new one, and a crash cannot lose it."""
    keys = source.read()
    if not keys:
        raise Refused(f"There is no master key in {source.source}.")
    if len(keys) == 1 and not source.file:
        raise Refused(
            f"The master key comes from {masters.VARIABLE}, which this command cannot change. Make a new one with "
            f"`openssl rand -base64 32`, restart every process with {masters.VARIABLE}=NEW,OLD, and run this with it."
        )
    planned = keys if len(keys) > 1 else [MasterKey(os.urandom(32)), *keys]
    if lacking := holders.without(planned[0], source):
        raise Refused(
            f"These processes would be left without the new key: {', '.join(lacking)}. Restart them with "
            f"{masters.VARIABLE}=NEW,OLD, and run this with the same."
        )
    if source.file and planned != keys:
        masters.write(source.file, planned)
    return source.read()


def _last_step() -> tuple[str, str] | None:
    steps = Event.objects.filter(trail=journals.INSTALLATION.id, kind__in=[BEGUN, DONE])
    return steps.order_by("seq").values_list("kind", "about").last()


def _is_unfinished(new: MasterKey) -> bool:
    own = Keyring.objects.get(id=INSTALLATION)
    return own.wrapper_of("record").id != new.id or _last_step() == (BEGUN, new.id)


@transaction.atomic
def _switch(new: MasterKey, actor: str) -> None:
    if _last_step() != (BEGUN, new.id):
        _rewrap_own("record", new)
        journals.record(journals.INSTALLATION, BEGUN, actor=actor, about=new.id)


def _rewrap_own(purpose: Purpose, new: MasterKey) -> None:
    own = Keyring.objects.get(id=INSTALLATION)
    Keyring.objects.filter(id=INSTALLATION).update(**{purpose: _rewrapped(own, purpose, new)})


def _rewrapped(keyring: Keyring, purpose: Purpose, new: MasterKey) -> bytes:
    wrapped = bytes(getattr(keyring, purpose))
    return wrapped if wrapped.startswith(TOMBSTONE) else new.wrap(keyring.unwrap(purpose), keyring.place(purpose))


def _sweep(new: MasterKey, outcome: Outcome, tell: Callable[[str], None]) -> None:
    """Until one pass has passed over no row that was locked, or had changed."""
    while True:
        after, passed_over = INSTALLATION, 0
        while batch := _behind(new, after):
            after, swaps = batch[-1].id, []
            for keyring in batch:
                try:
                    swaps.append((keyring, _rewrapped(keyring, "record", new), _rewrapped(keyring, "context", new)))
                except Unreadable:
                    outcome.damaged.add(keyring.id)
            swapped = _swap(swaps)
            outcome.rewrapped += swapped
            passed_over += len(swaps) - swapped
            tell(f"Rewrapped {outcome.rewrapped:,} keyrings")
        if not passed_over:
            return
        time.sleep(_PAUSE_SECONDS)


def _behind(new: MasterKey, after: UUID) -> list[Keyring]:
    given = {"after": after, "tombstone": TOMBSTONE, "label": new.label, "width": len(new.label), "batch": _BATCH}
    return list(Keyring.objects.raw(_BEHIND, given))


def _swap(swaps: list[tuple[Keyring, bytes, bytes]]) -> int:
    if not swaps:
        return 0
    rows = [(read.id, bytes(read.record), bytes(read.context), record, context) for read, record, context in swaps]
    with connection.cursor() as cursor:
        cursor.execute(_SWAP, [list(column) for column in zip(*rows, strict=True)])
        return int(cursor.rowcount)


def _outwait_writers() -> None:
    """Whoever got a keyring past the trigger under the old key holds this lock on the table until they commit."""
    earlier = set(writers_of("audit_keyring"))
    while earlier := earlier.intersection(writers_of("audit_keyring")):
        time.sleep(_PAUSE_SECONDS)
