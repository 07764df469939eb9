"""Erasing each kind of thing, in the caller's transaction: its keys, and whatever its keys do not cover."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q

from agentflow.engine.models import Effect, Message, PlannedChild, Run, Signal
from agentflow.engine.transition import Aside
from agentflow.memory import writing
from agentflow.memory.models import Entry
from agentflow.outside.models import CallLog
from agentflow.privacy import families, scopes
from agentflow.privacy.models import APPLIED, TRANSCRIPT_ERASED, Erasure, Hold, Part, Tag, Target
from approvals.models import KeptUpload, Obligation, Snooze
from approvals.notifications.models import Delivery, Medium, Notice
from approvals.rules import totals
from audit import clock
from audit.encryption import keys
from audit.models import Attachment, Subject
from audit.trails import Trail

BLANK_RUN: dict[str, Any] = {
    "title": "Erased run",
    "key": None,
    "labels": {},
    "requested_by": "",
    "barred": [],
    "move": {},
    "queue": [],
    "held": {},
    "stale_calls": [],
}
BLANK_OBLIGATION: dict[str, Any] = {"title": "Erased request", "labels": {}, "barred": []}


def runs(erasure: Erasure, ids: list[UUID]) -> list[UUID]:
    """Like each of these, it gives the ids that it has finished with."""
    families.lock(ids)
    found = [run for run in Run.objects.filter(id__in=ids).select_related("keyring") if not run.keyring.is_erased]
    _tag_those_whose_memories_stay(found)
    _close(erasure, found, "run")
    Run.objects.filter(id__in=ids).update(**BLANK_RUN)
    Message.objects.filter(run_id__in=ids).delete()
    Signal.objects.filter(run_id__in=ids).delete()
    PlannedChild.objects.filter(parent_id__in=ids).delete()
    calls = Effect.objects.filter(run_id__in=ids, read_only=False).values_list("id", flat=True)
    _clear_round(ids, list(calls))
    return ids


def transcripts(erasure: Erasure, ids: list[UUID]) -> list[UUID]:
    families.lock(ids)
    now = clock.now()
    for run in Run.objects.filter(id__in=ids).select_related("keyring"):
        if not run.keyring.is_context_erased:
            _append(erasure, run, now, TRANSCRIPT_ERASED)
            keys.destroy(run, "context")
    Message.objects.filter(run_id__in=ids).delete()
    return ids


def obligations(erasure: Erasure, ids: list[UUID]) -> list[UUID]:
    found = Obligation.objects.filter(id__in=ids).order_by("id").select_for_update(no_key=True)
    _close(erasure, [each for each in found if not each.keyring.is_erased], "request")
    _clear_round(ids, [])
    return ids


def memories(erasure: Erasure, run_ids: list[UUID]) -> list[UUID]:
    written = Entry.objects.filter(run__in=run_ids)
    if due := writing.batches(written.kept()):
        for namespace_id, entry_ids in sorted(due):
            writing.delete(namespace_id, entry_ids, erasure.ordered_by)
        return []
    for namespace_id in written.order_by("namespace_id").values_list("namespace_id", flat=True).distinct():
        writing.drop_label_if_empty(namespace_id)
    Tag.objects.filter(run__in=run_ids).delete()
    return run_ids


def holds(erasure: Erasure, ids: list[UUID]) -> list[UUID]:
    found = Hold.objects.filter(id__in=ids).order_by("id").select_for_update(no_key=True)
    _close(erasure, [each for each in found if not each.keyring.is_erased], "legal hold")
    return ids


def logs(erasure: Erasure, ids: list[UUID]) -> list[UUID]:
    found = CallLog.objects.filter(id__in=ids).order_by("id").select_for_update(no_key=True)
    _close(erasure, [each for each in found if not each.keyring.is_erased], "call log")
    return ids


def _close(erasure: Erasure, subjects: Sequence[Subject], noun: str) -> None:
    now = clock.now()
    for subject in subjects:
        _append(erasure, subject, now, APPLIED, noun)
        keys.destroy(subject, "record")


def _append(erasure: Erasure, subject: Subject, now: datetime, kind: str, about: str = "") -> None:
    trail: Trail[Subject] = Aside(subject, now) if isinstance(subject, Run) else Trail(subject, now)
    trail.append(kind, actor=erasure.ordered_by, about=about, ref=erasure.id)
    trail.save()


def _tag_those_whose_memories_stay(found: Sequence[Run]) -> None:
    ids = [run.id for run in found]
    going = Target.objects.filter(part=Part.MEMORIES, subject__in=ids).values("subject")
    staying = set(Entry.objects.filter(run__in=ids).exclude(run__in=going).values_list("run", flat=True))
    Tag.objects.bulk_create(
        Tag(run=run.id, fingerprint=each)
        for run in found
        if run.id in staying
        for each in scopes.fingerprints(run.labels)
    )


def _clear_round(trails: list[UUID], calls: list[UUID]) -> None:
    """What belongs to these runs or free-standing obligations, or to the obligations that they own."""
    its_own = Obligation.objects.filter(Q(id__in=trails) | Q(owner_id__in=trails))
    asked = list(its_own.values_list("id", flat=True))
    its_own.update(**BLANK_OBLIGATION)
    Attachment.objects.filter(keyring_id__in=trails).delete()
    KeptUpload.objects.filter(holder__in=[str(each) for each in asked]).delete()
    # Notices first: one that is being turned into deliveries is waited for, and those are then seen.
    for model in (Snooze, Notice, Delivery):
        model.objects.filter(obligation_id__in=families.among(asked)).delete()
    if asked:
        # The demo keeps a copy of each digest, which lists titles.
        Delivery.objects.filter(obligation=None, channel__medium=Medium.DEMO).exclude(words_box=None).delete()
    totals.forget([*asked, *calls])
