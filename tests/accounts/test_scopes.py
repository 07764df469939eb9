"""Every route of the API states a scope, and holds tokens to it."""

import pytest
from django.test import RequestFactory

from agentflow.accounts import people, tokens
from agentflow.accounts.scopes import Scope
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.rest.api import api, scope_of
from agentflow.interfaces.rest.authentication import BearerToken
from tests.accounts.reading import bearer


def test_every_route_states_a_scope():
    assert [each.view_func.__name__ for each in api.operations() if scope_of(each) not in Scope.values] == []


def test_a_reading_scope_opens_no_post_and_only_one_scope_decides():
    for each in api.operations():
        assert each.methods == ["GET"] or not scope_of(each).endswith(":read")
        assert (scope_of(each) == Scope.DECIDE) == (each.view_func.__name__ == "decide")


def test_each_route_takes_its_own_scope_and_no_other(database):
    everything = people.add("sample-everything", ["admin", "operator", "reviewer"])
    with_only = {scope: bearer(tokens.issue(everything, scopes=[scope])) for scope in Scope.values}
    without = {scope: bearer(tokens.issue(everything, scopes=set(Scope.values) - {scope})) for scope in Scope.values}
    scopes = {api.get_openapi_operation_id(each): scope_of(each) for each in api.operations()}

    for path, methods in api.get_openapi_schema()["paths"].items():
        for method, described in methods.items():
            scope, address = scopes.pop(described["operationId"]), path.replace("{", "").replace("}", "")
            refused = without[scope].generic(method.upper(), address)
            assert (refused.status_code, scope in refused.json()["detail"]) == (403, True), path
            assert "insufficient_scope" in refused["WWW-Authenticate"]
            assert with_only[scope].generic(method.upper(), address).status_code not in (401, 403), path
            assert scope in described["description"]
    assert scopes == {}


def test_a_route_that_forgot_its_scope_is_closed_to_tokens_with_scopes(cast):
    forgetful, request = BearerToken(), RequestFactory().get("/")
    assert forgetful.authenticate(request, tokens.issue(cast.auditor)) == cast.auditor
    with pytest.raises(Problem, match="lacks the scope"):
        forgetful.authenticate(request, tokens.issue(cast.auditor, scopes=Scope.values))


def test_a_scope_gives_nothing_that_the_roles_do_not(cast):
    client = bearer(tokens.issue(cast.auditor, scopes=["runs:operate"]))
    assert client.post("/api/v1/retries", {"matching": {}}, "application/json").status_code == 403
