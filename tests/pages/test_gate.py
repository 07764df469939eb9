"""Headers, proxies and the limits on rate and size, through the whole ASGI application."""

import asyncio
import os
import re
import subprocess
import sys
from unittest import mock

import httpx
import pytest
from django.contrib.auth.hashers import make_password
from django.db import OperationalError
from django.db.backends.utils import CursorWrapper
from django.test import RequestFactory

from agentflow import Webhook
from agentflow.accounts import people, tokens
from agentflow.accounts.addresses import client_address, network_of
from agentflow.cli.supervising import ports
from agentflow.site.configuration import environment
from agentflow.site.database.base import DatabaseWrapper
from agentflow.site.errors import SetupError
from agentflow.site.web.rates import Allowance
from approvals import links
from tests.support.cast import PASSWORD
from tests.support.installation import Installation
from tests.support.requests import open_one
from tests.support.waiting import until
from tests.webhooks.sending import SECRET, define_order, event, signed

MB = 2**20
HOME, AWAY, PROXY = "192.0.2.1", "192.0.2.2", "10.1.2.3"


@pytest.fixture
def gate(database, settings):
    """`gate(SETTING=…)` gives a function that asks a new web process, in which no time passes."""
    from agentflow.site import asgi
    from agentflow.site.web import gate, rates

    def start(**changes):
        for name, value in changes.items():
            setattr(settings, name, value)
        application = gate.Gate(asgi.Handler())
        application._rates = rates.Rates(settings.AGENTFLOW_REQUESTS_PER_MINUTE, clock=lambda: 1000.0)

        async def ask(method, path, source, options):
            transport = httpx.ASGITransport(application, client=(source, 1))
            async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
                return await client.request(method, path, **options)

        return lambda path, method="GET", source=HOME, **options: asyncio.run(ask(method, path, source, options))

    return start


def bearer(account):
    return {"Authorization": f"Bearer {tokens.issue(account)}"}


