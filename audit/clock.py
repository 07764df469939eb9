"""The one clock: the database's. It is the SQL function `audit_now()`, which tests replace to move time."""

from datetime import datetime

from django.db import connection, models


class Now(models.Func):
    function = "audit_now"
    output_field = models.DateTimeField()


def now() -> datetime:
    with connection.cursor() as cursor:
        cursor.execute("SELECT audit_now()")
        moment: datetime = cursor.fetchone()[0]
    return moment
