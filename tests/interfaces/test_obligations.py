from datetime import timedelta
from decimal import Decimal

from agentflow import Alert, Facts, Wording
from agentflow.accounts import people
from agentflow.interfaces.rest.schemas import ObligationOut
from approvals import obligations
from approvals.models import Decision, Obligation
from tests.support.refunds import define_refund


def decide(caller, obligation, decision="approve", **fields):
    body = {"decision": decision, "digest": obligation.digest, **fields}
    return caller.post(f"/obligations/{obligation.id}/decisions", body)


def test_an_obligation_shows_all_that_its_digest_covers(api, engine):
    evidence = [Alert("The account changed", was="A", now="B"), Facts("Order", {"total": Decimal("1.10")})]
    run = engine.start(define_refund(asking={"evidence": evidence, "wording": Wording(button="Pay")}).workflow)
    [obligation] = engine.pending(run)

    shown = api("reviewer").get(f"/obligations/{obligation.id}").body

    assert ObligationOut.model_validate(shown).model_dump().keys() == shown.keys()
    assert (shown["kind"], shown["status"], shown["run"]) == ("approval", "pending", str(run.id))
    assert (shown["action"], shown["arguments"]) == ("pay_back", {"order": "A-1", "amount": "120.00"})
    assert shown["evidence"] == [
        {"block": "alert", "text": "The account changed", "was": "A", "now": "B"},
        {"block": "facts", "title": "Order", "values": {"total": "1.10"}},
    ]
    assert (shown["wording"]["button"], shown["digest"], shown["decisions"]) == ("Pay", obligation.digest, [])
    assert api("reviewer").get("/obligations", run=str(run.id)).body == {"items": [shown], "next": None}


def test_obligations_are_listed_oldest_first_and_filtered(api, engine, cast, refund):
    runs = [engine.start(refund.workflow, key=key) for key in "abc"]
    engine.approve(runs[1], cast.reviewer)
    (a, b, c), reviewer = (str(run.id) for run in runs), api("reviewer")

    def listed(**filters):
        return [each["run"] for page in reviewer.pages("/obligations", limit=2, **filters) for each in page]

    assert (listed(), listed(status="pending"), listed(run="b")) == ([a, b, c], [a, c], [b])
    assert listed(run="unknown") == listed(run="b", status="pending") == listed(workflow="other") == []


def test_an_approval_runs_the_call_and_the_same_decision_again_changes_nothing(api, engine, refund, asked):
    first = decide(api("reviewer"), asked, comment="Fine\x00\ud800")
    assert (first.status_code, first.body["status"]) == (200, "approved")
    [made] = first.body["decisions"]
    assert (made["decision"], made["actor"], made["comment"]) == ("approve", "sample-reviewer", "Fine\x00\ud800")
    assert decide(api("reviewer"), asked).body == first.body
    engine.work()
    assert len(refund.calls) == 1


def test_a_rejection_runs_nothing_and_whoever_comes_later_is_told(api, engine, refund, asked):
    assert decide(api("reviewer"), asked, "reject", comment="No.").body["status"] == "rejected"
    late = decide(api("second_reviewer"), asked)
    assert (late.status_code, "sample-reviewer has already rejected" in late.body["detail"]) == (409, True)
    engine.work()
    assert refund.calls == []


def test_a_stale_digest_is_a_conflict(api, asked):
    assert decide(api("reviewer"), asked, digest="0" * 64).status_code == 409
    assert not Decision.objects.exists()


def test_a_decision_that_is_not_plainly_one_that_is_offered_is_refused_and_nothing_runs(api, engine, refund, asked):
    reviewer = api("reviewer")
    for decision in ("Approve ", "APPROVE", "yes", "", True, 1, None, {}, ["approve"], "return", "answer"):
        assert decide(reviewer, asked, decision).fields == ["decision"]
    extras = {
        "conditions": ["Only after delivery"],
        "arguments": {"order": "A-1", "amount": "80.00"},
        "answer": {"happened": True},
        "comment": "x" * 10_001,
        "coment": "misspelt",
        "digest": None,
    }
    for field, value in extras.items():
        assert decide(reviewer, asked, **{field: value}).fields == [field]
    for body in (b"", "Approve ", True, None, {}):
        assert reviewer.post(f"/obligations/{asked.id}/decisions", body).status_code == 422
    engine.work()
    assert (refund.calls, Decision.objects.count()) == ([], 0)


def test_arguments_that_are_sent_back_unchanged_are_no_edit(api, asked):
    arguments = api("reviewer").get(f"/obligations/{asked.id}").body["arguments"]
    assert decide(api("reviewer"), asked, arguments=arguments).body["status"] == "approved"


def test_one_person_approving_twice_is_no_quorum(api, engine):
    [obligation] = engine.pending(engine.start(define_refund(asking={"quorum": 2}).workflow))
    statuses = [decide(api(name), obligation).body["status"] for name in ("reviewer", "reviewer", "second_reviewer")]
    assert statuses == ["pending", "pending", "approved"]


def test_the_requester_is_refused(api, engine, cast, refund):
    cast.assistant = people.add("sample-assistant", ["agent"], person=cast.second_reviewer.username)
    for starter, given, requester in [
        ("reviewing_operator", {}, "reviewing_operator"),
        ("operator", {"requested_by": "Sample-Reviewer"}, "reviewer"),
        ("assistant", {}, "second_reviewer"),
    ]:
        api(starter).post("/runs", {"workflow": "refund", **given})
        engine.work()
        [obligation] = Obligation.objects.filter(started_by=getattr(cast, starter).username)
        refused = decide(api(requester), obligation)
        assert (refused.status_code, "your own request" in refused.body["detail"]) == (403, True)
    assert not Decision.objects.exists()


def test_an_agent_never_decides_even_as_a_reviewer(api, engine, cast, refund):
    cast.both = people.add("sample-both", ["agent", "reviewer"], ["finance"])
    for starter, status in (("sample-both", 403), ("owner", 404)):
        [obligation] = engine.pending(engine.start(refund.workflow, started_by=starter))
        assert decide(api("both"), obligation).status_code == status


def test_an_operator_settles_an_effect_in_doubt(api, engine):
    run = engine.start(define_refund(bank=lambda calls: 1 / 0).workflow, {"amount": 5})
    [doubt], operator = engine.pending(run), api("operator")
    [shown] = operator.get("/obligations", status="pending").body["items"]
    assert (ObligationOut.model_validate(shown).kind, shown["deadline"]) == ("in_doubt", None)
    assert decide(operator, doubt, "answer", answer={"happened": "yes"}).fields == ["answer"]
    assert decide(operator, doubt, "answer", answer={"happened": True, "result": "r-9"}).body["status"] == "answered"
    assert engine.work(run).read_state().value["receipt"] == "r-9"


def test_an_obligation_of_no_run_is_shown_and_decided(api):
    request = obligations.Request(
        title="Sure?", asked_by="script", started_by="owner", reviewers=["finance"], timeout=timedelta(days=1)
    )
    decided = decide(api("reviewer"), obligations.open_alone(request)).body
    assert (decided["run"], decided["arguments"], decided["status"]) == (None, None, "approved")
