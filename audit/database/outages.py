"""What Django raises while the database is away, restarting or out of disk. Waiting mends all of these."""

from django.db import DataError, InterfaceError, OperationalError

DATABASE_LOST = (OperationalError, InterfaceError)


class TooLarge(DataError):
    """Past PostgreSQL's limit for a row of an index. Django takes that for an outage, but no waiting mends it."""

    def __init__(self) -> None:
        super().__init__("A value is too large for the database to index, as are the names of very many groups.")
