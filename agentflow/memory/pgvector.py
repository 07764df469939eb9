"""Whether the database has pgvector. No table depends on it, so it can come and go without a migration."""

import logging

from django.db import DatabaseError, OperationalError, connection, transaction
from psycopg import errors

logger = logging.getLogger(__name__)


def switch_on(**signal: object) -> None:
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except DatabaseError as error:
        # It is not installed, or this account may not create it. A recall by meaning says so to whoever needs it.
        logger.info("pgvector is not switched on: %s", error)


def obstacle() -> str | None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT to_regprocedure('hamming_distance(bit, bit)') IS NULL")
        if cursor.fetchone()[0]:
            return "the database lacks pgvector 0.7 or newer. Install it, and run `CREATE EXTENSION vector`."
        try:
            cursor.execute("SELECT hamming_distance(B'1', B'1')")
        except OperationalError as error:
            # Django takes this for a lost database, which a worker would wait out for ever.
            if not isinstance(error.__cause__, errors.UndefinedFile):
                raise
            return "the database has pgvector switched on, but its server lacks the library. Install it again."
    return None
