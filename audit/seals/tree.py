"""Reading the Merkle tree out of its seals: leaves, roots and proofs."""

import functools
from collections.abc import Iterator
from typing import NamedTuple, Self

from audit.encryption import keys
from audit.models import Seal
from audit.seals import checkpoints, leaves, merkle
from audit.seals.checkpoints import BadCheckpoint, Checkpoint
from audit.seals.leaves import Leaf

_PAGE = 50
_SEALS_KEPT = 64


class BrokenSeal(Exception):
    """The message is a whole sentence."""


@functools.cache
def signer() -> checkpoints.Signer:
    return checkpoints.Signer(keys.derived("checkpoints"))


def key() -> checkpoints.Key:
    return signer().key


class Growth(NamedTuple):
    """What a seal's leaves add to the tree."""

    size: int
    peaks: bytes
    completed: dict[int, list[bytes]]
    """For each size that the tree passes, the whole subtrees that end there."""

    @property
    def frontier(self) -> merkle.Frontier:
        return merkle.Frontier(self.size, self.peaks)


def growth_in(seal: Seal) -> Growth:
    """Raises `ValueError`. It does not look at the checkpoint."""
    return _grow(seal.start, bytes(seal.frontier), bytes(seal.leaves))


# A new seal is signed, copied to the witness and built on, and each of those proves it again.
@functools.lru_cache(2)
def _grow(start: int, peaks: bytes, packed: bytes) -> Growth:
    frontier, ends = merkle.Frontier(start, peaks), enumerate(leaves.split(packed), start + 1)
    completed = {end: frontier.add(merkle.leaf_hash(leaf)) for end, leaf in ends}
    return Growth(frontier.size, frontier.packed, completed)


def frontier_after(seal: Seal) -> merkle.Frontier:
    """Raises `BrokenSeal` unless the seal's checkpoint vouches for all that it holds."""
    try:
        frontier = growth_in(seal).frontier
        signed = checkpoints.read(seal.checkpoint, key())
    except (ValueError, BadCheckpoint) as error:
        raise BrokenSeal(f"The seal that begins at leaf {seal.start:,} was changed. {error}") from None
    if (signed.size, signed.root) != (frontier.size, frontier.root):
        raise BrokenSeal(f"The seal that begins at leaf {seal.start:,} was changed: its checkpoint signs other leaves.")
    return frontier


def seals_from(start: int) -> Iterator[Seal]:
    in_order = Seal.objects.order_by("start")
    while page := list(in_order.filter(start__gte=start)[:_PAGE]):
        yield from page
        start = page[-1].start + 1


class Tree:
    """The tree as of one seal. Keep it while making many proofs, which share most of their hashes."""

    def __init__(self, last: Seal | None) -> None:
        self.frontier = frontier_after(last) if last else merkle.Frontier()
        self.size = self.frontier.size
        self.checkpoint = last.checkpoint if last else ""
        """The signed note, if anything is sealed."""
        self.sealed_at = last.at if last else None
        self._subtree = functools.lru_cache(4096)(self._find_subtree)
        self._completed: dict[int, list[bytes]] = {}
        self._places: dict[int, int] = {}

    @classmethod
    def latest(cls) -> Self:
        return cls(Seal.objects.order_by("-start").first())

    def leaves(self, start: int = 0, stop: int | None = None) -> Iterator[Leaf]:
        stop = self.size if stop is None else min(stop, self.size)
        if start >= stop:
            return
        for seal in seals_from(self._seal_of(start).start):
            if seal.start >= stop:
                return
            yield from list(leaves.read(bytes(seal.leaves)))[max(start - seal.start, 0) : stop - seal.start]

    def index_of(self, event_id: int) -> int | None:
        """None if the event is not sealed in this tree."""
        around = Seal.objects.filter(start__lt=self.size, lowest__lte=event_id).order_by("highest")
        least = event_id
        while event_id not in self._places and (seal := around.filter(highest__gte=least).first()):
            self._places = {leaf.id: index for index, leaf in enumerate(leaves.read(bytes(seal.leaves)), seal.start)}
            least = seal.highest + 1
        return self._places.get(event_id)

    def inclusion(self, index: int) -> list[bytes]:
        return merkle.inclusion(index, self.size, self._subtree)

    def consistency(self, older_size: int) -> list[bytes]:
        return merkle.consistency(older_size, self.size, self._subtree)

    def extends(self, held: Checkpoint) -> bool:
        if held.size == self.size:
            return held.root == self.frontier.root
        if not 0 < held.size < self.size:
            return held.size == 0
        proof = self.consistency(held.size)
        return merkle.verify_consistency(held.size, self.size, proof, held.root, self.frontier.root)

    def _seal_of(self, index: int) -> Seal:
        seal = Seal.objects.filter(start__lte=index).order_by("-start").first()
        if seal is None or index >= seal.start + len(seal.leaves) // leaves.LAYOUT.size:
            raise BrokenSeal(f"The seal that holds leaf {index:,} is missing.")
        return seal

    def _find_subtree(self, start: int, stop: int) -> bytes:
        """A seal holds the frontier before it, so it alone yields every subtree that ends in it."""
        if stop not in self._completed:
            if len(self._completed) > _SEALS_KEPT * 1024:
                self._completed.clear()
            seal = self._seal_of(stop - 1)
            try:
                self._completed |= growth_in(seal).completed
            except ValueError as error:
                raise BrokenSeal(f"The seal that begins at leaf {seal.start:,} was changed. {error}") from None
        return self._completed[stop][(stop - start).bit_length() - 1]
