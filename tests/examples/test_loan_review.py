import csv
import io
import json

import pytest

from agentflow import File, read_rows
from agentflow.examples.loan_review import loan_review, samples, scorecard
from agentflow.examples.loan_review.application import Application
from agentflow.examples.loan_review.batch import title
from agentflow.examples.rulebook import RULES
from agentflow.examples.sandbox.compliance import SANCTIONED
from benchmarks.examples import data, fitting
from tests.agents.provider import chat, error

HEADER, POOR, DOUBTFUL, LARGE, BAD = samples.CONTENT.decode().splitlines()
SOUND = LARGE.replace("9500", "2000")
PAYSLIP = {"file": File.from_bytes("payslip.txt", b"A sample payslip")}
needs_data = pytest.mark.skipif(not data.LOANS.exists(), reason=f"{data.LOANS} is absent")


@pytest.fixture
def submit(agentflow, outside):
    def submit(*rows, header=HEADER):
        return agentflow.start(loan_review, {"file": File.from_bytes("a.csv", "\n".join([header, *rows]).encode())})

    return submit


def test_only_the_doubtful_and_the_large_reach_an_officer_and_a_bad_row_holds_up_nothing(submit, outside):
    batch = submit(POOR, BAD, DOUBTFUL, LARGE, SOUND.replace("L-103", "L-105"))
    assert [each.step for each in batch.children] == ["closed", "review", "review", "request_payout"]
    assert batch.state.bad_rows == {3: "amount: Input should be a valid decimal"}
    assert "We cannot lend. Term: 48 months. Current account: overdrawn." in outside.letters()[0][2]
    assert RULES in str(batch.children[1].requests[0].evidence)
    for request in batch.requests:
        request.reject(comment="No.")
    assert (batch.note, outside.paid()) == ("Denied: 4. Row 3: amount: Input should be a valid decimal.", [])


def test_a_payout_takes_two_people_and_is_of_the_amount_that_the_officer_set(submit, outside):
    [loan] = submit(LARGE).children
    loan.approve(edit={"amount": 8000})
    loan.approve(by="sample-first")
    assert (outside.paid(), len(outside.compliance.screenings.all())) == ([], 1)
    loan.approve(by="sample-first")
    assert outside.paid() == []
    loan.approve(by="sample-second")
    assert outside.paid() == [("L-103", "8000")]


def test_conditions_come_before_the_offer_the_check_and_the_payout(submit, outside):
    [loan] = submit(DOUBTFUL).children
    loan.send_back("A payslip, please.")
    assert "A payslip, please." in str(loan.requests[0].evidence)
    loan.signal("documents", PAYSLIP)
    assert "payslip.txt" in str(loan.requests[0].evidence)
    loan.approve(conditions=["Close the overdraft"])
    loan.answer(PAYSLIP)
    loan.send_back("That is no bank statement.")
    assert "Close the overdraft" in str(loan.requests[0].evidence)
    loan.answer(PAYSLIP)
    asked_for = [text.splitlines()[-1] for *_, text in outside.letters()]
    assert asked_for == ["A payslip, please.", "Close the overdraft", "That is no bank statement."]
    assert outside.compliance.screenings.all() == []
    loan.approve()
    loan.approve()
    assert (loan.step, outside.paid()) == ("paid_out", [("L-102", "3400")])


def test_an_officers_reasons_reach_the_applicant(submit, outside):
    submit(DOUBTFUL).reject(comment="The term is too long.")
    assert outside.letters() == [("Sample Applicant 2", "Your loan L-102", "We cannot lend. The term is too long.")]


def test_a_name_that_compliance_does_not_clear_is_never_put_up_for_payout(submit):
    [loan] = submit(SOUND.replace("Sample Applicant 3", SANCTIONED)).children
    assert loan.note == "Denied. It did not pass our final checks."


def test_a_file_that_is_saved_otherwise_and_sent_again_pays_nobody_twice(submit, outside):
    header, row = HEADER.partition(",")[2], SOUND.partition(",")[2]
    submit(row, header=header).approve()
    again = submit(
        row.replace(",", ";").replace("2000", "2.000,00").replace("Sample A", "SAMPLE  a"),
        header=header.replace(",", ";").upper(),
    )
    assert (again.note, len(outside.paid())) == ("Duplicate: 1.", 1)


