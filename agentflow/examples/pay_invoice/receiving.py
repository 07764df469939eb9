"""The first steps of `pay-invoice`: until it is known what the invoice says, and that it fits its order."""

from datetime import date, timedelta
from decimal import Decimal

from pydantic import BaseModel, Field

from agentflow import Check, Context, Facts, File, Move, Wording, fail, goto, perform, question

from ..mail import send_letter
from . import evidence, orders
from .actions import enter_in_register, find_purchase_order
from .checks import Finding
from .invoice import Details, Invoice, Totals
from .reader import UnreadableInvoice, read_file
from .state import Dispute, Payable, pay_invoice


class Typed(BaseModel):
    supplier: str = Field(min_length=1, max_length=300)
    number: str = Field(min_length=1, max_length=100, title="Invoice number")
    amount: Decimal = Field(gt=0, lt=10**12, decimal_places=2, title="Amount due")
    currency: str = Field("EUR", pattern=r"^[A-Za-z]{3}$")
    account: str = Field(min_length=1, max_length=100, description="The IBAN to pay to.")
    due: date | None = None
    order: str | None = Field(None, max_length=100, title="Purchase order")


class Reply(BaseModel):
    message: str = Field(min_length=1, max_length=2000)
    corrected_invoice: File | None = None


@pay_invoice.step(to=["type_in", "look_up"])
def read(state: Payable, ctx: Context) -> Move:
    try:
        reading = read_file(state.file.read())
    except UnreadableInvoice as error:
        return fail(str(error))
    # Later steps fill these, whatever the run's input or the invoice before a correction said.
    state.findings = []
    state.assessment = state.payment = state.outcome = None
    state.pages = [File.from_bytes(f"page-{number}.webp", page) for number, page in enumerate(reading.pages, 1)]
    state.page_count = reading.page_count
    if reading.figures is None:
        return goto("type_in")
    state.invoice, state.details = reading.figures
    if state.pages:
        text = "The figures are from the data in the PDF. Its pages could say otherwise, so compare them."
        state.findings.append(Finding(text=text, level="warning"))
    return goto("look_up")


@pay_invoice.step(to=["take_typed", "give_up"])
def type_in(state: Payable, ctx: Context) -> Move:
    return question(
        Typed,
        title=f"Type in {state.file.name}, which holds no invoice data",
        reviewers="finance",
        timeout=timedelta(days=7),
        evidence=[*evidence.pages(state.pages, state.page_count), state.file],
        wording=Wording(
            button="Check it",
            approved="it is checked, and someone is asked to approve the payment.",
            timed_out="it is not paid.",
        ),
        then="take_typed",
        timed_out="give_up",
    )


@pay_invoice.step(to=["look_up"])
def take_typed(state: Payable, ctx: Context) -> Move:
    assert ctx.decision is not None
    typed = ctx.result
    state.invoice = Invoice(
        kind="invoice",
        number=typed.number,
        supplier=typed.supplier,
        currency=typed.currency.upper(),
        amount=typed.amount,
        due=typed.due,
        account=typed.account,
    )
    state.details = Details(order=typed.order, accounts=[typed.account], totals=Totals(payable=typed.amount))
    state.findings.append(Finding(text=f"{ctx.decision.by[0]} typed the figures in from the PDF.", level="warning"))
    return goto("look_up")


def register(state: Payable, ctx: Context) -> Move:
    return perform(enter_in_register.call(ctx.run_id, state.invoice), then="compare")


@pay_invoice.step(to=["match", "compare"])
def look_up(state: Payable, ctx: Context) -> Move:
    invoice, details = state.as_read()
    if state.dispute:
        state.findings += orders.since_the_dispute(state.dispute, invoice, details)
        details.order = details.order or state.dispute.order
    if details.order and invoice.kind == "invoice":
        return perform(find_purchase_order.call(details.order), then="match")
    return register(state, ctx)


@pay_invoice.step(to=["await_supplier", "compare"])
def match(state: Payable, ctx: Context) -> Move:
    invoice, details = state.as_read()
    found = orders.match(invoice, details, ctx.result)
    state.findings.append(found)
    if found.level != "alert":
        return register(state, ctx)
    assert details.order is not None
    state.dispute = state.dispute or Dispute(why=found.text, order=details.order, account=invoice.account)
    text = f"{found.text} Please correct the invoice, or explain it."
    letter = send_letter.call(details.seller_email or invoice.supplier, f"We dispute invoice {invoice.number}", text)
    return perform(letter, then="await_supplier")


@pay_invoice.step(to=["hear_supplier", "give_up"])
def await_supplier(state: Payable, ctx: Context) -> Move:
    """Finance sends the supplier a link to this form, or fills it in from their answer."""
    assert state.dispute is not None
    invoice, _ = state.as_read()
    trouble = [Check(state.dispute.trouble, passed=False)] if state.dispute.trouble else []
    return question(
        Reply,
        title=f"{invoice.supplier}'s reply to the dispute of {invoice.number}",
        reviewers="finance",
        outsiders=True,
        timeout=timedelta(days=30),
        evidence=[*trouble, Facts("The dispute", {"Why": state.findings[-1].text})],
        then="hear_supplier",
        timed_out="give_up",
    )


@pay_invoice.step(to=["await_supplier", "read", "compare"])
def hear_supplier(state: Payable, ctx: Context) -> Move:
    assert state.dispute is not None
    state.dispute.replies.append(ctx.result.message)
    if corrected := ctx.result.corrected_invoice:
        state.dispute.trouble = why_unreadable(corrected)
        if state.dispute.trouble:
            return goto("await_supplier")
        state.file = corrected
        return goto("read")
    # Whoever typed it is named, so that a reviewer's own words never pass for the supplier's.
    assert ctx.decision is not None
    [writer] = ctx.decision.by
    source = "sent through the supplier's link" if writer == "outsider:link" else f"entered by {writer}"
    state.findings.append(Finding(text=f"The reply to the dispute, {source}: “{ctx.result.message}”", level="warning"))
    return register(state, ctx)


def why_unreadable(file: File) -> str:
    """Asked before `read` gets a correction, where a bad file would fail the run and so end the dispute."""
    try:
        read_file(file.read())
    except UnreadableInvoice as error:
        return f"{file.name} could not be read, so send it again. {error}"
    return ""


@pay_invoice.step(to=["not_paid"])
def give_up(state: Payable, ctx: Context) -> Move:
    state.outcome = "Nobody answered in time, so it was not paid."
    return goto("not_paid")
