import re
from datetime import timedelta
from decimal import Decimal

import pytest
from django.conf import settings

from agentflow.accounts import tokens
from agentflow.workflow.errors import DefinitionError
from approvals.errors import NeedsFreshSignIn
from approvals.models import Decision
from audit import clock
from audit.models import Event
from tests.signin.ways_in import everything_stored, is_in, sign_in, stop_the_clock
from tests.support import policy, requests
from tests.support.cast import PASSWORD
from tests.support.refunds import define_refund

WITHIN = timedelta(minutes=5)


@pytest.fixture
def refund():
    return define_refund(fresh_sign_in=WITHIN, asking={"editable": ["amount"], "by_rule": True})


@pytest.fixture
def asked(engine, refund):
    return engine.pending(engine.start(refund.workflow))[0]


@pytest.fixture
def stale(engine, cast, visitor):
    sign_in(client := visitor(), cast.reviewer)
    engine.move_clock(minutes=5, seconds=1)
    return client


def round_trip(client, refused):
    """Signs in again, and gives the page to which that leads back."""
    assert refused.url.startswith("/sign-in/again/") and not Decision.objects.filter(actor="sample-reviewer").exists()
    page = client.post(refused.url, {"password": PASSWORD}, follow=True)
    assert not Decision.objects.filter(actor="sample-reviewer").exists()
    return page


def test_the_demand_is_part_of_the_request_and_judged_by_the_databases_clock(engine, cast, refund, asked):
    stop_the_clock()
    for moment in (None, clock.now() - WITHIN - timedelta(seconds=1)):
        for edit in (None, {"amount": "80"}):
            with pytest.raises(NeedsFreshSignIn):
                engine.decide(asked, cast.reviewer, signed_in_at=moment, arguments=edit)
    assert asked.request["fresh_sign_in"] == WITHIN and requests.fresh(asked).revision == 1
    engine.decide(asked, cast.reviewer, signed_in_at=(moment := clock.now() - WITHIN))
    engine.work()
    noted = Event.objects.get(kind="decision.approve").read(asked.cipher).data
    assert (len(refund.calls), noted["signed_in_at"]) == (1, moment)


def test_a_token_can_reject_but_not_approve_even_just_after_its_owner_signed_in(cast, visitor, asked):
    sign_in(client := visitor(), cast.reviewer)
    address, bearer = f"/api/v1/obligations/{asked.id}", {"Authorization": f"Bearer {tokens.issue(cast.reviewer)}"}

    def send(decision):
        body = {"decision": decision, "digest": asked.digest, "comment": "Because."}
        return client.post(f"{address}/decisions", body, "application/json", headers=bearer)

    assert client.get(address, headers=bearer).json()["fresh_sign_in_seconds"] == 300
    assert (refused := send("approve")).status_code == 403 and "fresh sign-in" in refused.json()["detail"]
    assert send("reject").json()["status"] == "rejected"


def test_no_rule_approves_it(engine, refund):
    policy.enact(policy.SMALL)
    assert engine.start(refund.workflow).status == "waiting" and not Decision.objects.exists()


def test_a_call_that_a_rule_routes_to_people_demands_it_too(engine, cast, refund):
    policy.enact(policy.TO_LEGAL)
    with pytest.raises(NeedsFreshSignIn):
        engine.approve(engine.start(refund.workflow, {"amount": "10"}), cast.outsider)


def test_a_delegate_needs_a_fresh_sign_in_of_their_own(engine, cast, visitor, asked):
    requests.delegate(cast.reviewer, cast.outsider)
    sign_in(visitor(), cast.reviewer)
    delegate, decision = visitor(cast.outsider), {"decision": "approve", "digest": asked.digest}
    round_trip(delegate, delegate.post(asked.get_absolute_url(), decision))
    assert not Decision.objects.exists()
    delegate.post(asked.get_absolute_url(), decision)
    assert Decision.objects.get().on_behalf_of == "sample-reviewer"


