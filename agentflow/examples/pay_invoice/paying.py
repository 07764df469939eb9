"""The further steps of `pay-invoice`: the checks, the approval and the payment."""

from datetime import timedelta

from agentflow import Context, Move, Reasoning, Wording, ask, done, goto, perform, spawn

from ..rulebook import configured_model
from . import assessment, evidence
from .actions import mark_in_register, pay_supplier, send_remittance_notice
from .checks import Finding, check, why_not_payable
from .invoice import Invoice, money
from .state import Payable, pay_invoice


@pay_invoice.step(to=["assess", "review", "not_paid"])
def compare(state: Payable, ctx: Context) -> Move:
    """The register has answered with the supplier's other invoices."""
    invoice, details = state.as_read()
    state.outcome = why_not_payable(invoice, details, earlier=ctx.result)
    if state.outcome:
        return perform(mark_in_register.call(ctx.run_id, "not_payable"), then="not_paid")
    state.findings += check(invoice, details, earlier=ctx.result, today=ctx.now.date())
    if not configured_model():
        return goto("review")
    prompt = assessment.prompt(invoice, details, state.findings)
    return spawn(assessment.assessor, {"prompt": prompt}, then="assess", failed="assess")


@pay_invoice.step(to=["review"])
def assess(state: Payable, ctx: Context) -> Move:
    if ctx.error:
        state.findings.append(Finding(text="The model failed to assess this invoice.", level="warning"))
    else:
        state.assessment = Reasoning(ctx.result.output.text, by=ctx.result.by, confidence=ctx.result.output.confidence)
    return goto("review")


@pay_invoice.step(to=["book", "decline"])
def review(state: Payable, ctx: Context) -> Move:
    invoice, details = state.as_read()
    amount = money(invoice.amount, invoice.currency)
    payee = details.payee or invoice.supplier
    payment = pay_supplier.call(
        amount=invoice.amount,
        currency=invoice.currency,
        account=invoice.account,
        payee=payee,
        reference=details.payment_reference or invoice.number,
        supplier=invoice.supplier,
        invoice=invoice.number,
    )
    return ask(
        payment,
        title=f"Pay {amount} to {payee} for {invoice.number}",
        reviewers="finance",
        timeout=time_to_decide(invoice, ctx),
        evidence=[
            *evidence.from_findings(state.findings),
            *([state.assessment] if state.assessment else []),
            evidence.summary(invoice, details),
            evidence.lines(invoice, details),
            *evidence.pages(state.pages, state.page_count),
            state.file,
        ],
        wording=Wording(
            button=f"Approve and pay {amount}",
            approved="the bank pays it, once, and the supplier is told. A payment cannot be undone.",
            rejected="nothing is paid.",
            timed_out="it expires, unpaid.",
        ),
        approved="book",
        rejected="decline",
        timed_out="decline",
        failed="decline",
    )


def time_to_decide(invoice: Invoice, ctx: Context) -> timedelta:
    """Until the invoice is due, but at least two days and at most two weeks."""
    until_due = invoice.due - ctx.now.date() if invoice.due else timedelta(days=7)
    return min(max(until_due, timedelta(days=2)), timedelta(days=14))


@pay_invoice.step(to=["notify"])
def book(state: Payable, ctx: Context) -> Move:
    state.payment = None if ctx.result is None else str(ctx.result)
    return perform(mark_in_register.call(ctx.run_id, "paid"), then="notify")


@pay_invoice.step(to=["paid"])
def notify(state: Payable, ctx: Context) -> Move:
    invoice, details = state.as_read()
    amount = money(invoice.amount, invoice.currency)
    state.outcome = f"Paid {amount} to {invoice.account}."
    notice = send_remittance_notice.call(
        to=details.seller_email or invoice.supplier,
        subject=f"Payment of invoice {invoice.number}",
        text=f"We have paid {amount} to the account {invoice.account} for your invoice {invoice.number}.",
    )
    return perform(notice, then="paid")


@pay_invoice.step(to=["not_paid"])
def decline(state: Payable, ctx: Context) -> Move:
    status = "not_payable"
    if ctx.error and ctx.error.cause == "duplicate":
        state.outcome = "This invoice is already paid: another copy of it was approved first."
    elif ctx.error:
        state.outcome = f"The payment was not made. {ctx.error}"
    elif ctx.decision and ctx.decision.status == "rejected":
        status = "declined"
        state.outcome = f"Rejected by {ctx.decision.by[0]}. {ctx.decision.comment}".strip()
    else:
        state.outcome = "Nobody decided in time, so it was not paid."
    return perform(mark_in_register.call(ctx.run_id, status), then="not_paid")


@pay_invoice.step()
def paid(state: Payable, ctx: Context) -> Move:
    return done(state.outcome or "")


@pay_invoice.step()
def not_paid(state: Payable, ctx: Context) -> Move:
    return done(state.outcome or "")
