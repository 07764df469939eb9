"""Under a path prefix, no address that the site gives lacks it. New routes are covered by their rule of access."""

import asyncio
import importlib
import re
from pathlib import Path
from urllib.parse import parse_qs, urljoin, urlsplit

import httpx
import pytest
from django.test import Client
from django.urls import Resolver404, clear_url_caches, resolve, reverse

from agentflow.accounts import people, tokens
from agentflow.site import urls
from approvals.notifications import wording
from tests.hosting.addresses import addresses_in, astray, links_in
from tests.pages.test_access import RULES
from tests.pages.walking import Things
from tests.support.cast import PASSWORD
from tests.support.refunds import define_refund
from tests.support.waiting import in_background
from tests.webhooks.sending import SECRET

PREFIX = "/tools/flow"
ROOT = Path(__file__).parents[2]


@pytest.fixture
def prefixed(database, settings):
    def move_to(prefix):
        settings.AGENTFLOW_PREFIX, settings.STATIC_URL = prefix, f"{prefix}/static/"
        importlib.reload(urls)
        clear_url_caches()

    # Beforehand, or the process's one application would keep looking for static files under the prefix.
    importlib.import_module("agentflow.site.asgi")
    move_to(PREFIX)
    yield
    move_to("")


def browser(account=None):
    client = Client(headers={"host": "localhost"})
    if account:
        client.force_login(account)
    return client


def kind_of(address):
    parts = urlsplit(address)
    try:
        return resolve(parts.path).route, frozenset(parse_qs(parts.query))
    except Resolver404:
        return parts.path


@pytest.mark.thorough
def test_no_answer_of_any_route_gives_an_address_without_the_prefix(engine, cast, prefixed, settings, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", SECRET)
    things = Things(engine, cast)
    everyone = browser(people.add("sample-everything", ["admin", "operator", "reviewer"], ["finance"]))
    requests = [rule[0].format_map(things).split() for rule in RULES.values()]
    faults, seen, followed = {}, set(), set()

    def ask(client, method, address):
        answer = client.generic(method, address)
        is_text = not answer.streaming and re.search("html|json|text", answer.get("Content-Type", ""))
        page = answer.content.decode(errors="replace") if is_text else ""
        given = addresses_in(page, settings.AGENTFLOW_URL, answer.items())
        given |= {cookie["path"] for cookie in answer.cookies.values()}
        seen.update(given)
        for each in astray(given, PREFIX):
            faults.setdefault(each, f"{method} {address}")
        for link in (urljoin(address, each) for each in links_in(page)):
            if link.startswith(f"{PREFIX}/") and kind_of(link) not in followed:
                followed.add(kind_of(link))
                ask(client, "GET", link)

    followed.update(kind_of(PREFIX + address) for _, address in requests)
    for client in (browser(), everyone, browser(cast.reviewer)):
        for _, address in requests:
            ask(client, "GET", PREFIX + address)
    # Last, since these change things. A form that is sent empty is shown again, or redirects.
    for _, address in sorted(requests, key=lambda request: "sign-out" in request[1]):
        ask(everyone, "POST", PREFIX + address)

    assert faults == {}
    assert {f"{PREFIX}/{each}" for each in ("static/agentflow/site.js", "api/v1/openapi.json", "sign-in/")} <= seen
    assert any(each.startswith(f"{PREFIX}/live/") for each in seen)


def test_no_source_spells_out_an_address_from_the_root():
    """For the states of a page that the crawl does not meet."""
    spelt_out = {
        ".html": r"""\b(href|src|action|formaction|hx-[a-z]+|data-(?!key)[a-z-]+)=["']/(?!/)""",
        ".css": r"""url\(["']?/""",
        ".js": r"""(fetch|EventSource|assign|replace)\(["'`]/|location(\.href)? = ["'`]/|path=/""",
        ".py": r"""([rR]edirect\(|href=\\?["']?|AGENTFLOW_URL\}|AGENTFLOW_URL \+ |link_to\()f?["']?/[a-z]""",
    }
    files = [each for part in ("agentflow", "approvals", "audit", "templates") for each in (ROOT / part).rglob("*")]
    assert [
        f"{file.relative_to(ROOT)}: {found[0]}"
        for file in files
        if file.suffix in spelt_out and "sandbox" not in file.parts
        for found in re.finditer(spelt_out[file.suffix], file.read_text())
    ] == []


def test_a_message_that_is_worded_on_another_thread_links_under_the_prefix(engine, prefixed, settings):
    [obligation] = engine.pending(engine.start(define_refund().workflow))
    link = in_background(lambda: wording.link_to(obligation.get_absolute_url())).result()
    assert link == f"{settings.AGENTFLOW_URL}{PREFIX}/inbox/{obligation.id}/"


@pytest.mark.parametrize("beside", ["/inbox/", f"{PREFIX}-other/", f"{PREFIX}/../other/", "http://localhost/other/"])
def test_signing_in_leads_to_nothing_beside_the_prefix(cast, prefixed, beside):
    def leads_to(page):
        form = {"username": cast.reviewer.username, "password": PASSWORD, "next": page}
        return browser().post(reverse("sign-in"), form).url

    assert (leads_to(beside), leads_to(f"{PREFIX}/tokens/")) == (f"{PREFIX}/", f"{PREFIX}/tokens/")


@pytest.mark.parametrize("passed_on", [PREFIX, ""], ids=["kept", "stripped"])
def test_the_gate_knows_each_part_whether_or_not_the_proxy_strips_the_prefix(cast, prefixed, settings, passed_on):
    from agentflow.site import asgi
    from agentflow.site.web import gate

    settings.AGENTFLOW_REQUESTS_PER_MINUTE = 30
    bearer = {"Authorization": f"Bearer {tokens.issue(cast.agent)}"}
    define_refund()

    async def visit():
        transport = httpx.ASGITransport(gate.Gate(asgi.Handler()))
        async with httpx.AsyncClient(transport=transport, base_url=f"http://localhost{passed_on}") as client:
            too_much = await client.post("/webhooks/shop", content=bytes(2**20 + 1))
            assert (too_much.status_code, too_much.json()["detail"]) == (413, "A webhook's body can have 1 MB.")
            assert (await client.get("/inbox")).headers["location"] == f"{PREFIX}/inbox/"

            start = {"workflow": "refund", "input": {"comment": "x" * 2**20}}
            run = (await client.post("/api/v1/runs", json=start, headers=bearer)).json()
            assert run["url"] == f"{settings.AGENTFLOW_URL}{PREFIX}/runs/{run['id']}/"
            described = (await client.get("/api/v1/openapi.json", headers=bearer)).json()
            assert astray(described["paths"], PREFIX) == set()

            for path in ["/healthz", "/static/agentflow/site.css"] * 4:
                assert (await client.get(path)).status_code == 200

    asyncio.run(visit())
