"""The page that tells a decision's story."""

import hashlib
import re
from pathlib import Path
from unittest import mock

import pytest

from agentflow import Alert, Check, Facts, File, Stage
from agentflow.accounts import people, tokens
from agentflow.engine import transition
from approvals import deciding
from approvals.models import Obligation
from audit import chain
from audit.encryption import keys
from audit.models import Event
from audit.seals import sealing
from audit.trails import Trail
from tests.agents.scripted import PROMPT, calls, define_shop
from tests.privacy.erasing import erase
from tests.support import policy, refunds, requests
from tests.support.refunds import answering, define_refund, settle_doubt
from tests.support.storage import past_the_triggers


def address(obligation):
    return f"/history/{obligation.trail_id}/decisions/{obligation.id}/"


@pytest.fixture
def story(cast, visitor):
    auditor = visitor(cast.auditor)
    return lambda obligation: auditor.read(address(obligation))


def asked(engine, **options):
    run = engine.start(define_refund(**options).workflow)
    return run, Obligation.objects.get(owner_id=run.id)


def require_in_order(words, *parts):
    for part in parts:
        assert part in words
        words = words.partition(part)[2]


def test_it_tells_each_revision_each_vote_and_the_call(engine, cast, story, settings):
    settings.AUDIT_RELEASE = "sample-release"
    evidence = [Alert("A new account", was="A", now="B"), Check("Totals add up"), Facts("The order", {"Parcels": 3})]
    run, obligation = asked(engine, asking={"quorum": 2, "editable": ["amount"], "evidence": evidence})
    engine.decide(obligation, cast.reviewer, comment="Fine by me")
    engine.decide(obligation, cast.second_reviewer, arguments={"amount": "80.00"})
    engine.approve(run, cast.reviewer)
    requests.change(cast.reviewer, groups=["sales"])
    sealing.seal()

    words = story(obligation)

    source = hashlib.sha256(Path(refunds.__file__).read_bytes()).hexdigest()[:8]
    require_in_order(
        words,
        *("Approved by sample-second-reviewer and sample-reviewer", "pay_back is done"),
        *("edited after this title was written", "Revision 2 is the one that counts"),
        *("revision 1 of 2", "A new account", "Amount 120.00", "Totals add up", "Parcels 3", "2 of finance"),
        *(obligation.digest, "As sample-second-reviewer edited it", "was 120.00 now 80.00"),
        *("sample-reviewer approved, before an edit", "Fine by me", "Their groups then finance", "Revision 1"),
        *("sample-second-reviewer approved", "Revision 2", "sample-reviewer approved", "Revision 2"),
        *("exactly those that were approved", "Amount 80.00", f"{run.id}-1", "Result receipt-1"),
        *("No rules had been saved", "refund, version 1", "sample-release", f"refunds.py SHA-256 {source}"),
        *("That made the call", "pay_back, version 1", "sample-release", source),
        "They match the latest signed checkpoint",
    )
    assert "sales" not in words


def test_rows_that_were_changed_or_deleted_have_no_say(engine, cast, story):
    run, obligation = asked(engine)
    engine.approve(run, cast.reviewer)
    before = story(obligation)
    with past_the_triggers() as cursor:
        cursor.execute("UPDATE engine_run SET workflow = 'other', version = 9, title = 'Other', started_by = 'other'")
        cursor.execute("DELETE FROM approvals_decision; DELETE FROM engine_effect; DELETE FROM approvals_obligation")
    assert story(obligation) == before


@pytest.mark.parametrize(
    ("change", "damage"),
    [
        ("UPDATE audit_event SET actor = 'someone'", "its hash does not follow"),
        ("UPDATE audit_event SET ref = NULL", "its hash does not follow"),
        ("UPDATE audit_event SET payload = 'x'", "payload does not open"),
        ("DELETE FROM audit_event", "is missing"),
    ],
)
def test_a_vote_that_was_tampered_with_shows_as_damage(engine, cast, story, change, damage):
    run, obligation = asked(engine)
    engine.approve(run, cast.reviewer)
    with past_the_triggers() as cursor:
        cursor.execute(f"{change} WHERE kind = 'decision.approve'")
    assert damage in (words := story(obligation)) and "follow from one another" not in words


def test_a_chain_that_was_computed_again_shows_as_damage(engine, cast, story):
    run, obligation = asked(engine)
    engine.approve(run, cast.reviewer)
    sealing.seal()
    head = chain.START
    with past_the_triggers() as cursor:
        for event in Event.objects.filter(trail=run.id).order_by("seq"):
            event.actor = event.actor.replace("sample-reviewer", "someone")
            event.hash = head = chain.link(head, event, bytes(event.commitment))
            event.save()
        cursor.execute("UPDATE engine_run SET head = %s", [head])
    assert "is not the one that was sealed" in story(obligation)


