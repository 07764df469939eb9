"""Real workers, schedulers and servers, while things go wrong. One installation goes through it all."""

import os
import signal
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
import redis

from agentflow.engine.worker.isolation import ROOM
from agentflow.site.configuration.home import Home
from tests.support import disks
from tests.support.installation import Installation, approve, pending
from tests.support.relay import Relay
from tests.support.waiting import in_background, until

LEASE, THREADS = 2, 8
ERRANDS = Path(disks.__file__).with_name("errands.py")

LEDGER = """
import os
from pydantic import BaseModel
from agentflow import Workflow, done, wait_for

class Entry(BaseModel):
    {field}: int
    closed_in: int | None = None

ledger = Workflow("ledger", state=Entry, start="begin", version={version})

@ledger.step(to=["{step}"])
def begin(state, ctx):
    return wait_for("go", then="{step}")

@ledger.step()
def {step}(state, ctx):
    state.closed_in = os.getpid()
    return done()
"""
MIGRATION = 'ledger.migrate_from(1, state=lambda old: {"cents": 100 * old["euros"]}, steps={"close": "settle"})'


class Site(Installation):
    def up(self):
        return self.launch("up", "--workflows", str(ERRANDS), "ledger.py")

    def start(self, name, workflow="errand", **given):
        answer = self.operator.post("/runs", json={"workflow": workflow, "input": {"name": name, **given}})
        return answer.raise_for_status().json()

    def marks(self, name, place):
        """The process of each time that this place was entered."""
        lines = [line.split() for line in (self.folder / "marks").read_text().splitlines()]
        return [int(line[2]) for line in lines if line[:2] == [name, place]]

    def entered(self, name, place, times=1):
        return until(lambda: self.marks(name, place)[times - 1 :], f"{name} to enter its {place}")[0]

    def release(self, *names):
        for name in names:
            (self.folder / name).touch()

    def reaches(self, run, *statuses):
        def arrived():
            with suppress(httpx.TransportError):
                now = self.operator.get(f"/runs/{run['id']}").json()
                return now["status"] in statuses and now

        return until(arrived, f"{run['state']} to be {statuses}", 90)

    def ends(self, run):
        run = self.reaches(run, "completed", "failed")
        assert run["status"] == "completed", run["error"]
        return run

    def rings_twice(self, run):
        """By then, a worker has had its message and has looked in the database too."""
        rung = "SELECT FROM engine_run WHERE id = %s AND ring_at > updated_at + '3 s'"
        until(lambda: self.sql(rung, run["id"]), "the scheduler to ring again")

    def kinds(self, run):
        return Counter(kind for [kind] in self.sql("SELECT kind FROM audit_event WHERE trail = %s", run["id"]))

    def problems(self):
        return httpx.get(f"{self.url}/readyz", trust_env=False, timeout=30).json()["problems"]

    def connect(self):
        return psycopg.connect(self.home.running()["DATABASE_URL"])

    def sql(self, statement, *values):
        with self.connect() as database:
            cursor = database.execute(statement, values or None)
            return None if cursor.description is None else cursor.fetchall()

    def set_clock(self, ahead):
        """From where earlier tests left it, since it must never go back."""
        clock = f"SELECT statement_timestamp() + interval '{self.was_ahead}' + {ahead}"
        self.sql(f"CREATE OR REPLACE FUNCTION audit_now() RETURNS timestamptz LANGUAGE sql STABLE AS $${clock}$$")


