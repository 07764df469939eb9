"""The SQL of the hot path. A start, a claim and a commit are one statement each: the ORM costs three times more."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection, models

from agentflow.engine.models import Effect, Run
from agentflow.engine.worker import timings
from audit.database import repeating, rows, storing
from audit.models import Event, Keyring

Columns = tuple[str, ...]
Snapshot = dict[str, Any]
"""A row's attributes as they were read."""


class Condition(NamedTuple):
    sql: str
    values: Sequence[Any]


class Ready(NamedTuple):
    epoch: int
    lost_workers: int


# A run keeps its version while any live worker has that. Otherwise a worker with a later one takes it, to migrate it.
CLAIMABLE = """
    status = 'ready' AND (not_before IS NULL OR not_before <= audit_now())
    AND (
        workflow || ':' || version = ANY(%s::text[])
        OR version < (%s::jsonb ->> workflow)::int AND NOT EXISTS (
            SELECT FROM engine_process
            WHERE seen_at > audit_now() - %s::interval AND workflow || ':' || version = ANY(workflows)
        )
    )
"""

# Often enough to prove the state, which spares the worker a second statement.
_LAST_CHANGES = (
    "FROM audit_event AS past WHERE trail = engine_run.id AND past.seq <= changed_seq ORDER BY seq DESC LIMIT 4"
)

_CLAIM = f"""
    UPDATE engine_run
    SET status = 'running', epoch = epoch + 1, attempts = attempts + 1,
        lease_until = audit_now() + %s::interval, not_before = NULL, ring_at = NULL
    FROM audit_keyring AS keyring
    WHERE engine_run.id = %s AND keyring.id = keyring_id AND lost_workers < coalesce(%s::int, lost_workers + 1)
        AND {CLAIMABLE}
        AND (%s::text[] IS NULL OR workflow <> ALL(%s::text[]) AND NOT EXISTS (
            SELECT FROM engine_storedlimit
            WHERE kind = 'workflow' AND name = workflow AND coalesce(chosen, declared) <> '{{}}'
        ))
    RETURNING keyring.record, keyring.context, audit_now(),
        (SELECT greatest(not_before, updated_at) FROM engine_run AS was WHERE was.id = engine_run.id),
        ARRAY(SELECT seq {_LAST_CHANGES}), ARRAY(SELECT payload {_LAST_CHANGES}),
"""

# A locked run is being committed or reaped. Waiting for it could deadlock with a child that locks its parent.
_RENEW = """
    UPDATE engine_run SET lease_until = audit_now() + %s
    WHERE id IN (
        SELECT id FROM engine_run JOIN unnest(%s::uuid[], %s::int[]) AS held (id, epoch) USING (id, epoch)
        WHERE status = 'running' FOR NO KEY UPDATE OF engine_run SKIP LOCKED
    )
"""

WITH_DESCENDANTS = """
    WITH RECURSIVE family (id) AS (
        SELECT unnest(%s::uuid[]) UNION SELECT child.id FROM engine_run AS child JOIN family ON parent_id = family.id
    )
    SELECT id FROM family
"""

# Up to the first of each family, and down again.
WITH_RELATIVES = """
    WITH RECURSIVE above (id, elder) AS (
        SELECT id, coalesce(parent_id, forked_from_id, rolls_back_id) FROM engine_run WHERE id = ANY(%s::uuid[])
        UNION SELECT run.id, coalesce(parent_id, forked_from_id, rolls_back_id)
        FROM engine_run AS run JOIN above ON run.id = elder
    ), family (id) AS (
        SELECT id FROM above WHERE elder IS NULL
        UNION SELECT run.id FROM family, LATERAL (
            SELECT id FROM engine_run WHERE parent_id = family.id
            UNION ALL SELECT id FROM engine_run WHERE forked_from_id = family.id
            UNION ALL SELECT id FROM engine_run WHERE rolls_back_id = family.id
        ) AS run
    )
    SELECT id FROM family
"""


