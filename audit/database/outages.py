"""What Django raises while the database is away, restarting or out of disk. Waiting mends all of these."""

from django.db import InterfaceError, OperationalError

DATABASE_LOST = (OperationalError, InterfaceError)
