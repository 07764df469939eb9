import pytest

from agentflow.cli.main import main
from tests.approvals.notifications.conftest import smtp
from tests.interfaces.conftest import web
from tests.pages.conftest import visitor

__all__ = ["smtp", "visitor", "web"]


@pytest.fixture
def command(database, capsys):
    """Gives what it printed, or its complaint."""

    def run(*words):
        with pytest.raises(SystemExit) as ending:
            main([str(word) for word in words])
        printed = capsys.readouterr()
        return ending.value.code if isinstance(ending.value.code, str) else printed.out or printed.err

    return run
