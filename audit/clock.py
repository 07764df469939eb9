"""The one clock: the database's. It is the SQL function `audit_now()`, which tests replace to move time."""

from datetime import datetime

from django.db import models

from audit.database import repeating


class Now(models.Func):
    function = "audit_now"
    output_field = models.DateTimeField()


def now() -> datetime:
    moment: datetime = repeating.fetch("SELECT audit_now()")[0][0]
    return moment
