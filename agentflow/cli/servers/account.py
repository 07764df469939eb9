"""How root runs PostgreSQL, which refuses to be root: as another user, who is handed the data folder already open."""

import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.site.errors import SetupError

_ACCOUNTS = ("agentflow", "postgres", "nobody")
_WAY_OUT = "run agentflow as an ordinary user, or set DATABASE_URL."


def grant_access(supervisor: Supervisor, data: Path, program: Path) -> tuple[str, dict[str, Any]]:
    """The path by which `program` reaches the folder `data`, and the options to start it with."""
    if os.geteuid() != 0:
        return str(data), {"cwd": "/"}
    if not Path("/proc/self/fd").is_dir():
        raise SetupError(f"Root cannot run the embedded PostgreSQL on this system: {_WAY_OUT}")
    account = _account_for(data)
    _check_reach(account, program)
    _hand_over(data, account)
    # A path through an open descriptor skips the folders above it, so they can all stay closed to this user.
    descriptor = supervisor.hold_open(data)
    options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "pass_fds": [descriptor]}
    return f"/proc/self/fd/{descriptor}", {"cwd": "/", **options}


def _account_for(data: Path) -> pwd.struct_passwd:
    if owner := data.stat().st_uid:
        with suppress(KeyError):
            return pwd.getpwuid(owner)
    for name in _ACCOUNTS:
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise SetupError(f"PostgreSQL refuses to run as root, and there is no user `nobody` to run it as: {_WAY_OUT}")


def _check_reach(account: pwd.struct_passwd, program: Path) -> None:
    for folder in program.resolve().parents:
        status = folder.stat()
        may_enter = 0o100 if status.st_uid == account.pw_uid else 0o010 if status.st_gid == account.pw_gid else 0o001
        if not status.st_mode & may_enter:
            raise SetupError(
                f"PostgreSQL runs as the user {account.pw_name}, who cannot enter {folder} to reach its programs: "
                "set AGENTFLOW_CACHE to a folder that every user can read."
            )


def _hand_over(data: Path, account: pwd.struct_passwd) -> None:
    if data.stat().st_uid == account.pw_uid:
        return
    try:
        # The folder itself comes last, so that an interrupted handover is taken up again.
        for path in [*data.rglob("*"), data]:
            os.lchown(path, account.pw_uid, account.pw_gid)
    except OSError as error:
        raise SetupError(
            f"{data} cannot be given to the user {account.pw_name} ({error.strerror}): {_WAY_OUT}"
        ) from error
