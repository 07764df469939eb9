"""Each kind of decision in a real browser, by keyboard alone. Each page on the way is checked with axe."""

import pytest
from playwright.sync_api import expect

from tests.browser.leasing import TERMS
from tests.browser.looking import check
from tests.browser.moving import follow, press
from tests.support.installation import pending


@pytest.fixture(scope="module")
def start(site):
    operator, auditor = site.api("sample-operator"), site.api("sample-auditor")

    def start_run(workflow):
        """Gives the address of its request, and a function that reads the run once it has come to rest."""
        run = operator.post("/runs", json={"workflow": workflow}).json()

        def at_rest():
            return auditor.get(f"/runs/{run['id']}", params={"wait": 30}).json()

        return pending(auditor, at_rest())[0]["url"], at_rest

    return start_run


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"The keyboard cannot reach {target}.")


def type_in(page, label, text):
    tab_to(page, page.get_by_label(label))
    page.keyboard.press("Control+a")
    page.keyboard.type(text)


def use(page, name, role="button"):
    tab_to(page, page.get_by_role(role, name=name))
    press(page, "Enter")


@pytest.mark.thorough
def test_edit_then_approve(start, sign_in):
    (address, run), page = start("lease"), sign_in("sample-reviewer", timezone_id="Europe/Berlin")
    page.goto(address)
    expect(page.get_by_role("img", name="The flat")).to_have_js_property("naturalWidth", 1)
    use(page, "Edit before approving", "link")
    expect(page.get_by_label("Handover")).to_have_value("2030-01-15T13:00:30")
    with page.expect_navigation():
        type_in(page, "Rent", "1,234\n")
    expect(page.get_by_role("alert")).to_be_focused()
    expect(page.get_by_label("Rent")).to_have_value("1,234")
    with page.expect_navigation():
        type_in(page, "Rent", "1.234,50\n")
    expect(page.locator("#review .changes > div")).to_have_text(["Rent was120.00 now1,234.50"])
    check(page, "edit")
    page.set_viewport_size({"width": 1280, "height": 300})
    assert page.locator("#review").evaluate("panel => panel.scrollHeight <= panel.clientHeight"), "it hides its button"
    use(page, "Approve as edited")

    signed = {"rent": "1234.50", "terms": TERMS, "handover": "2030-01-15T12:00:30.000250+00:00", "fees": ["1.250"]}
    assert run()["state"]["signed"] == signed
    page.goto(address)
    expect(page.get_by_role("heading", name="Edited by sample-reviewer")).to_be_visible()
    check(page, "edited")


@pytest.mark.thorough
def test_editing_works_without_javascript(start, sign_in):
    (address, run), page = start("lease"), sign_in("sample-reviewer", java_script_enabled=False)
    page.goto(address + "edit/")
    follow(page.get_by_role("button", name="Add an item"))
    page.get_by_role("group", name="Item 2").get_by_label("Name").fill("Paint")
    page.get_by_role("group", name="Item 2").get_by_label("Amount").fill("1 000,5")
    follow(page.get_by_role("button", name="Review the changes"))
    follow(page.get_by_role("button", name="Approve as edited"))
    signed = run()["state"]["signed"]
    assert (signed["rent"], signed["terms"], signed["fees"]) == ("120.00", TERMS, ["1.250", "1000.5"])


@pytest.mark.thorough
def test_send_back_then_approve_with_conditions(site, start, sign_in):
    (address, run), page = start("lease"), sign_in("sample-reviewer")
    page.goto(address)
    type_in(page, "needed to reject", "Too dear.")
    use(page, "Send back")
    page.goto(address := pending(site.api("sample-reviewer"), run())[0]["url"])
    expect(page.locator(".changes")).to_contain_text("Rent was120.00 now100.00")
    tab_to(page, page.get_by_text("Set conditions"))
    page.keyboard.press("Enter")
    type_in(page, "Conditions, one on each line", "The deposit is paid")
    check(page, "came-back")
    use(page, "Approve with conditions")
    assert (run()["step"], run()["state"]["signed"]) == ("await_deposit", None)
    page.goto(address)
    expect(page.locator("#receipt")).to_contain_text("Held until the workflow has seen the conditions met")


@pytest.mark.thorough
@pytest.mark.parametrize(("button", "is_signed"), [("Approve and run", True), ("Reject", False)])
def test_approve_or_reject(start, sign_in, button, is_signed):
    (address, run), page = start("lease"), sign_in("sample-reviewer")
    page.goto(address)
    type_in(page, "needed to reject", "My reason")
    use(page, button)
    assert (run()["status"], bool(run()["state"]["signed"])) == ("completed", is_signed)


def answer(page, tmp_path):
    """With a mistake at first, after which the file need not be chosen again."""
    type_in(page, "Income", "2.500")
    type_in(page, "Since", "01312020")
    type_in(page, "Employed", "Y")
    tab_to(page, page.get_by_label("Payslip"))
    (tmp_path / "slip.txt").write_text("The slip")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(tmp_path / "slip.txt")
    use(page, "Send the answer")
    expect(page.get_by_label("Use slip.txt")).to_be_checked()
    type_in(page, "Income", "2 500,00")
    use(page, "Send the answer")


@pytest.mark.thorough
def test_a_reviewer_answers_with_a_file(start, sign_in, tmp_path):
    (address, run), page = start("papers"), sign_in("sample-reviewer", locale="en-US")
    page.goto(address)
    check(page, "question")
    with (tmp_path / "large.pdf").open("wb") as large:
        large.truncate(21 * 2**20)
    page.get_by_label("Payslip").set_input_files(tmp_path / "large.pdf")
    assert "larger than the limit of 20 MB" in page.get_by_label("Payslip").evaluate("input => input.validationMessage")
    answer(page, tmp_path)
    assert run()["state"]["signed"]["income"] == "2500.00"
    page.goto(address)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download slip.txt").click()
    assert download.value.path().read_text() == "The slip"


@pytest.mark.thorough
def test_an_outsider_answers_and_the_token_is_in_no_address_or_referrer(site, start, sign_in, tmp_path):
    (address, run), page = start("papers"), sign_in("sample-reviewer", locale="en-US", timezone_id="Asia/Tokyo")
    page.goto(address)
    use(page, "Make a link")
    link, sent = page.locator("#link").inner_text(), []
    check(page, "link")
    page.goto("about:blank")
    page.context.clear_cookies()
    page.on("request", lambda request: sent.append(request.url.partition("#")[0] + request.headers.get("referer", "")))

    page.goto(link, wait_until="commit")
    expect(page.get_by_role("heading", name="Send proof of income")).to_be_visible()
    check(page, "outsider")
    assert "JST" in page.content()
    answer(page, tmp_path)
    expect(page.get_by_role("heading", name="The answer was received")).to_be_visible()
    assert run()["state"]["signed"]["since"] == "2020-01-31"
    page.goto(link, wait_until="commit")
    expect(page.get_by_text("This link has been used")).to_be_visible()
    assert sent and link.partition("#")[2] not in " ".join([*sent, page.url, site.output])


@pytest.mark.thorough
def test_a_claim_does_not_wipe_a_comment_that_was_typed(start, sign_in):
    page = sign_in("sample-reviewer")
    page.goto(start("lease")[0])
    page.locator("#id_comment").fill("Half a thought")
    follow(page.locator("#claim"))
    expect(page.get_by_text("Claimed by you").first).to_be_visible()
    expect(page.locator("#id_comment")).to_have_value("Half a thought")
