"""Opening a PDF: the invoice that Factur-X and ZUGFeRD attach to it, and pictures of its pages for people."""

import subprocess
import sys
from pathlib import Path

from pydantic import Base64Bytes, BaseModel

from .reader import UnreadableInvoice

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
    return b"%PDF-" in content[:1024]


def open_pdf(content: bytes) -> Pdf:
    """In a process of its own with none of our settings, because a stranger's file can crash or hang the parser."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("pdf_parts.py"))]
    try:
        ran = subprocess.run(command, input=content, capture_output=True, timeout=_SECONDS, env={})
    except subprocess.TimeoutExpired:
        raise UnreadableInvoice(f"The PDF could not be opened in {_SECONDS} seconds.") from None
    if ran.returncode:
        why = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        if "password" in why.lower():
            raise UnreadableInvoice("The PDF needs a password: ask the supplier for one without.")
        raise UnreadableInvoice(f"The PDF is damaged, or cut short: {why or 'it crashed the reader'}")
    return Pdf.model_validate_json(ran.stdout)
