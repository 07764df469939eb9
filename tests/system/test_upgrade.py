"""A home that an earlier release made, with work waiting in it, opened by this code."""

import subprocess

import pytest

from tests.support.installation import Installation, approve, pending
from tests.support.waiting import until

RELEASES = ["fb09893"]


def settled(auditor):
    runs = auditor.get("/runs", params={"limit": 100}).json()["items"]
    return runs if all(run["status"] not in ("ready", "running") for run in runs) else None


@pytest.mark.thorough
@pytest.mark.parametrize("commit", RELEASES)
def test_waiting_runs_of_a_release_finish_and_their_history_is_whole(tmp_path, pytestconfig, commit):
    archive = subprocess.run(["git", "archive", commit], cwd=pytestconfig.rootpath, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This checkout does not have the commit {commit}.")
    (code := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)

    with Installation(tmp_path, PYTHONPATH=str(code)) as site:
        auditor, reviewer = site.launch("demo").api("sample-auditor"), site.api("sample-reviewer")
        before = until(lambda: settled(auditor), "the release's sample work")
        assert {run["workflow"] for run in before if run["status"] == "waiting"} >= {"pay-invoice", "support"}
        site.stop()

        site.environment["PYTHONPATH"] = str(pytestconfig.rootpath)
        site.launch("demo")
        # The newer demo adds sample work of its own.
        earlier = {run["id"]: run for run in before}
        approved = [each for each in pending(reviewer) if each["run"] in earlier and each["kind"] == "approval"]
        for obligation in approved:
            approve(reviewer, obligation).raise_for_status()
        after = {run["id"]: run["status"] for run in until(lambda: settled(auditor), "the approved work")}
        # Some need a second approver.
        assert {after[each["run"]] for each in approved} - {"waiting"} == {"completed"}
        assert "failed" not in {after[run_id] for run_id in earlier}
        assert site.run("audit", "verify").returncode == 0
