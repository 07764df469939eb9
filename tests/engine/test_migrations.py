import pytest
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder

from agentflow.site import schema
from agentflow.site.errors import SetupError


def test_the_migrations_match_the_models(database, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes detected" in capsys.readouterr().out


def test_a_database_from_before_the_squash_opens_only_if_it_had_every_migration(database):
    with transaction.atomic():
        applied = MigrationRecorder(connection).migration_qs
        applied.filter(name__in=["0001_tables", "0002_sql"]).delete()
        schema.check()
        applied.filter(app="engine", name="0013_vacuum_and_fill_factor").delete()
        with pytest.raises(SetupError, match="before the first release"):
            schema.check()
        transaction.set_rollback(True)
