"""Schemathesis against the OpenAPI document."""

import subprocess
import sys
from pathlib import Path

import pytest

from agentflow.accounts import people, tokens
from tests.interfaces.conftest import Caller
from tests.outside.desk import ASKED
from tests.support.refunds import define_refund

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.thorough
@pytest.mark.parametrize("roles", [["agent"], ["admin", "operator", "reviewer"]], ids=["agent", "person"])
def test_no_answer_is_a_500_or_breaks_the_document(site, engine, cast, tmp_path, roles):
    account = people.add("sample-caller", roles, ["finance"])
    run = engine.start(define_refund(asking={"editable": ["amount"]}).workflow, started_by=cast.agent.username)
    asked = engine.pending(run)[0].id
    if roles == ["agent"]:
        run = engine.start(define_refund().workflow, started_by=account.username)
        asked = Caller(account).post("/obligations", ASKED).body["id"]
    # With real ids, most requests get past "not found". Nothing is held, and no address is allowed for callbacks.
    real = f'[parameters]\n"path.run" = "{run.id}"\n"path.id" = "{asked}"\n"query.wait" = 0\n'
    (tmp_path / "schemathesis.toml").write_text(real)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/api/v1/openapi.json"]
    command += ["--header", f"Authorization: Bearer {tokens.issue(account)}", "--checks", CHECKS]
    command += ["--seed", "1", "--max-examples", "25", "--phases", "coverage,fuzzing", "--generation-database", "none"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=380)
    assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr[-2000:]
    print(ran.stdout[-1500:])
