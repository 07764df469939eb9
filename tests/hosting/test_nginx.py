"""The demo behind a real nginx, over TLS: at the root, and under a prefix that the proxy keeps or strips."""

import base64
import os
import re
import threading
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from agentflow.cli.supervising import ports
from tests.browser.chromium import NoBrowser, find_chromium
from tests.browser.moving import follow
from tests.hosting.addresses import addresses_in, astray
from tests.hosting.proxy import Proxy
from tests.hosting.working import add_everyone, sign_in
from tests.support.identity import identity_provider
from tests.support.installation import Installation, approve, free_port, pending, sample_invoice
from tests.support.waiting import in_background, until

pytestmark = pytest.mark.thorough
MB = 2**20


@pytest.fixture(
    scope="module",
    params=[("", False), ("/tools/flow", False), ("/tools/flow", True)],
    ids=["root", "kept", "stripped"],
)
def site(request, tmp_path_factory):
    proxy = Proxy(tmp_path_factory.mktemp("nginx"), *request.param)
    with identity_provider() as provider:
        signing_on = provider.variables(proxy.url) | {"AGENTFLOW_OIDC_ROLES": "reviewer=finance"}
        with (
            Installation(tmp_path_factory.mktemp("demo"), **proxy.variables, **signing_on) as site,
            proxy.before(site.port),
        ):
            site.launch("demo")
            site.proxy, site.provider, site.token = proxy, provider, add_everyone(site)
            yield site


@pytest.fixture
def api(site):
    with site.proxy.client("/api/v1", site.token) as client:
        yield client


@pytest.fixture
def web(site):
    with site.proxy.client() as client:
        yield client


def test_health_is_told_through_the_proxy_and_past_it(site, web):
    with httpx.Client(base_url=site.url, headers={"X-Forwarded-Proto": "http"}, trust_env=False) as probe:
        assert {client.get(path).status_code for client in (web, probe) for path in ("/healthz", "/readyz")} == {200}
        assert probe.get(f"{site.proxy.prefix}/readyz").status_code == 200
        assert probe.get("/inbox/").headers["location"] == f"{site.proxy.url}/inbox/"
    bare = web.get(site.proxy.url, follow_redirects=True)
    assert (bare.status_code, bare.url.path) == (200, f"{site.proxy.prefix}/sign-in/")


def test_cookies_are_secure_and_stay_under_the_prefix(site, web):
    assert "max-age" in sign_in(web).headers["strict-transport-security"]
    assert {(each.path, each.secure) for each in web.cookies.jar} == {(f"{site.proxy.prefix}/", True)}


def test_links_from_commands_and_from_the_schedulers_mail_lead_to_their_pages(site, web, api):
    [run] = site.start_runs("pay-invoice", site.write_invoice("LINK-1"))
    [obligation] = pending(api, run)
    invited = site.run("user", "add", "sample-new", "--role", "reviewer", "--link").stdout
    links = [run["url"], obligation["url"], *re.findall(r"https://\S+", invited)]
    assert web.get(re.search(r"https://\S+/demo/enter/\S+", site.output)[0], follow_redirects=True).is_success

    mail = until(lambda: obligation["url"] in (page := web.get("/demo/mail").text) and page, "the mail")
    assert astray(addresses_in(mail, site.proxy.origin), site.proxy.prefix) == set()
    sign_in(web)
    assert [(link.startswith(f"{site.proxy.url}/"), web.get(link).status_code) for link in links] == [(True, 200)] * 3


def test_a_stream_and_a_held_request_are_told_of_a_decision(site, web, api):
    [run] = site.start_runs("pay-invoice", site.write_invoice("LIVE-1"))
    [obligation] = pending(api, run)
    sign_in(web)
    address = re.search('data-stream="(.*?)"', web.get(obligation["url"]).text)[1]
    held = in_background(lambda: api.get(f"/obligations/{obligation['id']}", params={"wait": 300}))
    with web.stream("GET", site.proxy.origin + address) as stream:
        hints = (line for line in stream.iter_lines() if line.startswith("data:"))
        assert (next(hints), held.done()) == ("data: changed", False)
        approve(api, obligation).raise_for_status()
        assert (next(hints), held.result(60).json()["status"]) == ("data: changed", "approved")


def test_a_request_is_held_for_longer_than_nginx_would_by_default(site, api):
    if site.proxy.prefix:
        pytest.skip("Once is enough for a minute's wait.")
    [obligation, *_] = pending(api)
    assert api.get(f"/obligations/{obligation['id']}", params={"wait": 63}).json()["status"] == "pending"


