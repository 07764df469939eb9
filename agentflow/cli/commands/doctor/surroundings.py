"""Checks of what needs no database: Redis, the witness's folder, the disk, the workflows and the address."""

import http.client
import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import redis
from django.conf import settings
from django.urls import reverse
from redis.backoff import NoBackoff
from redis.retry import Retry

from agentflow.accounts.addresses import is_loopback
from agentflow.cli import reading
from agentflow.cli.commands.doctor.finding import Finding, ok, problem, skipped, warning
from agentflow.cli.servers import postgres
from agentflow.site import bootstrap, checks
from agentflow.site.configuration import environment
from agentflow.workflow.definition import workflows
from audit.seals import witness

_PATIENCE_SECONDS = 3
_FULL_BYTES, _LOW_BYTES = 10**6, 10**9


def redis_server() -> Iterator[Finding]:
    if not settings.REDIS_URL:
        yield problem("REDIS_URL is not set, and no `agentflow up` is running.", "Set it, or start `agentflow up`.")
        return
    bootstrap.check_redis()
    waits = {"socket_timeout": _PATIENCE_SECONDS, "socket_connect_timeout": _PATIENCE_SECONDS}
    try:
        with redis.Redis.from_url(settings.REDIS_URL, retry=Retry(NoBackoff(), 0), **waits) as client:
            client.ping()
    except (redis.RedisError, OSError) as error:
        yield warning(
            f"Redis cannot be reached, so runs and pages move a second or two late: {str(error).rstrip('.')}.",
            "Start it, or correct REDIS_URL.",
        )
    else:
        yield ok("Redis answers.")


def witness_folder() -> Iterator[Finding]:
    folder, home = witness.folder(), environment.adopt_running()
    if closed := _closed_to_us(folder):
        yield problem(
            f"This user cannot write to {closed}, and without the witness no writing call starts.",
            "Give it to the user that agentflow runs as, or set AGENTFLOW_WITNESS to another folder.",
        )
    elif any((each / "PG_VERSION").exists() for each in (folder, *folder.parents)) or (
        postgres.has_data(home) and folder.is_relative_to(home.path)
    ):
        yield warning(
            f"The witness in {folder} is kept with the database, so putting back a copy of both would go unnoticed.",
            "Stop agentflow, move the folder elsewhere, and name it in AGENTFLOW_WITNESS.",
        )
    else:
        yield ok(f"The witness in {folder} can be written to.")


def _closed_to_us(folder: Path) -> Path | None:
    """A command that root once ran may have left one file that the service cannot use."""
    paths = [folder, *folder.rglob("*")] if os.path.lexists(folder) else [_nearest(folder)]
    return next((path for path in paths if not os.access(path, os.R_OK | os.W_OK) and os.path.lexists(path)), None)


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.access(each, os.F_OK))


def disk() -> Iterator[Finding]:
    home = environment.adopt_running()
    folders = [*([home.path] if postgres.has_data(home) else []), _nearest(witness.folder())]
    for folder in {each.stat().st_dev: each for each in reversed(folders)}.values():
        free = shutil.disk_usage(folder).free
        if free < _FULL_BYTES:
            yield problem(f"The disk of {folder} is full.", "Make room on it.")
        elif free < _LOW_BYTES:
            yield warning(
                f"The disk of {folder} has {free / 1e6:,.0f} MB left.", "Make room: work stops when it is full."
            )
        else:
            yield ok(f"The disk of {folder} has {free / 1e9:,.0f} GB left.")


def workflow_code() -> Iterator[Finding]:
    reading.load_workflows()
    if names := sorted({workflow.name for workflow in workflows.entries.values()}):
        yield ok(f"These load: {', '.join(names)}.")
    elif not os.environ.get("DATABASE_URL"):
        yield skipped("A stopped `up` is given its workflows as it starts.")
    else:
        yield warning("No workflow is named, so no run can start.", "Name files or modules in AGENTFLOW_WORKFLOWS.")


def address() -> Iterator[Finding]:
    is_local = is_loopback(settings.AGENTFLOW_URL)
    found = [each for each in checks.deployment() if not (is_local and each.id == "agentflow.W001")]
    yield from (warning(each.msg, each.hint or "") for each in found)
    if os.environ.get("AGENTFLOW_URL"):
        yield _visit(settings.AGENTFLOW_URL + settings.AGENTFLOW_PREFIX)
    elif not os.environ.get("DATABASE_URL"):
        yield skipped("A stopped `up` is given its port as it starts.")
    else:
        yield warning(
            f"AGENTFLOW_URL is not set, so links in messages lead to {settings.AGENTFLOW_URL}.",
            "Set it to the address that people use, for every process.",
        )


def _visit(url: str) -> Finding:
    """Only ever a warning, since the way from here need not be the way that people come."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    try:
        with closing(kind(parts.netloc, timeout=_PATIENCE_SECONDS)) as connection:
            connection.request("GET", reverse("sign-in"))
            answer = connection.getresponse()
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or type(error).__name__
        return warning(
            f"{url} does not answer from here: {cause}.", "Check the web process, the proxy and its certificate."
        )
    if answer.status == 200:
        return ok(f"{url} answers.")
    remedies = {
        301: "The proxy must set X-Forwarded-Proto to https, or pages redirect for ever.",
        400: "The proxy must pass Host on, and the web process must have the same AGENTFLOW_URL.",
        404: "The proxy must send this path to agentflow, and the web process must have the same AGENTFLOW_URL.",
    }
    remedy = remedies.get(answer.status, "Check the web process and the proxy.")
    return warning(f"The sign-in page of {url} answers {answer.status}.", remedy)
