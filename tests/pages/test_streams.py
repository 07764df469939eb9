"""When a page's stream tells it to read again."""

import asyncio
import time

import pytest

from agentflow.live import holding
from agentflow.site.web.handling import Handler
from audit.pages.streaming import Download


def hints_for(monkeypatch, *, streams, heard_for, hinted):
    """How many hints are sent at once to pages that were drawn two seconds ago."""
    said = []

    async def view(scope, receive, send):
        response = holding.stream("a-topic", int(time.time()) - 2)
        headers = [(name.encode(), value.encode()) for name, value in response.items()]
        await send({"type": "http.response.start", "status": 200, "headers": headers})

    async def send(message):
        said.append(message.get("body"))

    async def serve():
        layer, waiting = holding.Holding(view), asyncio.Queue()
        listener = layer.listener
        listener._hears, listener._subscribed_at = True, time.monotonic() - heard_for
        if hinted:
            listener._receive("message", b"a-topic")

        async def wait(*_):
            waiting.put_nowait(None)
            await asyncio.Event().wait()

        monkeypatch.setattr(listener, "wait", wait)
        tasks = [asyncio.create_task(layer({"method": "GET"}, asyncio.Queue().get, send)) for _ in range(streams)]
        for _ in tasks:
            await asyncio.wait_for(waiting.get(), 30)

    asyncio.run(serve())
    return said.count(b"data: changed\n\n")


@pytest.mark.parametrize(("heard_for", "hinted", "hints"), [(60, False, 0), (60, True, 1), (1, False, 1)])
def test_a_new_page_reads_again_only_if_it_may_have_missed_something(monkeypatch, heard_for, hinted, hints):
    assert hints_for(monkeypatch, streams=1, heard_for=heard_for, hinted=hinted) == hints


def test_a_crowd_on_one_topic_takes_turns(monkeypatch):
    assert 0 < hints_for(monkeypatch, streams=200, heard_for=60, hinted=True) < 50


def test_a_download_is_not_made_to_its_end_once_its_reader_has_left(monkeypatch):
    made = []

    def pieces():
        for number in range(50):
            made.append(number)
            yield bytes(200_000)

    async def serve():
        handler, incoming, ended = Handler(), asyncio.Queue(), asyncio.Event()
        monkeypatch.setattr(handler, "get_response", lambda request: Download(pieces(), "export.csv", "text/csv"))

        async def application(*arguments):
            await handler(*arguments)
            ended.set()

        async def send(message):
            incoming.put_nowait({"type": "http.disconnect"})

        await holding.Holding(application)({"type": "http", "method": "GET", "path": "/"}, incoming.get, send)
        await asyncio.wait_for(ended.wait(), 30)

    asyncio.run(serve())
    assert len(made) < 25
