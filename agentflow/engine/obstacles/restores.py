"""Noticing that the database has been restored, and holding every call until an admin has settled what it forgot."""

import logging
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from django.db import connection, transaction
from django.db.models import QuerySet

from agentflow.engine.models import ForgottenCall, Run, Stop
from agentflow.engine.obstacles import stops, testimony
from agentflow.engine.obstacles.stops import Refused
from agentflow.engine.transition import changing
from agentflow.workflow import limits
from agentflow.workflow.actions import actions
from audit import clock, codec, journals
from audit.models import SYSTEM
from audit.seals import sealing, witness, witnessing
from audit.seals.tree import BrokenSeal
from audit.sensitive import masks

logger = logging.getLogger(__name__)

NOTICED = "restore.noticed"
WATCH_SECONDS = 10.0
# Notes are in the order of their commits but for the calls under way at one moment, which are far fewer than this.
_LOOKED_UP_AT_ONCE = 1000

_UNKNOWN = f"""
    SELECT mark FROM unnest(%s::uuid[], %s::int[], %s::text[]) AS noted (trail, seq, mark)
    WHERE NOT EXISTS (
        SELECT FROM audit_event AS event WHERE (event.trail, event.seq) = (noted.trail, noted.seq)
        AND encode(substr(event.hash, 1, {testimony.MARK_BYTES}), 'hex') = mark
    )
"""


class Unchecked(Exception):
    """The database's server or files are not those that this process last compared with its witness."""


class _Comparison:
    incarnation = ""
    """What `engine_incarnation()` was at the last `look` that went well."""
    trouble = ""
    """Why the last one did not."""


compared = _Comparison()


def announce() -> None:
    """Before a restore, so that it is noticed even if nothing else tells. Raises `OSError`."""
    witness.note("restores", id=str(uuid.uuid4()))


def look() -> Stop | None:
    """Compare the database with this process's witness. Gives the stop, if it has forgotten anything new.

    Call it outside any transaction. Raises `OSError` if the witness cannot be read.
    """
    with connection.cursor() as cursor:
        cursor.execute("SELECT engine_incarnation()")
        [incarnation] = cursor.fetchone()
    starts, signs = list(_unknown_starts()), _signs()
    stop = _hold(starts, signs) if _unlisted(starts) or _unnoticed(signs) else None
    compared.incarnation, compared.trouble = incarnation, ""
    return stop


def keep_watch() -> None:
    """`look`, for a process that goes on either way. Until it works, the process starts no writing call."""
    try:
        look()
    except OSError as error:
        trouble = f"The witness in {witness.folder()} cannot be read: {error.strerror}."
        if trouble != compared.trouble:
            logger.error("%s No writing call starts here until it can.", trouble)
        compared.incarnation, compared.trouble = "", trouble


def holding() -> Stop | None:
    return stops.in_force().filter(is_for_restore=True).first()


def unsettled() -> QuerySet[ForgottenCall]:
    return ForgottenCall.objects.filter(happened=None).order_by("started_at", "id")


def settle(
    call_id: uuid.UUID, actor: str, *, happened: bool, result: Any = None, overruling: bool = False
) -> ForgottenCall:
    """Say whether a forgotten call happened. The answer can be changed until `finish`. Raises `InvalidInput` too."""
    if (seen := ForgottenCall.objects.filter(id=call_id).first()) is None:
        raise Refused("There is no such forgotten call.")
    with masks.watching() as watched:
        result = _read_result(seen, result) if happened and result is not None else None
    with _one_at_a_time():
        call = ForgottenCall.objects.select_related("stop").get(id=call_id)
        if call.stop.lifted_at:
            raise Refused("Calls have started again since, so this answer can no longer be changed.")
        if call.happened == happened and result is None:
            return call
        if call.word == "done" and not (happened or overruling):
            raise Refused("Nothing was changed: its worker reported that it succeeded. To overrule that, tick the box.")
        call.happened, call.settled_by, call.settled_at = happened, actor, clock.now()
        call.save()
        kind = "forgotten.happened" if happened else "forgotten.denied"
        about: dict[str, Any] = {"actor": actor, "about": call.action, "ref": call.id}
        if Run.objects.filter(id=call.run_id, erased_at=None).exists():
            # Under the run's own key, so that erasure reaches the result.
            with changing(call.run_id) as t:
                t.run.mark(watched.within(result))
                t.append(kind, **about, data={"key": call.key, "result": result})
        journals.record(journals.INSTALLATION, kind, **about, data={"key": call.key, "word": call.word})
    return call


def settle_as_reported(actor: str, *, most: int | None = None) -> int:
    """Take the workers' own word for each call that has one. Gives how many that were."""
    reported = list(unsettled().exclude(word="").values_list("id", "word")[:most])
    for call_id, word in reported:
        settle(call_id, actor, happened=word == "done")
    return len(reported)


