"""The pytest plugin. Every test run in the environment loads it, so nothing starts until a test names the fixture."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress

import pytest

from agentflow.testing.harness import Harness


@pytest.fixture(scope="session")
def _agentflow_database() -> Iterator[None]:
    from unittest import mock

    from agentflow.site import bootstrap
    from agentflow.site.errors import SetupError
    from agentflow.testing import installation

    with ExitStack() as stack:
        try:
            # Logging is pytest's to configure.
            with mock.patch("django.utils.log.configure_logging"):
                stack.enter_context(installation.temporary())
            bootstrap.connect(migrate=True)
        except SetupError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield


@pytest.fixture
def agentflow(_agentflow_database: None) -> Iterator[Harness]:
    """The real engine, on an empty temporary database: start runs, decide, signal, move the clock, crash."""
    from agentflow.testing.bench import Bench

    with Bench() as bench:
        yield Harness(bench)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Whichever assertion failed, say where the runs stand."""
    report = yield
    if report.failed and report.when == "call" and isinstance(getattr(item, "funcargs", {}).get("agentflow"), Harness):
        from agentflow.testing.reading import newest_in_full

        # An error here would end the whole session, and hide the test's own.
        with suppress(Exception):
            report.sections.append(("agentflow runs", newest_in_full() or "None was started."))
    return report
