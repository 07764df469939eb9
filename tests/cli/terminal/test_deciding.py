import io
import sys
from datetime import timedelta

import pytest

from agentflow.accounts import people, tokens
from approvals.models import Decision
from audit.models import Event
from tests.sensitive.payroll import INPUT, TAX_ID, define_payroll, leaks
from tests.support import requests
from tests.support.refunds import SMALL, answering, define_refund


@pytest.fixture
def decide(agentflow):
    def run(verb, obligation, *words, **caller):
        return agentflow("obligations", verb, str(obligation.id)[:8], "--digest", obligation.digest, *words, **caller)

    return run


@pytest.fixture
def at_a_terminal(monkeypatch, capsys):
    """Types what the function gives, once the command asks."""

    def typing(reply):
        class Keyboard(io.StringIO):
            isatty, readline = staticmethod(lambda: True), staticmethod(reply)

        monkeypatch.setattr(sys, "stdin", Keyboard())
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)

    return typing


def ask(engine, **options):
    refund = define_refund(**options)
    refund.run = engine.start(refund.workflow, requested_by="sample-reviewing-operator")
    [refund.asked] = engine.pending(refund.run)
    return refund


def test_the_command_that_show_offers_approves_and_the_history_says_how(engine, cast, agentflow, visitor):
    refund = ask(engine)
    shown = agentflow("obligations", "show", refund.asked.id, by=cast.reviewer).out
    assert "What will run: pay_back\n  order   A-1\n  amount  120.00" in shown
    token, offered = tokens.issue(cast.reviewer, made_by="sample-reviewer"), shown.split()[-3:]
    for _ in range(2):
        assert "is approved" in agentflow("obligations", "approve", *offered, token=token).out
    assert (engine.work(refund.run).status, len(refund.calls), Decision.objects.count()) == ("completed", 1, 1)
    story = visitor(cast.auditor).read(f"/history/{refund.run.id}/decisions/{refund.asked.id}/")
    assert "On the command line, with a token" in story and "made by sample-reviewer" in story


def test_the_owner_is_nobody_and_each_bar_holds_and_is_recorded(engine, cast, decide):
    refund = ask(engine)
    assert "A person decides" in decide("approve", refund.asked).err
    for caller, why in [
        ({"by": cast.outsider}, "not yours to see"),
        ({"by": cast.reviewing_operator}, "your own request"),
        ({"by": cast.admin}, "takes the reviewer role"),
        ({"by": people.add("sample-robot", ["agent", "reviewer", "auditor"], ["finance"])}, "never decides"),
        ({"token": tokens.issue(cast.reviewer, scopes=["obligations:read"])}, "lacks the scope obligations:decide"),
    ]:
        assert why in decide("approve", refund.asked, **caller).err
    refused = Event.objects.filter(kind="refusal.decision", about__startswith="on the command line: ")
    assert (Decision.objects.count(), refused.count()) == (0, 5)


def test_a_quorum_takes_two_people(engine, cast, decide):
    asked = ask(engine, asking={"quorum": 2}).asked
    for _ in range(2):
        assert "is still pending" in decide("approve", asked, by=cast.reviewer).out
    assert decide("approve", asked, "--json", by=cast.second_reviewer).items[0]["status"] == "approved"


def test_what_takes_a_fresh_sign_in_can_only_be_rejected_here(engine, cast, decide):
    asked = ask(engine, fresh_sign_in=timedelta(minutes=5)).asked
    assert "Open its page in a browser" in decide("approve", asked, by=cast.reviewer).err
    assert decide("reject", asked, by=cast.reviewer).status == 2
    assert "is rejected" in decide("reject", asked, "--comment", "No.", by=cast.reviewer).out


def test_an_edit_makes_the_digest_that_another_read_stale(engine, cast, agentflow, decide):
    refund = ask(engine, asking={"quorum": 2, "editable": ["amount"]})
    assert "Only amount" in decide("approve", refund.asked, "--arguments", '{"order": "B"}', by=cast.reviewer).err
    assert decide("approve", refund.asked, "--arguments", '{"amount": 80.10}', by=cast.reviewer).status == 0
    assert "has edited this request" in decide("approve", refund.asked, by=cast.second_reviewer).err
    assert "Before sample-reviewer edited it" in agentflow("obligations", "show", refund.asked.id).out
    assert "[edited]" in agentflow("obligations", "list").out
    decide("approve", requests.fresh(refund.asked), by=cast.second_reviewer)
    engine.work()
    assert str(refund.calls[0][1]) == "80.10"


