"""Only commands, the API and one page are used, since only those stay as they are."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import httpx
import pytest

from tests.support.installation import Installation
from tests.support.waiting import until

HERE = Path(__file__).parent
PAID = ("approval", "approved", "budget", "children-1", "children-2", "conditional", "failed", "paused", "question")
CALLS = {
    **dict.fromkeys((*PAID, "ready", "signal", "stages", "timer"), "10.10"),
    **dict.fromkeys(("limited", "lost", "posted", "regretted-undone", "stopped", "unknown-undone"), "-"),
    "agent": "7.00",
    "edited": "9.90",
}
ANSWERS = {
    "question": {"text": "Yes."},
    "in_doubt": {"happened": True, "result": "found"},
    "undo_failed": {"happened": True},
    "repeat": {"happened": False, "retry": True},
}


def accept_the_restore(site, password):
    with httpx.Client(base_url=site.url, trust_env=False, follow_redirects=True) as browser:

        def send(page, to, **fields):
            [token, *_] = re.findall('name="csrfmiddlewaretoken" value="(.*?)"', browser.get(page).text)
            browser.post(to, data=fields | {"csrfmiddlewaretoken": token}).raise_for_status()

        send("/sign-in/", "/sign-in/", username="sample-admin", password=password)
        send("/restores/", "/restores/finish")


def items(client, route, **filters):
    return client.get(route, params={"limit": 1000, **filters}).raise_for_status().json()["items"]


@pytest.mark.parametrize("stored", sorted(HERE.glob("format-*")), ids=lambda folder: folder.name)
def test_a_stored_home_opens_is_whole_and_its_runs_finish(stored, tmp_path):
    accounts, calls = json.loads((stored / "sample-accounts.json").read_text()), tmp_path / "calls"
    with Installation(tmp_path, STORED_CALLS=str(calls), AGENTFLOW_LEASE_SECONDS="3") as site:
        shutil.copytree(stored / "witness", site.home.path / "witness")
        shutil.copy(stored / "sample-master.key", site.home.path / "master.key")
        restored = site.run("restore", stored / "database.backup", "--yes")
        assert restored.returncode == 0 and "as far as the witness knows: 0" in restored.stdout, restored
        site.launch("up", "--workflows", HERE / "workflows.py")
        api = {name.removeprefix("sample-"): site.api_with(token) for name, token in accounts["tokens"].items()}
        assert site.run("audit", "verify").returncode == 0
        accept_the_restore(site, accounts["password"])
        assert site.run("switch", "off", "--action", "pay_while_stopped").returncode == 0
        operator, signalled = api["operator"], set()
        operator.post("/runs/paused/resume").raise_for_status()
        operator.post("/runs/failed/retry").raise_for_status()

        def help_along():
            for each in items(api["admin"], "/obligations", status="pending"):
                answer = ANSWERS.get(each["kind"])
                decision = {"decision": "answer", "answer": answer} if answer else {"decision": "approve"}
                decider = api["second"] if each["kind"] in ("approval", "question") else operator
                sent = decider.post(f"/obligations/{each['id']}/decisions", json=decision | {"digest": each["digest"]})
                assert sent.status_code == 200, sent.text
            runs = items(api["admin"], "/runs")
            for run in runs:
                if (
                    run["title"].startswith(("signal", "paused", "conditional", "children-"))
                    and run["id"] not in signalled
                ):
                    signalled.add(run["id"])
                    operator.post(f"/runs/{run['id']}/signals/go").raise_for_status()
            return runs if all(run["status"] in ("completed", "cancelled", "failed") for run in runs) else None

        runs = until(help_along, "every run to end", 90)
        assert [run["key"] for run in runs if run["status"] != "completed"] == ["unknown"]
        assert Counter(calls.read_text().splitlines()) == {f"{name} {what}": 1 for name, what in CALLS.items()}
        notes = {run["key"]: api["admin"].get(f"/runs/{run['id']}").json()["note"] for run in runs}
        assert [notes[key] for key in ("approval", "children", "doubt", "doubt-twin")] == [
            "receipt for approval, Grüße",
            "children-1 and children-2",
            "found",
            "duplicate",
        ]
        state = api["admin"].get("/runs/edited/state", params={"at": 1}).json()["state"]
        assert (state["amount"], state["due"], "0532" in state["account"]) == ("10.10", "2030-01-31", False)
        [outside] = items(api["agent"], "/obligations")
        assert api["agent"].post(f"/obligations/{outside['id']}/redeem").json()["arguments"] == {"parcel": 7}
        assert site.run("audit", "verify").returncode == 0
