"""The main job, on real processes, judged by the bank's own ledger."""

import csv
import os
import signal
from collections import Counter
from decimal import Decimal

import httpx
import pytest

from agentflow.cli.supervising.processes import read_processes
from tests.support.installation import SHARED_DATA, Installation, approve, pending
from tests.support.waiting import in_background, until

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("invoices"), AGENTFLOW_LEASE_SECONDS="3") as site:
        site.launch("up", "--workflows", "agentflow.examples")
        site.reviewer = site.api("sample-reviewer", "--role", "reviewer", "--group", "finance")
        site.auditor = site.api("sample-auditor", "--role", "auditor")
        yield site


def finished(site, runs):
    def all_completed():
        answer = site.auditor.get("/runs", params={"limit": 1000})
        found = {run["id"]: run for run in answer.json().get("items", [])}
        ours = [found.get(run["id"], {}) for run in runs]
        return all(run.get("status") == "completed" for run in ours) and ours

    return until(all_completed, "every run to complete", 120)


def test_the_published_invoices_match_their_truth_and_each_distinct_one_is_paid_once(site):
    folder = SHARED_DATA / "invoices"
    if not folder.is_dir():
        pytest.skip("The published invoices are not in ../shared/data/invoices.")
    truth = list(csv.DictReader((folder / "truth.csv").read_text().splitlines()))
    paid_before = len(site.bank().get("/payments").json())

    runs = site.start_runs("pay-invoice", *(folder / row["file"] for row in truth))

    fields = ("kind", "number", "supplier", "currency", "amount", "due", "account")
    assert len(truth) == 44
    assert [run["state"]["invoice"] for run in runs] == [{name: row[name] or None for name in fields} for row in truth]
    payable = [row["kind"] == "invoice" and Decimal(row["amount"]) > 0 and bool(row["account"]) for row in truth]
    assert [run["status"] for run in runs] == ["waiting" if each else "completed" for each in payable]
    assert all(run["note"] for run in runs if run["status"] == "completed")

    first_copies = {}
    for row, run in zip(truth, runs, strict=True):
        for obligation in pending(site.reviewer, run):
            assert approve(site.reviewer, obligation).status_code == 200
            first_copies.setdefault((row["supplier"], row["number"]), (row["amount"], row["currency"], row["account"]))
    finished(site, runs)

    payments = site.bank().get("/payments").json()[paid_before:]
    assert Counter((each["amount"], each["currency"], each["account"]) for each in payments) == Counter(
        first_copies.values()
    )


def test_bad_files_are_refused_with_their_cause_and_the_rest_of_the_batch_goes_on(site):
    good = site.write_invoice("BATCH-1").read_bytes()
    contents = {
        "not an invoice": b"<note>Hello</note>",
        "cut short": good[:900],
        "entities": b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
        "20 MB": bytes(20 * 1024 * 1024 + 1),
        "": good,
    }
    for index, content in enumerate(contents.values()):
        (site.folder / f"file-{index}.xml").write_bytes(content)
    files = [f"file-{index}.xml" for index in range(len(contents))]

    lines = site.start_runs("pay-invoice", "missing.xml", *files)

    assert [line["status"] for line in lines] == ["refused", "failed", "failed", "failed", "refused", "waiting"]
    for line, cause in zip(lines, ["No such file", *list(contents)[:-1]], strict=False):
        assert cause in line["error"]["message"]


@pytest.mark.parametrize(
    "victim",
    [*(pytest.param(each, marks=pytest.mark.thorough) for each in ("worker", "redis", "postgres")), "everything"],
)
def test_a_kill_in_the_middle_of_a_batch_pays_each_invoice_exactly_once(site, victim):
    numbers = [f"{victim}-{index}" for index in range(12)]
    runs = site.start_runs("pay-invoice", *(site.write_invoice(number) for number in [*numbers, *numbers[:3]]))
    requests = [obligation for run in runs for obligation in pending(site.reviewer, run)]
    assert len(requests) == 15

    def paid():
        references = [payment["reference"] for payment in site.bank().get("/payments").json()]
        return sorted(reference for reference in references if reference in numbers)

    def is_accepted(obligation):
        try:
            return approve(site.reviewer, obligation).status_code == 200
        except httpx.TransportError:
            return False

    # The bank has the money and the worker has no answer: the worst moment to die.
    site.bank().post("/faults", json={"delay_seconds": 600 if victim in ("worker", "everything") else 2})
    assert all(map(is_accepted, requests[:6]))
    until(lambda: len(paid()) == 6, "payments to be in flight")
    site.bank().post("/faults", json={"delay_seconds": 0})
    if victim == "redis":
        # Frozen, the worker leaves the next messages in Redis, which takes them along.
        worker = read_processes(site.home)["worker"]
        os.kill(worker, signal.SIGSTOP)
        assert all(map(is_accepted, requests[6:9]))
        site.kill("redis")
        os.kill(worker, signal.SIGCONT)
    rest = in_background(
        lambda: [until(lambda each=each: is_accepted(each), "a decision", 120) for each in requests[6:]]
    )
    if victim == "everything":
        site.kill_everything()
        site.launch("up", "--workflows", "agentflow.examples")
    elif victim != "redis":
        site.kill(victim)
    rest.result(180)

    steps = Counter(run["step"] for run in finished(site, runs))
    assert paid() == sorted(numbers)
    assert steps == {"paid": 12, "not_paid": 3}
    assert site.run("audit", "verify").returncode == 0
    if victim in ("worker", "everything"):
        log = [each for each in site.bank().get("/requests").json() if each["order"]["reference"] in numbers]
        assert sum(each["outcome"] == "repeated" for each in log) >= 6


def test_a_bank_without_keys_is_never_asked_twice(tmp_path):
    with Installation(tmp_path, AGENTFLOW_LEASE_SECONDS="2", AGENTFLOW_SANDBOX_IDEMPOTENCY="off") as site:
        site.launch("up", "--workflows", "agentflow.examples.pay_invoice")
        person = site.api("sample-person", "--role", "reviewer", "operator", "auditor", "--group", "finance")
        [run], bank = site.start_runs("pay-invoice", site.write_invoice("KEYLESS-1")), site.bank()
        bank.post("/faults", json={"delay_seconds": 600})
        approve(person, pending(person)[0])
        [payment] = until(lambda: bank.get("/payments").json(), "the payment")

        site.kill("worker")

        [doubt] = until(lambda: pending(person), "a doubt")
        answer = {
            "decision": "answer",
            "digest": doubt["digest"],
            "answer": {"happened": True, "result": payment["id"]},
        }
        assert person.post(f"/obligations/{doubt['id']}/decisions", json=answer).status_code == 200
        run = person.get(f"/runs/{run['id']}", params={"wait": 30}).json()
        assert (run["step"], run["state"]["payment"]) == ("paid", payment["id"])
        assert len(bank.get("/requests").json()) == 1
