"""Real processes through PgBouncer in transaction mode, with no setting made for it on either side."""

import base64
import os
import signal
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.hosting.servers import pgbouncer
from tests.hosting.working import WORKFLOWS, at_rest, do_a_days_work
from tests.support.installation import Installation
from tests.support.waiting import in_background, together, until

pytestmark = pytest.mark.thorough

SESSION = (
    "SELECT pg_backend_pid(), current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout')"
)
NAPPING = """
from datetime import timedelta
from pydantic import BaseModel
from agentflow import Workflow, done, sleep

class Nap(BaseModel):
    pass

nap = Workflow("nap", state=Nap, start="lie_down")
nap.step(name="lie_down", to="rise")(lambda state, ctx: sleep(timedelta(days=1), then="rise"))
nap.step(name="rise")(lambda state, ctx: done())
"""


@pytest.fixture
def pooled(own_servers):
    with pgbouncer(own_servers["DATABASE_URL"], size=5) as url:
        yield own_servers | {"DATABASE_URL": url}


@pytest.fixture
def direct(own_servers):
    with psycopg.connect(own_servers["DATABASE_URL"], autocommit=True) as connection:
        yield connection


def test_hosts_migrate_together_and_do_a_days_work_and_leave_nothing_in_any_session(tmp_path, pooled, direct):
    with Installation(tmp_path, **pooled | {"AGENTFLOW_WORKFLOWS": ",".join(WORKFLOWS)}) as site:
        migrations = together(*[lambda: site.run("migrate")] * 3)
        assert [(each.returncode, each.stderr) for each in migrations] == [(0, "")] * 3
        do_a_days_work(site.launch("up", "--workflows", *WORKFLOWS))

        [event, *_] = site.api("sample-all").get("/events").json()["items"]
        assert abs(datetime.fromisoformat(event["at"]) - datetime.now(UTC)) < timedelta(hours=1)
        with psycopg.connect(pooled["DATABASE_URL"], autocommit=True, prepare_threshold=None) as another_client:
            sessions = {another_client.execute(SESSION).fetchone() for _ in range(50)}
        assert (len(sessions) > 1, {each[1:] for each in sessions}) == (True, {("0", "0")})
        site.stop()
    held = "SELECT FROM pg_locks, pg_database WHERE oid = database AND datname = %s AND locktype = 'advisory'"
    assert direct.execute(held, [direct.info.dbname]).rowcount == 0
    assert direct.execute("SELECT FROM audit_holder").rowcount == 0


def test_a_locked_run_does_not_hold_up_the_scheduler_and_a_frozen_process_loses_its_locks(tmp_path, pooled, direct):
    (tmp_path / "flows.py").write_text(NAPPING)
    with Installation(tmp_path, **pooled, AGENTFLOW_LEASE_SECONDS="3") as site:
        api = site.launch("up").api("sample-operator", "--role", "operator")
        locked, free, paused = (at_rest(api, api.post("/runs", json={"workflow": "nap"}).json()) for _ in range(3))
        lock = "SELECT FROM engine_run WHERE id = %s FOR UPDATE"

        with psycopg.connect(direct.info.dsn, password=direct.info.password) as other:
            # Due in a moment, with the locked one first.
            wake = "UPDATE engine_run SET wake_at = now() + %s WHERE id = %s"
            direct.execute(wake, [timedelta(seconds=2), locked["id"]])
            other.execute(lock, [locked["id"]])
            direct.execute(wake, [timedelta(seconds=2), free["id"]])
            until(lambda: at_rest(api, free)["status"] == "completed", "the scheduler to pass the locked run")

            # The web process is frozen as it waits for a lock, which it is then given.
            other.execute(lock, [paused["id"]])
            pausing = in_background(lambda: api.post(f"/runs/{paused['id']}/pause"))
            waits = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name LIKE %s"
            [session] = until(lambda: direct.execute(waits, [f"% {site.pid('web')}@%"]).fetchone(), "it to wait")
            os.kill(site.pid("web"), signal.SIGSTOP)
        try:
            state = "SELECT state FROM pg_stat_activity WHERE pid = %s"
            until(lambda: direct.execute(state, [session]).fetchone() == ("idle in transaction",), "it to hold the run")
            until(lambda: direct.execute(f"{lock} SKIP LOCKED", [paused["id"]]).rowcount, "the lock to be taken away")
        finally:
            os.kill(site.pid("web"), signal.SIGCONT)
        assert pausing.result(60).status_code == 503
        until(lambda: api.post(f"/runs/{paused['id']}/pause").status_code == 200, "the web process to go on")


def test_a_rotation_sees_an_idle_process_that_lacks_the_key_and_not_one_that_has_left(tmp_path, pooled, direct):
    old, new = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))
    with Installation(tmp_path, **pooled, AGENTFLOW_MASTER_KEY=old) as site:
        site.run("migrate")
        web = site.launch_other("web", "--port", str(site.port))
        until(lambda: direct.execute("SELECT FROM audit_holder").rowcount, "the web process")
        site.environment["AGENTFLOW_MASTER_KEY"] = f"{new},{old}"

        assert f"without the new key: {web.pid}@" in site.run("keys", "rotate").stderr
        web.terminate()
        assert web.wait(60) == 0
        assert "Take the old key out" in site.run("keys", "rotate").stdout
