"""Loading the subjects of a page of events, with one query for each kind."""

from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from audit.models import Event, Subject


def of(events: Iterable[Event], *, with_keys: bool = False) -> dict[UUID, Subject]:
    """By trail. Without keys, only titles are loaded."""
    trails = defaultdict(set)
    for event in events:
        trails[event.subject].add(event.trail)
    found: dict[UUID, Subject] = {}
    for kind, model in Subject.kinds().items():
        rows = model._default_manager.filter(id__in=trails[kind])
        loaded = rows.select_related("keyring").defer(*model.state_columns) if with_keys else rows.only("title")
        found |= {subject.id: subject for subject in loaded}
    return found