@contextmanager
def suspended(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def installation(tmp_path_factory, variables):
    folder = tmp_path_factory.mktemp("survival")
    (folder / "marks").touch()
    (folder / "ledger.py").write_text(LEDGER.format(version=1, field="euros", step="close"))
    settings = {"AGENTFLOW_LEASE_SECONDS": str(LEASE), "AGENTFLOW_WORKER_THREADS": str(THREADS)}
    with (
        Relay(variables["REDIS_URL"]) as relay,
        disks.small_disk(folder / "disk", megabytes=200) as disk,
        Site(folder, ERRANDS_FOLDER=str(folder), REDIS_URL=relay.url, **settings) as site,
    ):
        site.relay, site.disk = relay, disk
        if disk:
            site.home = Home(disk / "home")
            site.environment["AGENTFLOW_HOME"] = str(site.home.path)
        site.up()
        site.operator = site.api("sample-operator", "--role", "operator", "auditor")
        site.reviewer = site.api("sample-reviewer", "--role", "reviewer", "--group", "errands")
        yield site
        assert site.run("audit", "verify").returncode == 0


@pytest.fixture
def site(installation):
    # The last heartbeats of workers that an earlier test killed would count for some seconds yet.
    alive = f"%:{installation.pid('worker')}"
    installation.sql("DELETE FROM engine_process WHERE role = 'worker' AND name NOT LIKE %s", alive)
    until(lambda: not installation.problems(), "readiness")
    [[installation.was_ahead]] = installation.sql("SELECT (audit_now() - statement_timestamp())::text")
    before = len(installation.output)
    yield installation
    installation.relay.mend()
    installation.end_others()
    assert "Traceback" not in installation.output[before:], installation.output[before:]


@pytest.mark.thorough
def test_a_deaf_worker_still_works_says_that_it_is_deaf_and_connects_again(site):
    worker = site.pid("worker")

    site.relay.go_silent(at=b"BRPOP")

    assert until(site.problems, "readiness to fail") == ["No worker is taking messages."]
    for run in [site.start(f"unheard-{index}", call="") for index in range(2 * THREADS)]:
        site.ends(run)
    assert site.problems()
    until(lambda: "connects to Redis again" in site.output, "the worker to hang up")
    site.relay.mend()
    # Sooner than kombu's own check, where it has one, would drop the connection.
    until(lambda: not site.problems(), "the worker to hear again", seconds=20)
    assert site.pid("worker") == worker


@pytest.mark.parametrize("fault", ["go_down", "go_silent"])
def test_a_decision_is_answered_and_acted_on_while_redis_is_away(site, fault):
    run = site.reaches(site.start(fault, call="", ask_hours=1), "waiting")

    getattr(site.relay, fault)()

    assert approve(site.reviewer, *pending(site.reviewer, run)).json()["status"] == "approved"
    site.ends(run)
    assert len(site.marks(fault, "call")) == 1


@pytest.mark.thorough
def test_a_step_and_an_action_that_take_ten_times_the_lease_start_once(site):
    for run in site.start("long-step", step=str(10 * LEASE)), site.start("long-call", call=str(10 * LEASE)):
        assert "run.orphaned" not in site.kinds(site.ends(run))
    assert len(site.marks("long-step", "step")) == len(site.marks("long-call", "call")) == 1


@pytest.mark.thorough
def test_a_timer_longer_than_the_visibility_timeout_fires_once_and_a_locked_run_delays_no_other(site, variables):
    hours = {"locked": 2, "two-hours": 2.5}
    locked, free = (site.reaches(site.start(name, sleep_hours=each), "waiting") for name, each in hours.items())
    with redis.Redis.from_url(variables["REDIS_URL"]) as broker:
        assert not broker.keys("unacked*")
    site.set_clock("interval '61 minutes'")
    site.ends(site.start("meanwhile"))
    assert site.marks("two-hours", "end") == []

    with site.connect() as frozen:
        frozen.execute("SELECT FROM engine_run WHERE id = %s FOR UPDATE", [locked["id"]])
        site.set_clock("interval '3 hours'")
        site.ends(free)

    assert [site.kinds(site.ends(run))["run.woke"] for run in (locked, free)] == [1, 1]
    assert [len(site.marks(name, "end")) for name in hours] == [1, 1]


@pytest.mark.thorough
def test_timers_and_deadlines_fire_rightly_after_everything_was_off_for_a_week(site):
    sleepers = [site.reaches(site.start(f"day-{days}", sleep_hours=24 * days), "waiting") for days in (1, 6, 8)]
    asking = site.reaches(site.start("unanswered", call="", ask_hours=48), "waiting")
    [[now]] = site.sql("SELECT now()")
    site.set_clock(f"CASE WHEN pg_postmaster_start_time() > '{now}' THEN interval '7 days' ELSE '0' END")

    assert site.stop() == []
    site.up()

    assert site.ends(asking)["step"] == "expired"
    assert [site.kinds(site.ends(run))["run.woke"] for run in sleepers[:2]] == [1, 1]
    assert [len(site.marks(f"day-{days}", "end")) for days in (1, 6, 8)] == [1, 1, 0]
    assert site.marks("unanswered", "call") == []


def test_a_frozen_worker_that_wakes_cannot_move_its_runs(site):
    stepping, calling = site.start("frozen-step", step="wait"), site.start("frozen-call", call="wait")
    locking = site.start("frozen-lock", step="wait", ask_hours=1)
    frozen = site.entered("frozen-step", "step")
    assert site.entered("frozen-call", "call") == site.entered("frozen-lock", "step") == frozen
    other = site.launch_other("worker").pid

    try:
        # It freezes in the middle of a transaction, just as it gets the lock on one of them.
        with site.connect() as database:
            database.execute("SELECT FROM engine_run WHERE id = %s FOR UPDATE", [locking["id"]])
            site.release("frozen-lock")
            until(lambda: site.sql("SELECT FROM pg_locks WHERE NOT granted"), "the worker to wait for the lock")
            os.kill(frozen, signal.SIGSTOP)
        assert site.entered("frozen-step", "step", times=2) == other
        site.reaches(calling, "waiting")
        assert site.reaches(locking, "waiting")["state"]["stepped_in"] == other
    finally:
        os.kill(frozen, signal.SIGCONT)
    site.release(f"frozen-step.{frozen}", "frozen-call")

    for run in (stepping, calling, locking):
        until(lambda run=run: f"Run {run['id']} was taken from this worker" in site.output, "the worker to give up")
    site.release("frozen-step")
    assert site.ends(stepping)["state"]["stepped_in"] == other
    assert site.kinds(calling)["effect.late"] == 1 and site.marks("frozen-call", "end") == []
    assert len(pending(site.reviewer, locking)) == len(site.marks("frozen-call", "call")) == 1


@pytest.mark.thorough
def test_sigterm_records_the_calls_in_flight_and_starts_nothing_more(site):
    names = [f"draining-{index}" for index in range(THREADS)]
    runs = [site.start(name, call="wait") for name in names[1:]] + [site.start(names[0], step="wait", call="")]
    [old] = {site.entered(name, "call") for name in names[1:]} | {site.entered(names[0], "step")}
    runs += [site.start(f"queued-{index}", call="") for index in range(4)]
    site.rings_twice(runs[-1])

    os.kill(old, signal.SIGTERM)
    until(site.problems, "the worker to say that it drains")
    site.release(*names)

    assert all("run.orphaned" not in site.kinds(site.ends(run)) for run in runs)
    assert "The worker process exited with status 0" in site.output
    new = site.pid("worker")
    assert [site.marks(name, "call") for name in names] == [[new]] + [[old]] * (THREADS - 1)
    assert all(site.marks(name, "end") == [new] for name in names)
    assert all(site.marks(f"queued-{index}", "step") == [new] for index in range(4))


@pytest.mark.thorough
def test_what_kills_its_worker_each_time_fails_and_the_runs_beside_it_do_not(site):
    before = len(site.output)
    long_step = site.start("beside-step", step="wait")
    long_call = site.start("beside-call", call="wait", action="deliver_by_key")
    site.entered("beside-step", "step"), site.entered("beside-call", "call")

    killer = site.start("killer", step="kill")
    places = [("killer", "step"), ("beside-step", "step"), ("beside-call", "call")]
    assert len({site.entered(*place, times=2) for place in places}) == 1
    site.release("killer")

    assert site.reaches(killer, "failed", "completed")["error"]["cause"] == "orphaned"
    assert len(set(site.marks("killer", "step"))) == 5
    # A second killer takes two more workers. By now, the long ones are out of its reach.
    site.entered("beside-step", "step", times=3), site.entered("beside-call", "call", times=3)
    killer = site.start("killer-call", call="die", action="look_up")
    assert site.reaches(killer, "failed", "completed")["error"]["cause"] == "orphaned"
    site.release("beside-step", "beside-call")
    assert [site.kinds(site.ends(run))["run.orphaned"] for run in (long_step, long_call)] == [2, 2]
    # One piece of progress clears a run, and it goes back among the others.
    assert site.marks("beside-step", "end") == site.marks("beside-call", "end") == [site.pid("worker")]
    assert site.output[before:].count("The worker process was killed") == 4


@pytest.mark.thorough
def test_few_suspects_run_at_once_and_their_processes_are_reaped_at_once_time_out_and_drain(site):
    def start_suspects(*runs):
        with suspended(worker.pid):
            started = [site.start(*each, step="wait") for each in runs]
            site.sql("UPDATE engine_run SET lost_workers = 2 WHERE status = 'ready'")
        return started

    # With an hour's lease, only the worker itself can do the reaping.
    names, ordinary = [f"suspect-{index}" for index in range(ROOM)], site.pid("worker")
    with suspended(ordinary):
        worker = site.launch_other("worker", AGENTFLOW_LEASE_SECONDS="3600")
        suspects = start_suspects(*([name] for name in names))
        pids = [site.entered(name, "step") for name in names]
        [hasty] = start_suspects(["hasty", "hasty"])
        site.rings_twice(hasty)
        assert site.marks("hasty", "step") == [] and len(psutil.Process(worker.pid).children()) == ROOM

        os.kill(pids[0], signal.SIGKILL)
        until(lambda: site.kinds(suspects[0])["run.orphaned"], "the run to be reaped")
        worker.terminate()
    site.release(*names)

    assert worker.wait(60) == 0
    assert [site.ends(run)["state"]["stepped_in"] for run in suspects][1:] == pids[1:]
    assert site.reaches(hasty, "failed")["error"]["cause"] == "timeout"
    until(lambda: not psutil.pid_exists(site.entered("hasty", "step")), "the process that timed out to end")


@pytest.mark.thorough
def test_suspects_that_wait_take_turns_in_one_process_which_then_ends(site):
    def start_suspects(names, **doing):
        with suspended(site.pid("worker")):
            started = [site.start(name, **doing) for name in names]
            site.sql("UPDATE engine_run SET lost_workers = 2 WHERE status = 'ready'")
        return started

    holders, waiters = [f"holder-{index}" for index in range(ROOM)], [f"waiter-{index}" for index in range(5)]
    holding = start_suspects(holders, step="wait")
    pids = [site.entered(name, "step") for name in holders]
    waiting = start_suspects(waiters)

    site.release(holders[0])

    assert {site.ends(run)["state"]["stepped_in"] for run in waiting} == {pids[0]}
    until(lambda: not psutil.pid_exists(pids[0]), "the process to end")
    site.release(*holders[1:])
    assert [site.ends(run)["state"]["stepped_in"] for run in holding] == pids


@pytest.mark.thorough
def test_a_worker_whose_threads_are_stuck_past_their_timeouts_makes_way_for_a_new_one(site):
    stuck = site.pid("worker")

    runs = [site.start("stuck", "hasty", step="wait") for _ in range(THREADS)]

    site.entered("stuck", "step", times=THREADS)
    site.ends(site.start("unstuck"))
    assert site.marks("unstuck", "step") != [stuck] and "The worker process exited with status 1" in site.output
    assert {site.reaches(run, "failed")["error"]["cause"] for run in runs} == {"timeout"}


def test_postgresql_restarts_while_recovery_is_under_way_and_no_run_stays_running(site):
    names = [f"orphan-{index}" for index in range(4)]
    runs = [site.start(name, step="wait", call="") for name in names]
    for name in names:
        site.entered(name, "step")
    [[now]] = site.sql("SELECT now()")
    # An earlier test's runs may be orphaned meanwhile too.
    ours = ", ".join(f"'{run['id']}'" for run in runs)
    site.sql(f"""
        CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF pg_postmaster_start_time() < '{now}'
               AND (SELECT count(*) FROM audit_event WHERE kind = 'run.orphaned' AND trail IN ({ours})) > 2
            THEN PERFORM pg_sleep(600); END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER linger AFTER INSERT ON audit_event
        FOR EACH ROW WHEN (NEW.kind = 'run.orphaned') EXECUTE FUNCTION linger()
    """)
    site.kill("worker")
    until(lambda: site.sql("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "recovery to be half done")
    assert sorted(site.kinds(run)["run.orphaned"] for run in runs) == [0, 0, 1, 1]

    site.kill("postgres")

    site.release(*names)
    for name, run in zip(names, runs, strict=True):
        assert site.kinds(site.ends(run))["run.orphaned"] >= 1
        assert len(site.marks(name, "call")) == 1


@pytest.mark.thorough
def test_old_and_new_workers_overlap_and_runs_are_migrated_once_the_old_have_gone(site):
    def start(given):
        return site.reaches(site.operator.post("/runs", json={"workflow": "ledger", "input": given}).json(), "waiting")

    def wake(run):
        site.operator.post(f"/runs/{run['id']}/signals/go", json={}).raise_for_status()
        return run

    def deploy(migration):
        (site.folder / "ledger.py").write_text(LEDGER.format(version=2, field="cents", step="settle") + migration)
        site.kill("worker", signal.SIGTERM)

    old_runs = [start({"euros": euros}) for euros in range(6)]
    old = site.launch_other("worker")
    until(lambda: site.sql("SELECT FROM engine_process WHERE name LIKE %s AND hearing", f"%:{old.pid}"), "two workers")
    deploy(migration="")
    new_runs = [run for _ in range(2) for run in site.start_runs("ledger", "--input", '{"cents": 1}')]

    # Each takes messages that are meant for the other.
    assert {site.ends(run)["state"]["closed_in"] for run in [*map(wake, old_runs[:4])]} == {old.pid}
    assert {site.ends(run)["state"]["closed_in"] for run in [*map(wake, new_runs)]} == {site.pid("worker")}
    old.terminate()
    assert old.wait(30) == 0
    assert site.reaches(wake(old_runs[4]), "failed", "completed")["error"]["cause"] == "no_migration"

    deploy(MIGRATION)

    assert site.reaches(old_runs[4], "completed")["state"] == {"cents": 400, "closed_in": site.pid("worker")}
    assert site.ends(wake(old_runs[5]))["state"]["cents"] == 500


@pytest.mark.thorough
def test_a_full_disk_stops_work_loses_nothing_and_work_resumes_unaided(site):
    if site.disk is None:
        pytest.skip("This user may not mount a filesystem.")
    in_flight, waiting = site.start("full-call", call="wait"), site.start("full-ask", call="", ask_hours=1)
    site.entered("full-call", "call")
    [obligation] = pending(site.reviewer, site.reaches(waiting, "waiting"))
    accepted, supervised = [], {name: site.pid(name) for name in ("web", "worker", "scheduler")}

    def is_refused():
        name = f"full-{len(accepted)}"
        given = {"name": name, "call": ""}
        answer = site.operator.post("/runs", json={"workflow": "errand", "input": given, "key": name})
        if answer.status_code == 201:
            accepted.append(answer.json())
        return answer.status_code != 201 and answer

    with disks.filled(site.disk) as fill:
        # First a table cannot grow. Everything can still be read.
        assert until(is_refused, "a table to fill").status_code == 503
        assert site.operator.get(f"/runs/{waiting['id']}").json()["status"] == "waiting"

        # Then its log cannot either, and PostgreSQL stops and cannot start.
        def has_stopped():
            with suppress(psycopg.OperationalError):
                fill()
                site.sql("SELECT pg_logical_emit_message(true, 'ballast', repeat('x', 20000000))")
            return "The postgres process exited" in site.output

        until(has_stopped, "PostgreSQL to stop")
        fill()
        site.release("full-call")
        problems = in_background(site.problems)
        page = in_background(
            lambda: httpx.get(site.url, cookies={f"agentflow_session_{site.port}": "x" * 32}, timeout=30)
        )
        assert approve(site.reviewer, obligation).status_code == 503
        assert problems.result() == ["The database cannot be reached."]
        assert page.result().status_code == 503 and "Nothing committed is lost" in page.result().text

    until(lambda: approve(site.reviewer, obligation).status_code == 200, "the database to come back")
    for run in [in_flight, waiting, *accepted]:
        assert len(site.marks(site.ends(run)["state"]["name"], "call")) == 1
    assert supervised == {name: site.pid(name) for name in supervised}
