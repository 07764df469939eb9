import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from agentflow.accounts import tokens
from agentflow.engine.models import Run, Stand
from agentflow.engine.models.runs import NEEDS_WORKER
from agentflow.interfaces.rest.api import api as described
from tests.browser.chromium import find_chromium
from tests.browser.looking import keep_picture

MANUAL = (Path(__file__).parents[2] / "docs/reference/api.md").read_text()


@pytest.mark.parametrize("path", ["/api/v1/openapi.json", "/api/v1/docs"])
def test_the_description_is_for_a_token_or_a_session_and_nobody_else(client, api, cast, path):
    assert client.get(path).status_code == 401
    assert client.get(path, headers={"Authorization": "Bearer wrong", "Accept": "text/html"}).status_code == 401
    assert client.get(path, headers={"Accept": "text/html"}).url.endswith(f"?next={path}")
    assert client.get(path, headers=api("agent").authorization).status_code == 200
    client.force_login(cast.reviewer)
    assert client.get(path).status_code == 200
    assert client.post(path).status_code == 405


def test_the_description_is_whole(api):
    answer = api("agent").get("/openapi.json")
    schemas, start = answer.body["components"]["schemas"], answer.body["paths"]["/api/v1/runs"]["post"]
    assert set(re.findall(r"#/components/schemas/(\w+)", answer.content.decode())) <= schemas.keys()
    assert "waiting" in schemas["Status"]["enum"]
    assert "pending" in schemas["ObligationOut"]["properties"]["status"]["enum"]
    assert start["responses"]["422"]["content"].keys() == {"application/problem+json"}
    assert [each["name"] for each in start["parameters"]] == ["Idempotency-Key"]


@pytest.mark.thorough
def test_a_route_can_be_tried_in_a_browser_with_nothing_from_elsewhere(web, api):
    complaints, fetched, authorization = [], [], api("operator").authorization
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=find_chromium()) as browser:
        page = browser.new_page(extra_http_headers=authorization)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(f"{web}/api/v1/docs#/Workflows/list_workflows")
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"refund"')
        keep_picture(page, "api-docs")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("html")).to_have_class("dark-mode")
        keep_picture(page, "api-docs")
    assert complaints == []
    assert all(url.startswith((web, "data:")) for url in fetched)


def test_the_manual_names_every_route():
    for path in described.get_openapi_schema(path_prefix="")["paths"]:
        assert path in MANUAL


def test_the_manual_names_all_that_a_run_can_wait_for():
    table = MANUAL.partition("`waiting_for` |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == set(Stand.values) - set(NEEDS_WORKER)


def test_the_manuals_problem_is_a_real_one(api, refund):
    [problem] = re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)
    answer = api("operator").post("/runs", {"workflow": "refund", "input": {"amount": "much"}})
    assert answer.body == json.loads(problem)


@pytest.mark.skipif(not shutil.which("curl"), reason="The examples use curl.")
def test_the_manuals_examples_run(web, cast):
    [script] = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    environment = os.environ | {"URL": web, "TOKEN": tokens.issue(cast.operator), "no_proxy": "127.0.0.1"}
    subprocess.run(["sh", "-eu", "-c", script], env=environment, check=True, timeout=60)
    run = Run.objects.get()
    assert (run.key, run.status, str(run.read_state().value["amount"])) == ("ticket-42", "cancelled", "120.10")
