"""Keeping a form's files while its mistakes are mended, since a browser forgets them with each page.

Each is encrypted under a key of its own that only the page holds, so what is left behind cannot be read by anyone.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.core.files.uploadedfile import SimpleUploadedFile, UploadedFile
from django.http import HttpRequest
from django.utils.datastructures import MultiValueDict

from approvals.models import KeptUpload
from audit import clock
from audit.encryption.cipher import Cipher, Unreadable

MAX_FILE = 20 * 1024 * 1024
ROOM = 100 * 1024 * 1024
"""For each holder. The oldest files give way."""
KEPT_FOR = timedelta(days=1)
LOST = "A file that you chose earlier is no longer kept. Choose it again."


@dataclass(frozen=True)
class Ticket:
    file_name: str
    text: str


class _Restored(SimpleUploadedFile):
    row_id: UUID
    ticket: Ticket


class Uploads:
    """The files of one form. `holder` names who sent it."""

    def __init__(self, request: HttpRequest, holder: object) -> None:
        self._request, self._rows, self._holder = request, KeptUpload.objects.filter(holder=str(holder)), str(holder)
        self.files: MultiValueDict[str, UploadedFile[bytes]] = MultiValueDict()
        self.lost: set[str] = set()
        self.tickets: dict[str, list[Ticket]] = {}

    def gather(self, field: str, *, is_many: bool) -> "list[UploadedFile[bytes]]":
        """A file that is chosen now takes the place of the one kept, or among many, of the one with its name."""
        fresh = self._request.FILES.getlist(field)
        texts = self._request.POST.getlist(f"{field}:kept") if is_many or not fresh else []
        restored = [self._restore(text) for text in dict.fromkeys(texts)]
        if None in restored:
            self.lost.add(field)
        replaced = {each.name for each in fresh}
        self.files.setlist(field, [*(each for each in restored if each and each.name not in replaced), *fresh])
        return self.files.getlist(field)

    def keep(self) -> None:
        """For a form that is about to be shown again."""
        room, in_use = ROOM, []
        for field, files in self.files.lists():
            for file in files:
                if file.size and file.size <= min(MAX_FILE, room):
                    row_id, ticket = (file.row_id, file.ticket) if isinstance(file, _Restored) else self._store(file)
                    self.tickets.setdefault(field, []).append(ticket)
                    in_use.append(row_id)
                    room -= file.size
        if in_use:
            others = self._rows.exclude(id__in=in_use).order_by("-kept_at").values_list("id", "size")
            self._rows.filter(id__in=[row_id for row_id, size in others if (room := room - size) < 0]).delete()

    def _store(self, file: "UploadedFile[bytes]") -> tuple[UUID, Ticket]:
        key, row = os.urandom(32), KeptUpload(holder=self._holder, size=file.size or 0, kept_at=clock.now())
        file.seek(0)
        row.name_box = Cipher(key).write(file.name, f"upload {row.id} name")
        row.content_box = Cipher(key).encrypt(file.read(), f"upload {row.id}")
        row.save(force_insert=True)
        return row.id, Ticket(str(file.name), f"{row.id}.{key.hex()}")

    def _restore(self, text: str) -> _Restored | None:
        row_id, _, key = text.partition(".")
        with suppress(ValueError, Unreadable, KeptUpload.DoesNotExist):
            cipher, row = Cipher(bytes.fromhex(key)), self._rows.get(id=UUID(row_id))
            # One spelling only, or a single row could be read into memory a thousand times.
            if text == f"{row.id}.{bytes.fromhex(key).hex()}":
                name = cipher.read(row.name_box, f"upload {row.id} name")
                file = _Restored(name, cipher.decrypt(row.content_box, f"upload {row.id}"))
                file.row_id, file.ticket = row.id, Ticket(name, text)
                return file
        return None


def prune(now: datetime) -> None:
    KeptUpload.objects.filter(kept_at__lt=now - KEPT_FOR).delete()
