"""What only the database's owner can do: empty it, move its clock, and change what triggers protect."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import redis
from django.apps import apps
from django.conf import settings
from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper

from agentflow.testing.installation import require_temporary
from approvals.rules import versions
from audit.encryption import keys
from audit.seals import witness

_KEPT = {"audit_keyring"}


@contextmanager
def past_the_triggers() -> Iterator[CursorWrapper]:
    require_temporary()
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        yield cursor


def empty() -> None:
    tables = {model._meta.db_table for model in apps.get_models(include_auto_created=True)} - _KEPT
    with past_the_triggers() as cursor:
        cursor.execute("; ".join(f"DELETE FROM {table}" for table in tables))
        cursor.execute("DELETE FROM audit_keyring WHERE id <> %s", [keys.INSTALLATION])
    shutil.rmtree(witness.folder(), ignore_errors=True)
    versions.forget()
    set_clock("statement_timestamp()")
    with redis.Redis.from_url(settings.REDIS_URL) as client:
        client.flushall()


def set_clock(expression: str) -> None:
    require_temporary()
    with connection.cursor() as cursor:
        cursor.execute(
            f"CREATE OR REPLACE FUNCTION audit_now() RETURNS timestamptz LANGUAGE sql STABLE AS $$SELECT {expression}$$"
        )
