"""How events are hashed into a chain. It needs no Django, so that a verifier can do without a server."""

import functools
import hashlib
import json
import ssl
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from audit import codec

FORMAT = 1
START = bytes(32)
_SALT_BYTES = 16
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Header(Protocol):
    """What an event says in the clear. It outlives erasure, so it never holds users' data."""

    @property
    def format(self) -> int: ...
    @property
    def subject(self) -> str: ...
    @property
    def trail(self) -> UUID: ...
    @property
    def seq(self) -> int: ...
    @property
    def kind(self) -> str: ...
    @property
    def at(self) -> datetime: ...
    @property
    def actor(self) -> str: ...
    @property
    def step(self) -> str: ...
    @property
    def about(self) -> str: ...
    @property
    def ref(self) -> UUID | None: ...


class Payload(NamedTuple):
    data: dict[str, Any]
    change: dict[str, Any] | None


def salt_payload(data: Mapping[str, Any], change: bytes) -> bytes:
    """A random salt, the encoded data, a line break (which encoded values never hold), and the change of state."""
    return ssl.RAND_bytes(_SALT_BYTES) + (codec.encode(data) if data else b"{}") + b"\n" + change


def read_payload(salted: bytes) -> Payload:
    return Payload(codec.decode(salted[_SALT_BYTES:].partition(b"\n")[0]), read_change(salted))


def read_change(salted: bytes) -> dict[str, Any] | None:
    change = salted[_SALT_BYTES:].partition(b"\n")[2]
    return json.loads(change) if change else None


def commit_to(salted_payload: bytes) -> bytes:
    return hashlib.sha256(salted_payload).digest()


def link(previous: bytes, header: Header, commitment: bytes) -> bytes:
    """The event's hash: of the hash before it, each header field behind its length, and the commitment."""
    microseconds = (header.at - _EPOCH) // timedelta(microseconds=1)
    fields = (
        *(header.format, header.subject, header.trail, header.seq, header.kind, microseconds),
        *(header.actor, header.step, header.about, header.ref or ""),
    )
    return link_written(previous, map(str, fields), commitment)


def link_written(previous: bytes, fields: Iterable[str], commitment: bytes) -> bytes:
    return hashlib.sha256(b"".join((previous, *map(_behind_its_length, fields), commitment))).digest()


# Most fields repeat from one event to the next, and a verifier spends a fifth of its time here otherwise.
@functools.lru_cache(4096)
def _behind_its_length(field: str) -> bytes:
    encoded = field.encode()
    return len(encoded).to_bytes(4) + encoded
