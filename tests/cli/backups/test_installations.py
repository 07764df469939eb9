"""Whole installations, backed up while they run, and restored in place, in a new home and on another server."""

import re
import shutil
import subprocess
from contextlib import nullcontext

import pytest

from agentflow.cli.servers import postgres
from agentflow.cli.supervising import ports
from agentflow.cli.supervising.supervisor import Supervisor
from tests.cli.backups.places import WORKFLOWS, ask, empty_database, rows
from tests.hosting.servers import pgbouncer, postgresql_and_valkey
from tests.support.installation import Installation, approve, pending
from tests.support.waiting import until

pytestmark = pytest.mark.thorough


@pytest.fixture
def settings(tmp_path, pytestconfig):
    (tmp_path / "flows.py").write_text(WORKFLOWS)
    return {"AGENTFLOW_WORKFLOWS": str(tmp_path / "flows.py"), "PYTHONPATH": str(pytestconfig.rootpath)}


def succeeds(site, *words):
    done = site.run(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refund(site, order, amount, *words):
    return site.start_runs("refund", "--input", f'{{"order": "{order}", "amount": {amount}}}', *words)[0]


def statuses(auditor):
    return {run["id"]: run["status"] for run in auditor.get("/runs", params={"limit": 100}).json()["items"]}


def test_what_was_erased_since_the_backup_is_erased_again_and_the_witness_only_grows(tmp_path, settings):
    with Installation(tmp_path, **settings) as site:
        auditor = site.launch("up").api("sample-auditor", "--role", "auditor")
        erased, kept = refund(site, "ACME-1", 1, "--label", "customer=acme"), refund(site, "KEPT-1", 1)
        succeeds(site, "backup", "sample.backup")
        later = refund(site, "LATER-1", 1)
        code = re.search(r"--confirm (\S+)", succeeds(site, "privacy", "erase", "customer=acme"))[1]
        succeeds(site, "privacy", "erase", "customer=acme", "--confirm", code, "--reason", "Ticket 7")
        assert "stop it first" in site.run("restore", "sample.backup", "--yes").stderr
        site.kill_everything()

        noted = {file.name: file.read_bytes() for file in site.home.path.glob("witness/*.jsonl")}
        restored = site.run("restore", "sample.backup", "--yes")
        assert restored.returncode == 0, restored.stderr
        assert "which holds 3 runs" in restored.stdout and "had forgotten 1 of the witness's" in restored.stderr
        assert "as far as the witness knows: 1." in restored.stdout
        assert all((site.home.path / "witness" / name).read_bytes().startswith(was) for name, was in noted.items())

        # Before anything has started that could catch up.
        with Supervisor(site.home) as supervisor:
            url = postgres.start(supervisor, postgres.need(site.home).find_cached())
            assert "KEPT-1" in str(rows(url)) and "ACME-1" not in str(rows(url))
            assert ask(url, "SELECT count(*) FROM engine_stop WHERE lifted_at IS NULL") == [(1,)]
        site.launch("up")
        assert auditor.get(f"/runs/{kept['id']}").json()["state"]["order"] == "KEPT-1"
        assert auditor.get(f"/runs/{erased['id']}").json()["state"] is None
        assert auditor.get(f"/runs/{later['id']}").status_code == 404


@pytest.mark.parametrize("major", [15, 16, 17])
def test_a_stopped_embedded_home_moves_to_an_older_outside_server(tmp_path, settings, major):
    with Installation(tmp_path, **settings) as site, postgresql_and_valkey(major) as (server, _):
        reviewer = site.launch("up").api("sample-reviewer", "--role", "reviewer", "auditor", "--group", "finance")
        done, waiting = refund(site, "A-1", 1), refund(site, "A-2", 120)
        site.stop()
        succeeds(site, "backup", "sample.backup")
        assert not (site.home.path / "postgres/postmaster.pid").exists()

        with empty_database(server) as outside:
            site.environment["DATABASE_URL"] = outside
            assert "as far as the witness knows: 0." in succeeds(site, "restore", "sample.backup", "--yes")
            site.launch("up")
            assert statuses(reviewer) == {done["id"]: "completed", waiting["id"]: "waiting"}
            assert approve(reviewer, *pending(reviewer)).status_code == 200
            assert ask(outside, "SELECT count(*) FROM approvals_decision") == [(1,)]
            succeeds(site, "audit", "verify")
            site.stop()


@pytest.mark.parametrize("way", [nullcontext, pgbouncer])
def test_a_live_process_is_in_the_way_of_a_restore_and_a_killed_one_is_not(
    tmp_path, settings, variables, elsewhere, way
):
    redis_url = variables["REDIS_URL"].rpartition("/")[0] + "/1"
    with way(elsewhere) as url, Installation(tmp_path, **settings, DATABASE_URL=url, REDIS_URL=redis_url) as site:
        succeeds(site, "migrate")
        succeeds(site, "user", "add", "sample-auditor", "--role", "auditor")
        web = site.launch_other("web", "--port", str(site.port))
        until(lambda: ports.is_listening(site.port), "the web process")
        succeeds(site, "backup", "sample.backup")
        assert f"Stop these processes first: {web.pid}@" in site.run("restore", "sample.backup", "--yes").stderr
        site.end_others()
        succeeds(site, "restore", "sample.backup", "--yes")
        assert "sample-auditor" in succeeds(site, "user", "list")


def test_a_backup_from_before_a_rotation_is_restored_as_its_refusal_says(tmp_path, settings):
    with Installation(tmp_path, **settings) as site:
        run = refund(site.launch("up"), "A-1", 120)
        succeeds(site, "backup", "sample.backup")
        succeeds(site, "keys", "rotate")
        site.stop()
        [retired], key = site.home.path.glob("retired-*.key"), site.home.path / "master.key"
        assert f"Add the line in {retired} to the end of {key}" in site.run("restore", "sample.backup", "--yes").stderr
        key.write_text((new := key.read_text()) + retired.read_text())
        succeeds(site, "restore", "sample.backup", "--yes")
        succeeds(site.launch("up"), "keys", "rotate")
        assert key.read_text() == new
        auditor = site.api("sample-auditor", "--role", "auditor")
        assert auditor.get(f"/runs/{run['id']}").json()["state"]["order"] == "A-1"


def test_a_database_from_before_the_squash_is_restored_into_a_new_home_and_migrated(tmp_path, pytestconfig):
    archive = subprocess.run(["git", "archive", "fb09893"], cwd=pytestconfig.rootpath, capture_output=True)
    if archive.returncode:
        pytest.skip("This checkout does not have that commit.")
    for name in ("release", "old", "new"):
        (tmp_path / name).mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path / "release", check=True)

    with Installation(tmp_path / "old", PYTHONPATH=str(tmp_path / "release")) as old:
        auditor = old.launch("demo").api("sample-auditor")
        before = until(lambda: (now := statuses(auditor)) and not {"ready", "running"} & {*now.values()} and now)
        old.environment["PYTHONPATH"] = str(pytestconfig.rootpath)
        succeeds(old, "backup", tmp_path / "sample.backup")

    with Installation(tmp_path / "new") as new:
        assert "there is none here" in new.run("restore", tmp_path / "sample.backup", "--yes").stderr
        new.launch("up").stop()
        shutil.copy(old.home.path / "master.key", new.home.path)
        assert "has no checkpoint of this installation" in succeeds(new, "restore", tmp_path / "sample.backup", "--yes")
        assert statuses(new.launch("up").api("sample-auditor")) == before
        succeeds(new, "audit", "verify")
