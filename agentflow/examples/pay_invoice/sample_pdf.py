"""Write a sample invoice as a PDF of one page, with or without its data attached."""

from .sample_xml import BUYER, Sample


def as_pdf(sample: Sample, attached: bytes | None = None) -> bytes:
    seller = sample.supplier
    lines = [
        *(seller.name, f"Invoice {sample.number}, to {BUYER}", "A sample, not a bill to pay.", ""),
        *(f"{item.quantity} x {item.name}: {item.net}" for item in sample.items),
        *("", f"To pay, with tax: {seller.currency} {sample.total}", f"Account: {sample.account or seller.account}"),
    ]
    text = b"BT /F 13 Tf 22 TL 50 380 Td %s ET" % b" ".join(
        b"<%s> '" % each.encode("cp1252").hex().encode() for each in lines
    )
    names = b"/Names << /EmbeddedFiles << /Names [(factur-x.xml) 5 0 R] >> >> /AF [5 0 R]" if attached else b""
    font = b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R %s >>" % names,
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 420] /Contents 4 0 R /Resources << /Font << /F %s >> >> >>"
        % font,
        _stream(text),
        b"<< /Type /Filespec /F (factur-x.xml) /AFRelationship /Alternative /EF << /F 6 0 R >> >>",
        _stream(attached or b""),
    ]
    body, table = b"%PDF-1.7\n", b"xref\n0 7\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    return body + table + b"trailer\n<< /Size 7 /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % len(body)


def _stream(content: bytes) -> bytes:
    return b"<< /Length %d >>\nstream\n%s\nendstream" % (len(content), content)