def finish(actor: str) -> None:
    """Turn the switch off, and give up the events that were lost, so that sealing goes on."""
    try:
        look()
    except OSError as error:
        raise Refused(f"The witness in {witness.folder()} cannot be read: {error.strerror}.") from None
    with _one_at_a_time():
        if (stop := holding()) is None:
            return
        if left := unsettled().count():
            raise Refused(f"Forgotten calls that are still to be settled: {left:,}.")
        stops.lift(stop.id, actor, after_restore=True)
        data = {"checkpoints": sorted(_noticed("checkpoints")), "forgotten_calls": stop.forgotten.count()}
        journals.record(journals.INSTALLATION, witnessing.GIVEN_UP, actor=actor, ref=stop.id, data=data)
    # A scheduler does the same within a second, and reports any trouble.
    with suppress(BrokenSeal, OSError):
        sealing.seal_some()


def _read_result(call: ForgottenCall, given: Any) -> Any:
    action = actions.get(call.action, call.action_version)
    result = action.read_found_result(given) if action else given
    limits.require_size(codec.encode([[result]]), "The result")
    return result


def _unknown_starts() -> Iterator[testimony.Start]:
    """What a database has forgotten is at the witness's end, so this reads back only as far as it finds any."""
    noted = testimony.starts()
    while some := list(islice(noted, _LOOKED_UP_AT_ONCE)):
        columns = zip(*((each.facts["run_id"], each.seq, each.mark) for each in some), strict=True)
        with connection.cursor() as cursor:
            cursor.execute(_UNKNOWN, [list(column) for column in columns])
            unknown = {mark for (mark,) in cursor.fetchall()}
        if not (found := _unlisted(each for each in some if each.mark in unknown)):
            return
        yield from found


def _unlisted(starts: Iterable[testimony.Start]) -> list[testimony.Start]:
    if not (found := list(starts)):
        return []
    rows = ForgottenCall.objects.filter(call__in={each.facts["call"] for each in found})
    listed = {mark for marks in rows.values_list("marks", flat=True) for mark in marks}
    return [each for each in found if each.mark not in listed]


def _signs() -> dict[str, set[str]]:
    """What else tells of a restore: the command's own notes, and a checkpoint that the database does not continue."""
    signs = {"restores": {str(line.get("id")) for line in witness.notes("restores")}, "checkpoints": set()}
    # A damaged seal, or another installation's witness, is for sealing to report.
    with suppress(BrokenSeal):
        if held := witnessing.left_behind():
            signs["checkpoints"].add(held.text)
    return signs


def _noticed(kind: str) -> set[str]:
    return {sign for data in journals.read(journals.INSTALLATION, NOTICED) for sign in data[kind]}


def _unnoticed(signs: dict[str, set[str]]) -> bool:
    return any(found and found - _noticed(kind) for kind, found in signs.items())


def _hold(starts: list[testimony.Start], signs: dict[str, set[str]]) -> Stop | None:
    with _one_at_a_time():
        # Another process may have been quicker.
        if not ((starts := _unlisted(starts)) or _unnoticed(signs)):
            return None
        stop = holding() or stops.record(Stop(is_for_restore=True, reason="The database was restored."), SYSTEM)
        calls = _list(stop, starts)
        data = {**{kind: sorted(found) for kind, found in signs.items()}, "forgotten_calls": calls}
        journals.record(journals.INSTALLATION, NOTICED, ref=stop.id, data=data)
    logger.warning(
        "The database was restored, so the stop switch is on. Forgotten calls for an admin to settle: %s.",
        calls,
    )
    return stop


def _list(stop: Stop, newest_first: list[testimony.Start]) -> int:
    """One row for each call, however many attempts it had, and whichever workers' witnesses saw them."""
    known = stop.forgotten.filter(effect_id__in={each.facts["effect_id"] for each in newest_first})
    calls = {(call.effect_id, call.call): call for call in known}
    for start in reversed(newest_first):
        identity = start.facts["effect_id"], start.facts["call"]
        call = calls.setdefault(identity, ForgottenCall(stop=stop, marks=[], word=start.word, **start.facts))
        call.marks.append(start.mark)
        call.started_at, call.happened = min(call.started_at, start.facts["started_at"]), None
        # Nothing happened only if every attempt said so.
        words = {call.word, start.word}
        call.word = "done" if "done" in words else "nothing" if words == {"nothing"} else ""
    changing_fields = ["marks", "started_at", "happened", "word"]
    ForgottenCall.objects.bulk_create(
        calls.values(), batch_size=1000, update_conflicts=True, unique_fields=["id"], update_fields=changing_fields
    )
    return len(calls)


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('agentflow restore'))")
        yield
