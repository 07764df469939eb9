"""The record of each verification, and how sealing stands, for the page that shows both."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Max

from audit import clock, exporting, journals
from audit.models import Event, Journal, Seal, Sealer
from audit.seals import witnessing
from audit.seals.tree import BrokenSeal, Tree
from audit.verification import Fault, Tally

PASSED, FAILED = "history.verified", "history.faulted"
_LONGEST_UNSEALED = timedelta(minutes=1)


@dataclass(frozen=True)
class Verdict:
    event: Event
    data: dict[str, Any]


def record(found: Tally | Fault, actor: str) -> None:
    kind, data = (FAILED, {"fault": str(found)}) if isinstance(found, Fault) else (PASSED, asdict(found))
    journals.record(journals.INSTALLATION, kind, actor=actor, data=data)


def standing() -> dict[str, Verdict | None]:
    """The last that `passed`, and the last that `failed`, if none has passed since."""
    passed, failed = _last(PASSED), _last(FAILED)
    return {"passed": passed, "failed": None if passed and failed and failed.event.seq < passed.event.seq else failed}


def _last(kind: str) -> Verdict | None:
    """One whose payload does not open could have been written by anyone with the database."""
    journal = Journal.objects.filter(id=journals.INSTALLATION.id).first()
    event = Event.objects.filter(trail=journals.INSTALLATION.id, kind=kind).order_by("-id").first()
    return Verdict(event, data) if event and (data := exporting.data_of(event, journal)[0]) else None


@dataclass
class Sealing:
    troubles: list[str]
    sealed: Tree | None = None
    witnessed: int = 0
    overdue_since: datetime | None = None
    """When the oldest unsealed event happened, if it has waited too long."""


def sealing() -> Sealing:
    reported = Sealer.objects.values_list("trouble", "webhook_trouble").first() or ()
    found = Sealing([each for each in reported if each])
    try:
        # In this order, the tree is at least as new as the witness.
        held, found.sealed = witnessing.latest(), Tree.latest()
        if held and not found.sealed.extends(held):
            raise witnessing.disagreement(held, found.sealed.size)
        found.witnessed = held.size if held else 0
    except BrokenSeal as error:
        if not any(str(error) in each for each in found.troubles):
            found.troubles.append(str(error))
    except OSError:
        pass  # The scheduler reports a witness that cannot be read.
    through = Seal.objects.aggregate(Max("highest"))["highest__max"] or 0
    oldest = Event.objects.filter(id__gt=through).order_by("id").values_list("at", flat=True).first()
    found.overdue_since = oldest if oldest and oldest < clock.now() - _LONGEST_UNSEALED else None
    return found
