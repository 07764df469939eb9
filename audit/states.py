"""State in history: each event holds the change, a snapshot now and then, and a digest of the outcome.

A change is JSON: `{"snapshot": tree}` or `{"patch": operations}`, and `"digest"`, the SHA-256 of the whole encoded
state. It lies inside the event's encrypted, salted payload, so the digest cannot be used to guess small values.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from audit import chain, codec, patches
from audit.database import repeating
from audit.models import Subject, event_place

# A snapshot is due once the patches since the last one outweigh this many copies of the state, and this many bytes.
# Both rebuilding a state and storing the history then cost a constant multiple of what changed.
_COPIES_BETWEEN_SNAPSHOTS = 2
_BYTES_BETWEEN_SNAPSHOTS = 16_384
_STRETCH = 200
_A_STRETCH = "SELECT seq, payload FROM audit_event WHERE trail = %s AND seq > %s AND seq <= %s ORDER BY seq DESC"


class Diverged(Exception):
    """The state that history rebuilds is not the one that was recorded."""


@dataclass(frozen=True)
class State:
    tree: codec.Tree
    encoded: bytes

    @classmethod
    def of(cls, tree: codec.Tree) -> "State":
        return cls(tree, codec.dump(tree))

    @classmethod
    def decode(cls, encoded: bytes) -> "State":
        return cls(json.loads(encoded), encoded)

    @property
    def value(self) -> Any:
        return codec.unpack(self.tree)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.encoded).hexdigest()


def describe_change(old: State | None, new: State, patched_bytes: int) -> tuple[bytes, int]:
    """The change for an event, and how many bytes of patches then lie behind the last snapshot."""
    if old is not None:
        change = codec.dump({"patch": patches.diff(old.tree, new.tree), "digest": new.digest})
        patched_bytes += len(change)
        if patched_bytes < max(_COPIES_BETWEEN_SNAPSHOTS * len(new.encoded), _BYTES_BETWEEN_SNAPSHOTS):
            return change, patched_bytes
    return codec.dump({"snapshot": new.tree, "digest": new.digest}), 0


def replay(tree: codec.Tree, changes: list[dict[str, Any]]) -> State:
    """Apply changes in order, and prove the outcome against the last one's digest. `tree` may be changed."""
    try:
        for change in changes:
            tree = change["snapshot"] if "snapshot" in change else patches.apply(tree, change["patch"])
    except (KeyError, patches.Misfit):
        raise Diverged("A recorded change does not fit the state before it.") from None
    state = State.of(tree)
    if state.digest != changes[-1].get("digest"):
        raise Diverged("The rebuilt state differs from the recorded one.")
    return state


def state_at(subject: Subject, seq: int, at_hand: Mapping[int, bytes] | None = None) -> State | None:
    """The state just after event `seq`, or None if there was none yet. `at_hand` has payloads that were read before."""
    changes: list[dict[str, Any]] = []
    for each, payload in _payloads_backwards(subject, seq, at_hand or {}):
        if change := chain.read_change(subject.cipher.decrypt(payload, event_place(subject.id, each))):
            changes.append(change)
            if "snapshot" in change:
                return replay(None, changes[::-1])
    if changes:
        raise Diverged("The snapshot that the recorded changes build on is missing.")
    return None


def _payloads_backwards(subject: Subject, seq: int, at_hand: Mapping[int, bytes]) -> Iterator[tuple[int, bytes]]:
    while seq in at_hand:
        yield seq, at_hand[seq]
        seq -= 1
    for last in range(seq, 0, -_STRETCH):
        yield from repeating.fetch(_A_STRETCH, [subject.id, last - _STRETCH, last])
