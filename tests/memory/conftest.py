import sys

import pytest

from agentflow.memory import embedding
from tests.pages.conftest import visitor  # noqa: F401


@pytest.fixture
def model(database):
    """The real one. Where it cannot be had, the test fails with the reason."""
    return embedding.loader.load()


@pytest.fixture
def without_extra(monkeypatch):
    """A worker on which the extra is not installed. `monkeypatch.undo()` makes it one on which it is."""
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(embedding, "loader", embedding.Loader())
