import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow

ACCOUNT = "DE89 3704 0044 0532 0130 00"


@pytest.mark.thorough
@pytest.mark.parametrize("with_script", [True, False])
def test_an_auditor_reveals_the_account_that_the_agent_read(site, sign_in, with_script):
    [run] = site.start_runs("support", "--input", '{"prompt": "Order 1006 leaks."}')
    page = sign_in("sample-auditor", java_script_enabled=with_script)
    page.goto(run["url"])
    assert ACCOUNT not in page.content()
    page.locator("#timeline summary", has_text="find_order is done").click()
    if with_script:
        check(page, "masked")
    follow(page.locator("#timeline").get_by_role("button", name="Reveal Account"))
    expect(page.locator("#timeline").get_by_text(ACCOUNT)).to_be_in_viewport()
    expect(page.locator("#timeline")).to_contain_text("sample-auditor revealed account")
    if with_script:
        check(page, "revealed")
    follow(page.get_by_role("button", name="Mask again"))
    assert ACCOUNT not in page.content()
