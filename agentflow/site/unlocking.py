"""Opening the installation's own keys as a process starts, or saying why they do not open."""

import hmac

from django.conf import settings
from django.db import connection

from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError
from audit.encryption import keys, masters, rotation
from audit.encryption.cipher import Unreadable
from audit.models import Keyring


def check() -> None:
    """Before anything is written, even a migration. It makes a master key only for a database that has no keyring."""
    source = settings.AUDIT_MASTER_KEYS
    try:
        held = source.read()
    except masters.Unusable as error:
        raise SetupError(str(error)) from None
    if Keyring._meta.db_table not in connection.introspection.table_names() or not Keyring.objects.exists():
        if source.file and not held:
            Home(source.file.parent).secret(source.file.name)
        return
    if (own := Keyring.objects.filter(id=keys.INSTALLATION).first()) is None:
        raise SetupError(str(keys.InstallationKeyMissing()))
    try:
        for purpose in ("record", "context"):
            own.unwrap(purpose)
    except Unreadable:
        raise SetupError(_refusal(own, held)) from None


def _refusal(own: Keyring, held: list[masters.MasterKey]) -> str:
    source = settings.AUDIT_MASTER_KEYS
    needed = [each for each in dict.fromkeys(map(masters.id_in, (own.record, own.context))) if each]
    if held and needed and {key.id for key in held}.issuperset(needed):
        return f"The installation's own keys are damaged: restore the row {own.id} of audit_keyring from a backup."
    if not held:
        cause = f"The master key is missing: {masters.VARIABLE} is not set, and there is no {source.file}."
    elif len(needed) > 1:
        cause = "A rotation of the master key is under way, and needs both keys."
    else:
        cause = f"The master key in {source.source} is not the one that this database was made with, or last given."
    which = f" The database needs {' and '.join(needed)}." if needed else ""
    if source.file and len(needed) == 1 and (retired := rotation.retired_file(source.file, needed[0])).exists():
        return f"{cause}{which} For a backup from before a rotation, put {retired} in place of {source.file.name}."
    return f"{cause}{which} Set {masters.VARIABLE}, or put the right master.key back in the home."


def unlock() -> None:
    check()
    keys.installation_secret()
    # Sessions and signed links must outlast a rotation, and be the same on every host during one.
    settings.SECRET_KEY = keys.derived("django secret key").hex()
    # What earlier releases signed with.
    settings.SECRET_KEY_FALLBACKS = [
        hmac.digest(key.secret, b"django secret key", "sha256").hex() for key in settings.AUDIT_MASTER_KEYS.held()
    ]
