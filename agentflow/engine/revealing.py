"""Showing someone a run's sensitive values: who may, and the event that says so."""

from collections.abc import Iterable
from uuid import UUID

from django.db import transaction

from agentflow.engine import access, lineage
from agentflow.engine.models import Run
from agentflow.engine.transition import Aside
from approvals import access as obligations
from audit import clock
from audit.access import Account
from audit.database import rows
from audit.encryption.cipher import Erased
from audit.text import for_column

KIND = "sensitive.revealed"


def may_reveal(account: Account, run: Run) -> bool:
    """Revealing opens no page: it only unmasks those that the account can open anyway."""
    return access.may_read_state(account, run) or obligations.visible_to(account).filter(owner_id=run.id).exists()


def record(run_id: UUID, actor: str, fields: Iterable[str] | None = None, *, ref: UUID | None = None) -> int:
    """Call it before showing anything. By default it names every field, and with none there is no event.

    `ref` is the request that they were read on. Gives how many values the run has by now. Raises Erased.
    """
    with transaction.atomic():
        run = rows.with_keyring(Run, run_id, lock=True)
        # The row's word counts: whoever waited for its lock has read the key as it was before the wait.
        if run.erased_at or run.keyring.is_erased:
            raise Erased("This run was erased, so there is nothing to reveal.")
        if named := sorted({each.field for each in run.mask.marked} if fields is None else set(fields)):
            trail = Aside(run, clock.now())
            trail.append(KIND, actor=actor, about=for_column(", ".join(named)), ref=ref, data={"fields": named})
            trail.save()
    return len(run.mask)


def marked_in_family(run: Run) -> list[UUID]:
    """Those of a run and its descendants that have sensitive values."""
    family = Run.objects.filter(id__in=lineage.with_descendants([run.id]), marked_box__isnull=False)
    return list(family.values_list("id", flat=True))
