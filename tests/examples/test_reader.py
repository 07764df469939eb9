"""Reading UBL and CII: the published examples, the corners of the standard, and files that must be refused."""

import codecs
import csv
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from agentflow.examples.pay_invoice.invoice import Details, Invoice, Line
from agentflow.examples.pay_invoice.reader import UnreadableInvoice, read_invoice
from agentflow.examples.pay_invoice.sample_xml import Item, Sample, Supplier, as_cii, as_ubl

PUBLISHED = Path(__file__).resolve().parents[3] / "shared" / "data" / "invoices"
IBAN = "DE89 3704 0044 0532 0130 00"
SAMPLE = Sample(Supplier("Müller & Söhne", "m", "DE", "EUR", 19, IBAN), "R-1", 0, [Item("Desk", 2, "50.00")])
UBL = as_ubl(SAMPLE, date(2026, 1, 1)).decode()
CII = as_cii(SAMPLE, date(2026, 1, 1)).decode()
PAYABLE = '<cbc:PayableAmount currencyID="EUR">119.00</cbc:PayableAmount>'
both_syntaxes = pytest.mark.parametrize("text", [UBL, CII], ids=["ubl", "cii"])


def edited(text, old, new):
    assert old in text
    return text.replace(old, new).encode()


def before(text, anchor, extra):
    return edited(text, anchor, extra + anchor)


def with_amount(amount):
    return edited(UBL, PAYABLE, PAYABLE.replace("119.00", amount))


def enveloped(*invoices):
    namespace = "http://www.unece.org/cefact/namespaces/StandardBusinessDocumentHeader"
    content = "<StandardBusinessDocumentHeader/>" + "".join(text.partition("?>")[2] for text in invoices)
    return f'<StandardBusinessDocument xmlns="{namespace}">{content}</StandardBusinessDocument>'.encode()


def cause(content):
    with pytest.raises(UnreadableInvoice) as refusal:
        read_invoice(content)
    return str(refusal.value)


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the published invoices are not in ../shared/data/invoices")
def test_every_published_invoice_matches_its_row():
    rows = list(csv.DictReader((PUBLISHED / "truth.csv").read_text(encoding="utf-8").splitlines()))
    assert len(rows) == 44
    for row in rows:
        invoice, _ = read_invoice((PUBLISHED / row["file"]).read_bytes())
        expected = {name: value or None for name, value in row.items() if name not in ("file", "syntax")}
        assert invoice.model_dump(mode="json") == expected, row["file"]


@both_syntaxes
def test_an_invoice_is_read_in_full(text):
    invoice, details = read_invoice(text.encode())
    assert invoice.model_dump(mode="json") == {
        "kind": "invoice",
        "number": "R-1",
        "supplier": "Müller & Söhne",
        "currency": "EUR",
        "amount": "119.00",
        "due": "2026-01-31",
        "account": IBAN,
    }
    assert details.model_dump(mode="json", exclude_none=True) == {
        "type_code": "380",
        "issued": "2026-01-01",
        "buyer": "Sample Company GmbH",
        "payment_reference": "R-1",
        "payment_means": ["30"],
        "accounts": [IBAN],
        "seller_email": "billing@m.example",
        "lines": [{"name": "Desk", "quantity": "2", "unit": "C62", "price": "50.00", "net": "100.00"}],
        "totals": {
            "lines": "100.00",
            "without_tax": "100.00",
            "tax": "19.00",
            "with_tax": "119.00",
            "payable": "119.00",
        },
    }
    assert Invoice.model_validate_json(invoice.model_dump_json()) == invoice
    assert Details.model_validate_json(details.model_dump_json()) == details


