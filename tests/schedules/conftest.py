import pytest

from tests.pages.conftest import visitor
from tests.terminal.conftest import agentflow

__all__ = ["agentflow", "visitor"]


@pytest.fixture
def calendar(engine):
    from tests.schedules.calendar import Calendar

    return Calendar()
