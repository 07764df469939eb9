"""Events in the order in which they were sealed. Unlike their ids, that order has no gap that fills up later."""

from collections.abc import Iterator
from typing import Any

from audit import exporting
from audit.models import Event, Journal
from audit.pages import subjects
from audit.seals.tree import Tree


def read(sealed: Tree, start: int, count: int) -> Iterator[dict[str, Any]]:
    """Runs' payloads and titles stay behind, since erasure cannot reach whoever takes the feed."""
    leaves = list(sealed.leaves(start, start + count))
    events = Event.objects.filter(id__in=[leaf.id for leaf in leaves])
    of_journals = events.filter(subject=Journal.subject_kind).in_bulk()
    journals, found = subjects.of(of_journals.values(), with_keys=True), events.defer("payload").in_bulk() | of_journals
    for index, leaf in enumerate(leaves, start):
        item: dict[str, Any] = dict.fromkeys([*exporting.HEADER, "data"])
        if (event := found.get(leaf.id)) is None:
            item |= {"kind": "event.missing", "text": "This event was sealed, and has since been removed"}
        else:
            item |= exporting.header_of(event)
            if event.id in of_journals:
                item["data"], _ = exporting.data_of(event, journals.get(event.trail))
        yield {"index": index, **item, **leaf._asdict(), "hash": leaf.hash.hex()}
