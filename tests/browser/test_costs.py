"""Real workers reach one budget from many runs at once, and a reviewer grants more."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.looking import keep_picture, problems
from tests.support.installation import Installation
from tests.support.waiting import until

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        with Installation(tmp_path_factory.mktemp("demo")) as site:
            yield site.launch("demo", "--workflows", "tests.browser.surveying")


def test_many_children_bring_one_request_and_go_on_when_it_is_granted(site, sign_in):
    operator, auditor = site.api("sample-operator"), site.api("sample-auditor")
    given = {"workflow": "survey", "input": {"children": 40, "calls": 3}, "labels": {"customer": "Sample Supplies"}}
    run = operator.post("/runs", json=given).json()

    def children():
        return operator.get("/runs", params={"parent": run["id"], "limit": 100}).json()["items"]

    def requests():
        listed = auditor.get("/obligations", params={"limit": 200}).json()["items"]
        return [each for each in listed if each["asked_by"] == "searching"]

    def all_wait():
        stands = [each["waiting_for"] or each["status"] for each in children()]
        return set(stands) - {"completed"} == {"budget"} and (len(stands) == 40 or stands.count("budget") == 20)

    until(all_wait, "the children to wait")
    [request] = requests()
    found = []
    for width in (1280, 390):
        page = sign_in("sample-operator", viewport={"width": width, "height": 800})
        for name, address in {"run-cost": run["url"], "run-lines": children()[-1]["url"], "costs": "/costs/"}.items():
            page.goto(address)
            page.evaluate("document.querySelectorAll('#cost-lines').forEach(fold => fold.open = true)")
            keep_picture(page, name)
            found += [(name, *each) for each in problems(page)]
    assert found == []

    page = sign_in("sample-reviewer")
    page.goto(request["url"])
    keep_picture(page, "budget-request")
    page.get_by_role("button", name="Allow a further $20.00").click()
    until(lambda: operator.get(f"/runs/{run['id']}").json()["status"] == "completed", "the batch to complete")
    assert (len(requests()), operator.get(f"/runs/{run['id']}").json()["cost"]["calls"]) == (1, 121)
    page = sign_in("sample-operator")
    page.goto("/costs/")
    expect(page.get_by_role("row", name="Sample Supplies")).to_contain_text("$29.60")
