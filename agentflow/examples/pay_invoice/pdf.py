"""Opening a PDF: the invoice that Factur-X and ZUGFeRD attach to it, and pictures of its pages for people."""

import codecs
import subprocess
import sys

from pydantic import Base64Bytes, BaseModel

from . import pdf_parts
from .document import UnreadableInvoice

_STANDARD_NAMES = ("factur-x.xml", "zugferd-invoice.xml", "xrechnung.xml")
_SECONDS = 60


class Pdf(BaseModel):
    attachments: list[tuple[str, Base64Bytes]]
    pages: list[Base64Bytes]
    page_count: int

    def invoice(self) -> bytes | None:
        """Raises UnreadableInvoice if there are two that differ."""
        found = {content for name, content in self.attachments if name.lower() in _STANDARD_NAMES}
        if len(found) > 1:
            raise UnreadableInvoice("The PDF holds several invoices: ask the supplier for one in each file.")
        return found.pop() if found else None


def is_pdf(content: bytes) -> bool:
    """Readers allow other bytes before the signature. In XML, though, it is only something that the invoice says."""
    before, signature, _ = content[:1024].partition(b"%PDF-")
    return bool(signature) and not before.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")


def open_pdf(content: bytes) -> Pdf:
    """In a process of its own with none of our settings: PDFium is not thread-safe, and a file can crash or hang it."""
    command = [sys.executable, "-P", pdf_parts.__file__]
    try:
        ran = subprocess.run(command, input=content, capture_output=True, timeout=_SECONDS, env={})
    except subprocess.TimeoutExpired:
        raise UnreadableInvoice(f"The PDF could not be opened in {_SECONDS} seconds.") from None
    if ran.returncode == pdf_parts.REFUSED:
        raise UnreadableInvoice(ran.stdout.decode().strip())
    if ran.returncode:
        raise UnreadableInvoice("The PDF crashed the reader, so it may be damaged: ask the supplier to send it again.")
    return Pdf.model_validate_json(ran.stdout)