SAVED_AS = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 declared": lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
    "utf-16 declared as utf-8": lambda text: text.encode("utf-16"),
    "utf-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 little-endian without a mark": lambda text: text.encode("utf-16-le"),
    "utf-16 big-endian without a mark": lambda text: ("\n" + text).encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "utf-8 declared as utf-16": lambda text: text.replace("UTF-8", "UTF-16").encode(),
    "utf-8 declared as latin-1": lambda text: text.replace("UTF-8", "ISO-8859-1").encode(),
    "latin-1 declared": lambda text: text.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "latin-1 declared as utf-8": lambda text: text.encode("latin-1"),
    "latin-1 undeclared": lambda text: text.partition("?>")[2].encode("latin-1"),
    "a DOS code page": lambda text: text.replace("UTF-8", "IBM850").encode("cp850"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "leading blank lines": lambda text: ("\n\r\n  " + text).encode(),
    "a leading comment": lambda text: text.replace("?>", "?><!-- <!DOCTYPE x> --><?style a?>").encode(),
    "other prefixes": lambda text: re.sub(r"\b(cac|cbc|rsm|ram|udt)(?=[:=])", r"n\1", text).encode(),
    "indented values": lambda text: re.sub(r">([^<>\s][^<>]*)</", r">\n\t \1\n  </", text).encode(),
    "wrapped values": lambda text: text.replace("&amp; ", "&amp;\n      ").encode(),
}


@both_syntaxes
@pytest.mark.parametrize("how", SAVED_AS)
def test_however_it_was_saved_it_reads_as_the_clean_file(text, how):
    assert read_invoice(SAVED_AS[how](text)) == read_invoice(text.encode())


@pytest.mark.parametrize("declared", ["windows-1252", "ISO-8859-1", "UTF-8"])
def test_windows_punctuation_survives(declared):
    content = UBL.replace("UTF-8", declared).replace("Müller", "Müller’s €").encode("cp1252")
    assert read_invoice(content)[0].supplier == "Müller’s € & Söhne"


@pytest.mark.parametrize(
    "written", ["1<!-- x -->19.00", "11<?x y?>9.00", "1<![CDATA[19]]>.00", "&#49;19.00", "+119.00"]
)
def test_nothing_inside_an_amount_hides_its_digits(written):
    assert str(read_invoice(with_amount(written))[0].amount) == "119.00"


@pytest.mark.parametrize(("written", "read"), [(".5", "0.5"), ("5.", "5"), ("-007.10", "-7.10"), ("1.005", "1.005")])
def test_every_form_of_xs_decimal_is_read(written, read):
    assert str(read_invoice(with_amount(written))[0].amount) == read


@pytest.mark.parametrize("written", ["NaN", "INF", "1e3", "119,00", "1,190.00", "1_000", "١١٩", ".", "9" * 16])
def test_an_amount_that_is_not_a_plain_number_is_refused(written):
    assert cause(with_amount(written)).startswith(f"The amount due “{written}” is not a plain number")


@both_syntaxes
@pytest.mark.parametrize(("code", "kind"), [("381", "credit_note"), ("261", "credit_note"), ("384", "invoice")])
def test_the_type_code_marks_a_credit_note(text, code, kind):
    assert read_invoice(edited(text, ">380<", f">{code}<"))[0].kind == kind


def test_a_ubl_credit_note_has_its_own_lines_and_due_date():
    text = as_ubl(Sample(SAMPLE.supplier, "C-1", 0, SAMPLE.items, is_credit_note=True), date(2026, 1, 1)).decode()
    invoice, details = read_invoice(
        before(text, "<cbc:PaymentID>", "<cbc:PaymentDueDate>2026-02-03</cbc:PaymentDueDate>")
    )
    assert (invoice.kind, invoice.due) == ("credit_note", date(2026, 2, 3))
    assert details.lines == [Line(name="Desk", quantity=2, unit="C62", price=50, net=100)]


@pytest.mark.parametrize("zone", ["Z", "+14:00", "-11:00"])
def test_a_zone_does_not_move_the_due_date(zone):
    assert read_invoice(edited(UBL, "2026-01-31", f"2026-01-31{zone}"))[0].due == date(2026, 1, 31)


def test_the_due_date_is_the_first_among_several_payment_terms():
    terms = "<ram:SpecifiedTradePaymentTerms>"
    undated = f"{terms}<ram:Description>2% off</ram:Description></ram:SpecifiedTradePaymentTerms>"
    assert read_invoice(before(CII, terms, undated))[0].due == date(2026, 1, 31)


