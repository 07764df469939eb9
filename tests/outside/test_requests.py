"""Free-standing obligations over the API: asking, editing, redeeming once, and reporting."""

import base64

import pytest
from django.test import Client

from agentflow.accounts import people, tokens
from agentflow.attention import lines
from agentflow.engine.models import Stop
from agentflow.engine.obstacles import restores, stops
from agentflow.outside import upkeep
from agentflow.outside.models import CallLog, OutsideCall
from agentflow.privacy import finishing, ordering, periods, planning, retention
from agentflow.privacy.models import Periods
from approvals.errors import Malformed, NotAllowed
from approvals.models import Obligation
from audit.models import Event
from audit.seals import witness
from tests.interfaces.conftest import Caller
from tests.outside.desk import ASKED
from tests.support.policy import NEVER, SMALL, TO_LEGAL, TODAY, enact
from tests.support.refunds import define_refund
from tests.support.restoring import then_restored
from tests.support.storage import past_the_triggers
from tests.support.waiting import together


def ask(agent, **changes):
    return agent.post("/obligations", ASKED | changes)


def post(agent, asked, verb, body=b"", **options):
    return agent.post(f"/obligations/{asked['id']}/{verb}", body, **options)


def read(agent, asked):
    return agent.get(f"/obligations/{asked['id']}").body


def page(account, address):
    (client := Client()).force_login(account)
    answer = client.get(address)
    assert answer.status_code == 200
    return answer.content.decode()


@pytest.fixture
def approved(agent, desk):
    asked = ask(agent).body
    desk.decide()
    return asked


def test_an_approval_is_redeemed_once_and_its_outcome_is_on_the_page(agent, desk, cast):
    created = ask(agent)
    asked = created.body
    assert (created.status_code, asked["status"], asked["run"]) == (201, "pending", None)
    assert post(agent, asked, "redeem").status_code == 409
    desk.decide()
    given = post(agent, asked, "redeem").body
    assert (given["arguments"], given["effect_key"]) == (ASKED["arguments"], f"{asked['id']}-0")
    assert post(agent, asked, "redeem").status_code == post(agent, asked, "withdraw").status_code == 409

    done = {"outcome": "done", "result": "receipt-7"}
    assert post(agent, asked, "outcome", done).body["call"]["result"] == "receipt-7"
    assert post(agent, asked, "outcome", done).status_code == 200
    assert post(agent, asked, "outcome", {"outcome": "failed"}).status_code == 409
    assert (desk.kinds(), desk.fault()) == (["call.redeemed", "call.done"], None)
    assert "receipt-7" in page(cast.reviewer, f"/inbox/{asked['id']}/")


def test_a_lost_reply_to_a_redeem_is_replayed_for_its_key_alone(agent, approved, desk):
    first, again, other = (post(agent, approved, "redeem", key=key) for key in ("a", "a", "b"))
    assert (again.status_code, again.body, other.status_code) == (200, first.body, 409)
    assert desk.kinds() == ["call.redeemed"]


def test_of_racing_redeems_one_wins(approved, cast):
    headers = {"Authorization": f"Bearer {tokens.issue(cast.agent)}"}
    address = f"/api/v1/obligations/{approved['id']}/redeem"
    answers = together(*[lambda: Client().post(address, b"", "application/json", headers=headers).status_code] * 4)
    assert sorted(answers) == [200, 409, 409, 409]


@pytest.mark.parametrize("verb", ["redeem", "outcome", "withdraw", "close"])
def test_only_the_agent_that_asked_can_act_and_not_on_a_runs_request(api, agent, approved, engine, cast, verb):
    body = {"outcome": "done"} if verb == "outcome" else b""
    others = [post(api(name), approved, verb, body).status_code for name in ("second_agent", "reviewer", "admin")]
    [of_a_run] = engine.pending(engine.start(define_refund().workflow, started_by=cast.agent.username))
    engine.decide(of_a_run, cast.reviewer)
    assert (others, post(agent, {"id": of_a_run.id}, verb, body).status_code) == ([404, 403, 403], 409)


