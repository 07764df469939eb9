"""What a bundle holds: the names of its parts, its manifest, and a line of its events."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

FORMAT = 1
PURPOSE = "agentflow evidence bundle"
"""The first line of what the manifest's signature covers."""

MANIFEST, SIGNATURE = "manifest.json", "manifest.sig"
REPORT, EVENTS, CHECKPOINT = "report.html", "events.jsonl", "checkpoint"
LISTED = (REPORT, EVENTS, CHECKPOINT)
"""The manifest holds the digests of these. Files are listed by their events, so that it stays small."""

FROM_THE_START = ("run", "obligation")
"""Subjects whose trails are never given from the middle."""

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Withheld = Literal["erased", "left out", "sensitive", "unreadable"]


class BadBundle(Exception):
    """The message is a whole sentence."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class Salted(_Record):
    salt: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    text: str

    @classmethod
    def of(cls, content: bytes) -> "Salted":
        return cls(salt=content[:16].hex(), text=content[16:].decode())

    @property
    def content(self) -> bytes:
        return bytes.fromhex(self.salt) + self.text.encode()


class Line(_Record):
    """One event. Its first ten fields are the header that its hash covers."""

    format: int
    subject: str
    trail: UUID
    seq: Annotated[int, Field(ge=1, lt=2**31)]
    kind: str
    at: AwareDatetime
    actor: str
    step: str
    about: str
    ref: UUID | None

    payload: Salted | None = None
    withheld: Withheld | None = None
    messages: dict[str, Salted] = {}
    files: list[Annotated[str, Field(pattern=r"^files/[0-9a-f]{64}(\.[a-z]{1,4})?$")]] = []

    previous: Digest
    commitment: Digest
    id: Annotated[int, Field(ge=0, lt=2**63)]
    index: Annotated[int, Field(ge=0, lt=2**63)]
    proof: list[Digest]


class Manifest(_Record):
    format: int
    key: str
    scope: dict[str, str]
    exported_at: AwareDatetime
    exported_by: str
    events: int
    trails: int
    faults: list[str]
    """What was wrong with the history when it was exported."""
    sha256: dict[str, Digest]
