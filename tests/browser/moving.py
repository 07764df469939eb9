"""Going from page to page. Each way waits until the next page has loaded.

Seeing a page is not enough: its script runs later, and then takes the focus, binds the keys and guards the buttons.
"""


def follow(control):
    with control.page.expect_navigation():
        control.click()


def enter(control):
    with control.page.expect_navigation():
        control.press("Enter")


def press(page, *keys):
    """The last of the keys leads to another page."""
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)