def test_every_kind_of_answer_forbids_framing_and_foreign_or_inline_code(gate):
    ask = gate(AGENTFLOW_REQUESTS_PER_MINUTE=40)
    paths = ["/sign-in/", "/inbox/", "/nothing", "/api/v1/runs", "/static/agentflow/icon.svg", "/sign-in/"]
    answers = [ask(path) for path in paths]
    assert [each.status_code for each in answers] == [200, 302, 404, 401, 200, 429]
    for answer in answers:
        policy = dict(each.split(" ", 1) for each in answer.headers["Content-Security-Policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
        assert policy["script-src"] == policy["style-src"] == policy["form-action"] == "'self'"
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert {each.headers["X-Frame-Options"] for each in answers[:-1]} == {"DENY"}


def test_an_account_over_its_limit_is_refused_without_a_query_and_nobody_else_is(gate, cast, monkeypatch):
    ask, first, second = gate(AGENTFLOW_REQUESTS_PER_MINUTE=10), bearer(cast.agent), bearer(cast.agent)
    assert [ask("/api/v1/runs", headers=each).status_code for each in [first, second] * 6] == [200] * 10 + [429] * 2
    assert ask("/api/v1/runs", headers=bearer(cast.operator)).status_code == 200

    monkeypatch.setattr(CursorWrapper, "execute", lambda *_: pytest.fail("It asked the database."))
    refused = ask("/api/v1/runs", headers=first)
    assert (refused.json()["status"], refused.headers["Retry-After"]) == (429, "6")


def test_new_tokens_do_not_get_an_account_round_its_limit(gate, cast):
    ask = gate(AGENTFLOW_REQUESTS_PER_MINUTE=10)
    assert [ask("/api/v1/runs", headers=bearer(cast.agent)).status_code for _ in range(13)] == [200] * 11 + [429] * 2


def test_strangers_use_up_only_their_own_address_and_not_for_those_signed_in(gate, cast, visitor, settings):
    ask, name = gate(AGENTFLOW_REQUESTS_PER_MINUTE=30), settings.SESSION_COOKIE_NAME
    session = {"Cookie": f"{name}={visitor(cast.reviewer).cookies[name].value}"}
    assert ask("/inbox/", headers=session).status_code == 200

    guesses = [ask("/api/v1/runs", headers={"Authorization": f"Bearer {n}"}).status_code for n in range(4)]

    assert guesses == [401, 401, 401, 429] and "too many requests" in ask("/sign-in/").text
    others = [ask("/inbox/", headers=session), ask("/sign-in/", source=AWAY), ask("/healthz")]
    assert [each.status_code for each in others] == [200, 200, 200]


def test_a_request_that_no_view_takes_is_its_accounts_all_the_same(gate, cast, credentials):
    ask = gate(AGENTFLOW_REQUESTS_PER_MINUTE=10)
    narrow = {"Authorization": f"Bearer {tokens.issue(cast.reviewer, scopes=['obligations:read'])}"}
    asked = [("/api/v1/runs", narrow), ("/api/v1/nothing", credentials), ("/favicon.ico", credentials)]
    assert [ask(path, headers=headers).status_code for path, headers in asked] == [403, 404, 404]
    assert [ask("/sign-in/").status_code for _ in range(2)] == [200, 429]
    assert ask("/inbox/", headers=credentials).status_code == 200


def test_a_revoked_token_counts_as_a_strangers(gate, cast):
    ask, token = gate(AGENTFLOW_REQUESTS_PER_MINUTE=20), bearer(cast.agent)
    ask("/api/v1/runs", headers=token)
    tokens.revoke_all(cast.agent)
    assert [ask("/api/v1/runs", headers=token).status_code for _ in range(3)] == [401, 401, 429]


def test_only_the_refused_deliveries_of_a_webhook_count(gate, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", SECRET)
    Webhook("shop", define_order(), secret_env="SHOP_SECRET", key="order", starts="placed")
    ask, body = gate(AGENTFLOW_REQUESTS_PER_MINUTE=10), event("placed")
    assert all(ask("/webhooks/shop", "POST", content=body, headers=signed(body)).is_success for _ in range(3))
    assert [ask("/webhooks/shop", "POST", content=body).status_code for _ in range(2)] == [401, 429]


def test_an_allowance_is_earned_back_evenly_and_never_beyond_a_minutes_worth():
    now = 0.0
    allowance = Allowance(6, lambda: now)

    def taken():
        return sum(not allowance.wait("a") and not allowance.spend("a") for _ in range(20))

    assert taken() == 6
    now = 25.0
    assert (taken(), round(allowance.wait("a"))) == (2, 5)
    now = 10_000.0
    assert taken() == 6


@pytest.fixture
def credentials(cast, visitor, settings):
    name, asked = settings.SESSION_COOKIE_NAME, open_one(kind="question", outsiders=True, schema={})
    session, link = visitor(cast.reviewer).cookies[name].value, links.issue(asked.id, cast.reviewer)[0]
    return bearer(cast.reviewer) | {"Cookie": f"{name}={session}; agentflow_link={link.token}"}


def claiming(ask, path, size, headers):
    """The status of a POST that states this size, and whether any of its body was read."""
    read = []

    async def body():
        read.append(1)
        yield b"x"

    return ask(path, "POST", content=body(), headers=headers | {"Content-Length": str(size)}).status_code, bool(read)


@pytest.mark.parametrize(
    ("path", "has_credentials", "most"),
    [
        ("/sign-in/", False, 1),
        ("/api/v1/runs", False, 1),
        ("/answer/", False, 1),
        ("/healthz", True, 1),
        ("/webhooks/shop", True, 1),
        ("/api/v1/runs", True, 30),
        ("/answer/", True, 51),
        ("/inbox/bulk/", True, 51),
        ("/runs/new/refund/", True, 200),
    ],
)
def test_too_large_a_body_is_refused_unread(gate, credentials, path, has_credentials, most):
    ask, headers = gate(), credentials if has_credentials else {}
    assert claiming(ask, path, most * MB + 1, headers) == (413, False)
    assert claiming(ask, path, most * MB, headers)[1]


@pytest.mark.parametrize("made_up", ["a" * 32, '"\\000abcdefgh"'])
def test_a_made_up_credential_opens_the_way_to_no_larger_body(gate, settings, made_up):
    cookies = f"{settings.SESSION_COOKIE_NAME}={made_up}; agentflow_link={made_up}"
    ask, headers = gate(), {"Authorization": f"Bearer {made_up}", "Cookie": cookies}
    answers = [claiming(ask, path, MB + 1, headers) for path in ("/api/v1/runs", "/runs/new/refund/", "/answer/")]
    assert answers == [(401, False), (413, False), (413, False)]


def test_nor_does_a_session_that_has_been_ended(gate, cast, credentials):
    ask = gate()
    assert ask("/inbox/", headers=credentials).status_code == 200
    people.end_sessions(cast.reviewer)
    assert claiming(ask, "/inbox/bulk/", MB + 1, credentials) == (413, False)


def test_a_large_body_is_told_when_nobody_can_be_looked_up(gate, credentials, monkeypatch):
    ask = gate()
    monkeypatch.setattr(DatabaseWrapper, "fetch_prepared", mock.Mock(side_effect=OperationalError))
    assert [claiming(ask, path, MB + 1, credentials) for path in ("/api/v1/runs", "/inbox/")] == [(503, False)] * 2


@pytest.mark.parametrize("cookie", ["", "a" * 32])
def test_a_body_without_a_length_is_cut_off_at_the_limit(gate, settings, cookie):
    read, headers = [], {"Cookie": f"{settings.SESSION_COOKIE_NAME}={cookie}"}

    async def endless():
        while True:
            read.append(1)
            yield bytes(MB // 4)

    assert (gate()("/sign-in/", "POST", content=endless(), headers=headers).status_code, len(read)) == (413, 5)


@pytest.mark.parametrize(("trusted", "statuses"), [([], [200, 429, 429]), (["10.0.0.0/8"], [200, 200, 429])])
def test_a_forwarded_address_is_believed_only_from_a_trusted_proxy(gate, trusted, statuses):
    ask = gate(AGENTFLOW_REQUESTS_PER_MINUTE=10, AGENTFLOW_TRUSTED_PROXIES=trusted)
    # The last is from the same client as the second, who has put an address of their own choosing in front.
    forwarded = [HOME, AWAY, f"192.0.2.9, {AWAY}"]
    assert [ask("/sign-in/", source=PROXY, headers={"X-Forwarded-For": x}).status_code for x in forwarded] == statuses


@pytest.mark.parametrize(
    ("given", "address", "network"),
    [
        ("::ffff:192.0.2.1", HOME, HOME),
        ("2001:db8::5%eth0", "2001:db8::5", "2001:db8::/64"),
        ("<script>", "0.0.0.0", "0.0.0.0"),
    ],
)
def test_a_clients_address_is_always_an_address(given, address, network):
    assert (client_address(RequestFactory().get("/", REMOTE_ADDR=given)), network_of(given)) == (address, network)


@pytest.mark.thorough
def test_behind_a_tls_proxy_cookies_are_secure_and_plain_http_is_sent_on(variables, cast, tmp_path):
    public = {"AGENTFLOW_URL": "https://flows.example.com", "AGENTFLOW_TRUSTED_PROXIES": "localhost"}
    passed_on = {"Host": "flows.example.com", "Origin": public["AGENTFLOW_URL"], "X-Forwarded-Proto": "https"}
    with (
        Installation(tmp_path, **variables, **public) as site,
        httpx.Client(base_url=site.url, headers=passed_on, trust_env=False) as proxy,
    ):
        site.launch_other("web", "--port", str(site.port))
        until(lambda: ports.is_listening(site.port), "the web process")
        page = proxy.get("/sign-in/")
        token = re.search('name="csrfmiddlewaretoken" value="(.*?)"', page.text)[1]
        # Hashed as the web process does, not as the suite does.
        cast.reviewer.password = make_password(PASSWORD, hasher="pbkdf2_sha256")
        cast.reviewer.save()
        form = {"username": cast.reviewer.username, "password": PASSWORD, "csrfmiddlewaretoken": token}
        entered = proxy.post("/sign-in/", data=form, headers={"Cookie": f"csrftoken={page.cookies['csrftoken']}"})
        plain = [proxy.get(path, headers={"X-Forwarded-Proto": "http"}) for path in ("/inbox/?a=1", "/healthz")]

    cookies = [each for each in entered.headers.get_list("Set-Cookie") if "Max-Age=0" not in each]
    assert entered.status_code == 302 and len(cookies) >= 2
    assert all(
        "; Secure" in each and "HttpOnly" in each and re.search("SameSite=(Lax|Strict)", each) for each in cookies
    )
    assert page.headers["Strict-Transport-Security"] == "max-age=31536000; includeSubDomains"
    assert (plain[0].headers["Location"], plain[1].status_code) == ("https://flows.example.com/inbox/?a=1", 200)


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"AGENTFLOW_URL": "https://flows.example.com", "AGENTFLOW_TRUSTED_PROXIES": "localhost"}, "no issues"),
        pytest.param({"AGENTFLOW_URL": "https://flows.example.com"}, "(agentflow.W003)", marks=pytest.mark.thorough),
        pytest.param({}, "(agentflow.W001) AGENTFLOW_URL is http://127.0.0.1:8000", marks=pytest.mark.thorough),
    ],
)
def test_the_deployment_check_is_clean_with_https_and_a_proxy_and_otherwise_asks_for_them(tmp_path, given, says):
    command = [sys.executable, "-m", "agentflow", "check", "--deploy", "--fail-level", "WARNING"]
    variables = os.environ | given | {"AGENTFLOW_HOME": str(tmp_path)}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    output = result.stdout + result.stderr
    assert (says in output, "security.W" in output, result.returncode) == (True, False, says != "no issues"), output
    assert not list(tmp_path.iterdir())


def test_a_proxy_that_is_no_address_is_refused(monkeypatch):
    monkeypatch.setenv("AGENTFLOW_TRUSTED_PROXIES", "10.0.0.1/8, *")
    with pytest.raises(SetupError, match="must list addresses or networks"):
        environment.trusted_proxies()


def test_behind_a_proxy_guesses_at_a_password_count_against_the_address_that_it_saw(gate, cast):
    ask, token, name = gate(AGENTFLOW_TRUSTED_PROXIES=[PROXY]), "a" * 32, cast.reviewer.username

    def send(password, forwarded):
        typed = {"username": name, "password": password, "csrfmiddlewaretoken": token}
        headers = {"X-Forwarded-For": forwarded, "Cookie": f"csrftoken={token}"}
        return ask("/sign-in/", "POST", PROXY, data=typed, headers=headers).status_code

    assert [send("wrong", f"198.51.100.{made_up}, {HOME}") for made_up in range(6)] == [200] * 5 + [429]
    assert send(PASSWORD, AWAY) == 302
