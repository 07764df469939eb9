"""A script: it takes a PDF on standard input, and prints its attached XML files and its first pages, as JSON."""

import base64
import io
import json
import resource
import sys

PAGES_SHOWN, LONGER_SIDE = 4, 1400
MOST_MEMORY, MOST_BYTES = 1024**3, 20 * 1024**2


def parts(content: bytes) -> dict[str, object]:
    import pypdfium2

    document = pypdfium2.PdfDocument(content)
    attached = (document.get_attachment(index) for index in range(min(document.count_attachments(), 50)))
    files = [(each.get_name(), bytes(each.get_data())) for each in attached if each.get_name().lower().endswith(".xml")]
    if sum(len(data) for _, data in files) > MOST_BYTES:
        raise ValueError("its attachments are over 20 MB")
    pages = []
    for index in range(min(len(document), PAGES_SHOWN)):
        page = document[index]
        page.render(scale=LONGER_SIDE / max(page.get_size())).to_pil().save(picture := io.BytesIO(), "WEBP")
        pages.append(base64.b64encode(picture.getvalue()).decode())
    encoded = [(name, base64.b64encode(data).decode()) for name, data in files]
    return {"attachments": encoded, "pages": pages, "page_count": len(document)}


if __name__ == "__main__":
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    try:
        json.dump(parts(sys.stdin.buffer.read()), sys.stdout)
    except (RuntimeError, ValueError, MemoryError) as error:
        sys.exit(str(error) or "it needs too much memory")