def test_the_page_leads_through_signing_in_and_back_with_what_was_typed(asked, stale):
    address = asked.get_absolute_url() + "?from=inbox"
    decision = {"decision": "approve", "digest": asked.digest, "comment": "TYPED-MARKER <b>"}
    assert "sign-in from the last 5 min" in stale.read(address)
    refused = stale.post(address, decision)
    assert "TYPED-MARKER" not in everything_stored()
    assert "TYPED-MARKER <b>" in stale.read(address)
    assert stale.post(refused.url, {"password": "wrong"}).status_code == 200
    assert stale.post(address, decision).url == refused.url

    page = round_trip(stale, refused)
    assert "TYPED-MARKER <b> You have signed in again" in stale.words(page)
    stale.post(address, decision)
    assert Decision.objects.get().words["comment"] == "TYPED-MARKER <b>" and stale.session["typed"] == []


def test_signing_in_again_refreshes_neither_another_session_nor_a_copy_of_this_one(cast, visitor, asked, stale):
    other, copy = visitor(cast.reviewer), visitor()
    copy.cookies[settings.SESSION_COOKIE_NAME] = stale.cookies[settings.SESSION_COOKIE_NAME].value
    token = stale.cookies[settings.CSRF_COOKIE_NAME].value
    assert is_in(copy)
    stale.post("/sign-in/again/", {"password": PASSWORD})
    assert not is_in(copy) and stale.cookies[settings.CSRF_COOKIE_NAME].value == token
    other.post(asked.get_absolute_url(), {"decision": "approve", "digest": asked.digest})
    assert not Decision.objects.exists()


def test_an_edit_comes_back_reviewed(engine, refund, asked, stale):
    address, typed = asked.get_absolute_url() + "edit/", {"digest": asked.digest, "arguments.amount": "80"}
    reviewed = re.search('name="reviewed" value="(.*?)"', stale.post(address, typed).content.decode())[1]
    typed |= {"reviewed": reviewed, "decision": "approve", "comment": "Only eighty."}
    words = stale.words(round_trip(stale, stale.post(address, typed)))
    assert "was 120.00 now 80" in words and "Only eighty." in words
    stale.post(address, typed)
    engine.work()
    assert [amount for _, amount, _ in refund.calls] == [Decimal(80)]


def test_someone_elses_edit_on_the_way_is_pointed_out_and_keeps_the_demand(engine, cast, stale):
    refund = define_refund(fresh_sign_in=WITHIN, asking={"editable": ["amount"], "quorum": 2})
    [asked] = engine.pending(engine.start(refund.workflow))
    refused = stale.post(asked.get_absolute_url(), {"decision": "approve", "digest": asked.digest})
    edited = engine.decide(asked, cast.second_reviewer, arguments={"amount": "999"}, signed_in_at=clock.now())
    assert "edited while you were signing in" in stale.words(round_trip(stale, refused))
    assert edited.request["fresh_sign_in"] == WITHIN


def test_a_bulk_approval_waits_whole_and_comes_back_with_its_ticks(engine, refund, asked, stale):
    plain, unticked = requests.open_one(), requests.open_one()
    address = f"/inbox/bulk/?chosen={plain.id}&chosen={asked.id}&chosen={unticked.id}"
    items = [f"{each.id}:{each.digest}" for each in (plain, asked)]
    decision = {"decision": "approve", "item": items, "comment": "All checked."}
    page = round_trip(stale, stale.post(address, decision))
    assert re.findall('value="([^"]*)" checked', page.content.decode()) == items and "All checked." in stale.words(page)
    assert "2 of 2 decisions recorded" in stale.words(stale.post(address, decision))


def test_saying_no_takes_no_fresh_sign_in(asked, stale):
    stale.post(asked.get_absolute_url(), {"decision": "reject", "digest": asked.digest, "comment": "No."})
    assert requests.fresh(asked).status == "rejected"


def test_an_authors_test_can_approve_it(agentflow, refund):
    agentflow.start(refund.workflow).approve()
    assert len(refund.calls) == 1


@pytest.mark.parametrize("wrong", [True, 300, timedelta(seconds=5)])
def test_a_demand_that_could_not_be_met_is_a_mistake_in_the_definition(wrong):
    with pytest.raises(DefinitionError, match="fresh_sign_in= must be"):
        define_refund(fresh_sign_in=wrong)