@pytest.mark.parametrize("how", ["reject", "return", "expire", "withdraw", "give up", "lapse", "new rule", "half"])
def test_nothing_but_a_whole_and_valid_approval_is_redeemed(agent, desk, engine, how):
    terms = {"decisions": ["approve", "reject", "return"], "valid_for_seconds": 60, "quorum": 2 if how == "half" else 1}
    asked = ask(agent, **terms).body
    if how not in ("expire", "withdraw"):
        desk.decide(how if how in ("reject", "return") else "approve", comment="No.")
    if how in ("withdraw", "give up"):
        assert post(agent, asked, "withdraw").status_code == 200
    engine.move_clock(seconds={"expire": 3600, "lapse": 60}.get(how, 0))
    if how == "new rule":
        enact(NEVER)
    assert [post(agent, asked, "redeem").status_code for _ in range(2)] == [409, 409]
    assert post(agent, asked, "outcome", {"outcome": "done"}).status_code == 409
    assert "call.redeemed" not in desk.kinds() and desk.fault() is None


def test_a_status_that_was_forged_in_the_database_is_not_redeemed(agent):
    asked = ask(agent).body
    with past_the_triggers() as cursor:
        cursor.execute("UPDATE approvals_obligation SET status = 'approved', settled_at = now()")
    assert post(agent, asked, "redeem").body["detail"] == "The stored call is not the one that was approved."


def test_a_redemption_that_was_taken_back_in_the_database_is_found(agent, approved, desk):
    post(agent, approved, "redeem")
    OutsideCall.objects.update(status="intended", redeemed_at=None)
    assert "redemption" in str(desk.fault())


def test_the_stop_switch_holds_an_approval_and_spends_nothing(agent, approved):
    stop = stops.place("sample-operator")
    assert post(agent, approved, "redeem", key="a").status_code == 423
    assert agent.post("/calls", {"action": "read"}).body["verdict"] == "refuse"
    stops.lift(stop.id, "sample-operator")
    assert post(agent, approved, "redeem", key="a").status_code == 200


@pytest.mark.parametrize(
    ("scope", "is_held"),
    [({"action": "pay_back"}, True), ({"action": "other"}, False), ({"workflow": "refund"}, False)],
)
def test_a_narrow_stop_covers_a_redemption_and_a_passing_call_alike(agent, approved, scope, is_held):
    stops.record(Stop(**scope), "sample-operator")
    told = (post(agent, approved, "redeem").status_code, agent.post("/calls", {"action": "pay_back"}).body["verdict"])
    assert told == ((423, "refuse") if is_held else (200, "pass"))


def test_whoever_stands_behind_the_agent_or_requested_it_cannot_approve(cast, desk):
    theirs = people.add("sample-own-agent", ["agent"], [])
    theirs.person = cast.reviewer
    theirs.save()
    ask(Caller(theirs))
    ask(Caller(cast.agent), requested_by=cast.reviewer.username)
    for each in desk.pending(2):
        with pytest.raises(NotAllowed):
            desk.decide(obligation=each)


def test_a_key_finds_the_same_request_and_only_for_the_same_call_and_agent(api, agent):
    first = ask(agent, key="ticket-1").body
    again = ask(agent, key="ticket-1", title="Other words", arguments={"amount": "120.00", "order": "A-1"})
    assert (again.status_code, again.body["id"]) == (200, first["id"])
    assert ask(agent, key="ticket-1", arguments={"order": "A-1", "amount": "999"}).status_code == 409
    assert ask(api("second_agent"), key="ticket-1").status_code == 201


def test_a_reusable_key_is_held_until_the_agent_knows_how_it_ended(agent, desk, engine):
    def again():
        return ask(agent, key="k", reusable_key=True)

    asked = again().body
    assert post(agent, asked, "close").status_code == 409
    desk.decide("reject", comment="No.")
    assert again().body["status"] == "rejected"
    post(agent, asked, "close")
    asked = again().body
    desk.decide()
    post(agent, asked, "redeem")
    assert (post(agent, asked, "close").status_code, again().body["call"]["status"]) == (409, "started")
    post(agent, asked, "outcome", {"outcome": "done"})
    assert again().status_code == 201
    engine.move_clock(hours=1)
    assert again().status_code == 201


