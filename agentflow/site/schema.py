"""Whether the database's tables are this version's, and making them so."""

from collections.abc import Collection

from django.core.management import call_command
from django.db import ProgrammingError, connection
from django.db.migrations.exceptions import MigrationSchemaMissing
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from psycopg.errors import InsufficientPrivilege, InvalidSchemaName

from agentflow.site import unlocking
from agentflow.site.errors import SetupError
from audit.database.turns import turn

_SHOWN = 3
TOO_OLD = "was made before the first release. Nothing was changed. Let commit fb09893 migrate it first."


def check(*, may_be_newer: bool = False) -> None:
    executor = _executor()
    if not may_be_newer:
        _refuse_newer(executor)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise SetupError("The database is not up to date: run `agentflow migrate`.")


def migrate() -> None:
    """Two hosts that start together take turns."""
    with turn("agentflow migrate", wait=True):
        _refuse_newer(_executor())
        unlocking.check()
        try:
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        except (ProgrammingError, MigrationSchemaMissing) as error:
            cause: BaseException = error
            while isinstance(cause, ProgrammingError | MigrationSchemaMissing) and cause.__context__:
                cause = cause.__context__
            if not isinstance(cause, InsufficientPrivilege | InvalidSchemaName):
                raise
            raise SetupError(
                f"The user in DATABASE_URL cannot migrate the database ({cause.diag.message_primary}): "
                "make that user its owner."
            ) from error


def is_squashed_away(applied: Collection[tuple[str, str]]) -> bool:
    """Whether these migrations end among those that have been merged into one, from where no way leads on."""
    if ("audit", "0001_tables") in applied:
        return False
    loader = MigrationLoader(None, load=False)
    loader.load_disk()
    replaced = {tuple(each) for migration in loader.disk_migrations.values() for each in migration.replaces}
    return not replaced.isdisjoint(applied) and not replaced.issubset(applied)


def _executor() -> MigrationExecutor:
    if is_squashed_away(MigrationRecorder(connection).applied_migrations().keys()):
        raise SetupError(f"This database {TOO_OLD}")
    return MigrationExecutor(connection)


def _refuse_newer(executor: MigrationExecutor) -> None:
    """Older code would overlook what later tables and columns say, such as that a call must not be made."""
    ours = executor.loader.disk_migrations
    known = {*ours, *(tuple(each) for migration in ours.values() for each in migration.replaces)}
    if unknown := [f"{app}.{name}" for app, name in sorted(executor.loader.applied_migrations.keys() - known)]:
        more = f" and {len(unknown) - _SHOWN} more" if len(unknown) > _SHOWN else ""
        raise SetupError(
            f"This agentflow is older than its database, to which a later version has applied "
            f"{', '.join(unknown[:_SHOWN])}{more}. Nothing was changed. Install that version again, "
            "or go back with `agentflow restore` and a backup from before the upgrade."
        )
