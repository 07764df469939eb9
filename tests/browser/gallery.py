"""Photographs every page with no data, usual data and very long values; wide and narrow, light and dark.

    python -m tests.browser.gallery FOLDER [--in empty|usual|long…] [--only REGEX]

Open FOLDER/index.html. It exits with 1 if a page is wider than its window.
"""

import argparse
import base64
import contextlib
import html
import io
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import psycopg
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.urls import Resolver404, resolve
from playwright.sync_api import sync_playwright

from agentflow.cli.supervising import ports
from agentflow.site import bootstrap
from tests.browser.chromium import launch
from tests.browser.furnishing import Person, furnish
from tests.browser.looking import LOOKS, sticks_out
from tests.browser.stretching import stretch
from tests.support.installation import Installation, free_port
from tests.support.waiting import until

INSTALLATIONS = ("empty", "usual", "long")
# The admin is first, since the first steps end once a reviewer has signed in.
ROLES = ("admin", "reviewer", "operator")
PASSWORD = "sample-gallery-password"
POSING = ["--workflows", *(str(Path(__file__).with_name(each)) for each in ("posing.py", "travel.py"))]
# These answer GET with a file, a stream, data or a way onward.
NOT_PAGES = re.compile(
    r"api/v1/(?!docs).*|healthz|readyz|metrics|live|home|checkpoint|export-rules|"
    r"save-case|webhook|sign-on-return|demo-(enter|bank)|.*-(file|image)"
)
_SIZE = "({ width: document.documentElement.scrollWidth, height: document.documentElement.scrollHeight })"
UNLINKED = {
    "admin": {"sign-in-again": "/sign-in/again/"},
    "stranger": {"sign-in": "/sign-in/", "welcome": "/welcome/", "open-link": "/answer/"},
}


class Gallery:
    def __init__(self, folder, browser, only):
        self.folder, self.browser, self.only = folder, browser, only
        self.reached, self.too_wide = set(), []

    def tour(self, installation, site, role, person, addresses):
        """The given addresses, the first link to each other route, and the answers that the person has kept."""
        with self.browser.new_context(base_url=site.url) as context:
            context.add_cookies([{"name": k, "value": v, "url": site.url} for k, v in person.cookies.items()])
            page, queue = context.new_page(), {"home": "/"} if person.name else {}
            queue |= UNLINKED.get(role, {}) | addresses
            # Pages of runs and requests are given, one of each sort.
            given = {name.partition("-")[0] for name in addresses} & {"run", "obligation"}
            names = list(queue)
            for name in names:
                for address in self._visit(page, person, installation, name, queue[name]):
                    if (found := _name_of(address, role)) and found not in {*queue, *given}:
                        queue[found] = address
                        names.append(found)
            for name, answer in person.answers.items():
                page.route(
                    "**/kept", lambda route, _, kept=answer: route.fulfill(body=kept.text, content_type="text/html")
                )
                if self._is_wanted(installation, name):
                    page.goto("/kept")
                    self.reached.add(name)
                    self._photograph(page, installation, name)
            page.goto("about:blank")

    def _visit(self, page, person, installation, name, address):
        """Gives its links. Each role has links of its own, so it also reads pages that another has photographed."""
        answer = person.get(address, follow_redirects=True)
        if answer.status_code != 200 or "html" not in answer.headers["content-type"]:
            return []
        if name != "home" and self._is_wanted(installation, name):
            page.goto(address, wait_until="networkidle" if name == "openapi-view" else "load")
            page.wait_for_url(lambda url: "#" not in url and (name != "outsider" or not url.endswith("/answer/")))
            self.reached.add(resolve(urlsplit(page.url).path).url_name)
            self._photograph(page, installation, name)
        return map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', answer.text))

    def _is_wanted(self, installation, name):
        is_new = f"{installation}/{name}" not in self.reached
        self.reached.add(f"{installation}/{name}")
        return is_new and re.search(self.only, f"{installation}/{name}")

    def _photograph(self, page, installation, name):
        camera = page.context.new_cdp_session(page)
        (self.folder / installation).mkdir(parents=True, exist_ok=True)
        for width, scheme in LOOKS:
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            # Playwright's own way takes twice as long.
            whole = {"x": 0, "y": 0, "scale": 1, **page.evaluate(_SIZE)}
            options = {"clip": whole, "captureBeyondViewport": True, "optimizeForSpeed": True}
            picture = base64.b64decode(camera.send("Page.captureScreenshot", options)["data"])
            (self.folder / installation / f"{name}.{width}-{scheme}.png").write_bytes(picture)
            if scheme == "light" and sticks_out(page):
                self.too_wide.append(f"{installation}/{name} at {width}")


def _name_of(address, role):
    """Its route's name, with whatever else makes it another page."""
    with contextlib.suppress(Resolver404):
        found = resolve(urlsplit(address).path)
        if NOT_PAGES.fullmatch(found.url_name or "") or NOT_PAGES.fullmatch(found.route):
            return None
        sorts = [found.kwargs[each] for each in ("kind", "medium") if each in found.kwargs]
        sorts += [role] * (found.url_name == "inbox") + ["form"] * ("new/?workflow" in address)
        return "-".join([found.url_name, *sorts])