def test_a_cii_account_may_be_a_domestic_number():
    content = edited(CII, f"<ram:IBANID>{IBAN}</ram:IBANID>", "<ram:ProprietaryID>5402-9681</ram:ProprietaryID>")
    assert read_invoice(content)[0].account == "5402-9681"


def test_several_payment_means_give_each_account_once():
    means = "<cac:PaymentMeans><cbc:PaymentMeansCode>58</cbc:PaymentMeansCode>{}</cac:PaymentMeans>"
    account = "<cac:PayeeFinancialAccount><cbc:ID>{}</cbc:ID></cac:PayeeFinancialAccount>"
    more = "".join(means.format(account.format(number)) for number in ("", "123", IBAN.replace(" ", "")))
    invoice, details = read_invoice(before(UBL, "<cac:PaymentTerms>", more))
    assert (invoice.account, details.accounts, details.payment_means) == (IBAN, [IBAN, "123"], ["30", "58"])


@pytest.mark.parametrize(
    "content",
    [
        before(
            UBL, "<cac:TaxTotal>", '<cac:TaxTotal><cbc:TaxAmount currencyID="SEK">210</cbc:TaxAmount></cac:TaxTotal>'
        ),
        before(CII, "<ram:TaxTotalAmount ", '<ram:TaxTotalAmount currencyID="SEK">210</ram:TaxTotalAmount>'),
    ],
    ids=["ubl", "cii"],
)
def test_tax_in_a_second_currency_is_kept_apart(content):
    totals = read_invoice(content)[1].totals
    assert (totals.tax, totals.tax_in_tax_currency) == (19, 210)


def test_prepaid_and_rounding_amounts_are_read():
    extra = "<cbc:PrepaidAmount>20</cbc:PrepaidAmount><cbc:PayableRoundingAmount>-0.01</cbc:PayableRoundingAmount>"
    totals = read_invoice(before(UBL, PAYABLE, extra))[1].totals
    assert (totals.prepaid, totals.rounding) == (20, Decimal("-0.01"))


def test_the_trading_name_serves_only_without_a_legal_name():
    trading = "<cac:PartyName><cbc:Name>Desks</cbc:Name></cac:PartyName>"
    both = before(UBL, "<cac:PartyTaxScheme>", trading)
    assert read_invoice(both)[0].supplier == "Müller & Söhne"
    assert read_invoice(edited(both.decode(), "Müller &amp; Söhne", ""))[0].supplier == "Desks"


@pytest.mark.parametrize(("name", "payee"), [("Factor AG", "Factor AG"), ("MÜLLER &amp; SÖHNE", None)])
def test_the_payee_is_given_only_if_it_is_someone_else(name, payee):
    party = f"<cac:PayeeParty><cac:PartyName><cbc:Name>{name}</cbc:Name></cac:PartyName></cac:PayeeParty>"
    assert read_invoice(before(UBL, "<cac:PaymentMeans>", party))[1].payee == payee


def test_sub_lines_are_not_counted_twice():
    sub_line = "<cac:SubInvoiceLine><cbc:LineExtensionAmount>60</cbc:LineExtensionAmount></cac:SubInvoiceLine>"
    assert [line.net for line in read_invoice(before(UBL, "</cac:InvoiceLine>", sub_line))[1].lines] == [100]

    line = re.search(r"<(ram:IncludedSupplyChainTradeLineItem)>.*</\1>", CII, re.DOTALL)[0]
    group = line.replace("</ram:LineID>", "</ram:LineID><ram:LineStatusReasonCode>GROUP</ram:LineStatusReasonCode>")
    assert [line.net for line in read_invoice(before(CII, line, group))[1].lines] == [100]


@both_syntaxes
def test_a_peppol_envelope_is_opened(text):
    assert read_invoice(enveloped(text)) == read_invoice(text.encode())


def test_a_19_mb_attachment_does_not_stop_the_reading():
    attachment = f"<cbc:EmbeddedDocumentBinaryObject>{'QUJD' * 4_750_000}</cbc:EmbeddedDocumentBinaryObject>"
    reference = f"<cac:AdditionalDocumentReference>{attachment}</cac:AdditionalDocumentReference>"
    assert read_invoice(before(UBL, "<cac:AccountingSupplierParty>", reference)) == read_invoice(UBL.encode())


