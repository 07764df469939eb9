"""Restores, limits and queues, on whole installations."""

import shutil
from collections import Counter

import httpx
import pytest
import redis

from benchmarks import fairness
from tests.support.installation import Installation, approve, pending
from tests.support.waiting import until

pytestmark = pytest.mark.thorough
EXAMPLES = "up", "--workflows", "agentflow.examples"
PASSWORD = "a sample password"


def by_the_commands(site):
    assert site.run("backup", "backup").returncode == 0
    yield
    site.stop()
    assert (restored := site.run("restore", "backup", "--yes")).returncode == 0, restored.stderr


def by_copying_the_files(site):
    """agentflow is told nothing."""
    site.stop()
    shutil.copytree(data := site.home.path / "postgres", site.folder / "backup")
    site.launch(*EXAMPLES)
    yield
    site.stop()
    shutil.rmtree(data)
    shutil.copytree(site.folder / "backup", data)


def approve_all(site, reviewer, auditor):
    for obligation in pending(reviewer):
        approve(reviewer, obligation).raise_for_status()
    return until(lambda: at_rest(auditor), "the runs to come to rest")


def at_rest(auditor):
    runs = auditor.get("/runs", params={"limit": 100}).json()["items"]
    return all(run["status"] not in ("ready", "running") for run in runs) and runs


def accept_in_the_pages(site):
    with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False, timeout=60) as admin:

        def post(address, **fields):
            return admin.post(address, data={**fields, "csrfmiddlewaretoken": admin.cookies["csrftoken"]})

        admin.get("/sign-in/")
        landing = post("/sign-in/", username="sample-admin", password=PASSWORD)
        assert (landing.url.path, landing.text.count("<code>pay_supplier</code>")) == ("/restores/", 10)
        post("/restores/settle", answer="as_reported")
        assert "accepted this restore" in post("/restores/finish").text


@pytest.mark.parametrize("way", [by_the_commands, by_copying_the_files])
def test_ten_invoices_that_were_paid_after_the_backup_are_not_paid_again(tmp_path, way):
    """Five were waiting for approval in the backup. The other five are gone from it, and are sent in again."""
    with Installation(tmp_path, AGENTFLOW_SANDBOX_IDEMPOTENCY="off") as site:
        site.launch(*EXAMPLES).run("user", "add", "sample-admin", "--role", "admin", "--password-stdin", stdin=PASSWORD)
        reviewer = site.api("sample-reviewer", "--role", "reviewer", "--group", "finance")
        auditor = site.api("sample-auditor", "--role", "auditor")
        invoices = [site.write_invoice(f"R-{number}") for number in range(11)]
        site.start_runs("pay-invoice", *invoices[:5])
        restoring = way(site)
        next(restoring)
        site.start_runs("pay-invoice", *invoices[5:10])
        approve_all(site, reviewer, auditor)
        assert len(site.bank().get("/payments").json()) == 10
        next(restoring, None)

        site.launch(*EXAMPLES).start_runs("pay-invoice", *invoices[5:])
        assert {run["waiting_for"] for run in approve_all(site, reviewer, auditor)} == {"stopped"}
        assert site.run("audit", "verify").returncode == 1
        astray = site.launch_other("worker", AGENTFLOW_WITNESS=str(tmp_path / "mistyped"))
        assert (astray.wait(120), "would begin a new one" in site.output) == (1, True)
        accept_in_the_pages(site)
        until(lambda: {run["status"] for run in approve_all(site, reviewer, auditor)} == {"completed"}, "every run")

        paid = Counter(payment["reference"] for payment in site.bank().get("/payments").json())
        assert paid == {f"R-{number}": 1 for number in range(11)}
        assert Counter(run["step"] for run in at_rest(auditor)) == {"paid": 6, "not_paid": 5}
        verified = site.run("audit", "verify")
        assert (verified.returncode, "accepted a restore" in verified.stdout) == (0, True)


def test_two_workers_keep_to_a_limit_and_an_approved_call_passes_the_batch(tmp_path):
    found = fairness.measure(tmp_path, size=400, decisions=3, thinks_for=0)
    assert found["most_at_once"] <= fairness.LIMIT["concurrency"]
    assert found["left_of_the_batch"] > 0


def test_each_workflow_has_a_queue_that_only_its_workers_hear(tmp_path):
    variables = {"AGENTFLOW_QUEUES": "payment", "PROVIDER_LOG": str(tmp_path / "log")}
    with Installation(tmp_path, **variables) as site:
        operator = site.launch("up", "--workflows", fairness.WORKFLOWS).api("sample-operator", "--role", "operator")
        left = operator.post("/runs", json={"workflow": "batch"}).json()
        assert site.start_runs("payment")[0]["status"] == "waiting"
        with redis.Redis.from_url(site.home.running()["REDIS_URL"]) as queues:
            assert [queues.llen(f"agentflow.workflow.{name}") for name in ("batch", "payment")] == [1, 0]
            assert operator.get(f"/runs/{left['id']}").json()["status"] == "ready"
            site.launch_other("worker", AGENTFLOW_QUEUES="batch")
            assert operator.get(f"/runs/{left['id']}", params={"wait": 50}).json()["status"] == "completed"
            until(lambda: not queues.llen("agentflow.workflow.batch"), "its message to be heard")
