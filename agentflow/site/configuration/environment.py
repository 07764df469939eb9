"""Reading settings from the environment, and from the running `up` that the home leads to. It needs no Django."""

import ipaddress
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from agentflow.site.configuration import variables
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError
from agentflow.telemetry.errors import WrongSetting

if TYPE_CHECKING:
    from audit.encryption.masters import MasterKeys

DEFAULT_PORT = 8000
MASTER_KEY_FILE = "master.key"
POOL_SIZE = 16
_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)
_HOST = re.compile(r"[\w.:%-]+")


def adopt_running() -> Home:
    """Fill in the environment from a running `up`. With no home named, a running demo serves too."""
    variables.tidy()
    homes = [Home.default()] if os.environ.get("DATABASE_URL") else [Home.default(), Home.demo()]
    for home in homes:
        if published := home.running():
            for name, value in published.items():
                if not os.environ.get(name):
                    os.environ[name] = value
            return home
    return homes[0]


def require_servers() -> None:
    home = adopt_running()
    if not (os.environ.get("DATABASE_URL") and os.environ.get("REDIS_URL")):
        absent = (
            f"agentflow is not running with the home {home.path}: "
            "start `agentflow up` first, or set DATABASE_URL and REDIS_URL."
        )
        raise SetupError("\n".join([*variables.misspellings(), absent]))


def workflow_sources() -> tuple[list[str], Path]:
    """The files and modules to load, and the folder to look for them from."""
    named = [source.strip() for source in os.environ.get("AGENTFLOW_WORKFLOWS", "").split(",") if source.strip()]
    return named, Path(os.environ.get("AGENTFLOW_WORKFLOWS_DIR") or Path.cwd())


def naming_workflows(sources: Sequence[str]) -> dict[str, str]:
    """The variables from which `workflow_sources` gives these, as seen from the working directory."""
    return {"AGENTFLOW_WORKFLOWS": ",".join(sources), "AGENTFLOW_WORKFLOWS_DIR": str(Path.cwd())}


def master_keys(home: Home) -> "MasterKeys":
    """It makes no key: only a database that is known to be new gets one."""
    from audit.encryption import masters

    try:
        return masters.MasterKeys(os.environ.get(masters.VARIABLE), home.path / MASTER_KEY_FILE)
    except masters.Unusable as error:
        raise SetupError(str(error)) from None


def _number(name: str, default: float, least: float) -> float:
    written = os.environ.get(name) or default
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not least <= number < 1e6:
        raise SetupError(f"{name} must be a positive number, from {least} to under a million, not {written!r}.")
    return number


@contextmanager
def as_setup_error() -> Iterator[None]:
    """The parts below this one have an error of their own for a wrong setting."""
    try:
        yield
    except WrongSetting as error:
        raise SetupError(str(error)) from None


def logging_configuration() -> dict[str, Any]:
    from agentflow.telemetry import logs

    with as_setup_error():
        return logs.configuration()


def lease_seconds() -> float:
    return _number("AGENTFLOW_LEASE_SECONDS", 15, least=0.1)


def requests_per_minute() -> float:
    return _number("AGENTFLOW_REQUESTS_PER_MINUTE", 6000, least=1)


def worker_threads() -> int:
    return int(_number("AGENTFLOW_WORKER_THREADS", 256, least=1))


def public_address() -> SplitResult:
    """Its path is the prefix of every route, with no slash at the end."""
    written = os.environ.get("AGENTFLOW_URL") or f"http://127.0.0.1:{DEFAULT_PORT}"
    with suppress(ValueError):
        address = urlsplit(written.rstrip("/"))
        is_plain = not (set(written) & set("?#@")) and _HOST.fullmatch(address.hostname or "")
        if is_plain and address.scheme in ("http", "https") and address.port != 0 and _PREFIX.fullmatch(address.path):
            return address
    shown = "one with a user name" if "@" in written else repr(written)
    raise SetupError(
        "AGENTFLOW_URL must be an address such as https://agentflow.example.com or https://example.com/agentflow, "
        f"not {shown}."
    )


def webhook_address(name: str) -> str:
    written = os.environ.get(name, "").strip()
    with suppress(ValueError):
        address = urlsplit(written)
        is_plain = written.isascii() and " " not in written and "@" not in address.netloc
        if not written or (is_plain and address.scheme in ("http", "https") and address.hostname and address.port != 0):
            return written
    # Not quoted, since its path may be a secret.
    raise SetupError(f"{name} must be an address such as https://witness.example.com/checkpoints, with no user name.")


def trusted_proxies() -> list[str]:
    """The networks whose X-Forwarded-For and X-Forwarded-Proto are believed."""
    written = os.environ.get("AGENTFLOW_TRUSTED_PROXIES", "").replace("localhost", "127.0.0.1,::1")
    try:
        return [str(ipaddress.ip_network(each, strict=False)) for each in written.replace(",", " ").split()]
    except ValueError:
        raise SetupError(
            f"AGENTFLOW_TRUSTED_PROXIES must list addresses or networks, such as 127.0.0.1,10.0.0.0/8, not {written!r}."
        ) from None


def redis_url() -> str:
    url = re.sub("^valkey(s?)://", r"redis\1://", os.environ.get("REDIS_URL", ""))
    with suppress(ValueError):
        address = urlsplit(url)
        is_whole = address.port != 0 and re.fullmatch("/?[0-9]*/?", address.path) and not address.fragment
        if not url or (url.startswith(("redis://", "rediss://")) and is_whole):
            return url
    # Not quoted, since it holds a password.
    raise SetupError(
        "REDIS_URL must start with redis:// or rediss://, and look like redis://:password@host:6379/0, "
        "with any / ? or # in the password percent-encoded."
    )


def database() -> dict[str, Any] | None:
    """Django's settings for DATABASE_URL, or None without it, for the commands that need no database."""
    if not (url := os.environ.get("DATABASE_URL")):
        return None
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        options: dict[str, Any] = conninfo_to_dict(url)
    except (ProgrammingError, UnicodeError):
        options = {}
    # An @ in the password would make the rest of that the host's name, which errors quote.
    is_misread = "@" in options.get("host", "")[1:] or not re.fullmatch("[0-9,]*", options.get("port", ""))
    if not options.get("dbname") or is_misread:
        raise SetupError(
            "DATABASE_URL must look like postgresql://user:password@host:5432/database, "
            "with any @ / or % in the password percent-encoded."
        )
    names = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    # The pool's own reconnecting backs off for minutes. Giving up early makes the next caller try afresh.
    pool = {"min_size": 1, "max_size": POOL_SIZE, "timeout": 5, "max_idle": 5, "reconnect_timeout": 1}
    return {
        "ENGINE": "agentflow.site.database",
        **{setting: options.pop(option, "") for setting, option in names.items()},
        "OPTIONS": {"connect_timeout": 5, **options, "pool": pool},
    }