WITH_ENTITY = UBL.replace("?>", '?><!-- x --><!DOCTYPE Invoice [<!ENTITY a "9">]>').replace("R-1", "&a;")
REFUSED = {
    "empty": (b"", "is empty"),
    "blank": (codecs.BOM_UTF8 + b" \r\n", "is empty"),
    "csv": (b"number,amount\n1,2\n", "is not XML"),
    "binary": (bytes(range(256)), "is not XML"),
    "pdf": (b"%PDF-1.7\n\xe2\xe3", "is a PDF"),
    "zip": (b"PK\x03\x04", "is a ZIP"),
    "web page": (b"<!DOCTYPE html><html></html>", "is a web page"),
    "other xml": (b"<Order><ID>1</ID></Order>", "its root element is Order"),
    "another Invoice": (b"<Invoice><ID>1</ID></Invoice>", "its root has no namespace"),
    "undeclared prefix": (b"<x:Invoice></x:Invoice>", "not well-formed"),
    "zugferd 1": (b"<rsm:CrossIndustryDocument/>", "ZUGFeRD 1"),
    "entity": (WITH_ENTITY.encode(), "DOCTYPE or entities"),
    "entity in utf-16": (WITH_ENTITY.encode("utf-16"), "DOCTYPE or entities"),
    "entity in utf-16 without a mark": (WITH_ENTITY.encode("utf-16-be"), "DOCTYPE or entities"),
    "external dtd": (edited(UBL, "?>", '?><!DOCTYPE Invoice SYSTEM "invoice.dtd">'), "DOCTYPE or entities"),
    "bare ampersand": (edited(UBL, "&amp;", "&"), "not well-formed XML"),
    "two invoices": ((UBL + UBL).encode(), "not well-formed XML"),
    "two in an envelope": (enveloped(UBL, CII), "holds 2 invoices"),
    "mixed encodings": (UBL.encode().replace("ö".encode(), b"\xf6"), "mixes UTF-8"),
    "unknown encoding": (UBL.replace("UTF-8", "punycode").encode("latin-1"), "encoding punycode"),
    "no number": (edited(UBL, "<cbc:ID>R-1</cbc:ID>", ""), "has no number"),
    "endless number": (edited(UBL, "R-1", "1" * 501), "number is over 500"),
    "invisible supplier": (edited(CII, "Müller &amp; Söhne", "\u200b"), "has no supplier name"),
    "no amount": (edited(UBL, PAYABLE, ""), "has no amount due"),
    "two amounts": (before(UBL, PAYABLE, PAYABLE.replace("119", "1")), "more than once: “1.00” and “119.00”"),
    "two totals": (before(UBL, "<cac:InvoiceLine>", "<cac:LegalMonetaryTotal/>"), "totals more than once"),
    "element in an amount": (with_amount("1<b/>19"), "holds XML elements"),
    "other currency": (edited(UBL, PAYABLE, PAYABLE.replace("EUR", "USD")), "is in “USD”, but the invoice's currency"),
    "currency sign": (edited(CII, ">EUR<", ">€<"), "not a three-letter code"),
    "impossible date": (edited(CII, "20260131", "20260231"), "due date “20260231” is not a date"),
    "ambiguous date": (edited(UBL, "2026-01-31", "01/02/2026"), "due date “01/02/2026” is not a date"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(case):
    content, expected = REFUSED[case]
    assert expected in cause(content)


def test_a_file_that_is_too_big_is_refused():
    assert "over 20 MB" in cause(UBL.encode() + b" " * 20 * 1024 * 1024)
    assert "too many XML elements" in cause(before(UBL, "</Invoice>", "<a/>" * 2_000_000))
    assert "over 20,000 InvoiceLine" in cause(before(UBL, "</Invoice>", "<cac:InvoiceLine/>" * 20_000))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_cut_anywhere_is_reported_as_cut_short(encoding):
    whole = UBL.strip().encode(encoding)
    assert {cause(whole[:length]) for length in range(4, len(whole))} == {
        "The file is cut short: it ends before the invoice does."
    }
