"""An admin drafts a rule by keyboard, reads its backtest, and saves it."""

from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_every_page import SCREENSHOTS


def check(page, name):
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        if SCREENSHOTS:
            page.screenshot(path=Path(SCREENSHOTS) / f"{width}-light-{name}.png", full_page=True)
        assert not page.evaluate("document.documentElement.scrollWidth > innerWidth")
    assert [(each["id"], each["nodes"][0]["html"]) for each in Axe().run(page).response["violations"]] == []


@pytest.mark.thorough
def test_a_rule_is_drafted_backtested_and_saved(sign_in):
    page = sign_in("sample-admin")
    page.goto("/rules/")
    page.get_by_role("link", name="Add a rule").press("Enter")
    page.get_by_label("Name").focus()
    for typed in ("Nothing large", "*", "amount > 1", "Rej", "finance"):
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("args.amount")

    page.get_by_label("When").fill("args.amount > 1")
    page.get_by_label("Name").press("Enter")
    expect(page.get_by_role("heading", name="Backtest")).to_be_visible()
    check(page, "backtest")

    # For an action that no other test of this installation calls.
    page.get_by_label("Actions").fill("sample_transfer")
    page.get_by_role("button", name="Save and apply").press("Enter")
    expect(page.get_by_role("link", name="Nothing large")).to_be_visible()
    check(page, "rules-saved")
