"""Read an electronic invoice (EN 16931) in either of its syntaxes, UBL or CII, alone or attached to a PDF."""

from dataclasses import dataclass, field

from lxml import etree

from . import cii, ubl
from .document import MAX_BYTES, UnreadableInvoice, parse
from .fields import Node
from .invoice import Details, Invoice
from .pdf import is_pdf, open_pdf

__all__ = ["MAX_BYTES", "UnreadableInvoice", "read_file", "read_invoice"]

_SYNTAXES = {ubl.INVOICE: ubl.read, ubl.CREDIT_NOTE: ubl.read, cii.INVOICE: cii.read}
_PEPPOL_ENVELOPE = "{http://www.unece.org/cefact/namespaces/StandardBusinessDocumentHeader}StandardBusinessDocument"


@dataclass(frozen=True)
class Reading:
    figures: tuple[Invoice, Details] | None
    """None for a PDF that holds no invoice data."""
    pages: list[bytes] = field(default_factory=list)
    page_count: int = 0


def read_file(content: bytes) -> Reading:
    """XML or a PDF. Raises UnreadableInvoice, whose message names the cause."""
    if not is_pdf(content):
        return Reading(read_invoice(content))
    pdf = open_pdf(content)
    attached = pdf.invoice()
    return Reading(None if attached is None else read_invoice(attached), pdf.pages, pdf.page_count)


def read_invoice(content: bytes) -> tuple[Invoice, Details]:
    """XML. Raises UnreadableInvoice."""
    root = parse(content)
    if root.tag == _PEPPOL_ENVELOPE:
        enclosed = [child for child in root if child.tag in _SYNTAXES]
        if len(enclosed) != 1:
            raise UnreadableInvoice(f"The file is an envelope that holds {len(enclosed)} invoices, not one.")
        root = enclosed[0]
    name = etree.QName(root)
    if name.text not in _SYNTAXES:
        namespace = f"the namespace {name.namespace[:100]}" if name.namespace else "no namespace"
        raise UnreadableInvoice(f"The file is XML, but not an invoice in UBL or CII: its root has {namespace}.")
    return _SYNTAXES[name.text](Node(root))
