"""Every route of the URL table, tried with every method, as every role, as a stranger and as the wrong group."""

import re

import pytest
from django.urls import resolve

from agentflow.accounts import people, tokens
from agentflow.site import demo
from approvals.models import Decision
from tests.interfaces.test_access import TABLE as API_RULES
from tests.pages.walking import Things, is_let_in, routes
from tests.support.areas import gathered
from tests.support.cast import PASSWORD
from tests.support.refunds import define_refund
from tests.webhooks.sending import SECRET

# The outsider is a reviewer of the wrong group.
EVERYONE = {"reviewer", "outsider", "operator", "auditor", "admin", "agent"}
ANYONE = {"stranger", *EVERYONE}
AUDIT = {"auditor", "admin"}
# Each route, a request to it, and who is not refused. That holds for every method which the route takes, but for those
# in a third item, such as {"POST": {"admin"}}. `Things` fills in the address.
RULES = {
    **gathered("routes", "RULES"),
    "healthz": ("GET /healthz", ANYONE),
    "readyz": ("GET /readyz", ANYONE),
    "sign-in": ("GET /sign-in/", ANYONE),
    "sign-in-again": ("GET /sign-in/again/", EVERYONE),
    # A stranger who has not just given a password is sent to do so, and anyone signed in goes on.
    "sign-in-code": ("GET /sign-in/code/", EVERYONE),
    "sign-in-set-up": ("GET /sign-in/set-up/", EVERYONE),
    # No provider is set up here. With one, they are for anyone: see tests/signin/test_sign_on.py.
    "sign-on": ("POST /sign-in/oidc/", set()),
    "sign-on-return": ("GET /sign-in/oidc/callback/", set()),
    "two-step": ("GET /two-step/", EVERYONE),
    "set-up-two-step": ("GET /two-step/set-up/", EVERYONE),
    "new-recovery-codes": ("POST /two-step/codes", EVERYONE),
    "turn-off-two-step": ("POST /two-step/off", EVERYONE),
    "reset-two-step": ("GET /people/{account}/two-step/", {"admin"}),
    "sign-out": ("POST /sign-out/", ANYONE),
    "openapi-view": ("GET /api/v1/docs", EVERYONE),
    "openapi-json": ("GET /api/v1/openapi.json", EVERYONE),
    "api-root": ("GET /api/v1/", set()),
    "api/v1/": ("GET /api/v1/nothing", set()),
    # These take a signature or a link, for which no role stands in.
    "webhook": ("POST /webhooks/{webhook}", set()),
    "slack-click": ("POST /webhooks/slack/clicks", set()),
    "demo-enter": ("GET /demo/enter/{demo_link}", set()),
    "open-link": ("GET /answer/", ANYONE, {"POST": set()}),
    "outsider": ("GET /answer/{obligation}/", set()),
    "outsider-file": ("GET /answer/{obligation}/files/{file}", set()),
    "outsider-image": ("GET /answer/{obligation}/images/{file}", set()),
    "home": ("GET /", EVERYONE),
    "password": ("GET /password/", EVERYONE),
    "inbox": ("GET /inbox/", EVERYONE - {"agent"}),
    "obligation": ("GET /inbox/{obligation}/", {"reviewer", *AUDIT}),
    "obligation-file": ("GET /inbox/{obligation}/files/{file}", {"reviewer", *AUDIT}),
    "save-filter": ("POST /inbox/filters", EVERYONE - {"agent"}),
    "bulk": ("POST /inbox/bulk/", {"reviewer", "outsider"}),
    "claim": ("POST /inbox/{obligation}/claim", {"reviewer"}),
    "snooze": ("POST /inbox/{obligation}/snooze", {"reviewer"}),
    "comment": ("POST /inbox/{obligation}/comments", {"reviewer"}),
    "obligation-image": ("GET /inbox/{obligation}/images/{file}", {"reviewer", *AUDIT}),
    "edit-obligation": ("GET /inbox/{obligation}/edit/", {"reviewer", *AUDIT}),
    "share-question": ("POST /inbox/{obligation}/link", {"reviewer", *AUDIT}),
    "away": ("GET /away/", {"reviewer", "outsider"}),
    "end-delegation": ("POST /away/{delegation}/end", {"reviewer"}),
    "reassign": ("GET /inbox/{obligation}/reassign/", {"reviewer", "admin"}, {"POST": {"reviewer"}}),
    "dashboard": ("GET /dashboard/", {"operator"}),
    "costs": ("GET /costs/", {"operator", *AUDIT}),
    "runs": ("GET /runs/", {"operator", "agent", *AUDIT}),
    "choose-workflow": ("GET /runs/new/", {"operator", "agent"}),
    "start-run": ("POST /runs/new/refund/", {"operator", "agent"}),
    "run": ("GET /runs/{run}/", {"operator", *AUDIT}),
    "run-file": ("GET /runs/{run_with_file}", AUDIT),
    "reveal": ("POST /runs/{run}/reveal", {"reviewer", *AUDIT}),
    "mask-again": ("POST /mask-again", EVERYONE),
    "signal-run": ("POST /runs/{run}/signal", {"operator"}),
    "control-run": ("POST /runs/{run}/pause", {"operator"}),
    "retry-runs": ("POST /runs/retry", {"operator"}),
    "roll-back-run": ("POST /runs/{run}/rollback/", {"operator"}),
    "run-event": ("GET /runs/{run}/events/1/", {"operator", *AUDIT}),
    "fork-run": ("POST /runs/{run}/events/1/fork/", {"operator"}),
    "save-case": ("GET /runs/{run}/events/1/case", AUDIT),
    "correct-run": ("GET /runs/{run}/correct/", {"admin"}),
    "credentials": ("POST /credentials/", {"admin"}),
    "run-shown": ("GET /runs/{agents_view}/", AUDIT),
    "drop-context": ("POST /runs/{run}/drop-context", {"admin"}),
    "rules": ("GET /rules/", AUDIT),
    "export-rules": ("GET /rules/export", AUDIT),
    "draft-rules": ("POST /rules/rule/", {"admin"}),
    "memory": ("GET /memory/", {"admin"}),
    "privacy": ("GET /privacy/", {"admin"}),
    "erase": ("GET /privacy/erase/?what={run}", {"admin"}),
    "erasure": ("GET /privacy/erasures/{erasure}/", AUDIT),
    "place-hold": ("GET /privacy/holds/new/", {"admin"}),
    "lift-hold": ("GET /privacy/holds/{hold}/lift/", {"admin"}),
    "set-periods": ("GET /privacy/periods/?workflow=refund", {"admin"}),
    "namespace": ("GET /memory/{namespace}/", {"admin"}),
    "empty-namespace": ("POST /memory/{namespace}/empty", {"admin"}),
    "entry": ("GET /memory/entries/{entry}/", {"admin"}),
    "delete-entry": ("POST /memory/entries/{entry}/delete", {"admin"}),
    "story": ("GET /history/{run}/decisions/{obligation}/", AUDIT),
    "story-file": ("GET /history/{run}/decisions/{obligation}/files/{file}", AUDIT),
    "evidence": ("GET /history/export/evidence/", AUDIT),
    "history": ("GET /history/", AUDIT),
    "proof": ("GET /history/proof/", AUDIT),
    "checkpoint": ("GET /history/proof/checkpoint", AUDIT),
    "export": ("POST /history/export/", AUDIT),
    "event": ("GET /history/{run}/1/", AUDIT),
    "live": ("GET /live/{operators_topic}", {"operator"}),
    "people": ("GET /people/", {"admin"}),
    "invite": ("POST /people/invite/", {"admin"}),
    "add-agent": ("POST /people/add-agent/", {"admin"}),
    "person": ("GET /people/{account}/", {"admin"}),
    "act-on-person": ("POST /people/{account}/do/show-link", {"admin"}),
    "agent-tokens": ("POST /people/{agent}/tokens/", {"admin"}),
    "revoke-token": ("POST /people/{account}/tokens/1/revoke", {"reviewer", "admin"}),
    "groups": ("POST /groups/", {"admin"}),
    "group": ("POST /groups/{group}/", {"admin"}),
    "tokens": ("POST /tokens/", EVERYONE),
    "all-tokens": ("GET /tokens/all/", {"admin"}),
    "welcome": ("GET /welcome/", ANYONE, {"POST": set()}),
    "forgotten": ("POST /forgot/", ANYONE),
    "demo-switch": ("POST /demo/switch", set()),
    "demo-mail": ("GET /demo/mail", set()),
    "notifications": ("GET /notifications/", EVERYONE),
    "channels": ("GET /notifications/channels/", {"admin"}),
    "new-channel": ("POST /notifications/channels/new/mail/", {"admin"}),
    "channel": ("POST /notifications/channels/{channel}/", {"admin"}),
    "test-channel": ("POST /notifications/channels/{channel}/test", {"admin"}),
    "contact": ("POST /notifications/channels/people/{account}/", {"admin"}),
    "failed-messages": ("POST /notifications/failures/", {"operator", "admin"}),
    "demo-bank": ("GET /demo/bank", set()),
}
METHODS = ("GET", "HEAD", "OPTIONS", "PUT", "PATCH", "DELETE", "POST")


