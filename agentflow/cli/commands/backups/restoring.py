"""A restore, from the checks of where it is going to what the person must do next."""

import os
import sys
from contextlib import suppress
from datetime import datetime

from django.conf import settings
from django.urls import reverse
from rich.console import Console

from agentflow.cli.commands.backups import catalog, loading, vacancy
from agentflow.cli.commands.backups.archive import Manifest, Reader, Refused
from agentflow.cli.commands.backups.catalog import ask
from agentflow.engine.obstacles import restores
from agentflow.privacy import upkeep
from agentflow.site import bootstrap
from agentflow.site.errors import SetupError
from audit.database.outages import DATABASE_LOST
from audit.encryption import keys
from audit.encryption.cipher import Unreadable
from audit.models import Keyring
from audit.seals import checkpoints, witness, witnessing

_UNTOUCHED = "Nothing was changed."


def restore(reader: Reader, *, is_asking: bool) -> int:
    manifest = reader.manifest
    try:
        _check_age(reader)
        held = _check_database(reader)
        is_witnessed = _check_witness(reader)
        _check_vacancy()
        _describe(manifest, held, is_witnessed)
        if is_asking:
            if not _is_confirmed():
                print(_UNTOUCHED, file=sys.stderr)
                return 1
            _check_vacancy()
        with Console(stderr=True).status("Restoring") as status, loading.replacing():
            loading.load(reader, status.update)
            # Last, so that a restore which fails does not stop the effects of a database that it never changed.
            restores.announce()
    except Refused as refusal:
        raise SetupError(f"{refusal} {_UNTOUCHED}") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SetupError(f"{_unusable(error)} {_UNTOUCHED}") from None
    print(f"Restored the database as it was at {_when(manifest)}.", flush=True)
    _take_stock()
    return 0


def _check_age(reader: Reader) -> None:
    if unknown := loading.unknown_migrations(reader.manifest.migrations):
        raise Refused(
            f"{reader.name} was made by a newer agentflow ({reader.manifest.version}), "
            f"whose migration {unknown[0]} this one lacks: upgrade first."
        )


def _check_database(reader: Reader) -> dict[str, int]:
    """Gives what it holds."""
    if (encoding := ask("SHOW server_encoding")[0][0]) != "UTF8":
        raise Refused(f"The {catalog.place()} is in {encoding}: make one with ENCODING 'UTF8'.")
    if not ask("SELECT has_schema_privilege(current_schema(), 'CREATE')")[0][0]:
        raise Refused(
            f"The user in DATABASE_URL may not make tables in the {catalog.place()}: make that user its owner."
        )
    present = catalog.relations()
    if present and Keyring._meta.db_table not in present:
        raise Refused(f"The {catalog.place()} is not agentflow's, and holds {min(present)}: restore into an empty one.")
    held = catalog.counts()
    if any(held.values()) and _installation(present) != reader.manifest.installation:
        raise Refused(
            f"{reader.name} is of another installation than the {catalog.place()}, "
            f"which holds {catalog.in_words(held)}: restore into an empty database, or a new home."
        )
    return held


def _installation(present: dict[str, str]) -> str | None:
    """A checkpoint tells even where the database is under a master key that is not at hand."""
    if "audit_seal" in present and (seals := ask("SELECT checkpoint FROM audit_seal ORDER BY start LIMIT 1")):
        return str(seals[0][0]).partition("\n")[0]
    if Keyring.objects.filter(id=keys.INSTALLATION).exists():
        with suppress(Unreadable):
            return checkpoints.Signer(keys.derived("checkpoints")).key.name
    return None


def _check_witness(reader: Reader) -> bool:
    """Gives whether it has seen this installation."""
    note = witnessing.latest_note()
    if note and note.partition("\n")[0].strip() != reader.manifest.installation:
        raise Refused(
            f"The witness in {witness.folder()} is of another installation than {reader.name}: "
            "set AGENTFLOW_WITNESS to that installation's folder, or to an empty one if it is lost."
        )
    return bool(note)


def _check_vacancy() -> None:
    if names := vacancy.occupants():
        raise Refused(
            f"agentflow is still using the {catalog.place()}. Stop these processes first: {', '.join(names)}."
        )


def _describe(manifest: Manifest, held: dict[str, int], is_witnessed: bool) -> None:
    print(f"The backup was made at {_when(manifest)}, and holds {manifest.contents}.")
    if any(held.values()):
        print(
            f"It replaces the {catalog.place()}, which holds {catalog.in_words(held)}. All that is newer there is lost."
        )
    else:
        print(f"It goes into the {catalog.place()}, which holds no data.")
    if not is_witnessed:
        print(
            f"The witness in {witness.folder()} has no checkpoint of this installation. Unless AGENTFLOW_WITNESS "
            "names the folder that it used, nothing can tell which calls and erasures came after the backup."
        )
    sys.stdout.flush()


def _is_confirmed() -> bool:
    with suppress(EOFError):
        return input("Restore it? [y/N] ").strip().lower() in ("y", "yes")
    return False


def _take_stock() -> None:
    try:
        bootstrap.connect()
        restores.look()
        upkeep.undo_a_restore()
    except OSError as error:
        raise SetupError(f"{_unusable(error)} Mend that, and run `agentflow migrate`.") from None
    except DATABASE_LOST:
        raise SetupError("The database was lost just after. Once it is back, run `agentflow migrate`.") from None
    # The port of `up` is not known while it is stopped.
    site = settings.AGENTFLOW_URL if os.environ.get("AGENTFLOW_URL") else "the page "
    print(f"Calls that it has forgotten, as far as the witness knows: {restores.unsettled().count():,}.")
    print(
        "The stop switch is on, so no writing call starts. Start agentflow, and have an admin settle those "
        f"and lift the stop, at {site}{reverse('restored')}"
    )
    print("Changes to people, tokens, rules and legal holds since the backup are forgotten too: make them again.")


def _unusable(error: OSError) -> str:
    return f"The witness in {witness.folder()} cannot be used: {error.strerror}."


def _when(manifest: Manifest) -> str:
    return f"{datetime.fromisoformat(manifest.made_at):%Y-%m-%d %H:%M:%S} UTC"
