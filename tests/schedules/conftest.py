import pytest

from tests.cli.terminal.conftest import agentflow
from tests.pages.conftest import visitor

__all__ = ["agentflow", "visitor"]


@pytest.fixture
def calendar(engine):
    from tests.schedules.calendar import Calendar

    return Calendar()
