"""Checking that the seals form the tree that was signed, and that the events are its leaves."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from django.db import connection

from audit.models import Event, Sealer, Subject
from audit.seals import leaves, merkle, tree, witnessing
from audit.seals.checkpoints import Checkpoint
from audit.seals.gaps import Gap
from audit.seals.leaves import Leaf
from audit.seals.tree import BrokenSeal
from audit.verification.faults import Fault

_BATCH = 5000
_AS_LEAVES = """
SELECT int8send(id) || uuid_send(trail) || int4send(seq) || hash FROM audit_event
WHERE id > %s AND id <= %s ORDER BY id LIMIT %s
"""
_BEFORE_ANY = -(2**63)

Source = Callable[[], Iterator[bytes]]
"""Gives the leaves of a tree that has been proved, from the first."""


def check(witnessed: Checkpoint | None, held: Iterable[Checkpoint], on_progress: Callable[[int], None]) -> int:
    """How many events are sealed."""
    try:
        size = _prove([*held, *([witnessed] if witnessed else [])])
    except BrokenSeal as broken:
        # The database's seals cannot say which event it was, but the witness has its own.
        if witnessed and _is_copied_whole(witnessed):
            try:
                _compare(partial(_copied, witnessed), on_progress)
            except Fault as fault:
                fault.args = (f"{fault} {broken}",)
                raise
        raise Fault(str(broken)) from None
    _account_for(_compare(_stored, on_progress))
    return size


def _prove(held: list[Checkpoint]) -> int:
    """The last signature vouches for every leaf before it, so the others are not checked."""
    frontier, due, last = merkle.Frontier(), {each.size for each in held}, None
    roots = {0: frontier.root}
    for last in tree.seals_from(0):
        packed = bytes(last.leaves)
        if last.start != frontier.size:
            raise BrokenSeal(f"The seal that holds leaf {frontier.size:,} is missing.")
        ids = [] if len(packed) % leaves.LAYOUT.size else [each[0] for each in leaves.LAYOUT.iter_unpack(packed)]
        if not ids or (bytes(last.frontier), last.lowest, last.highest) != (frontier.packed, ids[0], ids[-1]):
            raise BrokenSeal(f"The seal that begins at leaf {last.start:,}, or the one before it, was changed.")
        for leaf in leaves.split(packed):
            frontier.add(merkle.leaf_hash(leaf))
            if frontier.size in due:
                roots[frontier.size] = frontier.root
    if last:
        tree.frontier_after(last)
    for each in held:
        if roots.get(each.size) != each.root:
            raise witnessing.disagreement(each, frontier.size)
    return frontier.size


def _stored() -> Iterator[bytes]:
    return (leaf for seal in tree.seals_from(0) for leaf in leaves.split(bytes(seal.leaves)))


def _copied(witnessed: Checkpoint) -> Iterator[bytes]:
    return itertools.islice(
        (leaf for packed, _ in witnessing.copies() for leaf in leaves.split(packed)), witnessed.size
    )


def _is_copied_whole(witnessed: Checkpoint) -> bool:
    frontier = merkle.Frontier()
    for leaf in _copied(witnessed):
        frontier.add(merkle.leaf_hash(leaf))
    return frontier.root == witnessed.root


def _compare(source: Source, on_progress: Callable[[int], None]) -> set[bytes]:
    """Gives the events that later ones were sealed ahead of, and that were not sealed afterwards."""
    waiting: set[bytes] = set()
    sealed, through, done = source(), _BEFORE_ANY, 0
    while batch := list(itertools.islice(sealed, _BATCH)):
        highest = max(through, _id_of(max(batch)))
        waiting.update(_events(through, highest))
        for leaf in batch:
            if leaf not in waiting:
                raise _what_became_of(next(leaves.read(leaf)), source)
            waiting.remove(leaf)
        through, done = highest, done + len(batch)
        on_progress(done)
    return waiting


def _events(after: int, through: int) -> Iterator[bytes]:
    with connection.cursor() as cursor:
        while after < through:
            cursor.execute(_AS_LEAVES, [after, through, _BATCH])
            page = [leaf for (leaf,) in cursor.fetchall()]
            yield from page
            after = _id_of(page[-1]) if len(page) == _BATCH else through


def _id_of(leaf: bytes) -> int:
    return int.from_bytes(leaf[:8], signed=True)


def _account_for(unsealed: set[bytes]) -> None:
    """An event of a slow transaction lies in a gap that the sealer still watches."""
    gaps = [Gap(*gap) for sealer in Sealer.objects.all() for gap in sealer.gaps]
    for event_id in sorted(map(_id_of, unsealed)):
        if not any(gap.first <= event_id <= gap.last for gap in gaps):
            event = Event.objects.defer("payload", "at").get(id=event_id)
            problem = "was added: it was not there when the events around it were sealed."
            raise Fault.at(event.subject, event.trail, event.seq, problem, order=event_id)


def _what_became_of(leaf: Leaf, source: Source) -> Fault:
    events = Event.objects.defer("payload", "at")
    of_trail = events.filter(trail=leaf.trail)
    itself, in_its_place = events.filter(id=leaf.id).first(), of_trail.filter(seq=leaf.seq).first()
    owners = (kind for kind, model in Subject.kinds().items() if model._default_manager.filter(id=leaf.trail).exists())
    subject = next(owners, None) or of_trail.values_list("subject", flat=True).first() or "the trail"

    if itself and itself == in_its_place:
        problem = "was sealed twice." if itself.hash == leaf.hash else "was changed: it is not the one that was sealed."
    elif itself and itself.trail != leaf.trail:
        problem = f"was moved to the trail {itself.trail}."
    elif itself and in_its_place and not _was_sealed_elsewhere(in_its_place, source):
        problem = f"was added: the one that was sealed in its place is now event {itself.seq}."
    elif itself:
        problem = f"was reordered: it is now event {itself.seq}."
    elif in_its_place:
        problem = "was removed, and another put in its place."
    elif of_trail.filter(seq__gt=leaf.seq).exists():
        problem = "was removed."
    elif of_trail.exists():
        problem = "was removed: the trail was cut short."
    else:
        problem = "was removed: the whole trail was deleted."
    return Fault.at(subject, leaf.trail, leaf.seq, problem, order=leaf.id)


def _was_sealed_elsewhere(event: Event, source: Source) -> bool:
    own = next((leaf for leaf in source() if _id_of(leaf) == event.id), b"")
    return any((leaf.trail, leaf.seq) != (event.trail, event.seq) for leaf in leaves.read(own))