def test_a_large_file_goes_through_and_a_strangers_is_refused_by_agentflow(site, api, web):
    file = {"name": "large.pdf", "base64": base64.b64encode(os.urandom(19 * MB)).decode()}
    started = api.post("/runs", json={"workflow": "pay-invoice", "input": {"file": file}})
    assert (started.status_code, started.json()["state"]["file"]["size"]) == (201, 19 * MB)
    for _ in range(10):
        # nginx drops a connection whose body it has not read to the end, so the next try must not count on it.
        refused = web.post("/sign-in/", content=bytes(2 * MB), headers={"Connection": "close"})
        assert (refused.status_code, "can have 1 MB" in refused.text) == (413, True)


def test_in_a_browser_from_single_sign_on_to_a_payment(site):
    try:
        chromium = find_chromium()
    except NoBrowser as reason:
        pytest.skip(str(reason))
    proxy, asked, faults = site.proxy, [], []
    site.provider.enrol("sso-1", preferred_username="sample-sso-ada", groups=["finance"])
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):

        def open_page(path):
            page = browser.new_context(ignore_https_errors=True).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("response", lambda answer: asked.append((answer.url, answer.status)))
            page.goto(proxy.url + path)
            return page

        reviewer = open_page("/inbox/?q=BROWSER-1")
        reviewer.get_by_role("button", name="Continue with single sign-on").click()
        reviewer.get_by_placeholder("sub").fill("sso-1")
        follow(reviewer.get_by_role("button", name="Authorize", exact=True))
        expect(reviewer).to_have_url(f"{proxy.url}/inbox/?q=BROWSER-1")

        operator = open_page("/runs/new/pay-invoice/")
        operator.get_by_label("Username").fill("sample-operator")
        operator.get_by_label("Password").fill(site.password_of("sample-operator"))
        follow(operator.get_by_role("button", name="Sign in"))
        upload = {"name": "a.xml", "mimeType": "text/xml", "buffer": sample_invoice("BROWSER-1")}
        operator.get_by_label("Invoice").set_input_files(upload)
        follow(operator.get_by_role("button", name="Start"))

        # Neither page is loaded again: each hears through its stream.
        follow(reviewer.get_by_role("link", name="Pay EUR 119.00"))
        follow(reviewer.get_by_role("button", name="Approve and pay"))
        expect(reviewer.get_by_role("status").filter(has_text="You approved")).to_contain_text("Done")
        expect(operator.locator(".node.current")).to_have_text("paid")
        assert reviewer.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol") == "h2"
        if folder := os.environ.get("AGENTFLOW_TEST_SCREENSHOTS"):
            reviewer.screenshot(path=f"{folder}/behind-nginx.png")

        operator.goto(f"{proxy.url}/api/v1/docs")
        expect(operator.get_by_text(f"{proxy.prefix}/api/v1/workflows")).to_be_visible()
        cookies = {each["name"]: each["path"] for each in operator.context.cookies()}
        for page in (reviewer, operator):
            page.goto("about:blank")

    ours = [(url, status) for url, status in asked if url.startswith(proxy.origin)]
    assert (
        [(url, status) for url, status in ours if status >= 400 or not url.startswith(f"{proxy.url}/")] == faults == []
    )
    assert ("zone" in cookies, set(cookies.values())) == (True, {f"{proxy.prefix}/"})


def test_two_web_processes_restart_in_turn_under_load_and_no_request_fails(tmp_path, own_servers):
    proxy, stop, answers = Proxy(tmp_path, "/flow"), threading.Event(), []
    with Installation(tmp_path, **own_servers, **proxy.variables) as site, ExitStack() as stack:

        def start(port):
            process = site.launch_other("web", "--port", str(port))
            until(lambda: ports.is_listening(port), "a web process")
            return process

        def start_runs():
            with proxy.client("/api/v1", token) as api:
                while not stop.is_set():
                    answers.append(api.post("/runs", json={"workflow": "refund", "input": {"amount": 1}}).status_code)

        site.run("migrate")
        token, webs = add_everyone(site), {port: start(port) for port in (site.port, free_port())}
        stack.enter_context(proxy.before(*webs))
        clients = [in_background(start_runs) for _ in range(4)]
        stack.callback(stop.set)
        for port in [*webs] * 2:
            until(lambda so_far=len(answers): len(answers) > so_far + 20, "more answers")  # noqa: B008
            webs[port].terminate()
            assert webs[port].wait(60) == 0
            webs[port] = start(port)
        stop.set()
        assert ([each.result(60) for each in clients], set(answers)) == ([None] * 4, {201})
