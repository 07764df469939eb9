"""From an invitation to a token, and on to being switched off."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow

PASSWORD = "a sample password"


@pytest.mark.thorough
def test_someone_is_invited_makes_a_token_and_is_switched_off(site, sign_in, browser):
    admin = sign_in("sample-admin")
    follow(admin.get_by_role("link", name="Admin", exact=True))
    check(admin, "people")
    follow(admin.get_by_role("link", name="Invite a person"))
    admin.get_by_label("Username").fill("sample-ada")
    admin.get_by_label("finance").check()
    check(admin, "invite")
    follow(admin.get_by_role("button", name="Invite them"))
    check(admin, "invitation")

    with browser.new_context(base_url=site.url) as context:
        ada = context.new_page()
        ada.goto(admin.locator("#link").inner_text())
        ada.get_by_label("New password").fill(PASSWORD)
        ada.get_by_label("Once more").fill(PASSWORD)
        check(ada, "welcome")
        follow(ada.get_by_role("button", name="Set the password"))
        ada.get_by_label("Username").fill("sample-ada")
        ada.get_by_label("Password").fill(PASSWORD)
        follow(ada.get_by_role("button", name="Sign in"))
        ada.goto("/tokens/")
        ada.get_by_label("What it is for").fill("A sample script")
        ada.get_by_label("obligations:read").check()
        follow(ada.get_by_role("button", name="Make the token"))
        check(ada, "token")
        token = {"Authorization": f"Bearer {ada.locator('#token').inner_text()}"}
        assert httpx.get(f"{site.url}/api/v1/obligations", headers=token, trust_env=False).status_code == 200
        follow(ada.get_by_role("link", name="← Your tokens"))
        check(ada, "tokens")
        ada.goto("/inbox/")

        for tab in ("Tokens", "Groups"):
            follow(admin.get_by_role("link", name=tab, exact=True))
            check(admin, f"all-{tab.lower()}")
        follow(admin.get_by_role("link", name="finance"))
        check(admin, "group")
        follow(admin.get_by_role("link", name="sample-ada"))
        check(admin, "person")
        admin.get_by_text("Switch off…").click()
        follow(admin.get_by_role("button", name="Switch sample-ada off"))

        expect(ada.get_by_text("You are signed out")).to_be_visible()
        check(ada, "signed-out")
        assert httpx.get(f"{site.url}/api/v1/obligations", headers=token, trust_env=False).status_code == 401
        ada.goto("about:blank")


@pytest.mark.thorough
def test_on_a_narrow_screen_the_main_bar_is_one_row_and_each_current_tab_is_in_sight(sign_in):
    admin = sign_in("sample-admin")
    for width in (320, 390, 700):
        admin.set_viewport_size({"width": width, "height": 800})
        for address in ("/privacy/", "/two-step/"):
            admin.goto(address)
            links = admin.locator("#sections").get_by_role("link").all()
            assert len({link.bounding_box()["y"] for link in links}) == 1, (width, address)
            for tab in admin.locator(".top nav [aria-current]").all():
                expect(tab).to_be_in_viewport(ratio=0.95)
