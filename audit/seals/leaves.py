"""What the Merkle tree holds of each event. It needs no Django."""

import struct
from collections.abc import Iterator
from typing import NamedTuple
from uuid import UUID

LAYOUT = struct.Struct(">q16si32s")


class Leaf(NamedTuple):
    """The hash alone would prove the event. The rest names it once it is gone."""

    id: int
    trail: UUID
    seq: int
    hash: bytes

    @property
    def encoded(self) -> bytes:
        return LAYOUT.pack(self.id, self.trail.bytes, self.seq, self.hash)


def split(packed: bytes) -> list[bytes]:
    if len(packed) % LAYOUT.size:
        raise ValueError("These are not whole leaves.")
    return [packed[at : at + LAYOUT.size] for at in range(0, len(packed), LAYOUT.size)]


def read(packed: bytes) -> Iterator[Leaf]:
    for event_id, trail, seq, digest in LAYOUT.iter_unpack(packed):
        yield Leaf(event_id, UUID(bytes=trail), seq, digest)
