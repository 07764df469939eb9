"""Changes to people, groups, tokens and rules, as events. Triggers note each one, so no way of making it is missed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction
from django.db.models import BigIntegerField, F, Func, QuerySet

from agentflow.accounts.models import Account, Change
from audit import journals
from audit.database import acting

_BATCH = 200


@contextmanager
def by(actor: str, way: str) -> Iterator[None]:
    """One transaction, whose changes are this actor's, and are events when it commits."""
    with transaction.atomic():
        acting.declare(actor, way)
        yield
        this_one = Func(function="txid_current_if_assigned", output_field=BigIntegerField())
        for account_id in _journals_of(Change.objects.filter(transaction=this_one)):
            while _record(account_id):
                pass


def note(account: Account, kind: str, *, about: str = "", **data: Any) -> None:
    """For what no trigger sees. It takes its turn among the account's other changes."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT accounts_note(%s, %s, %s, %s, %s::jsonb)",
            [account.pk, account.username, kind, about or account.username, json.dumps(data, default=str)],
        )


def record_noted() -> None:
    """The scheduler's duty, for whatever was changed outside `by`."""
    for account_id in _journals_of(Change.objects.all()):
        while _record(account_id):
            pass


def _journals_of(noted: QuerySet[Change]) -> list[int | None]:
    """In the order in which journals are locked."""
    return list(noted.order_by(F("account_id").asc(nulls_last=True)).values_list("account_id", flat=True).distinct())


@transaction.atomic
def _record(account_id: int | None) -> bool:
    """Whether there may be more."""
    waiting = Change.objects.filter(account_id=account_id).order_by("id").select_for_update(skip_locked=True)
    batch = list(waiting[:_BATCH])
    for change in batch:
        # Not read from its table: the account may have been deleted.
        journal = (
            journals.of(Account(pk=account_id, username=change.username))
            if account_id is not None
            else journals.INSTALLATION
        )
        data = {**change.data, "way": change.way, "changed_at": change.at}
        journals.record(journal, change.kind, actor=change.actor, about=change.about, data=data)
    Change.objects.filter(id__in=[change.id for change in batch]).delete()
    return len(batch) == _BATCH
