"""An agent with a token, a web server, and the people who decide."""

import pytest

from tests.interfaces.conftest import Caller
from tests.support.web import Web


@pytest.fixture
def api(cast):
    return lambda name: Caller(name and getattr(cast, name))


@pytest.fixture
def agent(api):
    return api("agent")


@pytest.fixture
def site(cast, settings, monkeypatch):
    """With the agent's token and the address in the environment."""
    from agentflow.accounts import tokens

    web = Web().start()
    web.token, settings.AGENTFLOW_URL = tokens.issue(cast.agent), web.url
    monkeypatch.setenv("AGENTFLOW_URL", web.url)
    monkeypatch.setenv("AGENTFLOW_TOKEN", web.token)
    yield web
    web.stop()


@pytest.fixture
def desk(cast):
    from tests.outside.desk import Desk

    return Desk(cast)