class TestRules:
    def test_a_routing_rule_adds_its_stage_whoever_was_asked(self, agent, desk):
        enact(TO_LEGAL)
        asked = ask(agent).body
        desk.decide()
        assert [stage["reviewers"] for stage in asked["stages"]] == [["finance"], ["legal"]]
        assert post(agent, asked, "redeem").status_code == 409

    @pytest.mark.parametrize(
        ("reviewers", "amount", "stages"),
        [
            ("interns", "500", [["interns"], ["board"]]),
            (["finance", "interns"], "500", [["finance", "interns"], ["board"]]),
            ("interns", "50", [["interns"]]),
            ("board", "500", [["board"]]),
        ],
    )
    def test_a_group_that_no_limit_names_is_no_way_round_the_limits(self, agent, reviewers, amount, stages):
        limit = {
            "name": "l",
            "actions": "*",
            "group": "finance",
            "amount": "args.amount",
            "up_to": 100,
            "above": "board",
        }
        enact(limits=[limit])
        asked = ask(agent, reviewers=reviewers, arguments={"amount": amount}).body
        assert [stage["reviewers"] for stage in asked["stages"]] == stages

    def test_a_rule_approves_only_if_let_and_never_after_a_persons_no(self, agent, desk):
        enact(SMALL)
        assert post(agent, ask(agent, by_rule=True).body, "redeem").status_code == 200
        assert ask(agent).body["status"] == "pending"
        desk.decide("reject", comment="No.")
        assert ask(agent, by_rule=True).body["status"] == "pending"

    def test_a_call_that_would_pass_is_judged_counted_and_recorded(self, agent, desk):
        def verdict(amount):
            body = {"action": "pay_back", "arguments": {"amount": amount}, "labels": {"customer": "c"}}
            return agent.post("/calls", body).body["verdict"]

        enact(NEVER | {"when": "args.amount > 500"}, TO_LEGAL | {"when": "totals.today > 100"}, totals=[TODAY])
        assert [verdict(each) for each in ("60", "60", "40", "501")] == ["pass", "ask", "pass", "refuse"]
        assert (desk.kinds(), desk.fault()) == (["call.passed", "call.passed", "call.refused"], None)
        first = Event.objects.filter(kind="call.passed").earliest("seq")
        assert first.read(CallLog.objects.get().cipher).data["arguments"] == {"amount": "60"}


class TestEdits:
    SCHEMA = {"properties": {"amount": {"anyOf": [{"type": "number", "maximum": 150}, {"type": "string"}]}}}

    @pytest.mark.parametrize("typed", ["80.50", 80.5])
    def test_the_edited_arguments_are_what_is_redeemed(self, agent, desk, typed):
        asked = ask(agent, editable=["amount"], schema=self.SCHEMA).body
        desk.decide(arguments={"amount": typed})
        assert post(agent, asked, "redeem").body["arguments"] == {"order": "A-1", "amount": str(typed)}

    @pytest.mark.parametrize(
        ("schema", "edit", "why"),
        [
            (SCHEMA, {"amount": "151"}, "maximum of 150"),
            (SCHEMA, {"amount": "lots"}, "Must be a number"),
            (SCHEMA, {"order": "B"}, "Only amount"),
            (None, {"amount": ["1"]}, "Must be a number"),
            ({"properties": {"amount": {"enum": ["120.00", "5"]}}}, {"amount": "6"}, "is not one of"),
        ],
    )
    def test_an_edit_outside_the_schema_is_refused(self, agent, desk, schema, edit, why):
        ask(agent, editable=["amount"], schema=schema)
        with pytest.raises(Malformed, match=why):
            desk.decide(arguments=edit)

    @pytest.mark.parametrize(
        "odd",
        [
            True,
            {"anyOf": [True, {"type": "null"}]},
            {"anyOf": [{"type": ["string", "null"]}]},
            {"$ref": "#/$defs/a"},
            {"$ref": "#"},
        ],
    )
    def test_any_valid_schema_makes_a_form(self, agent, cast, odd):
        schema = {"$defs": {"a": True}, "properties": {"order": odd}}
        asked = ask(agent, decisions=["approve", "reject", "edit"], schema=schema).body
        assert 'value="120.00"' in page(cast.reviewer, f"/inbox/{asked['id']}/edit/")


