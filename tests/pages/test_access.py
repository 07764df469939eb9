import pytest
from django.urls import URLResolver, get_resolver

from agentflow import File, Image
from agentflow.accounts import people
from agentflow.site import demo
from approvals.models import Decision
from tests.memory.errands import write_entry
from tests.support import slack
from tests.support.cast import PASSWORD
from tests.support.refunds import define_refund

EVERYONE = {"reviewer", "outsider", "operator", "auditor", "admin", "agent"}
AUDIT = {"auditor", "admin"}
# Each route, a request to it, and who gets more than a 403 or a 404. The run is nobody's own.
RULES = {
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
    "end-delegation": ("POST /away/{run}/end", set()),
    "reassign": ("GET /inbox/{obligation}/reassign/", {"reviewer", "admin"}),
    "dashboard": ("GET /dashboard/", {"operator"}),
    "costs": ("GET /costs/", {"operator", *AUDIT}),
    "runs": ("GET /runs/", {"operator", "agent", *AUDIT}),
    "choose-workflow": ("GET /runs/new/", {"operator", "agent"}),
    "start-run": ("POST /runs/new/refund/", {"operator", "agent"}),
    "run": ("GET /runs/{run}/", {"operator", *AUDIT}),
    "run-file": ("GET /runs/{run}/files/{file}", set()),
    "signal-run": ("POST /runs/{run}/signal", {"operator"}),
    "control-run": ("POST /runs/{run}/pause", {"operator"}),
    "retry-runs": ("POST /runs/retry", {"operator"}),
    "roll-back-run": ("POST /runs/{run}/rollback/", {"operator"}),
    "run-event": ("GET /runs/{run}/events/1/", {"operator", *AUDIT}),
    "fork-run": ("POST /runs/{run}/events/1/fork/", {"operator"}),
    "save-case": ("GET /runs/{run}/events/1/case", AUDIT),
    "correct-run": ("GET /runs/{run}/correct/", {"admin"}),
    "credentials": ("POST /credentials/", {"admin"}),
    "run-shown": ("GET /runs/{run}/shown/1/", set()),
    "drop-context": ("POST /runs/{run}/drop-context", {"admin"}),
    "rules": ("GET /rules/", AUDIT),
    "export-rules": ("GET /rules/export", AUDIT),
    "draft-rules": ("POST /rules/rule/", {"admin"}),
    "memory": ("GET /memory/", {"admin"}),
    "namespace": ("GET /memory/{namespace}/", {"admin"}),
    "empty-namespace": ("POST /memory/{namespace}/empty", {"admin"}),
    "entry": ("GET /memory/entries/{entry}/", {"admin"}),
    "delete-entry": ("POST /memory/entries/{entry}/delete", {"admin"}),
    "history": ("GET /history/", AUDIT),
    "event": ("GET /history/{run}/1/", AUDIT),
    "live": ("GET /live/everything:unsigned", set()),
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
OPEN_TO_STRANGERS = {"sign-in", "sign-out", "demo-enter", "healthz", "readyz", "webhook", "slack-click"}
OPEN_TO_STRANGERS |= {"open-link", "outsider", "outsider-file", "outsider-image"}


def page_routes(patterns):
    for each in patterns:
        if not isinstance(each, URLResolver):
            yield each.name or str(each.pattern)
        elif not str(each.pattern).startswith("api/"):
            yield from page_routes(each.url_patterns)


def test_every_page_has_a_rule():
    assert set(page_routes(get_resolver().url_patterns)) == {*RULES, *OPEN_TO_STRANGERS}


@pytest.mark.parametrize("route", RULES)
def test_each_page_is_open_to_exactly_those_of_its_rule(engine, cast, visitor, route):
    file = File.from_bytes("evidence.gif", b"GIF89a")
    run = engine.start(define_refund(asking={"evidence": [Image("A picture", file)], "editable": ["amount"]}).workflow)
    request, allowed = RULES[route]
    request = request.replace("{channel}", str(slack.set_up().id)).replace("{account}", str(cast.reviewer.pk))
    if "/memory/" in request:
        entry = write_entry()
        request = request.format(entry=entry.id, namespace=entry.namespace_id)
    method, address = request.format(run=run.id, obligation=engine.pending(run)[0].id, file=file.id).split()

    statuses = {who: visitor(getattr(cast, who)).generic(method, address).status_code for who in EVERYONE}

    assert {who for who, status in statuses.items() if status not in (403, 404)} == allowed
    assert visitor().generic(method, address).url.startswith("/sign-in/?next=")


@pytest.mark.parametrize(
    ("who", "page"), [("reviewer", "/inbox/"), ("operator", "/dashboard/"), ("admin", "/history/")]
)
def test_each_role_lands_on_its_own_work(cast, visitor, who, page):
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


def test_a_nul_in_the_session_cookie_is_a_400(visitor, settings):
    stranger = visitor(raise_request_exception=False)
    answer = stranger.get("/inbox/", headers={"cookie": f'{settings.SESSION_COOKIE_NAME}="\\000abcdefgh"'})
    assert answer.status_code == 400
