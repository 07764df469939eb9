"""Encryption of one value under one key. It needs no Django.

A box is a format byte, a 12-byte nonce, and AES-256-GCM over the value, deflated first if that makes it smaller. Its
*place* is authenticated with it, so that a box copied to another row or column does not open.
"""

import ssl
import zlib
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from audit import codec

_PLAIN, _DEFLATED = b"\x01", b"\x02"
_NONCE = 12
# Below that, setting zlib up costs more than all else here, to save a few bytes.
_WORTH_DEFLATING = 500


class Unreadable(Exception):
    """A box does not open: it was changed, moved, or made under another key."""


class Erased(Unreadable):
    """A box does not open because its key was destroyed on purpose."""


class Cipher:
    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    def encrypt(self, content: bytes, place: str) -> bytes:
        form = _PLAIN
        if len(content) >= _WORTH_DEFLATING and len(deflated := zlib.compress(content, 1)) < len(content):
            form, content = _DEFLATED, deflated
        # As good as the system's, which would give up the GIL.
        nonce = ssl.RAND_bytes(_NONCE)
        return form + nonce + self._aes.encrypt(nonce, content, form + place.encode())

    def decrypt(self, box: bytes | memoryview, place: str) -> bytes:
        box = bytes(box)
        form, nonce, body = box[:1], box[1 : 1 + _NONCE], box[1 + _NONCE :]
        try:
            content = self._aes.decrypt(nonce, body, form + place.encode())
        except (InvalidTag, ValueError):
            raise Unreadable(f"The stored {place} does not open: it was changed, or made under another key.") from None
        return zlib.decompress(content) if form == _DEFLATED else content

    def write(self, value: object, place: str) -> bytes:
        return self.encrypt(codec.encode(value), place)

    def read(self, box: bytes | memoryview | None, place: str) -> Any:
        return None if box is None else codec.decode(self.decrypt(box, place))
