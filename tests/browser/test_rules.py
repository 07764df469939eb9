"""An admin drafts a rule by keyboard, reads its backtest, and saves it."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import enter, press


@pytest.mark.thorough
def test_a_rule_is_drafted_backtested_and_saved(sign_in):
    page = sign_in("sample-admin")
    page.goto("/rules/")
    enter(page.get_by_role("link", name="Add a rule"))
    page.get_by_label("Name").focus()
    for typed in ("Nothing large", "*", "amount > 1", "Rej", "finance"):
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("args.amount")

    page.get_by_label("When").fill("args.amount > 1")
    enter(page.get_by_label("Name"))
    expect(page.get_by_role("heading", name="Backtest")).to_be_visible()
    check(page, "backtest")

    # For an action that no other test of this installation calls.
    page.get_by_label("Actions").fill("sample_transfer")
    enter(page.get_by_role("button", name="Save and apply"))
    expect(page.get_by_role("link", name="Nothing large")).to_be_visible()
    check(page, "rules-saved")
