"""The workflow `pay-invoice`, and its state. Its steps are in `receiving` and `paying`."""

from pydantic import BaseModel, Field

from agentflow import File, Reasoning, Workflow

from .checks import Finding
from .invoice import Details, Invoice, money


class Dispute(BaseModel):
    """What the first invoice said. It outlasts any correction, which may come from anyone who has the link."""

    why: str
    order: str
    account: str | None
    replies: list[str] = []
    trouble: str = ""
    """Why the last correction could not be read."""


class Payable(BaseModel):
    file: File = Field(title="Invoice", description="XML in UBL or CII, such as XRechnung; or a PDF, such as Factur-X.")
    pages: list[File] = []
    page_count: int = 0
    invoice: Invoice | None = None
    details: Details | None = None
    findings: list[Finding] = []
    dispute: Dispute | None = None
    assessment: Reasoning | None = None
    payment: str | None = None
    outcome: str | None = None

    def as_read(self) -> tuple[Invoice, Details]:
        """For the steps after `read`, by which both are known."""
        assert self.invoice is not None
        assert self.details is not None
        return self.invoice, self.details


def title(state: Payable) -> str:
    if invoice := state.invoice:
        return f"{invoice.supplier}, {invoice.number}, {money(invoice.amount, invoice.currency)}"
    return state.file.name


pay_invoice = Workflow(
    "pay-invoice",
    state=Payable,
    start="read",
    title=title,
    description="Reads an e-invoice, checks it, asks finance, and pays it once.",
)
