"""One real PostgreSQL and one real Redis for the whole suite. Every commit is real, so each test starts by emptying."""

import gc
import os
from contextlib import ExitStack
from unittest import mock

import pytest
from hypothesis import settings as hypothesis_settings

from agentflow.site import bootstrap
from agentflow.testing import installation
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import workflows

pytest.register_assert_rewrite("tests.support")
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis_settings.load_profile("seeded")

_LONGEST = ["browser", "chaos", "system", "outside", "testing"]
_VARIABLES = pytest.StashKey[dict]()


def pytest_configure(config):
    # Python's default looks for garbage far more often than the suite needs.
    gc.set_threshold(20_000)
    # For good, since tests start other processes. And now rather than at first use, since they import models.
    installation.forget_other_installations()
    stack = ExitStack()
    config.add_cleanup(stack.close)
    config.stash[_VARIABLES] = stack.enter_context(installation.temporary())

    from django.conf import settings

    from tests.support.installation import UNLIMITED

    os.environ.update(UNLIMITED)
    settings.PASSWORD_HASHERS.insert(0, "django.contrib.auth.hashers.MD5PasswordHasher")
    # Otherwise each test client lists every static file before its first request.
    settings.WHITENOISE_AUTOREFRESH = True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process, and so do all that share the demo. The long ones start first, to end in time."""

    def folder(item):
        return item.path.parent.name

    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("browser" if folder(item) == "browser" else f"{folder(item)}.{item.path.stem}")
        )
    items.sort(key=lambda item: _LONGEST.index(folder(item)) if folder(item) in _LONGEST else len(_LONGEST))


def pytest_collection_finish():
    """What is imported and collected lives to the end, so the garbage collector need not go through it again."""
    gc.freeze()


@pytest.fixture(scope="session")
def variables(pytestconfig):
    """What another process needs in its environment to use the suite's servers."""
    return pytestconfig.stash[_VARIABLES]


@pytest.fixture(scope="session")
def _migrated(django_db_blocker):
    django_db_blocker.unblock()
    bootstrap.connect(migrate=True)


@pytest.fixture(scope="session")
def _agentflow_database(_migrated):
    """In place of the plugin's, which would start servers of its own."""


@pytest.fixture
def database(_migrated):
    from django.db import connection

    from agentflow.engine import scheduler
    from approvals.staffing import Watch
    from tests.support import storage

    storage.empty()
    # It remembers the last test's roster, and would take an equal one for no change.
    with mock.patch.object(scheduler, "_watch", Watch()):
        yield
    connection.close()


@pytest.fixture(autouse=True)
def _definitions_stay_in_their_test():
    with mock.patch.dict(workflows.entries), mock.patch.dict(actions.entries):
        yield


@pytest.fixture
def engine(database):
    """The engine, driven on the test's own thread."""
    from tests.support.driving import Engine

    engine = Engine()
    yield engine
    # A worker's thread that a failed test left behind would otherwise wait for the database for ever.
    engine.leases.draining.set()


@pytest.fixture
def cast(database):
    """The same accounts in every test."""
    from tests.support.cast import Cast

    return Cast()
