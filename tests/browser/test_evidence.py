"""An auditor reads a decision's story, exports its evidence and checks it."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow


@pytest.mark.thorough
@pytest.mark.parametrize("key", ["sample-supplies-39.xml", "sample-ticket-1"])
def test_from_a_run_to_its_story_and_to_a_bundle_that_verifies(site, sign_in, tmp_path, key):
    page, name = sign_in("sample-auditor"), Path(key).stem
    page.goto(site.api("sample-auditor").get(f"/runs/{key}", params={"wait": 30}).json()["url"])
    follow(page.get_by_role("link", name="its story").first)
    expect(page.get_by_role("heading", name="What the reviewer saw")).to_be_visible()
    check(page, f"story-{name}")

    follow(page.get_by_role("link", name="Export evidence…"))
    check(page, "evidence")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the bundle").click()
    download.value.save_as(bundle := tmp_path / "bundle.zip")
    verified = site.run(
        "audit", "verify-bundle", bundle, "--key", page.locator("code[data-copy]").get_attribute("data-copy")
    )
    assert verified.stdout.startswith("The bundle is whole")
