"""`agentflow doctor` as a command."""

import base64
import json
import os

import pytest

from agentflow.engine import presence
from audit.seals import witness
from tests.cli.backups.places import WORKFLOWS, empty_database, rows
from tests.privacy.erasing import define_note
from tests.support.installation import Installation, free_port

SECRET = "a-sample-secret-value"


def examined(site):
    """The exit status, and what was found by each check at each level."""
    done = site.run("doctor", "--json")
    assert "Traceback" not in done.stderr and SECRET not in done.stdout + done.stderr
    found = {}
    for each in map(json.loads, done.stdout.splitlines()):
        assert each.keys() == {"check", "level", "message", "remedy"}
        assert "could not be checked" not in each["message"]
        found.setdefault(each["level"], {}).setdefault(each["check"], []).append(each["message"])
    return done.returncode, found


def files(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_warnings_alone_exit_with_0_and_nothing_is_changed(engine, variables, tmp_path):
    engine.start(define_note(), {"fails": True})
    engine.move_clock(seconds=1)
    presence.Presence(presence.SCHEDULER).beat()
    presence.Presence(presence.WORKER).beat(hearing=True)
    site = Installation(tmp_path, **variables)
    before = rows(variables["DATABASE_URL"]), files(witness.folder())
    status, found = examined(site)
    assert (status, found.keys()) == (0, {"ok", "warning"})
    assert "failed" in str(found["warning"]["attention"]) and "master key" in found["ok"]
    assert (rows(variables["DATABASE_URL"]), files(witness.folder())) == before


def test_it_goes_on_past_every_failure_and_shows_no_secret(tmp_path):
    (tmp_path / "flows.py").write_text("import os\nprint('hello')\nraise ValueError(os.environ['BANK_TOKEN'])\n")
    site = Installation(
        tmp_path,
        DATABASE_URL=f"postgresql://sample:{SECRET}@127.0.0.1:{free_port()}/sample",
        REDIS_URL=f"http://:{SECRET}@127.0.0.1",
        AGENTFLOW_LEASE_SECONDS="soon",
        AGENTFLOW_OIDC_CLIENT_SECRET=SECRET,
        AGENTFLOW_MASTER_KEY=SECRET,
        AGENTFLOW_WORKFLOWS="flows.py",
        AGENTFLOW_WITNES="/somewhere",
        BANK_TOKEN=SECRET + "-2",
    )
    status, found = examined(site)
    assert (status, list(found["problem"])) == (1, ["settings", "database", "workflows"])
    assert len(found["problem"]["settings"]) == 4 and "ValueError: [hidden]" in found["problem"]["workflows"][0]
    assert "Did you mean AGENTFLOW_WITNESS?" in found["warning"]["settings"][0]
    assert {"migrations", "redis", "processes"} <= found["skipped"].keys() and "witness" in found["ok"]
    assert not site.home.path.exists()


@pytest.mark.thorough
def test_it_leads_from_an_empty_database_to_one_that_works(tmp_path, variables, pytestconfig):
    (tmp_path / "flows.py").write_text(WORKFLOWS)
    with (
        Installation(tmp_path, AGENTFLOW_WORKFLOWS="flows.py", PYTHONPATH=str(pytestconfig.rootpath)) as site,
        empty_database(variables["DATABASE_URL"]) as url,
    ):
        assert "start `agentflow up` first" in examined(site)[1]["problem"]["database"][0]
        site.environment |= {"DATABASE_URL": url, "REDIS_URL": variables["REDIS_URL"].rpartition("/")[0] + "/1"}
        assert list(examined(site)[1]["problem"]) == ["migrations"]
        assert (rows(url), site.home.path.exists()) == ({}, False)
        site.run("migrate")
        assert examined(site)[1]["problem"] == {"processes": ["No worker is running.", "No scheduler is running."]}

        status, found = examined(site.launch("up"))
        assert (status, found["ok"]["address"]) == (0, [f"{site.url} answers."])
        assert site.run("doctor").stdout.splitlines()[-1].startswith("Nothing stops work.")
        site.environment["AGENTFLOW_MASTER_KEY"] = base64.b64encode(os.urandom(32)).decode()
        site.environment["REDIS_URL"] = site.environment["REDIS_URL"].replace("@", "wrong@")
        assert list(examined(site)[1]["problem"]) == ["master key", "redis"]
        site.stop()
