"""The master keys that a process holds, and wrapping other keys under them. It needs no Django.

There is one, except during a rotation: then the new one comes first. A wrapped key is the byte 3, the id of its master
key, and a box. One that was wrapped before master keys had ids is the box alone.
"""

import base64
import binascii
import hmac
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from audit.encryption.cipher import Cipher, Unreadable

VARIABLE = "AGENTFLOW_MASTER_KEY"
LABEL_BYTES = 5
_LABELLED = b"\x03"


class Unusable(Exception):
    """The master key is missing or malformed, or its file cannot be written."""


class NotHeld(Unreadable):
    """A key is wrapped under a master key that this process does not have."""


class MasterKey:
    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self.label = _LABELLED + hmac.digest(secret, b"id", "sha256")[: LABEL_BYTES - 1]
        self.id = id_in(self.label)
        self.cipher = Cipher(secret)

    def wrap(self, key: bytes, place: str) -> bytes:
        return self.label + self.cipher.encrypt(key, place)


def id_in(wrapped: bytes | memoryview) -> str:
    """Of the master key that wrapped it. Empty if it does not say."""
    return bytes(wrapped[1:LABEL_BYTES]).hex() if bytes(wrapped[:1]) == _LABELLED else ""


class MasterKeys:
    """Those of the variable, if it is `given`. Otherwise those of the file, which may change while the process runs."""

    def __init__(self, given: str | None, file: Path) -> None:
        self.file = None if given else file
        self.source = VARIABLE if given else str(file)
        # Never shrinks: a keyring that was read before a rotation may be opened after it.
        self._seen: dict[str, MasterKey] = {}
        self._text = ""
        self._held: list[MasterKey] = []
        if given:
            self._take(given)

    def read(self) -> list[MasterKey]:
        """As the source is now. Empty if there is no file."""
        if self.file:
            try:
                self._take(self.file.read_text(errors="replace"))
            except (FileNotFoundError, NotADirectoryError):
                return []
            except OSError as error:
                raise Unusable(f"The master key in {self.file} cannot be read: {error.strerror}.") from None
        return self._held

    def held(self) -> list[MasterKey]:
        """As they were last read well, so that a mishap to the file does not stop what is running."""
        with suppress(Unusable):
            self.read()
        return self._held

    def named(self, key_id: str) -> MasterKey:
        if key_id not in self._seen:
            self.held()
        if key_id not in self._seen:
            raise NotHeld(f"This needs the master key {key_id}, which {self.source} does not hold.")
        return self._seen[key_id]

    def unwrap(self, wrapped: bytes | memoryview, place: str) -> bytes:
        if key_id := id_in(wrapped):
            return self.named(key_id).cipher.decrypt(wrapped[LABEL_BYTES:], place)
        return self.wrapper_of(wrapped, place).cipher.decrypt(wrapped, place)

    def wrapper_of(self, wrapped: bytes | memoryview, place: str) -> MasterKey:
        if key_id := id_in(wrapped):
            return self.named(key_id)
        for key in list(self._seen.values()) or self.held():
            with suppress(Unreadable):
                key.cipher.decrypt(wrapped, place)
                return key
        raise Unreadable(f"The stored {place} does not open: it was changed, or made under another key.")

    def _take(self, text: str) -> None:
        if text and text == self._text:
            return
        try:
            secrets = [base64.urlsafe_b64decode(word + "==") for word in text.replace(",", " ").split()]
        except (binascii.Error, ValueError):
            secrets = []
        if {len(secret) for secret in secrets} != {32}:
            raise Unusable(f"{self.source} must hold 32 bytes in base64, as `openssl rand -base64 32` prints them.")
        held = [MasterKey(secret) for secret in dict.fromkeys(secrets)]
        self._seen.update({key.id: key for key in held})
        self._held, self._text = held, text


def write(file: Path, keys: Sequence[MasterKey], *, beside: Path | None = None) -> None:
    """Replace the file in one step that outlasts a power cut. It keeps its owner, or gets the owner of `beside`."""
    file = file.resolve()
    draft = file.with_name(f".{file.name}.draft")
    try:
        model = (beside or file).stat()
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            # Otherwise a rotation by root would lock the service out.
            if (mine := os.fstat(stream.fileno())).st_uid != model.st_uid or mine.st_gid != model.st_gid:
                os.fchown(stream.fileno(), model.st_uid, model.st_gid)
            os.fchmod(stream.fileno(), model.st_mode & 0o640)
            stream.writelines(base64.urlsafe_b64encode(key.secret) + b"\n" for key in keys)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise Unusable(f"{file} cannot be written: {error.strerror}.") from None
