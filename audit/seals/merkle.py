"""The Merkle tree of RFC 9162, section 2.1: its root, its proofs and their checks. It needs no Django."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

HASH_BYTES = 32
EMPTY = sha256().digest()

Subtree = Callable[[int, int], bytes]
"""Gives the hash of the leaves from `start` up to `stop`, where they form a whole subtree of 2ⁿ leaves."""


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """All that is needed to grow a tree: the hash of one whole subtree for each bit of its size, largest first."""

    def __init__(self, size: int = 0, packed: bytes = b"") -> None:
        if size < 0 or len(packed) != size.bit_count() * HASH_BYTES:
            raise ValueError(f"That is not the frontier of a tree of {size} leaves.")
        self.size = size
        self._peaks = [packed[at : at + HASH_BYTES] for at in range(0, len(packed), HASH_BYTES)]

    def add(self, hashed_leaf: bytes) -> list[bytes]:
        """Gives the whole subtrees that end with this leaf: those of 1, 2, 4… leaves."""
        completed, carry = [hashed_leaf], self.size
        while carry & 1:
            completed.append(_parent(self._peaks.pop(), completed[-1]))
            carry >>= 1
        self._peaks.append(completed[-1])
        self.size += 1
        return completed

    @property
    def packed(self) -> bytes:
        return b"".join(self._peaks)

    @property
    def root(self) -> bytes:
        root = self._peaks[-1] if self._peaks else EMPTY
        for peak in reversed(self._peaks[:-1]):
            root = _parent(peak, root)
        return root


def root(size: int, subtree: Subtree) -> bytes:
    return _hash(0, size, subtree) if size else EMPTY


def inclusion(index: int, size: int, subtree: Subtree) -> list[bytes]:
    if not 0 <= index < size:
        raise ValueError(f"A tree of {size} leaves has no leaf {index}.")
    return [_hash(start, stop, subtree) for start, stop in _beside(index, size)][::-1]


def consistency(older: int, size: int, subtree: Subtree) -> list[bytes]:
    if not 0 < older <= size:
        raise ValueError(f"A tree of {size} leaves did not grow from one of {older}.")
    return [_hash(start, stop, subtree) for start, stop in _joining(older, size)][::-1]


def verify_inclusion(hashed_leaf: bytes, index: int, size: int, proof: Sequence[bytes], tree_root: bytes) -> bool:
    if not 0 <= index < size or not _are_hashes(hashed_leaf, *proof):
        return False
    spans = list(_beside(index, size))[::-1]
    if len(spans) != len(proof):
        return False
    reached = hashed_leaf
    for (start, _), sibling in zip(spans, proof, strict=True):
        reached = _parent(sibling, reached) if start < index else _parent(reached, sibling)
    return reached == tree_root


def verify_consistency(older: int, size: int, proof: Sequence[bytes], older_root: bytes, tree_root: bytes) -> bool:
    """Every tree grows from the empty one, so a proof of that shows nothing, and is refused."""
    if not 0 < older <= size or not _are_hashes(*proof):
        return False
    spans = list(_joining(older, size))[::-1]
    if len(spans) != len(proof):
        return False
    steps = list(zip(spans, proof, strict=True))
    # A proof leaves out the older tree's last subtree where that is the whole of it.
    was = now = older_root if older == size or older.bit_count() == 1 else steps.pop(0)[1]
    for (start, _), sibling in steps:
        if start < older:
            was, now = _parent(sibling, was), _parent(sibling, now)
        else:
            now = _parent(now, sibling)
    return (was, now) == (older_root, tree_root)


def _are_hashes(*hashes: bytes) -> bool:
    return all(len(each) == HASH_BYTES for each in hashes)


def _middle(start: int, stop: int) -> int:
    return start + (1 << ((stop - start - 1).bit_length() - 1))


def _hash(start: int, stop: int, subtree: Subtree) -> bytes:
    if (stop - start).bit_count() == 1:
        return subtree(start, stop)
    middle = _middle(start, stop)
    return _parent(subtree(start, middle), _hash(middle, stop, subtree))


def _beside(index: int, size: int) -> Iterator[tuple[int, int]]:
    """The leaves under each sibling on the way from the root down to a leaf."""
    start, stop = 0, size
    while stop - start > 1:
        middle = _middle(start, stop)
        if index < middle:
            yield middle, stop
            stop = middle
        else:
            yield start, middle
            start = middle


def _joining(older: int, size: int) -> Iterator[tuple[int, int]]:
    """The same on the way down to the subtree that ends the older tree, and then that subtree."""
    start, stop = 0, size
    while stop != older:
        middle = _middle(start, stop)
        if older <= middle:
            yield middle, stop
            stop = middle
        else:
            yield start, middle
            start = middle
    if start:
        yield start, stop
