"""Signed checkpoints, as c2sp.org/tlog-checkpoint and c2sp.org/signed-note lay them out. It needs no Django."""

import base64
import re
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_ED25519 = b"\x01"
_DASH = "\u2014"
_MOST_SIGNATURES = 100
_TEXT = re.compile(r"([^\x00-\x1f]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\x00-\x1f]+\n)*")
_SIGNATURE = re.compile(_DASH + r" ([^\s+]+) ((?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)")
_KEY = re.compile(r"([^\s+\ud800-\udfff]+)\+([0-9a-fA-F]{8})\+([A-Za-z0-9+/]{44})")


class BadCheckpoint(Exception):
    """The message is a whole sentence."""


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    @property
    def text(self) -> str:
        return f"{self.origin}\n{self.size}\n{_base64(self.root)}\n"


@dataclass(frozen=True)
class Key:
    """What checks a log's signatures. It is no secret."""

    name: str
    public: bytes

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{_base64(_ED25519 + self.public)}"

    def vouches(self, purpose: str, content: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.public).verify(signature, f"{purpose}\n".encode() + content)
        except InvalidSignature:
            return False
        return True

    @classmethod
    def parse(cls, written: str) -> Self:
        if found := _KEY.fullmatch(written.strip()):
            material = base64.b64decode(found[3])
            key = cls(found[1], material[1:])
            if material[:1] == _ED25519 and key.id == bytes.fromhex(found[2]):
                return key
        raise BadCheckpoint(
            "That is not a verifier key, which is a name, 8 hexadecimal digits and base64, joined by +."
        )


class Signer:
    def __init__(self, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        public = self._private.public_key().public_bytes_raw()
        # Not the site's address, which may change.
        self.key = Key(f"agentflow/{sha256(public).hexdigest()[:16]}", public)

    def sign(self, size: int, root: bytes) -> str:
        text = Checkpoint(self.key.name, size, root).text
        return f"{text}\n{_DASH} {self.key.name} {_base64(self.key.id + self._private.sign(text.encode()))}\n"

    def vouch(self, purpose: str, content: bytes) -> bytes:
        """Sign something else. `purpose` stands where a checkpoint has its origin, so neither passes for the other."""
        return self._private.sign(f"{purpose}\n".encode() + content)


def read(note: str, key: Key) -> Checkpoint:
    """The checkpoint in a note that `key` signed. Others' signatures, such as a cosigner's, are passed over."""
    # Mail, terminals and editors change the ends of lines.
    body, _, signatures = "\n".join(map(str.rstrip, note.strip().splitlines())).rpartition("\n\n")
    text, lines = body + "\n", [_SIGNATURE.fullmatch(line) for line in signatures.split("\n")]
    if not (found := _TEXT.fullmatch(text)) or not all(lines) or len(lines) > _MOST_SIGNATURES:
        raise BadCheckpoint("That is not a signed checkpoint: three lines, an empty one, and a signature.")
    if found[1] != key.name:
        raise BadCheckpoint(f"The checkpoint is of the log {found[1]}, and not of {key.name}.")
    named = [base64.b64decode(line[2]) for line in lines if line and line[1] == key.name]
    if not (ours := [each[4:] for each in named if each[:4] == key.id]):
        raise BadCheckpoint(f"The checkpoint is not signed by the key of {key.name}.")
    try:
        for signature in ours:
            Ed25519PublicKey.from_public_bytes(key.public).verify(signature, text.encode(errors="replace"))
    except InvalidSignature:
        raise BadCheckpoint("The checkpoint's signature does not match it.") from None
    return Checkpoint(found[1], int(found[2]), base64.b64decode(found[3]))


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