def test_a_head_that_was_moved_back_to_hide_a_vote_shows_as_damage(engine, cast, story):
    run, obligation = asked(engine)
    engine.approve(run, cast.reviewer)
    with past_the_triggers() as cursor:
        cursor.execute("UPDATE engine_run SET seq = %s, head = %s", [run.seq, run.head])
    assert "cut short or written again" in story(obligation)


@pytest.mark.parametrize("kind", ["policy.saved", "erasure.ordered"])
def test_a_forged_name_on_another_trail_that_it_quotes_shows_as_damage(engine, cast, story, kind):
    policy.enact(policy.SMALL)
    run, obligation = asked(engine)
    engine.approve(run, cast.reviewer)
    if kind == "erasure.ordered":
        erase(run)
    assert "follow from one another" in story(obligation)
    with past_the_triggers() as cursor:
        cursor.execute("UPDATE audit_event SET actor = 'someone' WHERE kind = %s", [kind])
    assert "its hash does not follow" in story(obligation)


def test_each_vote_says_by_which_route_it_came(cast, visitor, story):
    obligation = requests.open_one(
        quorum=5, editable=["amount"], schema={"properties": {"amount": {"type": "integer"}}}
    )
    voters = [requests.reviewer(f"voter-{number}", "finance") for number in range(4)]
    edit = {"digest": obligation.digest, "f.amount": "90"}
    visitor(voters[0]).post(f"/inbox/{obligation.id}/edit/", edit | {"confirmed": "1"})
    vote = {"decision": "approve", "digest": requests.fresh(obligation).digest}
    visitor(voters[1]).post(obligation.get_absolute_url(), vote)
    visitor(voters[2]).post("/inbox/bulk/", {"item": f"{obligation.id}:{vote['digest']}", "decision": "approve"})
    bearer = {"authorization": f"Bearer {tokens.issue(voters[3])}"}
    visitor().post(f"/api/v1/obligations/{obligation.id}/decisions", vote, "application/json", headers=bearer)

    routes = re.findall("Came (.*?) Bound", story(obligation))

    assert routes[-3:] == ["On the request's page", "In a bulk decision", "Through the API, with a token"]
    off_the_page = re.findall(
        r"(\S+) decided [^.]*, and need not have opened this request. (\w+ \w+)", story(obligation)
    )
    assert off_the_page == [("sample-voter-2", "That page"), ("sample-voter-3", "What their")]


def test_a_delegates_vote_names_whose_groups_counted_and_its_stage(engine, cast, story):
    stages = {"reviewers": None, "stages": [Stage("finance"), Stage("legal")]}
    _, obligation = asked(engine, asking=stages)
    requests.delegate(cast.reviewer, standing_in := people.add("sample-deputy", ["reviewer"], ["sales"]))
    engine.decide(obligation, standing_in)
    engine.decide(obligation, cast.outsider, "reject", comment="No contract")
    require_in_order(
        story(obligation),
        *("Rejected by sample-outsider", "pay_back did not run", "Stage 1: 1 of finance", "Stage 2: 1 of legal"),
        *("sample-deputy approved for sample-reviewer", "Groups of sample-reviewer then finance", "Stage 1"),
        *("No contract", "Stage 2", "What became of the call"),
    )


def test_it_shows_the_rule_as_it_was_and_not_as_it_is(engine, story):
    policy.enact(policy.SMALL, policy.TO_LEGAL | {"actions": "another"})
    _, obligation = asked(engine, asking={"by_rule": True})
    policy.enact(policy.SMALL | {"when": "args.amount < 5"})
    words = story(obligation)
    require_in_order(words, "small (version 1)", "By a rule", "Version 1", "small Decided it If args.amount < 200")
    assert "Version 2" not in words and "legal" not in words


def test_it_says_when_the_rules_changed_before_the_call(engine, cast, story):
    run, obligation = asked(engine)
    policy.enact(policy.SMALL)
    engine.approve(run, cast.reviewer)
    require_in_order(story(obligation), "No rules had been saved", "When the call started Version 1")


