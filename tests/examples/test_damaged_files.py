"""Whatever is done to a file, its reader gives values that the file holds, or a sentence."""

import re
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentflow import File, InvalidInput, read_rows
from agentflow.examples.contract_review import clauses
from agentflow.examples.contract_review import samples as contracts
from agentflow.examples.contract_review.document import LONGEST, read_contract
from agentflow.examples.literature_review import samples as papers
from agentflow.examples.literature_review.criteria import Criteria, by_keywords
from agentflow.examples.literature_review.papers import read_papers
from agentflow.examples.loan_review import samples as loans
from agentflow.examples.loan_review import scorecard
from agentflow.examples.loan_review.application import Application
from agentflow.examples.pay_invoice import evidence
from agentflow.examples.pay_invoice.checks import check, why_not_payable
from agentflow.examples.pay_invoice.reader import UnreadableInvoice, read_file
from agentflow.examples.pay_invoice.sample_pdf import as_pdf
from agentflow.examples.pay_invoice.sample_xml import Item, Sample, as_cii, as_ubl
from agentflow.examples.pay_invoice.samples import SUPPLIES

TODAY = date(2030, 1, 1)
CHAIRS = Sample(SUPPLIES, "INV-1", 1, [Item("Office chair", 2, "50.00")], order="PO-1")
UBL, CII = as_ubl(CHAIRS, TODAY), as_cii(CHAIRS, TODAY)
AMOUNT_DUE = re.compile(r"(PayableAmount[^<>]*>)120\.00")

awkward = st.sampled_from(
    [*"\0\n\r\t <>&\"',;.-0\u00a0\u200b\u2028\ufeff٣²ß", "1e9", "NaN", "9" * 15, "0." + "0" * 19 + "1", "9999-12-31"]
)
pieces = st.one_of(awkward.map(str.encode), st.binary(max_size=4))
numbers = st.lists(st.one_of(awkward, st.text("0123456789.,", min_size=1, max_size=6)), max_size=3).map("".join)


@st.composite
def damaged(draw, content):
    """With bytes replaced, or lines repeated and moved."""
    for _ in range(draw(st.integers(1, 4))):
        if draw(st.booleans()):
            at = draw(st.integers(0, len(content)))
            content = content[:at] + draw(pieces) + content[at + draw(st.sampled_from([0, 1, 5, 60])) :]
        else:
            lines = content.split(b"\n")
            places = st.integers(0, len(lines) - 1)
            at, other = draw(places), draw(places)
            lines[at : at + draw(st.integers(0, 1))] = [lines[other]]
            content = b"\n".join(lines)
    return content


@st.composite
def with_other_values(draw, xml):
    """Still well-formed, for the most part, so that the reader gets as far as the values."""
    for _ in range(draw(st.integers(1, 3))):
        value = draw(st.sampled_from(list(re.finditer(rb"(?<=>)[^<>\n]+(?=</)", xml))))
        xml = xml[: value.start()] + draw(numbers).encode() + xml[value.end() :]
    return xml


def expect_a_sentence(error):
    assert re.fullmatch(r"[A-Z][^\n]{10,400}\.", str(error))
    assert "Error" not in str(error)


def invoice_in(content):
    """It goes as far as the reviewer's page. None if it is refused, or holds no data."""
    try:
        figures = read_file(content).figures
    except UnreadableInvoice as error:
        expect_a_sentence(error)
        return None
    if figures is None:
        return None
    why_not_payable(*figures, [])
    evidence.from_findings(check(*figures, [], TODAY))
    evidence.summary(*figures)
    evidence.lines(*figures)
    return figures[0]


@given(st.one_of(damaged(UBL), damaged(CII), with_other_values(UBL), with_other_values(CII)))
def test_a_damaged_invoice_is_refused_or_asks_for_the_amount_that_is_written(content):
    if invoice := invoice_in(content):
        written = re.findall(r"PayableAmount[^<>]*>\s*([-+\d.]+)\s*</", content.decode(errors="ignore"))
        assert {Decimal(each) for each in written} == {invoice.amount}


@given(st.sampled_from([UBL, CII]), numbers)
def test_an_amount_due_is_a_plain_number_or_is_refused(xml, amount):
    if invoice := invoice_in(AMOUNT_DUE.sub(lambda found: found[1] + amount, xml.decode()).encode()):
        assert re.fullmatch(r"-?[0-9]*\.?[0-9]*", amount.strip())
        assert invoice.amount == Decimal(amount.strip())


@pytest.mark.thorough
@settings(max_examples=12)
@given(damaged(as_pdf(CHAIRS, CII)), st.booleans())
def test_a_damaged_pdf_is_refused_or_read(content, is_cut):
    invoice_in(content[: len(content) // 2] if is_cut else content)


def rows_in(content, read):
    try:
        rows = read(File.from_bytes("sample", content))
    except InvalidInput as error:
        expect_a_sentence(error)
        return []
    assert rows.values or rows.problems
    return list(rows.values.values())


@given(damaged(loans.CONTENT))
def test_damaged_applications_are_refused_or_scored(content):
    for application in rows_in(content, lambda file: read_rows(file, Application)):
        assert 0.5 <= scorecard.score(application).confidence <= 1
        assert application.identity()


@given(numbers)
def test_the_amount_of_a_loan_has_the_digits_that_were_written(amount):
    header, row, *_ = loans.CONTENT.decode().splitlines()
    content = "\n".join([header, row.replace("6200", '"' + amount.replace('"', '""') + '"')]).encode()
    for application in rows_in(content, lambda file: read_rows(file, Application)):
        digits = "".join(str(int(each)) for each in amount.partition("e")[0] if each.isdecimal())
        assert f"{application.amount:f}".replace(".", "").strip("0") == digits.strip("0")


@given(damaged(papers.CONTENT))
def test_damaged_papers_are_refused_or_screened(content):
    for paper in rows_in(content, read_papers):
        assert by_keywords(paper, Criteria()).reason


@given(damaged(contracts.CONTENT))
def test_a_damaged_contract_is_refused_or_split_with_no_word_lost(content):
    try:
        text = read_contract(File.from_bytes("sample", content))
    except InvalidInput as error:
        expect_a_sentence(error)
        return
    parts = clauses.split(text)
    assert " ".join(parts.values()).split() == text.split()
    assert {flag.clause for flag in clauses.by_phrases(text)} <= set(parts)


@pytest.mark.thorough
def test_a_contract_of_one_long_word_does_not_hold_up_a_worker():
    # In a process of its own, because nothing interrupts a regular expression.
    flag = f"from {clauses.__name__} import by_phrases; by_phrases('acquiextend' * ({LONGEST} // 11))"
    subprocess.run([sys.executable, "-c", flag], check=True, timeout=20)