@pytest.fixture(autouse=True)
def _webhook_secret(monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", SECRET)


def test_every_route_has_a_rule():
    in_the_api = {resolve("/api/v1" + re.sub("{.*?}", "1", rule.split()[1])).route for rule in API_RULES}
    others = [name or route for route, name in routes() if route not in in_the_api]
    assert sorted(others) == sorted(RULES)


@pytest.mark.parametrize("route", RULES)
def test_each_route_is_open_to_exactly_those_of_its_rule(engine, cast, visitor, route):
    request, usually, exceptions = (*RULES[route], {})[:3]
    stated, address = request.format_map(Things(engine, cast)).split()
    found = resolve(address.partition("?")[0])
    assert (found.url_name or found.route) == route
    clients = {who: visitor(getattr(cast, who, None)) for who in ANYONE}

    for method in METHODS:
        allowed = exceptions.get(method, usually)
        # Those who may come last, so that what they change is not what keeps the others out.
        order = sorted(ANYONE, key=lambda who: (who in allowed, who == "stranger", who))
        last = order[-1] if allowed else "admin"
        if method not in (stated, "POST") and clients[last].generic(method, address).status_code == 405:
            continue
        answers = {who: clients[who].generic(method, address) for who in order}
        if method != stated and answers[last].status_code == 405:
            allowed = set()
        let_in = {who for who, answer in answers.items() if answer.status_code != 405 and is_let_in(answer, address)}
        assert let_in == allowed, method


@pytest.mark.parametrize("rule", API_RULES)
def test_the_api_takes_no_method_without_a_rule_and_no_session(engine, cast, visitor, rule):
    things = Things(engine, cast)
    stated, template = rule.split()
    address = "/api/v1" + template.format(run=things.run, id=things.obligation, name="go")
    everything = people.add("sample-everything", ["admin", "operator", "reviewer"], ["finance"])
    bearer = {"Authorization": f"Bearer {tokens.issue(everything)}"}

    assert visitor(everything).generic(stated, address).status_code == 401
    for method in METHODS:
        if f"{method} {template}" not in API_RULES:
            assert visitor().generic(method, address, headers=bearer).status_code in (404, 405), method


def test_neither_a_token_nor_a_closed_accounts_session_opens_a_page(engine, cast, visitor):
    things, roles = Things(engine, cast), ["admin", "operator", "reviewer"]
    closed, other = (people.add(f"sample-{name}", roles, ["finance"]) for name in ("closed", "other"))
    with_session, with_token = visitor(closed), visitor()
    bearer = {"Authorization": f"Bearer {tokens.issue(other)}"}
    type(closed).objects.filter(pk=closed.pk).update(is_active=False)

    for request, allowed, *_ in RULES.values():
        method, address = request.format_map(things).split()
        if "stranger" not in allowed:
            assert not is_let_in(with_session.generic(method, address), address), request
            if not address.startswith("/api/"):
                assert not is_let_in(with_token.generic(method, address, headers=bearer), address), request


@pytest.mark.parametrize(
    ("who", "page"), [("reviewer", "/inbox/"), ("operator", "/dashboard/"), ("admin", "/history/")]
)
def test_each_role_lands_on_its_own_work(cast, visitor, who, page):
    # An admin who is alone lands on the first steps.
    assert cast.reviewer
    credentials = {"username": getattr(cast, who).username, "password": PASSWORD}
    assert visitor().post("/sign-in/", credentials, follow=True).request["PATH_INFO"] == page


def test_an_operator_sees_the_state_only_of_runs_that_they_started(engine, cast, visitor):
    refund, operator = define_refund(), visitor(cast.operator)
    own, other = (
        engine.start(refund.workflow, {"comment": "SECRET"}, started_by=by) for by in ("sample-operator", "x")
    )
    assert "SECRET" in operator.read(own.get_absolute_url())
    assert "SECRET" not in operator.read(other.get_absolute_url())


def test_only_a_post_with_its_token_decides(engine, cast, visitor):
    [obligation] = engine.pending(engine.start(define_refund().workflow))
    reviewer = visitor(cast.reviewer, enforce_csrf_checks=True)
    decision = {"decision": "approve", "digest": obligation.digest}
    assert reviewer.get(obligation.get_absolute_url(), decision).status_code == 200
    assert reviewer.post(obligation.get_absolute_url(), decision).status_code == 403
    assert not Decision.objects.exists()


def test_the_demos_ways_in_work_only_in_the_demo_and_only_for_samples(cast, visitor, settings):
    sample = people.add("sample-demo", ["reviewer"], is_sample=True)
    assert visitor().get(demo.sign_in_link(sample)).status_code == 404

    settings.AGENTFLOW_DEMO = True
    assert visitor().get(demo.sign_in_link(sample)).url == "/"
    assert visitor().get(demo.sign_in_link(sample) + "x").url == "/sign-in/"
    assert visitor().get(demo.sign_in_link(cast.admin)).status_code == 404
    assert visitor(sample).post("/demo/switch", {"account": cast.admin.username}).status_code == 404
    assert visitor(cast.admin).post("/demo/switch", {"account": sample.username}).status_code == 404


def test_readiness_names_what_is_missing(visitor):
    answer = visitor().get("/readyz")
    assert (answer.status_code, len(answer.json()["problems"]), visitor().get("/healthz").status_code) == (503, 2, 200)


def test_a_nul_in_the_session_cookie_is_no_session(visitor, settings):
    stranger = visitor(raise_request_exception=False)
    answer = stranger.get("/inbox/", headers={"cookie": f'{settings.SESSION_COOKIE_NAME}="\\000abcdefgh"'})
    assert answer.url.startswith("/sign-in/")
