"""Handing a stored file to a browser, never as something that the browser would run."""

from uuid import UUID

from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from audit import attachments
from audit.encryption.cipher import Unreadable
from audit.models import Keyring
from audit.text import for_column, revealed


def download(keyring: Keyring, shown: object, file_id: UUID) -> HttpResponse:
    """Only a file that is named in `shown`, which the caller knows that the reader may see."""
    file = next((each for each in attachments.files_in(shown) if each["id"] == file_id), None)
    if file is None:
        raise Http404
    try:
        content = attachments.read(keyring, file_id, file["sha256"])
    except Unreadable:
        raise Http404 from None
    headers = {
        "Content-Disposition": content_disposition_header(True, revealed(for_column(file["name"], 200)) or "file"),
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return HttpResponse(content, content_type="application/octet-stream", headers=headers)
