import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
import redis

from agentflow.cli.servers import cache, embedded_servers, programs, start_servers
from agentflow.cli.supervising.child import python_module
from agentflow.cli.supervising.processes import Process, read_processes
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

ABANDON_SERVERS = """
import os, signal, sys
from agentflow.cli.servers import embedded_servers
from agentflow.site.configuration.home import Home
with embedded_servers(Home(sys.argv[1])):
    assert "rattler" not in sys.modules and "django" not in sys.modules
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(autouse=True)
def no_outside_servers(monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.delenv("REDIS_URL", raising=False)


@pytest.fixture(scope="module")
def used_home(tmp_path_factory):
    """A home with data, in an awkward place: under a closed folder, with a long path that has spaces and quotes."""
    closed = tmp_path_factory.mktemp("closed")
    closed.chmod(0o700)
    home = Home(closed / ("it's a long name " * 12) / "home")
    with Supervisor(home) as supervisor:
        query(start_servers(supervisor, {}), "CREATE TABLE kept AS SELECT 'safe' AS value")
    assert closed.stat().st_mode & 0o777 == 0o700
    return home


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """An empty cache, and a channel with nothing in it."""
    monkeypatch.setenv("AGENTFLOW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("AGENTFLOW_CONDA_CHANNEL", (tmp_path / "channel").as_uri())


@pytest.fixture
def nothing_installed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(programs, "USUAL_FOLDERS", ())


def query(servers, statement):
    with psycopg.connect(servers.database_url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def both_answer(servers):
    try:
        with redis.Redis.from_url(servers.redis_url) as client:
            return query(servers, "SELECT true") and client.ping()
    except (psycopg.OperationalError, redis.ConnectionError):
        return False


def running_processes(home):
    pids = read_processes(home).values()
    return [
        Process.identify(each.pid) for pid in pids for each in (psutil.Process(pid), *psutil.Process(pid).children())
    ]


def test_the_servers_keep_data_safely_and_leave_no_process(used_home):
    with embedded_servers(used_home) as servers:
        assert both_answer(servers)
        assert query(servers, "SELECT value FROM kept") == "safe"
        assert query(servers, "SHOW fsync") == "on"
        query(servers, "CREATE DATABASE another")
        started = running_processes(used_home)

    assert len(started) > 2
    assert not any(process.is_alive() for process in started)
    assert read_processes(used_home) == {}


def test_nobody_connects_without_the_password(used_home):
    with embedded_servers(used_home) as servers:
        database, broker = urlsplit(servers.database_url), urlsplit(servers.redis_url)
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(servers.database_url, password="guess")
        with (
            pytest.raises(redis.AuthenticationError),
            redis.Redis.from_url(f"redis://127.0.0.1:{broker.port}") as client,
        ):
            client.ping()

        assert query(servers, "SHOW listen_addresses") == "127.0.0.1"
        assert query(servers, "SHOW unix_socket_directories") == ""
        with redis.Redis.from_url(servers.redis_url) as client:
            assert client.config_get("bind") == {"bind": "127.0.0.1"}
        commands = str([psutil.Process(pid).cmdline() for pid in read_processes(used_home).values()])
        assert database.password not in commands
        assert broker.password not in commands


@pytest.mark.parametrize("name", ["postgres", "redis"])
def test_a_killed_server_comes_back_at_the_same_address(used_home, name):
    with Supervisor(used_home) as supervisor:
        servers = start_servers(supervisor, {})
        supervisor.begin_restarting()
        killed = read_processes(used_home)[name]

        os.kill(killed, signal.SIGKILL)

        assert supervisor.wait_until(lambda: read_processes(used_home).get(name, killed) != killed, timeout=20)
        assert supervisor.wait_until(lambda: both_answer(servers), timeout=20)
        assert query(servers, "SELECT value FROM kept") == "safe"


def test_a_backend_that_outlives_its_server_does_not_hold_up_the_restart(used_home):
    with Supervisor(used_home) as supervisor:
        servers = start_servers(supervisor, {})
        supervisor.begin_restarting()
        with closing(psycopg.connect(servers.database_url, autocommit=True)) as connection:
            backend = Process.identify(connection.info.backend_pid)
            ledger = used_home.path / "ledger.json"
            assert supervisor.wait_until(lambda: f'"pid": {backend.pid},' in ledger.read_text(), timeout=20)
            connection.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")
            busy = f"SELECT state = 'active' FROM pg_stat_activity WHERE pid = {backend.pid}"
            assert supervisor.wait_until(lambda: query(servers, busy), timeout=20)

            os.kill(read_processes(used_home)["postgres"], signal.SIGKILL)

            assert supervisor.wait_until(lambda: not backend.is_alive() and both_answer(servers), timeout=20)


@pytest.mark.parametrize("killed", ["the supervisor", "everything"])
def test_the_next_start_recovers_from_a_kill(used_home, killed):
    assert subprocess.run([sys.executable, "-c", ABANDON_SERVERS, used_home.path]).returncode == -signal.SIGKILL
    abandoned = running_processes(used_home)
    if killed == "everything":
        for process in abandoned:
            process.send(signal.SIGKILL)

    with embedded_servers(used_home) as servers:
        assert query(servers, "SELECT value FROM kept") == "safe"
        assert not any(process.is_alive() for process in abandoned)


def test_a_copy_of_a_running_home_starts_and_leaves_the_original_alone(used_home, tmp_path):
    copy = Home(tmp_path / "copy")
    with embedded_servers(used_home) as original:
        shutil.copytree(used_home.path, copy.path)
        with embedded_servers(copy) as copied:
            assert query(copied, "SELECT value FROM kept") == "safe"
            assert copied.database_url != original.database_url
        assert both_answer(original)


def test_a_warm_start_downloads_nothing(used_home):
    with Supervisor(used_home) as supervisor:
        supervisor.log("download").unlink(missing_ok=True)
        start_servers(supervisor, {})
        assert not supervisor.log("download").exists()


def test_given_addresses_are_used_as_they_are(offline, monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_URL", "postgresql:///mine")
    monkeypatch.setenv("REDIS_URL", "unix:///mine")
    home = Home(tmp_path / "home")

    with embedded_servers(home) as servers:
        assert (servers.database_url, servers.redis_url) == ("postgresql:///mine", "unix:///mine")
        assert read_processes(home) == {}
    assert not (tmp_path / "cache").exists()


def test_a_failed_download_with_nothing_installed_is_one_sentence(offline, nothing_installed, tmp_path):
    sentence = r"^PostgreSQL and Redis could not be fetched from conda-forge \(.+\) .* DATABASE_URL and REDIS_URL\.$"
    with pytest.raises(SetupError, match=sentence), embedded_servers(Home(tmp_path / "home")):
        pass


def test_installed_servers_serve_when_the_download_fails(used_home, request, monkeypatch, tmp_path, capsys):
    folders = [*map(str, cache.cache_folder().glob("*/bin")), *os.get_exec_path()]
    request.getfixturevalue("offline")
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    home = Home(tmp_path / "home")

    with embedded_servers(home) as servers:
        assert both_answer(servers)
    assert "PostgreSQL could not be fetched" in capsys.readouterr().err

    with embedded_servers(home) as servers:
        assert both_answer(servers)
    assert capsys.readouterr().err == ""


def test_data_is_opened_only_by_the_major_version_that_made_it(offline, monkeypatch, tmp_path):
    monkeypatch.setenv("REDIS_URL", "unix:///mine")
    home = Home(tmp_path / "home")
    (home.path / "postgres").mkdir(parents=True)
    (home.path / "postgres/PG_VERSION").write_text("99\n")

    with pytest.raises(SetupError, match=r"^PostgreSQL 99 could not be fetched"), embedded_servers(home):
        pass


def test_two_downloads_at_once_replace_what_an_interrupted_one_left(offline, tmp_path):
    publish_package(tmp_path, "server", {"bin/server": "whole"})
    folder = cache.prefix("server=1") / "bin"
    folder.mkdir(parents=True)
    (folder / "leftover").touch()
    assert not cache.is_complete("server=1")

    command = python_module("agentflow.cli.servers.download", "server=1")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(subprocess.call, [command, command])) == [0, 0]

    assert cache.is_complete("server=1")
    assert [file.read_text() for file in folder.iterdir()] == ["whole"]


def test_pgvector_is_added_to_a_server_that_was_fetched_without_it(offline, tmp_path):
    def download():
        command = python_module("agentflow.cli.servers.download", "postgresql=1")
        return subprocess.run(command, check=True, capture_output=True, text=True).stderr

    publish_package(tmp_path, "postgresql", {"bin/postgres": "whole"})
    assert "pgvector could not be fetched" in download()
    assert cache.is_complete("postgresql=1") and cache.extension_due("postgresql=1") is None
    prefix = cache.prefix("postgresql=1")
    server = (prefix / "bin/postgres").stat()

    os.utime(prefix / ".pgvector-failed", (0, 0))
    publish_package(tmp_path, "pgvector", {"lib/vector.so": "added"})
    download()

    assert (prefix / "lib/vector.so").read_text() == "added" and cache.extension_due("postgresql=1") is None
    assert (prefix / "bin/postgres").stat().st_ino == server.st_ino


def publish_package(root, name, files):
    """Add a package to the conda channel `root/channel`."""
    index = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "subdir": "noarch", "depends": []}
    for path, text in (files | {"info/index.json": json.dumps(index), "info/files": "\n".join(files)}).items():
        (root / name / path).parent.mkdir(parents=True, exist_ok=True)
        (root / name / path).write_text(text)
    archive = Path(shutil.make_archive(str(root / f"channel/noarch/{name}-1.0-0"), "bztar", root / name))
    listing = archive.with_name("repodata.json")
    listed = json.loads(listing.read_text())["packages"] if listing.exists() else {}
    listing.write_text(json.dumps({"packages": listed | {archive.name: index}}))