def test_a_script_must_name_the_digest(engine, cast, agentflow):
    asked = ask(engine).asked
    assert "Give the --digest" in agentflow("obligations", "approve", asked.id, by=cast.reviewer).err
    for digest in ("", asked.digest[:4]):
        assert agentflow("obligations", "approve", asked.id, "--digest", digest, by=cast.reviewer).status == 2
    assert not Decision.objects.exists()


@pytest.mark.parametrize(("typed", "status"), [("Approve\n", "approved"), ("y\n", "pending"), ("", "pending")])
def test_at_a_terminal_the_request_is_shown_and_the_word_is_typed(
    engine, cast, agentflow, at_a_terminal, typed, status
):
    asked = ask(engine).asked
    at_a_terminal(lambda: typed)
    shown = agentflow("obligations", "approve", asked.id, by=cast.reviewer).out
    assert asked.digest in shown and "as sample-reviewer" in shown and requests.fresh(asked).status == status


def test_what_changes_while_the_person_reads_is_not_approved(engine, cast, agentflow, at_a_terminal):
    asked = ask(engine, asking={"quorum": 2, "editable": ["amount"]}).asked
    at_a_terminal(lambda: requests.approve(asked, cast.second_reviewer, arguments={"amount": 9000}) and "approve\n")
    assert "has edited this request" in agentflow("obligations", "approve", asked.id, by=cast.reviewer).err
    at_a_terminal(lambda: tokens.revoke_all(cast.reviewer) and "approve\n")
    assert "is not valid" in agentflow("obligations", "approve", asked.id, by=cast.reviewer).err
    assert requests.fresh(asked).is_pending


def test_a_request_is_sent_back_or_approved_with_conditions(engine, cast, decide):
    refund = ask(engine, asking={"returned": "declined", "conditional": "not_done"})
    assert "is returned" in decide("return", refund.asked, "--comment", "A photo.", by=cast.reviewer).out
    assert engine.work(refund.run).read_state().value["comment"] == "A photo."
    [asked] = engine.pending(engine.start(refund.workflow))
    [told] = decide("approve", asked, "--condition", "Signed", "--json", by=cast.reviewer).items
    assert told["decisions"][0]["conditions"] == ["Signed"]


@pytest.mark.parametrize(
    ("words", "step", "receipt", "calls"),
    [
        (["--happened", "--result", "r-7"], "refunded", "r-7", 1),
        (["--try-again"], "refunded", "again", 2),
        (["--did-not-happen"], "not_done", None, 1),
    ],
)
def test_an_operator_settles_a_doubt(engine, cast, agentflow, decide, words, step, receipt, calls):
    refund = define_refund(bank=answering(TimeoutError(), "again"))
    run = engine.start(refund.workflow, SMALL)
    [doubt] = engine.pending(run)
    assert str(doubt.id)[:8] in agentflow("obligations", "list", "--kind", "in-doubt", "--run", run.id).out
    assert f"  {words[0]} " in agentflow("obligations", "show", doubt.id, by=cast.operator).out
    assert decide("answer", doubt, *words, by=cast.reviewer).status == 1
    assert decide("answer", doubt, *words, by=cast.operator).status == 0
    run = engine.after(run, minutes=10)
    assert (run.step, run.read_state().value["receipt"], len(refund.calls)) == (step, receipt, calls)


def test_no_command_shows_a_sensitive_value(engine, cast, agentflow, decide, monkeypatch):
    run = engine.start(define_payroll().workflow, INPUT)
    [asked] = engine.pending(run)
    said = [decide("approve", asked, "--json", by=cast.reviewer)]
    [question] = engine.pending(engine.work(run))
    assert "tax_id  string" in agentflow("obligations", "show", question.id).out
    assert "answer.tax_id: Field required" in decide("answer", question, "--answer", "{}", by=cast.reviewer).err
    monkeypatch.setattr(sys, "stdin", io.StringIO(f'{{"tax_id": "{TAX_ID}"}}'))
    said.append(decide("answer", question, "--answer", "-", "--json", by=cast.reviewer))
    assert engine.work(run).status == "completed"
    shown = [("runs", "show", run.id), *(("obligations", "show", each.id) for each in (asked, question))]
    for words in (*shown, ("runs", "list"), ("obligations", "list", "--status", "any")):
        said += [agentflow(*words), agentflow(*words, "--json")]
    assert all(each.status == 0 and "••••••" in each.out.replace("\\u2022", "•") for each in said)
    assert leaks([each.out + each.err for each in said]) == []
