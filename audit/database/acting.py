"""Telling the database who is acting, for the triggers that note changes which no event of ours describes."""

from django.db import connection

from audit.text import for_column


def declare(actor: str, way: str) -> None:
    """Until the caller's transaction ends. `way` is a few words, such as "on the command line"."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT set_config('agentflow.actor', %s, true), set_config('agentflow.way', %s, true)",
            [for_column(actor), for_column(way)],
        )
