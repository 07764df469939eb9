"""Single sign-on against a real provider, and two-step sign-in, in a real browser under the site's own policy."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow
from tests.support.identity import code_for
from tests.support.installation import pending


@pytest.fixture
def page(site, browser, provider):
    """A stranger's. Whatever the site's policy blocks fails the test."""
    blocked = []
    provider.behave()
    with browser.new_context(base_url=site.url) as context:
        page = context.new_page()
        page.on("console", lambda said: "Content Security Policy" in said.text and blocked.append(said.text))
        yield page
        page.goto("about:blank")
    assert [each for each in blocked if "pico" not in each] == []


def press(page, name):
    follow(page.get_by_role("button", name=name, exact=True))


def sign_on(page, subject, button="Authorize"):
    page.get_by_role("button", name="Continue with single sign-on").click()
    page.wait_for_url("**/oauth2/authorize?*")
    page.get_by_placeholder("sub").fill(subject)
    press(page, button)


def test_single_sign_on_leads_to_the_page_that_was_asked_for(site, provider, page):
    provider.enrol("sso-1", preferred_username="sample-sso-ada", groups=["sample-treasury"])
    assert "form-action 'self';" in page.goto("/inbox/?q=funds").headers["content-security-policy"]
    sign_on(page, "sso-1")
    expect(page).to_have_url(f"{site.url}/inbox/?q=funds")
    expect(page.get_by_role("banner")).to_contain_text("sample-sso-ada")


@pytest.mark.thorough
def test_an_old_sign_on_is_renewed_on_the_way_to_approving(site, provider, page):
    operator, auditor = site.api("sample-operator"), site.api("sample-auditor")
    run = operator.post("/runs", json={"workflow": "funds"}).json()
    [asked] = pending(auditor, auditor.get(f"/runs/{run['id']}", params={"wait": 30}).json())
    provider.enrol("sso-2", preferred_username="sample-sso-bo", groups=["sample-treasury"])
    provider.signed_in_ago = 3600

    page.goto(asked["url"])
    check(page, "sign-in")
    sign_on(page, "sso-2", "Deny")
    expect(page.get_by_role("heading", name="That sign-in did not work")).to_be_visible()
    check(page, "sign-on-refused")
    page.goto(asked["url"])
    sign_on(page, "sso-2")
    expect(page.get_by_text("you will be asked to sign in again")).to_be_visible()
    check(page, "fresh-demanded")

    page.locator("#id_comment").fill("The contract agrees.")
    follow(page.locator("button[value=approve]"))
    check(page, "sign-on-again")
    provider.signed_in_ago = 0
    sign_on(page, "sso-2")
    expect(page.locator("#id_comment")).to_have_value("The contract agrees.")
    check(page, "fresh-resumed")
    assert len(pending(auditor, run)) == 1
    follow(page.locator("button[value=approve]"))
    assert auditor.get(f"/runs/{run['id']}", params={"wait": 30}).json()["step"] == "released"
    page.goto("/two-step/")
    check(page, "two-step-elsewhere")


@pytest.mark.thorough
def test_two_step_sign_in_is_set_up_used_and_reset(site, page, sign_in):
    password = "a sample password of cy"
    added = site.run("user", "add", "sample-cy", "--role", "auditor", "--password-stdin", stdin=password)
    assert added.returncode == 0

    def give_password(typed=password):
        page.goto("/sign-in/?next=/two-step/")
        page.get_by_label("Username").fill("sample-cy")
        page.get_by_label("Password").fill(typed)
        press(page, "Sign in")

    give_password()
    check(page, "two-step-off")
    follow(page.get_by_role("link", name="Set up"))
    expect(page.get_by_role("img", name="QR code")).not_to_have_js_property("naturalWidth", 0)
    check(page, "two-step-set-up")
    key = page.locator("#key").inner_text()
    page.get_by_role("textbox", name="Code").fill(code_for(key))
    press(page, "Turn on")
    check(page, "recovery-codes")
    follow(page.get_by_role("link", name="I have saved them"))
    check(page, "two-step-on")
    page.goto("/sign-in/again/")
    check(page, "sign-in-again")

    page.context.clear_cookies()
    give_password()
    page.get_by_role("textbox", name="Code").fill("1")
    press(page, "Sign in")
    check(page, "code-wrong")
    page.get_by_role("textbox", name="Code").fill(code_for(key, 1))
    press(page, "Sign in")
    expect(page.get_by_text("10 left")).to_be_visible()

    admin = sign_in("sample-admin")
    admin.goto("/people/?q=sample-cy")
    follow(admin.get_by_role("link", name="sample-cy"))
    follow(admin.get_by_role("link", name="Reset it"))
    check(admin, "two-step-reset")
    press(admin, "Reset two-step sign-in")
    page.reload()
    expect(page.get_by_role("heading", name="Sign in", exact=True)).to_be_visible()

    page.context.clear_cookies()
    for _ in range(6):
        give_password("not the password")
    expect(page.get_by_role("alert")).to_contain_text("Too many tries")
    check(page, "throttled")