def test_events_that_lack_the_route_the_code_and_the_rules_say_so(engine, cast, story):
    def as_it_once_was(trail, kind, *, data=None, **header):
        getattr(trail, "_noted", {}).clear()
        data = {name: item for name, item in (data or {}).items() if name not in ("route", "code")}
        if "request" in data:
            data["request"] = {name: item for name, item in data["request"].items() if name not in ("ruling", "stages")}
        append(trail, kind, data=data, **header)

    append = Trail.append
    with mock.patch.object(Trail, "append", as_it_once_was):
        run, obligation = asked(engine)
        engine.approve(run, cast.reviewer)
    no_code = "No more was recorded of the code"
    older = ("older than the recording of routes", "receipt-1", "older than the recording of rules")
    require_in_order(story(obligation), *older, "refund, version 1", no_code, "pay_back, version 1", no_code)


def test_an_agents_reasoning_is_shown_and_leads_to_all_that_it_knew(engine, cast, visitor):
    shop = define_shop(calls("look_up", order="A-1"), ["It is broken.", calls("refund", amount=120)], "Refunded.")
    run, auditor = engine.start(shop.agent, PROMPT), visitor(cast.auditor)
    [obligation] = engine.pending(run)
    engine.approve(run, cast.reviewer)

    page = auditor.get(address(obligation))

    require_in_order(auditor.words(page), "The agent says", "It is broken.", "What look_up told the agent")
    knew = auditor.read(re.search('id="shown-to-model" href="(.*?)"', page.text)[1])
    assert "120.00" in knew and "receipt" + "-" not in knew


def test_two_calls_asked_for_together_each_keep_their_own_outcome(engine, cast, story):
    run = engine.start(define_shop([calls("refund", amount=1), calls("refund", amount=2)], "Done.").agent, PROMPT)
    first, second = sorted(engine.pending(run), key=lambda each: each.request["arguments"]["amount"])
    engine.decide(second, cast.reviewer)
    engine.decide(first, cast.reviewer, "reject")
    engine.work()
    assert "refund did not run" in story(first) and re.search("What ran.*Amount 2 .*receipt-1", story(second))


def test_a_call_in_doubt_leads_to_what_the_operator_found(engine, cast, story, visitor):
    run, obligation = asked(engine, bank=answering(TimeoutError("No answer")))
    [doubt] = engine.pending(engine.approve(run, cast.reviewer))
    assert "pay_back is in doubt" in story(obligation)
    assert address(doubt) in visitor(cast.auditor).get(address(obligation)).text
    settle_doubt(engine, run, cast.operator, happened=True, result="found-1")
    assert "Result found-1" in story(obligation)
    require_in_order(story(doubt), "Answered by sample-operator", "An operator", "Result found-1", "No rules apply")


def test_requests_that_nobody_decided_and_that_belong_to_no_run_have_stories(engine, cast, story):
    (run, expired), alone = asked(engine), requests.open_one()
    engine.after(run, days=3)
    assert "Nobody had decided by" in story(expired)
    require_in_order(story(alone), "It has waited since", "Amount 100", "outside this installation")
    assert cast.admin and people.add("sample-second-admin", ["admin"])
    policy.enact(second_admin=True)
    change = policy.enact(policy.SMALL, by=cast.admin, second_admin=True)
    deciding.decide(change.id, people.find("sample-second-admin"), "approve", change.digest)
    require_in_order(story(change), "Approved by sample-second-admin", "What changes", "1 of admins", "No rules apply")


def test_an_erased_story_keeps_who_and_when_and_is_not_called_damaged(engine, cast, story):
    run, obligation = asked(engine)
    engine.approve(run, cast.reviewer)
    with transition.changing(run.id) as t:
        keys.destroy(t.run, "record")
    words = story(obligation)
    require_in_order(words, "Approved by sample-reviewer", "pay_back is done", "This was erased")
    assert "120.00" not in words and "damaged" not in words


def test_its_files_can_be_had_and_no_others(engine, cast, visitor):
    file, auditor = File.from_bytes("order.txt", b"An order"), visitor(cast.auditor)
    _, obligation = asked(engine, asking={"evidence": [file]})
    assert auditor.get(f"{address(obligation)}files/{file.id}").content == b"An order"
    assert auditor.get(f"{address(requests.open_one())}files/{file.id}").status_code == 404
    assert auditor.get(f"/history/{obligation.id}/decisions/{obligation.id}/").status_code == 404


def test_the_request_the_run_and_the_history_lead_to_it_for_those_who_may_read_it(engine, cast, visitor):
    run, obligation = asked(engine)
    opened = Event.objects.get(kind="obligation.opened")
    for page in (
        obligation.get_absolute_url(),
        run.get_absolute_url(),
        "/history/",
        f"/history/{run.id}/{opened.seq}/",
    ):
        assert address(obligation) in visitor(cast.auditor).get(page).text
        assert address(obligation) not in visitor(cast.reviewing_operator).get(page).text
