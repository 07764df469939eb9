import pytest

from tests.interfaces.conftest import api
from tests.pages.conftest import visitor

__all__ = ["api", "visitor"]


@pytest.fixture
def agentflow(database, capsys):
    """Runs a command in this process. Gives its exit status, or the sentence with which it gave up, and its output."""
    from agentflow.cli.main import main

    def run(*words):
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        return ended.value.code or 0, capsys.readouterr().out

    return run