class TestDoubts:
    @pytest.fixture
    def unreported(self, agent, approved, engine):
        post(agent, approved, "redeem", {"report_within_seconds": 60})
        upkeep.doubt_the_unreported()
        assert "in_doubt" not in [line.kind for line in lines.current()]
        engine.move_clock(seconds=60)
        upkeep.doubt_the_unreported()
        return approved

    @pytest.mark.parametrize(("happened", "status"), [(True, "done"), (False, "failed")])
    def test_what_is_never_reported_needs_attention_until_it_is_settled(
        self, agent, unreported, desk, cast, happened, status
    ):
        [line] = [each for each in lines.current() if each.kind == "in_doubt"]
        shown = page(cast.operator, line.links[0].address)
        assert "It happened" in shown and "try again" not in shown
        with pytest.raises(Malformed):
            desk.settle_doubt(happened=False, retry=True)
        desk.settle_doubt(happened=happened)
        assert (read(agent, unreported)["call"]["status"], post(agent, unreported, "redeem").status_code) == (
            status,
            409,
        )
        assert "in_doubt" not in [each.kind for each in lines.current()] and desk.fault() is None
        assert "in doubt" in page(cast.auditor, f"/history/{unreported['id']}/decisions/{unreported['id']}/")

    def test_a_late_report_withdraws_the_doubt(self, agent, unreported, desk):
        post(agent, unreported, "outcome", {"outcome": "done"})
        assert (desk.calls(), Obligation.objects.get(kind="in_doubt").status, desk.fault()) == (
            ["done"],
            "withdrawn",
            None,
        )

    def test_a_late_report_outweighs_an_operator(self, agent, unreported, desk):
        desk.settle_doubt(happened=False)
        post(agent, unreported, "outcome", {"outcome": "done"})
        assert (desk.calls(), desk.fault()) == (["done"], None)

    def test_a_call_in_doubt_is_not_erased(self, unreported, engine, desk):
        engine.move_clock(days=3)
        assert "not known yet" in planning.plan_for(Obligation.objects.get(id=unreported["id"])).kept[0].reasons[0]


class TestRestores:
    def settle_as_made(self):
        assert restores.look()
        restores.settle(restores.unsettled().get().id, "sample-admin", happened=True)
        restores.finish("sample-admin")

    def test_a_forgotten_redemption_is_not_given_again(self, agent, approved, desk, cast):
        with then_restored():
            post(agent, approved, "redeem")
        restores.compared.incarnation = "another"
        assert post(agent, approved, "redeem").status_code == 423
        assert "by the outside agent sample-agent" in page(cast.admin, "/restores/")
        restores.settle(restores.unsettled().get().id, "sample-admin", happened=True)
        restores.finish("sample-admin")
        assert (post(agent, approved, "redeem").status_code, desk.calls()) == (409, ["done"])

    def test_nor_is_one_whose_whole_request_was_forgotten_and_is_asked_anew(self, agent, desk):
        with then_restored():
            asked = ask(agent, key="ticket-1").body
            desk.decide()
            post(agent, asked, "redeem")
        self.settle_as_made()
        asked = ask(agent, key="ticket-1").body
        desk.decide()
        assert "before the database was restored" in asked["evidence"][0]["text"]
        assert post(agent, asked, "redeem").status_code == 409

    def test_no_answer_is_given_until_the_witness_has_it(self, agent, approved):
        restores.look()
        witness.folder().mkdir(exist_ok=True)
        (obstacle := witness.folder() / "calls").touch()
        assert post(agent, approved, "redeem", key="a").status_code == 503
        obstacle.unlink()
        assert post(agent, approved, "redeem", key="a").status_code == 200
        assert approved["id"] in next(obstacle.iterdir()).read_text()


def test_erasure_takes_the_result_and_the_key_still_stands_in_the_way(agent, desk):
    asked = ask(agent, key="ticket-1").body
    desk.decide()
    post(agent, asked, "redeem")
    post(agent, asked, "outcome", {"outcome": "done", "result": "a secret"})
    found = Obligation.objects.get()
    finishing.finish(ordering.order(found, planning.plan_for(found).code, "Ticket 7", "sample-admin").id)
    again = ask(agent, key="ticket-1")
    assert (again.status_code, again.body["call"]["status"], again.body["call"]["result"]) == (200, "done", None)
    assert (post(agent, asked, "redeem").status_code, desk.fault()) == (410, None)


