"""An auditor searches the history, exports a period's calls, and keeps a checkpoint."""

import csv

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.path()


@pytest.mark.thorough
def test_an_auditor_searches_exports_and_keeps_a_checkpoint(site, sign_in):
    auditor = sign_in("sample-admin")
    auditor.goto("/history/")
    auditor.get_by_label("Workflow").fill("pay-invoice")
    auditor.get_by_label("Outcome").select_option("call.done")
    follow(auditor.get_by_role("button", name="Filter"))
    check(auditor, "history-search")

    follow(auditor.get_by_role("link", name="Export these"))
    expect(auditor.get_by_label("Workflow")).to_have_value("pay-invoice")
    auditor.get_by_label("Export", exact=True).select_option("effects")
    check(auditor, "history-export")
    with download(auditor, auditor.get_by_role("button", name="Download")).open(encoding="utf-8-sig") as file:
        assert {(row["workflow"], row["status"]) for row in csv.DictReader(file)} == {("pay-invoice", "done")}

    follow(auditor.get_by_role("link", name="Proof"))
    kept = download(auditor, auditor.get_by_role("link", name="Download the latest checkpoint"))
    assert "It has grown from the checkpoint" in site.run("audit", "verify", "--checkpoint", str(kept)).stdout
    expect(auditor.get_by_text("The history was whole")).to_be_visible()
    check(auditor, "history-proof")
