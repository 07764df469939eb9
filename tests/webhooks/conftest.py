import pytest

from agentflow import Webhook
from tests.webhooks.sending import SECRET, define_order


@pytest.fixture
def declare(database, monkeypatch):
    """Declares a webhook whose secret is set."""
    monkeypatch.setenv("SHOP_SECRET", SECRET)

    def declare_webhook(name="shop", workflow=None, **options):
        types = {} if "mapping" in options else {"key": "order", "starts": "placed", "signals": ["paid", "noted"]}
        return Webhook(name, workflow or define_order(), secret_env="SHOP_SECRET", **types | options)

    return declare_webhook


@pytest.fixture
def shop(declare):
    return declare()
