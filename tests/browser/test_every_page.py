"""Every page, wide and narrow, light and dark."""

import pytest

from tests.browser.looking import keep_picture, problems
from tests.support.installation import pending
from tests.support.waiting import until


@pytest.fixture(scope="module")
def pages(site):
    """By account, each page's name and address."""
    (site.folder / "broken.xml").write_text("<Invoice")
    long_name = "Sample" + "x" * 150 + " \u202e and a very long name" * 8
    broken, long = site.start_runs("pay-invoice", "broken.xml", site.write_invoice("L" * 120, supplier=long_name))
    auditor = site.api("sample-auditor")

    def run(key):
        return auditor.get(f"/runs/{key}", params={"wait": 30}).json()

    def request(of_run):
        return auditor.get("/obligations", params={"run": of_run["id"]}).json()["items"][0]["url"]

    paid, agent = run("sample-supplies-39.xml"), run("sample-ticket-1")
    operator = site.api("sample-operator")
    trip, undone, paused = (operator.post("/runs", json={"workflow": "trip"}).json() for _ in range(3))
    trip, undone, paused = (run(each["id"]) for each in (trip, undone, paused))
    operator.post(f"/runs/{paused['id']}/pause")
    fork = run(operator.post(f"/runs/{trip['id']}/fork", json={"at": 1}).json()["id"])
    undoing = run(operator.post(f"/runs/{undone['id']}/rollback").json()["id"])
    tour = operator.post("/runs", json={"workflow": "tour", "input": {"seats": 12}}).json()
    until(lambda: len(operator.get("/runs", params={"parent": tour["id"]}).json()["items"]) == 8, "the children")
    return {
        "sample-reviewer": {
            "inbox": "/inbox/",
            "inbox-empty": "/inbox/?q=nothing-like-this",
            "decision": request(run("sample-cafe-318.xml")),
            "decision-agent": request(agent),
            "decision-long": pending(auditor, long)[0]["url"],
            "receipt": request(paid),
            "password": "/password/",
            "notifications": "/notifications/",
            "demo-mail": "/demo/mail",
            "away": "/away/",
            "reassign": request(agent) + "reassign/",
            "forbidden": "/history/",
            "sign-in": "/sign-in/",
        },
        "sample-operator": {
            "dashboard": "/dashboard/",
            "doubt": request(*site.start_runs("doubtful")),
            "undo-failed": request(undoing),
            "repeat": request(fork),
            "costs": "/costs/",
            "runs": "/runs/",
            "runs-failed": "/runs/?status=failed",
            "run-parent": tour["url"],
            "run-rollback": undoing["url"],
            "run-forked": trip["url"],
            "roll-back": trip["url"] + "rollback/",
            "compare": f"{trip['url']}events/{trip['seq']}/?against=1",
            "fork": trip["url"] + "events/6/fork/",
            "run": paid["url"],
            "run-agent": agent["url"],
            "run-failed": broken["url"],
            "run-long": long["url"],
            "choose": "/runs/new/",
            "start": "/runs/new/pay-invoice/",
            "bank": "/demo/bank",
        },
        "sample-admin": {
            "correct": paused["url"] + "correct/",
            "rules": "/rules/",
            "rule": "/rules/rule/",
            "channels": "/notifications/channels/",
            "channel": "/notifications/channels/new/slack/",
            "history": "/history/",
            "move": request(agent) + "reassign/",
            "history-wrong-filter": "/history/?run=x",
            "event": f"/history/{paid['id']}/2/",
            "decision-not-mine": request(run("sample-cafe-318.xml")),
        },
    }


@pytest.mark.thorough
@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [390, 1280])
def test_axe_finds_nothing_and_nothing_sticks_out(sign_in, pages, width, scheme):
    found = []
    for account, addresses in pages.items():
        page = sign_in(account, viewport={"width": width, "height": 800}, color_scheme=scheme)
        for name, address in addresses.items():
            page.goto(address)
            keep_picture(page, name)
            page.evaluate("document.querySelectorAll('details.fold').forEach(fold => fold.open = true)")
            found += [(name, *each) for each in problems(page)]
    assert found == []
