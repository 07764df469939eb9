"""Restoring the suite's database, within a test."""

from contextlib import contextmanager

from django.apps import apps

from tests.support.storage import past_the_triggers


@contextmanager
def then_restored():
    """The database is put back as it was before the block. The witness is not."""
    backup = {}
    with past_the_triggers() as cursor:
        for table in {model._meta.db_table for model in apps.get_models(include_auto_created=True)}:
            with cursor.copy(f"COPY {table} TO STDOUT") as rows:
                backup[table] = b"".join(map(bytes, rows))
    yield
    with past_the_triggers() as cursor:
        for table, content in backup.items():
            cursor.execute(f"DELETE FROM {table}")
            with cursor.copy(f"COPY {table} FROM STDIN") as rows:
                rows.write(content)
