"""Bringing a process up: Django, the database, the master key and the workflows, each with a sentence if it fails."""

import atexit
import os
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any

from agentflow.site.configuration import environment
from agentflow.site.errors import SetupError, cause_of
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


def connect(*, migrate: bool = False, may_be_newer: bool = False) -> None:
    """Configure, and prove that the database answers, is of this version and opens under the master key."""
    global _is_connected
    if _is_connected and not migrate:
        return
    configure()
    import psycopg
    from django.db import NotSupportedError, connection

    from agentflow.site import schema, unlocking
    from audit.database.outages import DATABASE_LOST
    from audit.encryption import holders

    try:
        # Past Django's pool, which would report only that it had waited.
        is_pooled = holders.notice_pooler()
        if migrate:
            schema.migrate()
        else:
            schema.check(may_be_newer=may_be_newer)
        unlocking.unlock()
        if is_pooled and not _is_connected:
            _keep_announcing()
        _is_connected = True
    except (psycopg.OperationalError, *DATABASE_LOST) as error:
        raise SetupError(f"The database of DATABASE_URL cannot be reached: {cause_of(error)}.") from error
    except NotSupportedError as error:
        raise SetupError(f"The database of DATABASE_URL cannot serve: {cause_of(error)}.") from error
    finally:
        connection.close()


def _keep_announcing() -> None:
    from django.conf import settings
    from django.db import Error, connection

    from agentflow.engine.worker import routines
    from audit.encryption import holders

    def name_its_master_keys() -> None:
        holders.beat(settings.AUDIT_MASTER_KEYS)

    def leave() -> None:
        announcing.close()
        with suppress(Error), closing(connection):
            holders.leave()

    announcing = ExitStack()
    announcing.enter_context(routines.repeating(name_its_master_keys, holders.BEAT_SECONDS))
    atexit.register(leave)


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
