"""Copying every table out of one snapshot, while the rest goes on working."""

import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from django.db import connection, transaction

from agentflow.cli.commands.backups import archive, catalog, drafts
from agentflow.cli.commands.backups.archive import Manifest
from agentflow.cli.commands.backups.catalog import ask, quoted
from agentflow.site import unlocking
from agentflow.site.errors import SetupError
from audit import release
from audit.encryption import keys, masters
from audit.encryption.cipher import Unreadable
from audit.models import Keyring
from audit.seals import tree, witness

_NOTES = "backups"
# Old heartbeats would pass for live processes, and old sessions would let in whoever has since been signed out.
_LEFT_EMPTY = ("engine_process", "audit_holder", "django_session")
# One keyring for each master key that is in use. A key that was wrapped before there were labels begins at random.
_SAMPLES = """
SELECT min(id::text) FROM audit_keyring
GROUP BY substr({purpose}, 1, CASE get_byte({purpose} || '\\x00', 0) WHEN 3 THEN %s ELSE 1 END)
"""


def back_up(file: Path) -> Manifest:
    names = catalog.ours("r")
    if Keyring._meta.db_table not in names or not Keyring.objects.exists():
        raise SetupError(f"The {catalog.place()} holds no installation, so there is nothing to back up.")
    unlocking.check()
    with drafts.writing(file) as stream, transaction.atomic():
        ask("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # Before the first query takes the snapshot, so that no migration comes between the two.
        ask(f"LOCK {quoted(names)} IN ACCESS SHARE MODE")
        catalog.settle_transaction()
        manifest = _manifest()
        writer = archive.Writer(stream, Keyring.objects.get(id=keys.INSTALLATION).wrapper_of("record"), manifest)
        for table in catalog.tables():
            if table.name not in _LEFT_EMPTY:
                statement = f"COPY {quoted([table.name])} ({quoted(table.columns)}) TO STDOUT"
                with connection.cursor() as cursor, cursor.copy(statement) as rows:
                    writer.add(table, rows)
        writer.finish()
    try:
        witness.note(_NOTES, at=manifest.made_at)
    except OSError as error:
        print(f"The witness in {witness.folder()} could not note this backup: {error.strerror}.", file=sys.stderr)
    return manifest


def last_made() -> datetime | None:
    """As far as this witness has heard."""
    times = []
    for note in witness.notes(_NOTES):
        with suppress(KeyError, TypeError, ValueError):
            times.append(datetime.fromisoformat(note["at"]))
    return max(times, default=None)


def _manifest() -> Manifest:
    # A sequence is in no snapshot, but it is never behind the rows of one that was taken earlier.
    positions = {key: ask(f"SELECT last_value, is_called FROM {name}")[0] for key, name in catalog.sequences().items()}
    return Manifest(
        made_at=ask("SELECT now()")[0][0].isoformat(timespec="seconds"),
        version=release.running().get("agentflow", ""),
        installation=tree.key().name,
        master_keys=_master_keys_in_use(),
        contents=catalog.in_words(catalog.counts()),
        migrations=catalog.migrations(),
        sequences={key: last + is_called for key, (last, is_called) in positions.items()},
    )


def _master_keys_in_use() -> list[str]:
    found = set()
    for purpose in ("record", "context"):
        samples = [sample for (sample,) in ask(_SAMPLES.format(purpose=purpose), masters.LABEL_BYTES)]
        for keyring in Keyring.objects.filter(id__in=samples):
            # An erased or a damaged one must not keep the rest from being restored.
            with suppress(Unreadable):
                found.add(keyring.wrapper_of(purpose).id)
    return sorted(found)
