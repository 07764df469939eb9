import pytest

from tests.hosting.servers import empty_database

FLOWS = "from tests.support.refunds import define_refund\n\nrefund = define_refund().workflow\n"


@pytest.fixture
def own_servers(variables, tmp_path, pytestconfig):
    """The environment of an installation with an empty database on the suite's server, and a workflow."""
    (tmp_path / "flows.py").write_text(FLOWS)
    with empty_database(variables["DATABASE_URL"]) as url:
        yield {
            "DATABASE_URL": url,
            "REDIS_URL": variables["REDIS_URL"].rpartition("/")[0] + "/2",
            "AGENTFLOW_WORKFLOWS": str(tmp_path / "flows.py"),
            "PYTHONPATH": str(pytestconfig.rootpath),
        }
