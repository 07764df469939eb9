"""Whether the database has pgvector. No table depends on it, so it can come and go without a migration."""

import logging

from django.db import DatabaseError, connection, transaction
from psycopg import errors

logger = logging.getLogger(__name__)

_ABSENT = (errors.UndefinedObject, errors.UndefinedFunction, errors.UndefinedFile)


def switch_on(**signal: object) -> None:
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except DatabaseError as error:
        # It is not installed, or this account may not create it. A recall by meaning says so to whoever needs it.
        logger.info("pgvector is not switched on: %s", error)


def obstacle() -> str | None:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT '[1]'::vector, B'1' <~> B'1'")
    except DatabaseError as error:
        if not isinstance(error.__cause__, _ABSENT):
            raise
        return "the database lacks pgvector 0.7 or newer. Install it, and run `CREATE EXTENSION vector` as a superuser."
    return None
