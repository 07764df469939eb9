"""Reading settings from the environment, and from the running `up` that the home leads to. It needs no Django."""

import ipaddress
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from agentflow.site.errors import SetupError
from agentflow.site.home import Home

if TYPE_CHECKING:
    from audit.masters import MasterKeys

DEFAULT_PORT = 8000
MASTER_KEY_FILE = "master.key"


def adopt_running() -> Home:
    """Fill in the environment from a running `up`. With no home named, a running demo serves too."""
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
        raise SetupError(
            f"agentflow is not running with the home {home.path}: "
            "start `agentflow up` first, or set DATABASE_URL and REDIS_URL."
        )


def workflow_sources() -> tuple[list[str], Path]:
    """The files and modules to load, and the folder to look for them from."""
    named = [source.strip() for source in os.environ.get("AGENTFLOW_WORKFLOWS", "").split(",") if source.strip()]
    return named, Path(os.environ.get("AGENTFLOW_WORKFLOWS_DIR") or Path.cwd())


def master_keys(home: Home) -> "MasterKeys":
    """It makes no key: only a database that is known to be new gets one."""
    from audit import masters

    try:
        return masters.MasterKeys(os.environ.get(masters.VARIABLE), home.path / MASTER_KEY_FILE)
    except masters.Unusable as error:
        raise SetupError(str(error)) from None


def positive_number(name: str, default: float) -> float:
    written = os.environ.get(name) or default
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not 0 < number < 1e6:
        raise SetupError(f"{name} must be a positive number below a million, not {written!r}.")
    return number


def public_address() -> SplitResult:
    written = os.environ.get("AGENTFLOW_URL") or f"http://127.0.0.1:{DEFAULT_PORT}"
    try:
        address = urlsplit(written.rstrip("/"))
        if address.scheme in ("http", "https") and address.hostname and address.port != 0 and not address.path:
            return address
    except ValueError:
        pass
    raise SetupError(f"AGENTFLOW_URL must be an address such as https://agentflow.example.com, not {written!r}.")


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
    url = os.environ.get("REDIS_URL", "")
    if url and not url.startswith(("redis://", "rediss://")):
        raise SetupError("REDIS_URL must start with redis:// or rediss://.")
    return url


def database() -> dict[str, Any] | None:
    """Django's settings for DATABASE_URL, or None without it, for the commands that need no database."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    if not (url := os.environ.get("DATABASE_URL")):
        return None
    try:
        options: dict[str, Any] = conninfo_to_dict(url)
    except ProgrammingError:
        options = {}
    if "dbname" not in options:
        raise SetupError("DATABASE_URL must look like postgresql://user:password@host:5432/database.")
    names = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    # The pool's own reconnecting backs off for minutes. Giving up early makes the next caller try afresh.
    pool = {"min_size": 1, "max_size": 16, "timeout": 5, "max_idle": 5, "reconnect_timeout": 1}
    return {
        "ENGINE": "agentflow.site.database",
        **{setting: options.pop(option, "") for setting, option in names.items()},
        "OPTIONS": {"connect_timeout": 5, **options, "pool": pool},
    }
