import pytest

from tests.cli.backups.places import empty_database


@pytest.fixture
def elsewhere(variables):
    """The address of an empty database on the suite's server, whose owner is no superuser."""
    with empty_database(variables["DATABASE_URL"]) as url:
        yield url
