import json
import re
import shlex
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from agentflow.accounts import people, tokens
from agentflow.accounts.models import Token
from agentflow.accounts.scopes import Scope
from tests.accounts.reading import News, bearer, decision_data, sql
from tests.support.requests import open_one
from tests.support.waiting import in_background


def make(client, address, *scopes):
    answer = client.post(address, {"label": "A <b>script", "scopes": scopes, "lasts": 7})
    return answer.status_code, "".join(re.findall(r'data-copy="(af_[^"]+)"', answer.content.decode()))


def approve_with(token, obligation):
    body = {"decision": "approve", "digest": obligation.digest}
    return bearer(token).post(f"/api/v1/obligations/{obligation.id}/decisions", body, "application/json").status_code


def test_a_token_from_before_there_were_scopes_keeps_its_rights(cast):
    insert = "INSERT INTO accounts_token (account_id, digest, created_at) VALUES (%s, %s, now())"
    sql(insert, cast.reviewer.pk, tokens.digest("af_old"))
    assert approve_with("af_old", open_one()) == 200


def test_a_token_expires_by_the_databases_clock(engine, cast):
    client = bearer(tokens.issue(cast.auditor, lasts=timedelta(days=1)))
    engine.move_clock(hours=23)
    assert client.get("/api/v1/runs").status_code == 200
    engine.move_clock(hours=1)
    assert client.get("/api/v1/runs").status_code == 401


def test_the_last_use_is_written_once_a_minute_and_never_waited_for(engine, cast):
    token = tokens.issue(cast.auditor)
    with transaction.atomic():
        Token.objects.select_for_update().get()
        assert in_background(lambda: tokens.account_for(token)).result(30) == cast.auditor
    tokens.account_for(token)
    first = Token.objects.get().last_used_at

    with CaptureQueriesContext(connection) as queries:
        tokens.account_for(token)
    engine.move_clock(minutes=1)
    tokens.account_for(token)

    assert len(queries) == 1
    assert Token.objects.get().last_used_at >= first + timedelta(minutes=1)


def test_the_commands_add_list_and_revoke(command, cast):
    name = cast.operator.username
    plain = command("token", "add", name)
    narrow = command("token", "add", name, "--scope", "runs:start,runs:read", "--expires", "12h", "--purpose", "CI")

    assert re.fullmatch(r"af_\S+\n", plain)
    assert [bearer(each).get("/api/v1/obligations").status_code for each in (plain, narrow)] == [200, 403]
    first, second = map(json.loads, command("token", "list", name, "--json").splitlines())
    assert (first["scopes"], first["expires_at"], second["scopes"]) == (None, None, ["runs:read", "runs:start"])
    assert re.search(rf"{second['id']} +{name} +runs:read,runs:start .* CI\n", command("token", "list"))
    assert "no token 999999" in command("token", "revoke", name, first["id"], 999999)
    assert command("token", "revoke", name, second["id"]) == "Tokens revoked: 1\n"
    assert [bearer(each).get("/api/v1/runs").status_code for each in (plain, narrow)] == [200, 401]
    assert command("token", "revoke", name) == "Tokens revoked: 1\n"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--scope", "everything"], "The scopes are runs:read"),
        (["--scope", ""], "There is no scope"),
        (["--expires", "soon"], "such as 90d"),
        (["--expires", "90"], "such as 90d"),
        (["--expires", "0d"], "such as 90d"),
        (["--expires", "59s"], "can last from a minute to"),
        (["--expires", "999999d"], "can last from a minute to"),
        (["--purpose", "x" * 101], "up to 100 characters"),
    ],
)
def test_a_bad_flag_makes_no_token(command, cast, flags, complaint):
    assert complaint in command("token", "add", cast.operator.username, *flags)
    assert not Token.objects.exists()


def test_a_person_makes_uses_and_revokes_their_own(cast, visitor):
    reviewer, news, asked = visitor(cast.reviewer), News(), open_one()

    _, token = make(reviewer, "/tokens/", "obligations:decide")
    number, listed = Token.objects.get().pk, reviewer.read("/tokens/")

    assert "A <b>script" in listed and token not in listed
    assert approve_with(token, asked) == 200
    assert decision_data(asked).items() >= {"token": number, "token_made_by": "sample-reviewer"}.items()
    reviewer.post(f"/people/{cast.reviewer.pk}/tokens/{number}/revoke")
    assert approve_with(token, asked) == 401
    assert news() == [f"sample-reviewer {did} token {number} of sample-reviewer" for did in ("made", "revoked")]


def test_nobody_revokes_anothers_token_through_their_own_address(cast, visitor):
    tokens.issue(cast.operator)
    visitor(cast.reviewer).post(f"/people/{cast.reviewer.pk}/tokens/{Token.objects.get().pk}/revoke")
    assert Token.objects.exists()


def test_an_admin_makes_no_token_for_a_person_even_in_an_agents_role(cast, visitor):
    admin, address = visitor(cast.admin), f"/people/{cast.reviewer.pk}/tokens/"
    assert make(admin, address, "obligations:read") == (403, "")
    people.change(cast.reviewer, roles=["reviewer", "agent"])
    assert make(admin, address, "obligations:read") == (403, "")
    assert not Token.objects.exists()


def test_an_agents_token_never_decides_even_once_the_account_is_a_reviewer(cast, visitor):
    program = people.add("sample-program", ["agent", "reviewer"], ["finance"])
    admin, address = visitor(cast.admin), f"/people/{program.pk}/tokens/"
    assert make(admin, address, "runs:read", "obligations:decide") == (422, "")
    assert make(admin, address) == (422, "")

    _, token = make(admin, address, "runs:read")
    people.change(program, roles=["reviewer"])

    assert (bearer(token).get("/api/v1/runs").status_code, approve_with(token, open_one())) == (200, 403)
    assert "Made by sample-admin" in admin.read("/tokens/all/")


def test_the_manuals_commands_run_and_it_names_every_scope(command):
    manual = (Path(__file__).parents[2] / "docs/administering/people.md").read_text()
    [script] = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)

    added, token, listed, revoked = (command(*shlex.split(line)[1:]) for line in script.splitlines())

    assert ("/welcome/#" in added, token[:3], "Nightly import" in listed) == (True, "af_", True)
    assert revoked == "Tokens revoked: 1\n"
    assert [scope for scope in Scope.values if f"| `{scope}` |" not in manual] == []


def test_reloading_the_page_of_a_new_token_makes_no_second_one(cast, visitor):
    reviewer = visitor(cast.reviewer)
    assert [make(reviewer, "/tokens/", Scope.DECIDE)[0] for _ in range(2)] == [200, 422]
    assert cast.reviewer.tokens.count() == 1