def test_of_two_spellings_of_one_application_that_wait_at_once_one_is_offered(submit):
    header, row = HEADER.partition(",")[2] + ",account", SOUND.partition(",")[2]
    batch = submit(f"{row},DE89 3704 0044", f"{row},de8937040044", header=header)
    assert sorted(each.step for each in batch.children) == ["closed", "request_payout"]


def test_a_loan_that_is_paid_out_reaches_no_officer_again(submit, outside):
    [loan] = submit(LARGE).children
    loan.approve()
    loan.approve()
    letters = outside.letters()
    assert (submit(LARGE).note, outside.letters()) == ("Duplicate: 1.", letters)


def test_one_reference_for_two_applications_stops_both_and_the_title_says_which(submit):
    batch = submit(LARGE, DOUBTFUL, SOUND)
    assert (len(batch.children), title(batch.state)) == (1, "Applications in a.csv. Could not read row 2, 4")
    assert "No row can be used. Row 2: amount" in submit(BAD).error


def test_a_changed_amount_is_bounded_and_shown_to_all_who_decide_later(submit):
    [loan] = submit(LARGE).children
    with pytest.raises(Exception, match="less than or equal to 1000000"):
        loan.approve(edit={"amount": 5_000_000})
    loan.approve(edit={"amount": 20_000}, conditions=["A guarantor"])
    loan.answer(PAYSLIP)
    for _ in ("the conditions", "the payout"):
        assert [each["now"] for each in loan.requests[0].evidence if each["block"] == "alert"] == ["20,000.00"]
        loan.approve()


def test_a_file_of_something_else_says_what_it_lacks(submit):
    assert "no column for: duration_months" in submit("1", header="amount").error


def opinion(lend, confidence):
    return chat(tool="final_result", arguments={"lend": lend, "confidence": confidence, "reasons": ["A sample."]})


@pytest.mark.parametrize(
    ("row", "answer", "step"),
    [
        (SOUND, opinion(True, 0.9), "request_payout"),
        (SOUND, opinion(False, 0.9), "review"),
        (SOUND, opinion(True, 0.6), "review"),
        (SOUND, error(400, "invalid_request_error"), "review"),
        (DOUBTFUL, opinion(True, 1), "review"),
    ],
)
def test_a_model_can_send_an_application_to_an_officer_and_never_past_one(submit, provider, row, answer, step):
    provider.answers.append(answer)
    [loan] = submit(f"{row},A92,61,A201", header=f"{HEADER},personal_status_sex,age,foreign_worker").children
    sent = json.dumps(provider.requests)
    assert (loan.step, "Credit history" in sent) == (step, True)
    assert [each for each in ("A92", "61", "A201", "Sample Applicant") if each in sent] == []


@needs_data
def test_protected_attributes_play_no_part():
    def scores(**changes):
        rows = [row | changes for row in data.labelled(data.LOANS).values()]
        writer = csv.DictWriter(written := io.StringIO(), rows[0])
        writer.writeheader()
        writer.writerows(rows)
        read = read_rows(File.from_bytes("a.csv", written.getvalue().encode()), Application)
        return [scorecard.score(each) for each in read.values.values()]

    as_published = scores()
    assert len(as_published) == 1000
    assert scores(personal_status_sex="A92", age=19, foreign_worker="A202", job="A171", outcome=2) == as_published
    assert scores(savings="A64") != as_published


@needs_data
def test_the_points_are_those_that_the_tuning_rows_give():
    assert fitting.fit() == (scorecard.BASE, scorecard.POINTS)


@pytest.mark.thorough
def test_a_crash_at_any_boundary_pays_once(agentflow, submit, outside):
    def scenario():
        outside.empty()
        batch = submit(DOUBTFUL)
        batch.approve(conditions=["A guarantor"])
        batch.answer(PAYSLIP)
        batch.approve()
        batch.approve()
        assert outside.paid() == [("L-102", "3400")]
        return outside.letters()

    agentflow.crash_everywhere(scenario)
