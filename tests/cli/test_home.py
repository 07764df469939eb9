import base64
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

PUBLISHER = """
import sys
from agentflow.site.configuration.home import Home
home = Home(sys.argv[1])
with home.lock(), home.publish({"DATABASE_URL": "somewhere"}):
    print("published", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_demo_has_a_home_of_its_own_unless_one_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv("AGENTFLOW_HOME", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert Home.default().path == tmp_path / "agentflow/default"
    assert Home.demo().path == tmp_path / "agentflow/demo"

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENTFLOW_HOME", "named")
    assert Home.default().path == Home.demo().path == tmp_path / "named"


def test_a_secret_is_made_once_and_kept_private(home):
    secret = home.secret("master.key")

    assert len(base64.urlsafe_b64decode(secret)) == 32
    assert Home(home.path).secret("master.key") == secret != home.secret("other.key")
    assert (mode(home.path), mode(home.path / "master.key")) == (0o700, 0o600)


def test_racers_for_a_new_secret_all_get_the_same_one(home, monkeypatch):
    everyone_has_a_draft = threading.Barrier(4, timeout=10)
    monkeypatch.setattr("os.fsync", lambda descriptor: everyone_has_a_draft.wait())

    with ThreadPoolExecutor(4) as pool:
        secrets = set(pool.map(home.secret, ["master.key"] * 4))

    assert secrets == {home.secret("master.key")}
    assert [file.name for file in home.path.iterdir()] == ["master.key"]


def test_an_emptied_secret_is_never_replaced(home):
    home.write("master.key", "")
    with pytest.raises(SetupError, match="is empty"):
        home.secret("master.key")


def test_an_open_folder_is_closed_when_it_becomes_a_home(home):
    home.path.mkdir()
    home.path.chmod(0o755)
    home.create()
    assert mode(home.path) == 0o700


def test_a_home_that_is_a_file_is_explained(home):
    home.path.touch()
    with pytest.raises(SetupError, match="set AGENTFLOW_HOME"):
        home.secret("master.key")


def test_looking_for_a_running_up_creates_nothing(home):
    assert home.running() is None
    assert not home.path.exists()


def test_variables_are_published_only_while_their_publisher_lives(home):
    command = [sys.executable, "-c", PUBLISHER, home.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as publisher:
        assert publisher.stdout.readline() == b"published\n"
        assert home.running() == {"DATABASE_URL": "somewhere"}
        assert mode(home.path / "environment.json") == 0o600
        publisher.kill()

    assert home.running() is None
    with home.lock():
        assert home.running() is None


def test_a_second_holder_is_told_the_address_of_the_first(home):
    with (
        home.lock("http://127.0.0.1:8001"),
        pytest.raises(SetupError, match=r"already running at http://127\.0\.0\.1:8001"),
        home.lock("http://127.0.0.1:8002"),
    ):
        pass