def claim(
    run_id: UUID,
    lease: timedelta,
    code: Sequence[Any],
    unless_lost: int | None,
    *,
    unless_limited: list[str] | None = None,
) -> tuple[Run, datetime] | None:
    """Take a ready run, and count the attempt. Also gives the database's time. `code` fills in `CLAIMABLE`.

    With `unless_limited`, it leaves alone those workflows, and any whose limit is stored.
    """
    values = [lease, run_id, unless_lost, *code, unless_limited, unless_limited]
    for record, context, now, due_at, seqs, payloads, *row in repeating.fetch(_CLAIM + rows.columns(Run), values):
        run = rows.restore(Run, row)
        run.keyring = rows.restore(Keyring, [run.keyring_id, record, context])
        run.payloads_at_hand = dict(zip(seqs, payloads, strict=True))
        timings.note("lag", run, run.step, now, (now - due_at).total_seconds())
        return run, now
    return None


def find_ready(run_id: UUID) -> Ready | None:
    """A run is often offered twice, and the second time must cost little."""
    found = repeating.fetch("SELECT epoch, lost_workers FROM engine_run WHERE id = %s AND status = 'ready'", [run_id])
    return Ready(*found[0]) if found else None


def start(run: Run, events: Sequence[Event]) -> None:
    """Store a new run, with its keys and its first events."""
    parts = storing.insertion(Keyring, 1), storing.insertion(Run, 1), storing.insertion(Event, len(events))
    repeating.fetch("WITH keys AS ({}), run AS ({}) {}".format(*parts), storing.all_values([run.keyring, run, *events]))
    storing.note_stored(run)
    storing.note_stored(run.keyring)


def renew(held: Sequence[tuple[UUID, int]], lease: timedelta) -> None:
    values: list[Any] = [lease, [run_id for run_id, _ in held], [epoch for _, epoch in held]]
    with connection.cursor() as cursor:
        cursor.execute(_RENEW, values)


def commit(
    run: Run,
    before: Snapshot,
    added: Iterable[models.Model],
    changed: Iterable[tuple[Effect, Snapshot]],
    assumed: Sequence[Condition],
) -> datetime | None:
    """Write a run, its new rows and its changed effects, or nothing if anyone else got there first.

    Gives the database's time, or None.
    """
    run_columns = _changed(run, before)
    values = [
        *storing.values(run, run_columns),
        run.id,
        before["seq"],
        before["epoch"],
        *(value for each in assumed for value in each.values),
    ]
    inserts = []
    for model, group in itertools.groupby(added, type):
        alike = list(group)
        inserts.append((model, len(alike)))
        values += storing.all_values(alike)
    updates = []
    for effect, was in changed:
        if columns := _changed(effect, was):
            updates.append(columns)
            values += [*storing.values(effect, columns), effect.id]
    conditions = "".join(f" AND {each.sql}" for each in assumed)
    answer = repeating.fetch(_commit_sql(run_columns, tuple(inserts), tuple(updates), conditions), values)
    return answer[0][0] if answer else None


@functools.lru_cache(maxsize=512)
def _commit_sql(
    run_columns: Columns,
    inserts: tuple[tuple[type[models.Model], int], ...],
    updates: tuple[Columns, ...],
    conditions: str,
) -> str:
    guard = "id = %s AND seq = %s AND epoch = %s" + conditions
    guarded = f"UPDATE engine_run SET {storing.assignment(run_columns)} WHERE {guard} RETURNING 1"
    # Each of these selects from `moved`, and so does nothing when the guard fails.
    parts = [storing.insertion(model, count, joined_to="moved") for model, count in inserts]
    parts += [f"UPDATE engine_effect SET {storing.assignment(each)} FROM moved WHERE id = %s" for each in updates]
    named = "".join(f", part{index} AS ({part})" for index, part in enumerate(parts))
    return f"WITH moved AS ({guarded}){named} SELECT audit_now() FROM moved"


def _changed(row: models.Model, before: Snapshot) -> Columns:
    now = vars(row)
    return tuple(
        [each for each in storing.fields(type(row)) if now[each] is not before[each] and now[each] != before[each]]
    )
