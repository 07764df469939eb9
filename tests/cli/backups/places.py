"""Databases to restore into, and all that one holds."""

import re
import uuid
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import make_conninfo

WORKFLOWS = "from tests.support.refunds import define_refund\n\nrefund = define_refund().workflow\n"
_SHAPE = """
SELECT pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class ON oid = indrelid
WHERE relnamespace = 'public'::regnamespace
UNION ALL SELECT conrelid::regclass || ' ' || conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint
WHERE connamespace = 'public'::regnamespace AND contype <> 'n'
UNION ALL SELECT pg_get_triggerdef(oid) || tgenabled::text FROM pg_trigger WHERE NOT tgisinternal
"""


@contextmanager
def empty_database(server_url, options=""):
    name = f"restored_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'sample'")
        server.execute(f"CREATE DATABASE {name} OWNER {name} {options}")
        try:
            yield make_conninfo(server_url, dbname=name, user=name, password="sample")
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")
            server.execute(f"DROP ROLE {name}")


def ask(url, statement, *parameters):
    with psycopg.connect(url, autocommit=True) as database:
        cursor = database.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


def rows(url):
    """Of each table that has any, as text."""
    with psycopg.connect(url, options="-c TimeZone=UTC -c DateStyle=ISO -c extra_float_digits=3") as database:
        tables = [name for (name,) in database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
        found = {name: sorted(database.execute(f"SELECT to_jsonb(t)::text FROM {name} t")) for name in tables}
    return {name: each for name, each in found.items() if each}


def shape(url):
    """Its indexes, constraints and triggers."""
    # PostgreSQL moves a list's casts about when it reads its own definition back.
    return sorted(re.sub(r"::(text|character varying)(\[])?|[()]", "", each) for (each,) in ask(url, _SHAPE))