def test_a_retention_period_reaches_the_log_of_passing_calls(agent, engine, desk):
    for _ in range(2):
        engine.move_clock(days=2)
        agent.post("/calls", {"action": "read"})
    periods.change(Periods(workflow="sample-agent", keep_days=1), "sample-admin")
    for erasure in filter(None, retention.sweep()):
        finishing.finish(erasure.id)
    assert [each.keyring.is_erased for each in CallLog.objects.order_by("created_at")] == [True, False]
    assert desk.fault() is None


def test_evidence_of_every_kind_is_shown_as_text(agent, cast):
    hostile, png = "<script>x</script>", base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
    blocks = [
        {"block": "alert", "text": hostile},
        {"block": "check", "text": "Stock", "passed": False},
        {"block": "reasoning", "text": "I think so", "confidence": 0.5},
        {"block": "facts", "title": "Order", "values": {"Total": hostile}},
        {"block": "table", "title": "Lines", "columns": ["a"], "rows": [[1], [2, 3]]},
        {"block": "diff", "title": "Text", "old": "a", "new": "b"},
        {"block": "markdown", "title": "Notes", "text": hostile},
        {"block": "link", "text": "Ticket", "url": "https://example.com/1"},
        {"block": "file", "name": "notes.txt", "text": "The notes"},
        {"block": "image", "title": "Photo", "file": {"name": "a.png", "base64": png}},
    ]
    asked = ask(agent, evidence=blocks).body
    shown = page(cast.reviewer, f"/inbox/{asked['id']}/")
    assert hostile not in shown and all(each in shown for each in ("I think so", "notes.txt", "<img"))
    assert "Stock" in shown.partition("The agent says that it checked")[2] and "Checked by the system" not in shown


def test_a_request_that_was_sent_back_comes_again_with_what_changed(agent, desk, cast):
    first = ask(agent, decisions=["approve", "reject", "return"]).body
    assert ask(agent, previous=first["id"]).fields == ["previous"]
    desk.decide("return", obligation=Obligation.objects.get(), comment="Too much.")
    assert ask(agent, previous=first["id"], reviewers="legal").fields == ["previous"]
    second = ask(agent, previous=first["id"], arguments={"order": "A-1", "amount": "80.00"}).body
    assert "Too much." in page(cast.reviewer, f"/inbox/{second['id']}/")


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"title": " "}, "title"),
        ({"action": "two words"}, "action"),
        ({"action": "pay_back\n"}, "action"),
        ({"reviewers": []}, "reviewers"),
        ({"reviewers": "role:reviewer"}, "reviewers"),
        ({"timeout_seconds": 0}, "timeout_seconds"),
        ({"quorum": True}, "quorum"),
        ({"editable": ["nothing"]}, "editable"),
        ({"decisions": ["approve"]}, "decisions"),
        ({"key": ""}, "key"),
        ({"labels": {"a": "\0"}}, "labels"),
        ({"arguments": {"a": float("nan")}}, "arguments"),
        ({"schema": {"type": "nothing"}}, "schema"),
        ({"schema": {"$ref": "file:///sample/missing.json"}}, "schema"),
        ({"evidence": [{"block": "video"}]}, "evidence.0.block"),
        ({"evidence": [{"block": "check", "text": "a", "by_policy": True}]}, "evidence.0.by_policy"),
        ({"evidence": [{"block": "link", "text": "a", "url": "javascript:x"}]}, "evidence.0.url"),
        ({"evidence": [{"block": "file", "name": "a"}]}, "evidence.0"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(agent, changes, field):
    assert (ask(agent, **changes).fields, Obligation.objects.count()) == ([field], 0)


def test_a_number_that_would_be_rounded_is_refused(agent):
    body = b'{"title":"t","action":"a","reviewers":"g","timeout_seconds":9,"arguments":{"n":[%s]}}'
    assert "Send it as a string" in agent.post("/obligations", body % b"0.12345678901234567891").body["detail"]
    assert agent.post("/obligations", body % (b"10.10, " + b"9" * 30)).body["arguments"] == {"n": [10.1, 10**30 - 1]}


def test_a_run_can_be_waited_for_to_its_end(agent, engine, cast):
    run = engine.start(define_refund().workflow, started_by=cast.agent.username)
    held = ["x-agentflow-hold" in agent.get(f"/runs/{run.id}", wait=5, until=until) for until in ("rest", "end")]
    assert held == [False, True]
