"""A day's work in brief, for an installation that runs the examples and `remembering.py`."""

from pathlib import Path

import httpx

from tests.pages.test_access import RULES
from tests.support.installation import approve, pending
from tests.support.waiting import until

PASSWORD = "a sample password"
WORKFLOWS = ("agentflow.examples", str(Path(__file__).with_name("remembering.py")))


def add_everyone(site):
    """One account with every role of a person's. Gives its token."""
    words = [
        "user",
        "add",
        "sample-all",
        "--role",
        "admin",
        "operator",
        "reviewer",
        "--group",
        "finance",
        "--password-stdin",
    ]
    assert site.run(*words, stdin=PASSWORD).returncode == 0
    return site.run("token", "add", "sample-all").stdout.strip()


def sign_in(browser):
    browser.get("/sign-in/")
    [token] = [value for name, value in browser.cookies.items() if name.startswith("csrftoken")]
    form = {"username": "sample-all", "password": PASSWORD, "csrfmiddlewaretoken": token}
    answer = browser.post("/sign-in/", data=form, headers={"Origin": str(browser.base_url.join("/")).rstrip("/")})
    assert answer.status_code == 302
    return answer


def at_rest(api, run):
    return api.get(f"/runs/{run['id']}", params={"wait": 60}).raise_for_status().json()


def pay_invoices(site, api, numbers):
    runs = site.start_runs("pay-invoice", *(site.write_invoice(number) for number in numbers))
    for run in runs:
        [obligation] = pending(api, run)
        approve(api, obligation).raise_for_status()
        ended = at_rest(api, run)
        assert ended["status"] == "completed", ended
    return runs


def do_a_days_work(site):
    """Gives what was recalled by meaning, or why nothing was."""
    api = site.api_with(add_everyone(site))
    paid, _ = pay_invoices(site, api, ["DAY-1", "DAY-2"])
    assert len(site.bank().get("/payments").json()) == 2

    # Only the scheduler can wake this one.
    run = api.post("/runs", json={"workflow": "remembering"}).raise_for_status().json()
    until(lambda: at_rest(api, run)["status"] != "waiting", "the scheduler to wake the run")
    recalled = at_rest(api, run)["state"]
    assert recalled["by_text"] == "Ada is allergic to peanuts."

    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as browser:
        sign_in(browser)
        pages = [request.split()[1] for request, *_ in RULES.values() if request.startswith("GET")]
        statuses = {page: browser.get(page).status_code for page in pages if "{" not in page}
        assert {page: status for page, status in statuses.items() if status >= 500} == {}
        assert browser.get(f"/runs/{paid['id']}/").status_code == statuses["/dashboard/"] == 200

    code = site.run("privacy", "erase", run["id"]).stdout.partition("--confirm ")[2].split()[0]
    erase = ["privacy", "erase", run["id"], "--confirm", code, "--reason", "Asked for."]
    for words in (erase, ["keys", "rotate"], ["audit", "verify"]):
        ran = site.run(*words)
        assert ran.returncode == 0, ran
    assert "Traceback" not in site.output
    return recalled["by_meaning"]
