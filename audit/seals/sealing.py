"""Sealing committed events into the Merkle tree, each exactly once, and signing its root."""

import math
from collections.abc import Sequence

from django.db import connection, transaction
from django.db.models import Max

from audit import clock
from audit.models import Seal, Sealer
from audit.seals import gaps, merkle, tree, witnessing
from audit.seals.gaps import Gap
from audit.seals.leaves import Leaf
from audit.seals.tree import BrokenSeal, Tree

_MOST_LEAVES = 1024

_IS_DUE = """
SELECT (SELECT max(id) FROM audit_event) > (SELECT coalesce(max(highest), 0) FROM audit_seal)
    OR EXISTS (SELECT FROM audit_sealer WHERE gaps <> '[]')
"""
_UNSEALED = """
(SELECT id, trail, seq, hash FROM audit_event WHERE id > %(through)s ORDER BY id LIMIT %(most)s)
UNION
SELECT late.* FROM unnest(%(firsts)s::bigint[], %(lasts)s::bigint[]) AS gap(low, high), LATERAL (
    SELECT id, trail, seq, hash FROM audit_event WHERE id BETWEEN low AND high ORDER BY id LIMIT %(most)s
) AS late
ORDER BY id LIMIT %(most)s
"""


def seal() -> None:
    """Seal all that has committed, and tell the witness. Raises `BrokenSeal` rather than sign a rewritten tree."""
    while seal_some():
        pass


def seal_some() -> bool:
    """One seal at most. Says whether more events may be waiting."""
    try:
        return _seal_some()
    except BrokenSeal:
        if not witnessing.set_aside():
            raise
    return _seal_some()


def _seal_some() -> bool:
    with connection.cursor() as cursor:
        cursor.execute(_IS_DUE)
        is_due = cursor.fetchone()[0]
    has_more = bool(is_due) and _add_seal() == _MOST_LEAVES
    witnessing.catch_up()
    return has_more


@transaction.atomic(durable=True)
def _add_seal() -> int:
    sealer, _ = Sealer.objects.select_for_update().get_or_create(id=1)
    before = Tree.latest()
    witnessing.require_agreement(before)
    through = Seal.objects.aggregate(Max("highest"))["highest__max"] or 0
    known = [Gap(*gap) for gap in sealer.gaps]

    writing = gaps.writers() if known else []
    found = _unsealed(through, known)
    ids = [leaf.id for leaf in found]
    left = gaps.still_open(known, writing, ids, ids[-1] if len(ids) == _MOST_LEAVES else math.inf)
    if passed_over := list(gaps.between(through + 1, ids[-1], ids)) if ids else []:
        writing = gaps.writers()
        left += [Gap(first, last, writing) for first, last in passed_over]

    if left != known:
        sealer.gaps = left
        sealer.save()
    if found:
        _sign(before.frontier, found)
    return len(found)


def _unsealed(through: int, known: Sequence[Gap]) -> list[Leaf]:
    spans = {"firsts": [gap.first for gap in known], "lasts": [gap.last for gap in known]}
    with connection.cursor() as cursor:
        cursor.execute(_UNSEALED, {"through": through, "most": _MOST_LEAVES, **spans})
        return [Leaf(*row) for row in cursor.fetchall()]


def _sign(frontier: merkle.Frontier, found: Sequence[Leaf]) -> None:
    packed = b"".join(leaf.encoded for leaf in found)
    new = Seal(start=frontier.size, frontier=frontier.packed, leaves=packed, at=clock.now())
    after = tree.growth_in(new).frontier
    new.lowest, new.highest = found[0].id, found[-1].id
    new.checkpoint = tree.signer().sign(after.size, after.root)
    new.save(force_insert=True)
