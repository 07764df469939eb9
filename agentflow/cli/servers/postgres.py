"""The embedded PostgreSQL: its data folder, made once in the home, and its server."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from agentflow.cli.servers.account import grant_access
from agentflow.cli.servers.programs import Need, installed
from agentflow.cli.supervising import ports
from agentflow.cli.supervising.child import Program, Tier, last_line
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.site.configuration.home import Home, sync_folder
from agentflow.site.errors import SetupError

PACKAGE = "postgresql"
MAJOR = 18
OLDEST_MAJOR = 15
_NAME = "agentflow"
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_ENVIRONMENT = {"LC_ALL": _LOCALE, "TZ": "UTC", "PATH": "/usr/bin:/bin"}
_SETTINGS = {
    "listen_addresses": ports.LOOPBACK,
    "unix_socket_directories": "",
    "max_connections": "200",
    "max_logical_replication_workers": "0",
    "jit": "off",
    # Files in the data folder, which PostgreSQL clears after a crash and systemd does not remove at logout.
    "dynamic_shared_memory_type": "mmap",
}


def need(home: Home) -> Need:
    major = _data_major(home)
    return Need(
        title=f"PostgreSQL {major}" if major else "PostgreSQL",
        variable="DATABASE_URL",
        package=PACKAGE,
        major=major or MAJOR,
        program="postgres",
        find_installed=lambda: _find_installed(major),
        has_run_before=major is not None,
    )


def has_data(home: Home) -> bool:
    return _data_major(home) is not None


def start(supervisor: Supervisor, server: Path) -> str:
    """Start PostgreSQL, and return the database's URL once it accepts connections."""
    home, log = supervisor.home, supervisor.log("postgres")
    password = home.secret("postgres.password").rstrip("=")
    data = _data_folder(home)
    if not data.exists():
        _initialise(supervisor, server, password)
    port = ports.choose_port(home, "postgres")
    settings = _SETTINGS | {"port": str(port)}
    if (_data_major(home) or 0) >= 18:
        settings["io_method"] = "sync"  # Saves three idle processes.
    path, options = grant_access(supervisor, data, server)
    pid_file = data / "postmaster.pid"
    supervisor.start_service(
        Program(
            "postgres",
            [str(server), "-D", path, *(f"--{name}={value}" for name, value in settings.items())],
            environment=_ENVIRONMENT,
            tier=Tier.SERVER,
            stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave.
            stdout=log,
            stderr=log,
            popen_options=options,
            # PostgreSQL takes any process with the pid in a stale file for a live server. The home's lock rules that
            # out, and PostgreSQL still refuses to start while an old backend is attached to its shared memory.
            before_start=lambda: pid_file.unlink(missing_ok=True),
            detaches_children=True,
        )
    )
    # No deadline: recovery after a crash takes as long as it takes.
    supervisor.wait_until(lambda: _says_ready(pid_file))
    return f"postgresql://{_NAME}:{password}@{ports.LOOPBACK}:{port}/{_NAME}"


def _initialise(supervisor: Supervisor, server: Path, password: str) -> None:
    """Build the data folder under another name, so that one with the real name is always whole."""
    data, log = _data_folder(supervisor.home), supervisor.log("initdb")
    draft = data.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    path, options = grant_access(supervisor, draft, server)

    def run(*command: str, stdin: str | None = None) -> None:
        program = Program("initdb", command, _ENVIRONMENT, stdin=stdin, stdout=log, stderr=log, popen_options=options)
        if supervisor.finish(supervisor.start_job(program)):
            raise SetupError(f"The database could not be created: see {log}, which ends {last_line(log)!r}.")

    access = f"--username={_NAME}", "--auth-host=scram-sha-256", "--auth-local=reject"
    run(str(server.with_name("initdb")), "-D", path, "--encoding=UTF8", f"--locale={_LOCALE}", *access)
    # The second setting keeps the password out of the log.
    single_user = "--single", "-D", path, "--exit_on_error=on", "--log_min_error_statement=panic", "postgres"
    run(str(server), *single_user, stdin=f"ALTER ROLE {_NAME} PASSWORD '{password}'\nCREATE DATABASE {_NAME}\n")
    draft.rename(data)
    sync_folder(data.parent)


def _says_ready(pid_file: Path) -> bool:
    try:
        return pid_file.read_bytes().split()[-1:] == [b"ready"]
    except FileNotFoundError:
        return False


def _data_folder(home: Home) -> Path:
    return home.path / "postgres"


def _data_major(home: Home) -> int | None:
    """The major version that made the home's data, and so the only one that can open it."""
    data = _data_folder(home)
    try:
        return int((data / "PG_VERSION").read_text()) if data.exists() else None
    except (OSError, ValueError) as error:
        raise SetupError(
            f"{data} cannot be read as a PostgreSQL data folder: check its owner, or restore it from a backup."
        ) from error


def _find_installed(major: int | None) -> Path | None:
    """The installed server of that major version, or else the newest that will do."""
    servers = (server.resolve() for server in installed("postgres"))
    by_major = {_major_of(server): server for server in servers if server.with_name("initdb").exists()}
    return by_major.get(major or max([OLDEST_MAJOR, *by_major]))


def _major_of(server: Path) -> int:
    try:
        answer = subprocess.run([server, "--version"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    match = re.search(r"\(PostgreSQL\) (\d+)", answer)
    return int(match[1]) if match else 0
