import sys

import pytest

from agentflow.memory import embedding
from tests.pages.conftest import visitor  # noqa: F401


@pytest.fixture
def model(database):
    """The real one. Only a hub that cannot be reached is a reason to skip."""
    try:
        return embedding.loader.load()
    except embedding.Unavailable as reason:
        if "(LocalEntryNotFoundError)" in str(reason):
            pytest.skip(str(reason))
        raise


@pytest.fixture
def without_extra(monkeypatch):
    """A worker on which the extra is not installed. `monkeypatch.undo()` makes it one on which it is."""
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(embedding, "loader", embedding.Loader())
