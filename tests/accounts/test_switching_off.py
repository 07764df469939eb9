"""Switching an account off ends everything that it holds, for good."""

import asyncio

import httpx
import pytest
from django.conf import settings
from django.db import transaction
from django.http import HttpResponse

from agentflow.accounts import changes, links, people, tokens
from agentflow.accounts.models import Account, Token
from agentflow.live import hints, holding
from tests.accounts.reading import bearer, sql
from tests.support.requests import open_one
from tests.support.waiting import in_background, until_blocked


def by_the_service(account, is_active):
    with changes.by("sample-admin", "in a test"):
        people.change(account, is_active=is_active)


def by_saving_a_stale_object(account, is_active):
    account.is_active = is_active
    account.save()


def by_sql(account, is_active):
    sql("UPDATE accounts_account SET is_active = %s WHERE id = %s", is_active, account.pk)


@pytest.mark.parametrize("switch", [by_the_service, by_saving_a_stale_object, by_sql])
def test_nothing_comes_back_when_it_is_switched_on_again(cast, visitor, switch):
    session, client = visitor(cast.reviewer), bearer(tokens.issue(cast.reviewer))
    secret = links.make(cast.reviewer, "owner").address.partition("#")[2]
    bystander = visitor(cast.auditor)

    switch(cast.reviewer, False)
    switch(cast.reviewer, True)

    assert session.get("/inbox/").url.startswith("/sign-in/")
    assert (client.get("/api/v1/obligations").status_code, links.find(secret)) == (401, None)
    assert visitor(Account.objects.get(pk=cast.reviewer.pk)).get("/inbox/").status_code == 200
    assert bystander.get("/inbox/").status_code == 200


def test_a_token_that_is_made_during_a_switching_off_does_not_outlive_it(cast):
    reviewer = cast.reviewer
    with transaction.atomic():
        by_sql(reviewer, False)
        making = in_background(lambda: tokens.issue(reviewer))
        until_blocked()
    assert "switched off" in str(making.exception(30))
    assert not Token.objects.exists()


def test_an_open_stream_and_a_held_request_end(web, cast, visitor):
    browser, asked = visitor(cast.auditor), open_one()
    address = browser.get("/history/").context["stream"]
    cookies = {settings.SESSION_COOKIE_NAME: browser.session.session_key}
    cookies[f"agentflow_session_{web.rpartition(':')[2]}"] = browser.session.session_key
    token = {"Authorization": f"Bearer {tokens.issue(cast.auditor)}"}

    with httpx.Client(base_url=web, cookies=cookies, trust_env=False, timeout=40) as client:
        held = in_background(lambda: client.get(f"/api/v1/obligations/{asked.id}?wait=200", headers=token))
        assert client.get(f"/api/v1/obligations/{asked.id}?wait=0.3", headers=token).status_code == 200
        with client.stream("GET", address) as stream:
            hinted = (line for line in stream.iter_lines() if line.startswith("data:"))
            assert next(hinted) and not held.done()

            by_the_service(cast.auditor, False)

            assert len([line for _, line in zip(range(4), hinted, strict=False)]) < 4
        assert held.result(40).status_code == 401


@pytest.mark.parametrize("is_hinted", [True, False])
def test_a_stream_is_checked_again_at_a_hint_and_without_one(monkeypatch, is_hinted):
    monkeypatch.setattr(holding, "_STREAM_TRUST_SECONDS", 1000 if is_hinted else 0)
    monkeypatch.setattr(holding, "_STREAM_PAUSE_SECONDS", 0)
    answers, sent = [holding.stream("a-topic"), holding.stream("a-topic"), HttpResponse()], []

    async def view(scope, receive, send):
        headers = [(name.encode(), value.encode()) for name, value in answers.pop(0).items()]
        await send({"type": "http.response.start", "status": 200, "headers": headers})

    async def send(message):
        sent.append(message)
        layer.listener._receive("message", (hints.ACCESS if is_hinted else "a-topic").encode())

    async def serve():
        layer.listener._task = asyncio.get_running_loop().create_future()
        await asyncio.wait_for(layer({"method": "GET"}, asyncio.Queue().get, send), 30)

    layer = holding.Holding(view)
    asyncio.run(serve())

    assert (answers, sent[-1].get("more_body")) == ([], None)
