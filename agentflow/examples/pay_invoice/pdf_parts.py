"""A script: it takes a PDF on standard input, and prints its attached XML files and its first pages, as JSON.

If it cannot, it prints a sentence for a person instead, and exits with `REFUSED`.
"""

import base64
import io
import json
import resource
import sys
from typing import Any, NoReturn

REFUSED = 3
PAGES_SHOWN = 4
LONGER_SIDE_PIXELS = 1400
MOST_ATTACHMENTS = 50
MOST_ATTACHED_BYTES = 20 * 1024**2
MOST_MEMORY = 1024**3


def main() -> None:
    # Imported here, so that the worker can read `REFUSED` without loading PDFium.
    import pypdfium2

    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    try:
        document = pypdfium2.PdfDocument(sys.stdin.buffer.read())
        parts = {"attachments": attachments(document), "pages": pages(document), "page_count": len(document)}
    except MemoryError:
        refuse("The PDF needs too much memory to open: ask the supplier for a simpler one.")
    except (pypdfium2.PdfiumError, ValueError) as error:
        if getattr(error, "err_code", None) == pypdfium2.raw.FPDF_ERR_PASSWORD:
            refuse("The PDF needs a password: ask the supplier for one without.")
        refuse("The PDF is damaged, or cut short: ask the supplier to send it again.")
    json.dump(parts, sys.stdout)


def attachments(document: Any) -> list[tuple[str, str]]:
    attached = map(document.get_attachment, range(min(document.count_attachments(), MOST_ATTACHMENTS)))
    files = [(each.get_name(), bytes(each.get_data())) for each in attached if each.get_name().lower().endswith(".xml")]
    if sum(len(content) for _, content in files) > MOST_ATTACHED_BYTES:
        refuse("The PDF's attachments are over 20 MB, the limit for an invoice.")
    return [(name, base64.b64encode(content).decode()) for name, content in files]


def pages(document: Any) -> list[str]:
    pictures = []
    for page in map(document.get_page, range(min(len(document), PAGES_SHOWN))):
        picture = io.BytesIO()
        page.render(scale=LONGER_SIDE_PIXELS / max(page.get_size())).to_pil().save(picture, "WEBP")
        pictures.append(base64.b64encode(picture.getvalue()).decode())
    return pictures


def refuse(why: str) -> NoReturn:
    print(why)
    sys.exit(REFUSED)


if __name__ == "__main__":
    main()
