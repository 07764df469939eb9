"""Bringing a process up: Django, the database, the master key and the workflows, each with a sentence if it fails."""

import os
from collections.abc import Mapping
from typing import Any

from agentflow.site import environment
from agentflow.site.errors import SetupError
from agentflow.workflow import loading
from agentflow.workflow.definition import Started, Workflow
from agentflow.workflow.errors import DefinitionError

SETTINGS = "agentflow.site.settings"
_is_connected = False


def load_workflows() -> None:
    try:
        loading.load(*environment.workflow_sources())
    except DefinitionError as error:
        raise SetupError(str(error)) from error


def configure() -> None:
    import django
    from django.apps import apps

    if not apps.ready:
        environment.require_servers()
        os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
        django.setup()


def check_redis() -> None:
    """Work goes on while Redis is away. But one that answers, and refuses, has been given a wrong address."""
    import redis
    from django.conf import settings
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    impatient: dict[str, Any] = {"socket_timeout": 1, "socket_connect_timeout": 1, "retry": Retry(NoBackoff(), 0)}
    try:
        with redis.Redis.from_url(settings.REDIS_URL, **impatient) as client:
            client.ping()
    except (redis.AuthenticationError, redis.InvalidResponse) as error:
        raise SetupError(f"Redis does not accept REDIS_URL: {error}") from None
    except (redis.RedisError, OSError) as error:
        if "DB index" in str(error):
            raise SetupError(f"Redis does not accept REDIS_URL: {error}.") from None
    except (TypeError, ValueError) as error:
        raise SetupError(f"REDIS_URL has an option that cannot be used: {error}") from None


def connect(*, migrate: bool = False) -> None:
    """Configure, and prove that the database answers, is up to date and opens under the master key."""
    global _is_connected
    if _is_connected and not migrate:
        return
    configure()
    import psycopg
    from django.db import connection

    from agentflow.site import unlocking
    from audit.outages import DATABASE_LOST

    try:
        # Past the pool, which would report only that it had waited.
        with psycopg.connect(**connection.get_connection_params(), autocommit=True) as direct:
            if migrate:
                # Held until this connection closes, so that two hosts which start together take turns.
                direct.execute("SELECT pg_advisory_lock(hashtext('agentflow migrate'))")
                unlocking.check()
                _migrate()
            elif _is_behind():
                raise SetupError("The database is not up to date: run `agentflow migrate`.")
        unlocking.unlock()
        _is_connected = True
    except (psycopg.OperationalError, *DATABASE_LOST) as error:
        raise SetupError(f"The database cannot be reached: {str(error).splitlines()[0]}") from error
    finally:
        connection.close()


def _is_behind() -> bool:
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _migrate() -> None:
    from django.core.management import call_command

    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def start_from_python(
    workflow: Workflow[Any], given: object, key: str | None, requested_by: str | None, labels: Mapping[str, str] | None
) -> Started:
    """`Workflow.start`, which also works in a plain script beside a running `up`."""
    from django.apps import apps

    if not apps.ready:
        connect()
    from agentflow.accounts.people import OWNER
    from agentflow.engine import starting

    run, created = starting.start(workflow, given, started_by=OWNER, key=key, requested_by=requested_by, labels=labels)
    return Started(str(run.id), run.status, run.step, created)
