"""Erasures as the witness remembers them, so that a restored database cannot bring back what they took.

A note names ids. What the erasure's first event says is in a box, which also proves that this installation wrote it.
"""

import base64
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from agentflow.privacy.models import Erasure, Part
from audit import codec
from audit.encryption import keys
from audit.encryption.cipher import Cipher, Unreadable
from audit.seals import witness

logger = logging.getLogger(__name__)

KIND = "erasures"
_KEPT = ("title", "ordered_by", "ordered_at", "code", "fingerprint")


@dataclass(frozen=True)
class Note:
    erasure: Erasure
    """Unsaved."""
    terms: dict[str, Any]
    targets: dict[Part, list[UUID]]


def write(erasure: Erasure) -> None:
    """Raises `OSError` unless it is on the disk."""
    targets = defaultdict(list)
    for part, subject in erasure.targets.order_by("id").values_list("part", "subject"):
        targets[part].append(str(subject))
    row = {name: getattr(erasure, name) for name in _KEPT} | {"ordered_at": erasure.ordered_at.isoformat()}
    row["fingerprint"] = erasure.fingerprint and bytes(erasure.fingerprint)
    box = _cipher().write([row, erasure.terms], _place(str(erasure.id), targets))
    witness.note(
        KIND, erasure=str(erasure.id), at=row["ordered_at"], targets=targets, box=base64.b64encode(box).decode()
    )


def read(wanted: set[UUID]) -> Iterator[Note]:
    """Oldest first, and each once."""
    left = {str(each) for each in wanted}
    for line in witness.notes(KIND):
        if str(line.get("erasure")) in left and (note := _open(line)):
            left.remove(line["erasure"])
            yield note


def ids() -> Iterator[UUID]:
    for line in witness.notes(KIND):
        try:
            yield UUID(str(line.get("erasure")))
        except ValueError:
            logger.warning("A note in the witness's %s.jsonl names no erasure, and is ignored.", KIND)


def _open(line: dict[str, Any]) -> Note | None:
    try:
        row, terms = _cipher().read(base64.b64decode(line["box"]), _place(line["erasure"], line["targets"]))
    except (Unreadable, LookupError, TypeError, ValueError):
        logger.warning("The witness's note of erasure %s is damaged or another installation's.", line["erasure"])
        return None
    erasure = Erasure(id=UUID(line["erasure"]), **row | {"ordered_at": datetime.fromisoformat(row["ordered_at"])})
    return Note(erasure, terms, {Part(part): [UUID(each) for each in ids] for part, ids in line["targets"].items()})


def _cipher() -> Cipher:
    return Cipher(keys.derived("erasure notes"))


def _place(erasure_id: str, targets: dict[str, list[str]]) -> str:
    return f"erasure {erasure_id} {codec.encode(dict(targets)).decode()}"