def _strict_sign_in(site, stranger, answers):
    """On a second web process, which requires two-step sign-in and takes few requests."""
    port, credentials = free_port(), {"username": "sample-operator", "password": PASSWORD}
    site.launch_other("web", "--port", str(port), AGENTFLOW_REQUIRE_TWO_STEP="1", AGENTFLOW_REQUESTS_PER_MINUTE="200")
    until(lambda: ports.is_listening(port), "a second web process")
    stranger.base_url = f"http://127.0.0.1:{port}"
    answers["sign-in-set-up"] = shown = stranger.submit("/sign-in/", **credentials)
    key = base64.b32decode(re.search(r'id="key">(.*?)<', shown.text)[1].replace(" ", ""))
    code = TOTP(key, 6, SHA1(), 30).generate(time.time()).decode()
    answers["recovery-codes"] = stranger.submit("/sign-in/set-up/", "recovery-codes", code=code)
    stranger.submit("/sign-out/")
    answers["sign-in-code"] = stranger.submit("/sign-in/", **credentials)
    answers["429"] = until(lambda: (answer := stranger.get("/nothing/")).status_code == 429 and answer, "the limit")


def _mishaps(site, admin):
    """The error pages, each by its real cause. It leaves the installation broken."""
    answers, stranger = admin.answers, Person(site)
    answers["400"] = admin.get("/", headers={"Host": "sample.invalid"})
    answers["403"] = admin.get("/dashboard/")
    answers["404"] = admin.get("/nothing/")
    answers["stale-form"] = admin.post("/groups/")
    answers["413"] = stranger.post("/sign-in/", content=b"x" * (2**20 + 1))
    answers["link-closed"] = stranger.submit("/answer/", "link-closed", link="none")
    answers["welcome-closed"] = stranger.submit("/welcome/", "welcome-closed", link="none")
    _strict_sign_in(site, stranger, answers)
    url = site.home.running()["DATABASE_URL"]
    with (
        psycopg.connect(url, autocommit=True) as own,
        psycopg.connect(url, dbname="postgres", autocommit=True) as other,
    ):
        own.execute("ALTER TABLE auth_group RENAME TO gone")
        answers["500"], database = admin.get("/groups/"), own.info.dbname
        other.execute(f'ALTER DATABASE "{database}" ALLOW_CONNECTIONS false')
        own.close()
        other.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [database])
        answers["database-down"] = admin.get("/groups/")


def _photograph_installation(gallery, installation, site):
    """Gives the routes that answer GET."""
    _, name = stretch(installation == "long")
    site.launch(*{"empty": ["up"], "usual": ["demo", *POSING], "long": ["up", *POSING]}[installation])
    with mock.patch.dict(os.environ, site.home.running(), AGENTFLOW_HOME=str(site.home.path)):
        bootstrap.configure()
        resolve("/")
    people = {}
    for role in ROLES:
        username = name(f"sample-{role}")
        if installation != "usual":
            groups = ["--group", name("finance")] if role == "reviewer" else []
            site.run("user", "add", username, "--role", role, *groups, "--password-stdin", stdin=PASSWORD)
        people[role] = Person(site, username, site.password_of(username) if installation == "usual" else PASSWORD)
        if installation == "empty":
            gallery.tour(installation, site, role, people[role], {})
    people["stranger"], routes = Person(site), set(_page_routes(people["admin"]))
    if installation == "empty":
        gallery.tour(installation, site, "stranger", people["stranger"], {})
        _mishaps(site, people["admin"])
        people["stranger"].answers = people["admin"].answers
        gallery.tour(installation, site, "nobody", people["stranger"], {})
    else:
        addresses = furnish(site, people, installation == "long")
        for role in ("reviewer", "operator", "admin", "stranger"):
            gallery.tour(installation, site, role, people[role], addresses[role])
    return routes


def _page_routes(admin):
    from tests.pages.walking import routes

    for route, name in routes():
        address = re.sub(r"<.*?>", "1", re.sub(r"<uuid:.*?>", "00000000-0000-0000-0000-000000000000", route))
        if not any(map(NOT_PAGES.fullmatch, (route, name or ""))) and admin.get(f"/{address}").status_code != 405:
            yield name


def _write_index(folder):
    parts = ["<!doctype html><meta charset='utf-8'><title>Every page</title>"]
    parts.append(
        "<style>div { display: flex; align-items: start; gap: 8px } img { zoom: 0.3; border: 3px solid gray }</style>"
    )
    for name in sorted({each.name.rsplit(".", 2)[0] for each in folder.glob("*/*.png")}):
        pictures = [f"{each}/{name}.{w}-{scheme}.png" for each in INSTALLATIONS for w, scheme in reversed(LOOKS)]
        shown = (
            f"<a href='{each}'><img src='{each}' title='{each}'></a>" for each in pictures if (folder / each).exists()
        )
        parts.append(f"<h2>{name}</h2><div>{''.join(shown)}</div>")
    (folder / "index.html").write_text("\n".join(parts))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--in", nargs="+", choices=INSTALLATIONS, default=INSTALLATIONS, dest="installations")
    parser.add_argument("--only", default="", metavar="REGEX", help="of names such as long/dashboard")
    options, routes = parser.parse_args(), set()
    with sync_playwright() as playwright, launch(playwright) as browser:
        gallery = Gallery(options.folder, browser, options.only)
        for installation in options.installations:
            variables = {"SAMPLE_LONG": "1"} if installation == "long" else {}
            with (
                tempfile.TemporaryDirectory() as folder,
                contextlib.redirect_stdout(io.StringIO()),
                Installation(folder, **variables) as site,
            ):
                routes = _photograph_installation(gallery, installation, site)
    _write_index(options.folder)
    if not options.only:
        print("Not reached:", ", ".join(sorted(routes - gallery.reached)) or "none")
    print("Wider than the window:", ", ".join(gallery.too_wide) or "none")
    return bool(gallery.too_wide)


if __name__ == "__main__":
    sys.exit(main())
