"""Checks of PostgreSQL, which need no table of ours."""

import time
from collections.abc import Iterator

import psycopg
from django.conf import settings
from django.db import NotSupportedError

from agentflow.cli.commands.backups import catalog
from agentflow.cli.commands.backups.catalog import ask
from agentflow.cli.commands.doctor.finding import Finding, ok, problem, skipped, warning
from agentflow.cli.servers.postgres import OLDEST_MAJOR
from agentflow.engine.presence import SILENT_AFTER
from agentflow.site import schema
from agentflow.site.configuration import environment
from agentflow.site.errors import cause_of
from audit.database.outages import DATABASE_LOST
from audit.encryption import holders

_SKEW_SECONDS = 5
_OFF = {
    "fsync": "a power cut can corrupt the database",
    "full_page_writes": "a power cut can corrupt the database, on most filesystems",
    "synchronous_commit": "a crash can lose decisions and calls that were committed",
    "autovacuum": "the tables of runs grow without end, and slow down",
}
_SLOTS = """
SELECT least(
    current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
        - coalesce(current_setting('reserved_connections', true)::int, 0),
    (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = current_user),
    (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
), (SELECT count(*) FROM pg_stat_activity WHERE datname = current_database())
"""


def server() -> Iterator[Finding]:
    if not settings.DATABASES.get("default", {}).get("NAME"):
        environment.require_servers()
    try:
        through = " through a pooler" if holders.notice_pooler() else ""
        [(number, encoding, read_only)] = ask(
            "SELECT current_setting('server_version_num')::int, current_setting('server_encoding'),"
            " current_setting('transaction_read_only')"
        )
    except (psycopg.OperationalError, *DATABASE_LOST) as error:
        yield problem(
            f"The {catalog.place()} cannot be reached: {cause_of(error)}.", "Start it, or correct DATABASE_URL."
        )
        return
    except NotSupportedError as error:
        yield problem(str(error), "Upgrade it, or move to another with `agentflow backup` and `restore`.")
        return
    if read_only == "on":
        yield problem(f"The {catalog.place()} is read-only.", "Point DATABASE_URL at the primary, or free its disk.")
    elif (major := number // 10000) < OLDEST_MAJOR:
        yield warning(f"The {catalog.place()} is PostgreSQL {major}, and untried.", f"Use {OLDEST_MAJOR} or newer.")
    elif encoding != "UTF8":
        yield warning(f"The {catalog.place()} is in {encoding}, which cannot hold all text.", "Move to one in UTF8.")
    else:
        has_pgvector = ask("SELECT 1 FROM pg_extension WHERE extname = 'vector'")
        pgvector = "with pgvector" if has_pgvector else "without pgvector, which only recall by meaning needs"
        yield ok(f"The {catalog.place()} is PostgreSQL {major}.{number % 10000}{through}, {pgvector}.")


def migrations() -> Iterator[Finding]:
    schema.check()
    yield ok("The database is up to date.")


def durability() -> Iterator[Finding]:
    off = [name for name in _OFF if ask("SELECT current_setting(%s)", name) == [("off",)]]
    for name in off:
        yield warning(f"PostgreSQL's {name} is off, so {_OFF[name]}.", "Turn it on.")
    if not off:
        yield ok("What is committed is on the disk.")


def connections() -> Iterator[Finding]:
    if holders.notice_pooler():
        yield skipped("The pooler decides how many there are.")
        return
    [(slots, used)], beating = ask(_SLOTS), 0
    if "engine_process" in catalog.relations():
        [(beating,)] = ask("SELECT count(*) FROM engine_process WHERE seen_at > audit_now() - %s", SILENT_AFTER)
    # At the least a worker and a scheduler, and a web process, which has no heartbeat to be counted by.
    count = max(beating, 2) + 1
    if (wanted := count * environment.POOL_SIZE) > slots:
        yield warning(
            f"{count} processes may want {wanted} connections under load, and PostgreSQL allows {slots}.",
            "Raise max_connections, or the limit of the user or the database, or use a pooler.",
        )
    else:
        yield ok(f"Of {slots} connections, {used} are in use, and {count} processes may want {wanted}.")


def clock() -> Iterator[Finding]:
    before = time.time()
    theirs = ask("SELECT clock_timestamp()")[0][0].timestamp()
    # A slow answer is not a wrong clock.
    if (skew := max(before - theirs, theirs - time.time())) > _SKEW_SECONDS:
        yield warning(
            f"This machine's clock is {skew:,.0f} s {'ahead of' if before > theirs else 'behind'} the database's.",
            "Run NTP on both: deadlines go by the database's clock, but one-time codes and webhooks by this one.",
        )
    else:
        yield ok("This machine's clock agrees with the database's.")
