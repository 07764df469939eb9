"""What a story and a bundle show of sensitive values, and of what was erased."""

import re

import pytest

from agentflow.accounts import people, roles
from agentflow.engine import revealing
from agentflow.evidence.forms import ScopeForm
from approvals.models import Obligation
from audit.access import READ_HISTORY
from audit.models import Event
from audit.sensitive.masks import HIDDEN
from tests.evidence.bundling import PAGE, Exported, export
from tests.evidence.test_stories import address
from tests.privacy.erasing import erase
from tests.privacy.marked import MARKER, SUBJECT, plant
from tests.sensitive.payroll import IBAN, INPUT, OTHER_IBAN, TAX_ID, define_payroll, leaks
from tests.support.refunds import define_refund
from tests.support.storage import past_the_triggers

ALWAYS = {"since": "2000-01-01", "until": "2100-01-01"}


@pytest.fixture
def payroll(engine, cast):
    run = engine.start(define_payroll().workflow, INPUT)
    engine.decide(engine.pending(run)[0], cast.reviewer, arguments={"account": OTHER_IBAN}, comment=f"Not {IBAN}")
    engine.decide(engine.pending(engine.work(run))[0], cast.reviewer, "answer", answer={"tax_id": TAX_ID})
    return engine.work(run)


def requests_of(run):
    return list(Obligation.objects.filter(owner_id=run.id).order_by("created_at"))


def reveals():
    return list(Event.objects.filter(kind="sensitive.revealed").values_list("trail", "actor", "about"))


def test_a_story_is_masked_until_a_value_is_revealed(payroll, cast, visitor):
    auditor, pages = visitor(cast.auditor), [address(each) for each in requests_of(payroll)]
    assert [leaks(auditor.get(page)) for page in pages] == [[], []]
    assert f"Pay to {HIDDEN}" in auditor.read(pages[0])

    auditor.post(f"/runs/{payroll.id}/reveal", {"field": "iban", "next": pages[0]})

    assert f"Pay to {IBAN}" in auditor.read(pages[0]) and "85,123" not in auditor.read(pages[0])


@pytest.mark.parametrize("scope", ["run", "request", "period"])
def test_a_bundle_holds_no_sensitive_value_unless_it_is_asked_to(payroll, tmp_path, scope):
    bundle = export(**ALWAYS) if scope == "period" else export(payroll if scope == "run" else requests_of(payroll)[0])

    assert bundle.verified(tmp_path).withheld == {"sensitive": payroll.seq}
    assert leaks([bundle.words, *(each.decode() for each in bundle.parts.values())]) == [] and reveals() == []
    assert re.search(f"Pay to {HIDDEN}.*Approved by sample-reviewer.*Not {HIDDEN}", bundle.words)


def test_a_bundle_with_sensitive_values_is_a_reveal_and_its_report_stays_masked(
    engine, payroll, cast, visitor, tmp_path
):
    engine.start(define_refund().workflow)
    auditor = visitor(cast.auditor)

    bundle = Exported(auditor.post(PAGE, ALWAYS | {"reveal": "on"}).getvalue())

    assert not bundle.verified(tmp_path).withheld and IBAN.encode() in bundle.parts["events.jsonl"]
    [(trail, actor, fields)] = reveals()
    assert (trail, actor) == (payroll.id, "sample-auditor") and {"iban", "salary", "tax_id"} <= set(fields.split(", "))
    assert leaks([bundle.report, bundle.words]) == []


def test_whoever_may_export_a_bundle_may_reveal_any_run(payroll):
    accounts = [people.add(f"sample-only-{role}", [role]) for role in roles.ROLES]
    exporting = [each for each in accounts if each.has_perm(READ_HISTORY)]
    assert exporting and all(revealing.may_reveal(each, payroll) for each in exporting)


def test_nothing_is_shown_of_a_run_whose_list_of_sensitive_values_is_damaged(payroll):
    with past_the_triggers() as cursor:
        cursor.execute("UPDATE engine_run SET marked_box = 'x'")
    bundle = export(payroll)
    assert "cannot be told" in bundle.manifest["faults"][0] and leaks(list(bundle.parts.values())) == []


@pytest.mark.thorough
def test_after_erasure_bundles_verify_say_who_erased_and_why_and_hold_nothing_of_it(engine, cast, visitor, tmp_path):
    run = plant(engine, cast)
    before = export(**ALWAYS, reveal="on")
    assert MARKER in before.words and not before.verified(tmp_path).withheld

    erase(SUBJECT, "Ticket 7")

    alone, its_own = Obligation.objects.filter(owner_id=None), requests_of(run)[-1]
    for bundle in (export(run, reveal="on"), export(its_own), *map(export, alone), export(**ALWAYS, reveal="on")):
        assert bundle.verified(tmp_path).withheld["erased"]
        assert [name for name, content in bundle.parts.items() if MARKER.encode() in content.lower()] == []
        assert re.search("This was erased.*Ordered by sample-admin on [^•]*?: Ticket 7", bundle.words)
        assert b"Ticket 7" in bundle.parts["events.jsonl"]
    words = visitor(cast.auditor).read(address(its_own))
    assert "Ticket 7" in words and MARKER not in words
    assert not ScopeForm({"of": MARKER}).is_valid()
