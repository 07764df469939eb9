"""Rotating the master key under real processes that go on working."""

import base64
import os
import re
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psycopg
import pytest

from tests.support.installation import Installation, approve, pending
from tests.support.waiting import in_background, until

WORKFLOWS = "from tests.support.refunds import define_refund\n\nrefund = define_refund().workflow\n"
PASSWORD = "a sample password"


@pytest.fixture
def servers(variables, tmp_path, pytestconfig):
    """An empty database on the suite's server, and the workflow."""
    name = f"keys_{uuid.uuid4().hex}"
    (tmp_path / "flows.py").write_text(WORKFLOWS)
    with psycopg.connect(variables["DATABASE_URL"], autocommit=True) as owner:
        owner.execute(f"CREATE DATABASE {name}")
        yield {
            "DATABASE_URL": psycopg.conninfo.make_conninfo(variables["DATABASE_URL"], dbname=name),
            "REDIS_URL": variables["REDIS_URL"].rpartition("/")[0] + "/1",
            "AGENTFLOW_WORKFLOWS": str(tmp_path / "flows.py"),
            "PYTHONPATH": str(pytestconfig.rootpath),
        }
        owner.execute(f"DROP DATABASE {name} WITH (FORCE)")


def refund(client, amount=1):
    run = client.post("/runs", json={"workflow": "refund", "input": {"amount": amount}}).raise_for_status().json()
    return client.get(f"/runs/{run['id']}", params={"wait": 30}).raise_for_status().json()


@contextmanager
def under_load(*clients):
    """Runs are started and must complete, one after another, for as long as the block lasts."""
    stop, done = threading.Event(), []

    def work():
        while not stop.is_set():
            done.extend(refund(client)["status"] for client in clients)

    working = in_background(work)
    try:
        yield done
        so_far = len(done)
        until(lambda: len(done) > so_far + 1 or working.done(), "runs after the block")
    finally:
        stop.set()
        working.result(60)
    assert set(done) == {"completed"}


def wrappers(database):
    found = "SELECT encode(substr(unnest(ARRAY[record, context]), 2, 4), 'hex') FROM audit_keyring"
    return {key_id for (key_id,) in database.execute(found)}


def sign_in(browser, name):
    browser.get("/sign-in/")
    form = {"username": name, "password": PASSWORD, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    assert browser.post("/sign-in/", data=form).status_code == 302


@pytest.mark.thorough
def test_a_rotation_that_is_killed_half_way_stops_nothing_and_is_finished_by_the_next(tmp_path, servers):
    with (
        Installation(tmp_path, **servers) as site,
        httpx.Client(base_url=site.launch("up").url, trust_env=False) as browser,
        psycopg.connect(servers["DATABASE_URL"], autocommit=True) as database,
    ):
        operator, file = site.api("sample-operator", "--role", "operator"), site.home.path / "master.key"
        reviewing = ["sample-reviewer", "--role", "reviewer", "--group", "finance", "--password-stdin"]
        site.run("user", "add", *reviewing, stdin=PASSWORD)
        sign_in(browser, "sample-reviewer")
        waiting, old, pids = refund(operator, 120), file.read_text(), {each.pid for each in site.processes()}

        with under_load(operator):
            with database.transaction():
                database.execute("SELECT FROM audit_keyring WHERE id = %s FOR SHARE", [waiting["id"]])
                rotating = site.launch_other("keys", "rotate")
                behind = "SELECT count(*) FROM audit_keyring GROUP BY substr(record, 1, 5) ORDER BY 1"
                until(lambda: (counts := database.execute(behind).fetchall())[0] == (1,) and counts[1:], "one left")
                rotating.kill()
                rotating.wait()
            assert refund(operator)["status"] == "completed" and len(wrappers(database)) == 2
            finished = site.run("keys", "rotate")

        assert (finished.returncode, finished.stderr) == (0, "")
        assert wrappers(database) == {re.search(r"is now (\w+)", finished.stdout)[1]}
        assert {each.pid for each in site.processes()} == pids and "Traceback" not in site.output

        site.stop()
        new = file.read_text()
        file.unlink()
        refused = site.run("up", "--port", site.port)
        assert (refused.returncode, "The master key is missing" in refused.stderr, file.exists()) == (1, True, False)
        file.write_text(old)
        assert "is not the one that this database was made with" in site.run("worker").stderr
        file.write_text(new)
        site.launch("up")
        assert browser.get("/inbox/").status_code == 200
        reviewer = site.api("sample-reviewer")
        approve(reviewer, pending(reviewer)[0])
        assert operator.get(f"/runs/{waiting['id']}", params={"wait": 30}).json()["status"] == "completed"
        assert site.run("audit", "verify").returncode == 0


@pytest.mark.thorough
def test_hosts_that_take_the_key_from_the_variable_are_restarted_in_turn_and_never_all_stop(tmp_path, servers):
    old, new = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))

    def restart(host, key):
        host.end_others()
        host.environment["AGENTFLOW_MASTER_KEY"] = key
        for words in (["worker"], ["scheduler"], ["web", "--port", str(host.port)]):
            host.launch_other(*words)

        def is_ready():
            with suppress(httpx.TransportError):
                return httpx.get(f"{host.url}/readyz", trust_env=False).is_success

        until(is_ready, "the host")

    with ExitStack() as stack:
        database = stack.enter_context(psycopg.connect(servers["DATABASE_URL"], autocommit=True))
        shared = servers | {"AGENTFLOW_MASTER_KEY": old, "AGENTFLOW_WITNESS": str(tmp_path / "witness")}
        for name in "ab":
            (tmp_path / name).mkdir()
        a, b = (stack.enter_context(Installation(tmp_path / name, **shared)) for name in "ab")
        a.run("migrate")
        restart(a, f"{new},{old}")
        restart(b, old)
        on_a, on_b = a.api("sample-operator", "--role", "operator"), b.api("sample-operator")

        with under_load(on_a, on_b):
            too_early = a.run("keys", "rotate")
        assert (too_early.returncode, "would be left without the new key" in too_early.stderr) == (1, True)

        restart(b, f"{new},{old}")
        with under_load(on_a, on_b):
            assert "Take the old key out" in a.run("keys", "rotate").stdout
        restart(a, new)
        assert {refund(client)["status"] for client in (on_a, on_b)} == {"completed"}
        assert (len(wrappers(database)), a.run("audit", "verify").returncode) == (1, 0)
        assert not list(tmp_path.rglob("*.key"))
