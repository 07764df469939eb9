import functools
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
from tests.browser.moving import follow
from tests.support.identity import identity_provider
from tests.support.installation import Installation

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def provider():
    with identity_provider() as running:
        yield running


@pytest.fixture(scope="package")
def site(tmp_path_factory, provider):
    with Installation(tmp_path_factory.mktemp("demo"), AGENTFLOW_OIDC_ROLES="reviewer=sample-treasury") as site:
        site.environment |= provider.variables(site.url)
        # Each token costs the start of a process.
        site.api = functools.cache(site.api)
        yield site.launch(
            "demo",
            "--workflows",
            *(
                str(Path(__file__).with_name(f))
                for f in ("doubtful.py", "travel.py", "letting.py", "handing.py", "remembering.py", "releasing.py")
            ),
        )


@pytest.fixture(scope="module")
def browser():
    # Not for longer: Playwright runs an event loop on this thread, under which Django refuses queries.
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@pytest.fixture
def sign_in(site, browser):
    """Gives a page that has signed in through the form. A script error or a blocked resource fails the test."""
    contexts, errors = [], []

    def open_page(name, **options):
        contexts.append(browser.new_context(base_url=site.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        # Playwright subscribes in the background, and drops a chooser that opens sooner. So not at the last moment.
        page.on("filechooser", lambda chooser: None)
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(site.password_of(name))
        follow(page.get_by_role("button", name="Sign in"))
        expect(page.get_by_role("navigation", name="Main")).to_be_visible()
        return page

    yield open_page
    for context in contexts:
        # Chromium can hang for good if it is closed in the middle of a navigation.
        context.pages[0].goto("about:blank")
        context.close()
    assert errors == []
