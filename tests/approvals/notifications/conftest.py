"""Servers of each kind, set up as channels. Models cannot be imported yet when this file is."""

import pytest

from tests.pages.conftest import visitor
from tests.support.receiver import Receiver

__all__ = ["visitor"]


@pytest.fixture
def smtp(cast):
    from tests.support import telling

    with telling.MailServer() as server:
        server.channel = telling.set_up_mail(server.port)
        telling.give_addresses(cast.reviewer)
        yield server


@pytest.fixture
def chat(cast):
    from tests.support import slack

    with slack.Slack() as server:
        server.channel = slack.set_up(f"{server.url}/api")
        slack.link(cast.reviewer)
        yield server


@pytest.fixture
def hook(cast):
    from tests.support import telling

    # With nobody to decide, each request would be announced a second time, as undecidable.
    assert cast.reviewer
    with Receiver() as server:
        server.channel = telling.set_up_webhook(f"{server.url}/in?key=IN-THE-PATH")
        yield server
