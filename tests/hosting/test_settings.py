"""A wrong setting stops the start and is named, and one that is merely typed untidily works."""

import os
import re
import subprocess
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import pytest

from agentflow.site import bootstrap
from agentflow.site.configuration import checking, environment
from agentflow.site.configuration import variables as known
from agentflow.site.errors import SetupError
from tests.support.installation import AGENTFLOW, free_port

ROOT = Path(__file__).parents[2]
WRONG = {
    "DATABASE_URL": [
        "mysql://db/x",
        "postgresql://db",
        "postgresql://a:hunter2@1@db/x",
        "postgresql://a:hunter2/1@db/x",
    ],
    "REDIS_URL": ["localhost:6379", "redis://host:port", "redis://host/zero", "redis://:hunter2#1@host"],
    "AGENTFLOW_URL": [
        "example.com",
        "https://a b",
        "https://a/b c",
        "https://a/?b",
        "https://a/..",
        "http://a:hunter2@b",
    ],
    "AGENTFLOW_TRUSTED_PROXIES": ["nginx", "*"],
    "AGENTFLOW_LEASE_SECONDS": ["15s", "0", "nan"],
    "AGENTFLOW_REQUESTS_PER_MINUTE": ["-1"],
    "AGENTFLOW_WORKER_THREADS": ["many"],
    "AGENTFLOW_MASTER_KEY": ["hunter2"],
    "AGENTFLOW_HOME": [__file__, "~no-such-user/home"],
    "AGENTFLOW_CACHE": [f"{__file__}/below"],
    "AGENTFLOW_WITNESS": [__file__],
    "AGENTFLOW_WORKFLOWS_DIR": [__file__],
    "AGENTFLOW_WITNESS_URL": ["witness.example.com/hunter2"],
    "AGENTFLOW_LOG_FORMAT": ["xml"],
    "AGENTFLOW_LOG_LEVEL": ["loud"],
    "AGENTFLOW_DEMO": ["perhaps"],
    "AGENTFLOW_REQUIRE_TWO_STEP": ["always"],
    "AGENTFLOW_WORKING_WEEK": ["monday-ish"],
    "AGENTFLOW_WORKING_ZONE": ["Berlin"],
    "AGENTFLOW_HOLIDAYS": ["Atlantis"],
    "AGENTFLOW_OIDC_ROLE": ["admin=staff"],
    "AGENTFLOW_MODEL": ["gpt-5", "opneai:gpt-5"],
    "AGENTFLOW_PRICES": ["{model: 1}", '{"model": 1}', '{"model": {"input": 1}}'],
    "AGENTFLOW_EMBEDDING_DIR": [f"{ROOT}/no-such-folder"],
    "AGENTFLOW_SANDBOX_URL": ["bank"],
    "AGENTFLOW_SANDBOX_IDEMPOTENCY": ["sometimes"],
}


@pytest.fixture(autouse=True)
def _environment_is_put_back():
    with mock.patch.dict(os.environ):
        yield


@pytest.mark.parametrize(("name", "value"), [(name, value) for name, values in WRONG.items() for value in values])
def test_a_wrong_value_is_named_by_its_variable_and_no_secret_is_quoted(name, value):
    os.environ[name] = value
    [problem] = checking.problems()
    assert name in problem
    assert "hunter2" not in problem


def test_every_variable_that_the_code_names_is_known():
    sources = [file for part in ("agentflow", "approvals", "audit") for file in (ROOT / part).rglob("*.py")]
    named = {name for file in sources for name in re.findall(r'"(AGENTFLOW_[A-Z_]*[A-Z])"', file.read_text())}
    assert named - set(known.NAMES) == set()


def test_values_work_with_quotes_and_spaces_around_them(tmp_path):
    os.environ |= {
        "DATABASE_URL": '"postgres://me@db/flows"\r',
        "REDIS_URL": " 'valkey://cache:6379/1' ",
        "AGENTFLOW_HOME": f'"{tmp_path}"',
        "AGENTFLOW_URL": "'https://example.com/tools/flow/'",
        "AGENTFLOW_LEASE_SECONDS": '"20"',
        "AGENTFLOW_WORKING_ZONE": "Europe/Berlin ",
        "AGENTFLOW_PRICES": """'{"model": {"input": 1, "output": "2"}}'""",
        "AGENTFLOW_WITNESS_URL": '""',
    }
    assert checking.problems() == []
    assert (environment.database()["NAME"], environment.redis_url()) == ("flows", "redis://cache:6379/1")
    assert (environment.public_address().path, environment.lease_seconds()) == ("/tools/flow", 20)
    assert environment.adopt_running().path == tmp_path


def test_a_switch_takes_the_usual_words():
    def read(word):
        os.environ["AGENTFLOW_REQUIRE_TWO_STEP"] = word
        return known.flag("AGENTFLOW_REQUIRE_TWO_STEP")

    assert {read(word) for word in ("1", "True", "YES", "on", '"true"')} == {True}
    assert {read(word) for word in ("0", "False", "no", "OFF", "")} == {False}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("AGENTFLOW_REQUIRE_TWOSTEP", "AGENTFLOW_REQUIRE_TWO_STEP"),
        ("AGENTFLOW_WORKFLOW", "AGENTFLOW_WORKFLOWS"),
        ("AGENTFLOW_LEASE", "AGENTFLOW_LEASE_SECONDS"),
        ("AGENTFLOW_DATABASE_URL", "DATABASE_URL"),
        ("AGENT_FLOW_URL", "AGENTFLOW_URL"),
        ("AGNETFLOW_MODEL", "AGENTFLOW_MODEL"),
        ("agentflow_home", "AGENTFLOW_HOME"),
        ("AGENTFLOW_CREDENTIALS_BANK", "AGENTFLOW_CREDENTIAL_BANK"),
    ],
)
def test_a_misspelling_is_pointed_out(typed, meant):
    os.environ[typed] = "1"
    assert known.misspellings() == [f"{typed} is not a setting, and is ignored. Did you mean {meant}?"]


def test_an_authors_or_a_platforms_own_variables_are_left_alone():
    own = "CREDENTIAL_BANK SHOP_hunter2 TOKEN PORT SERVICE_HOST WORKER_PORT WEB_PORT_8000_TCP VERSION"
    os.environ |= {f"AGENTFLOW_{name}": "1" for name in own.split()} | {"AGENT_MODEL": "1"}
    assert known.misspellings() == []


@pytest.mark.parametrize("command", ["up", "web", "worker", "scheduler", "migrate"])
def test_each_process_names_all_that_is_wrong_at_once_and_touches_nothing(command, tmp_path):
    wrong = {"AGENTFLOW_WORKER_THREADS": "many", "AGENTFLOW_URL": "example.com", "AGENTFLOW_WORKFLOW": "flows.py"}
    given = os.environ | wrong | {"AGENTFLOW_HOME": str(tmp_path / "home")}
    ran = subprocess.run([AGENTFLOW, command], env=given, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, {line.split()[0] for line in ran.stderr.splitlines()}) == (1, set(wrong))
    assert list(tmp_path.iterdir()) == []


def test_a_redis_that_refuses_stops_the_start_and_one_that_is_away_does_not(variables, settings):
    right = variables["REDIS_URL"]
    bootstrap.check_redis()
    for wrong in (right.replace(urlsplit(right).password, "wrong"), right.removesuffix("/0") + "/99", right + "?x=1"):
        settings.REDIS_URL = wrong
        with pytest.raises(SetupError, match="REDIS_URL"):
            bootstrap.check_redis()
    settings.REDIS_URL = f"redis://127.0.0.1:{free_port()}"
    bootstrap.check_redis()
