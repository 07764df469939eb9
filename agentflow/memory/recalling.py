"""Finding entries: by text, by meaning, or by their links."""

from uuid import UUID

from django.db.models import Q

from agentflow.memory import by_meaning, by_text, embedding
from agentflow.memory.models import Entries, Entry, Namespace
from agentflow.workflow.errors import NotDone
from agentflow.workflow.recollection import Address, Recalled, Recollection, Way
from audit.encryption.cipher import Unreadable

CAUGHT_UP_AT_ONCE = 100


def recall(address: Address, query: str, by: Way, limit: int) -> Recalled:
    try:
        model = by_meaning.require() if by == "meaning" else None
    except embedding.Unavailable as error:
        raise NotDone(f"Recall by meaning is unavailable: {error} Recall by text still works.") from None
    vector = model.embed(query) if model else None
    namespace = Namespace.objects.select_related("keyring").filter(id=Namespace.id_at(address)).first()
    recalled = Recalled(namespace=str(address), by=by, entries=[])
    if namespace is None:
        if by == "links":
            raise _no_such_entry(str(address))
        return recalled
    try:
        if model and vector is not None:
            recalled.incomplete = _catch_up(namespace, model)
            scores = by_meaning.search(namespace, vector, limit)
        else:
            scores = (_by_links if by == "links" else by_text.search)(namespace, query, limit)
        recalled.entries = _read(namespace, scores)
    except Unreadable as error:
        raise NotDone(f"The long-term memory {address} is damaged. {error}") from None
    return recalled


def ranked(namespace: Namespace, scores: dict[int, float]) -> list[Entry]:
    found = {entry.number: entry for entry in _live(namespace).filter(number__in=scores)}
    return [found[number] for number in scores if number in found]


def neighbours(namespace: Namespace, entries: list[Entry]) -> Entries:
    """A link leads both ways."""
    linked_to = Q(id__in=[link for entry in entries for link in entry.links])
    linking = ~Q(links=[]) & Q(links__overlap=[entry.id for entry in entries])
    return _live(namespace).filter(linked_to | linking).order_by("-number")


def _live(namespace: Namespace) -> Entries:
    return namespace.entries.all().live().defer("vector")


def _catch_up(namespace: Namespace, model: embedding.Model) -> str | None:
    if by_meaning.catch_up(namespace, model, CAUGHT_UP_AT_ONCE) < CAUGHT_UP_AT_ONCE:
        return None
    if not (left := namespace.entries.all().waiting().count()):
        return None
    return f"For lack of a vector, the search left out {left:,} of its entries. Recall again, or recall by text."


def _by_links(namespace: Namespace, query: str, limit: int) -> dict[int, float]:
    """Nearest first. The score is one over the number of links followed."""
    try:
        start = _live(namespace).get(id=UUID(query.strip()))
    except (ValueError, Entry.DoesNotExist):
        raise _no_such_entry(namespace.title) from None
    scores: dict[int, float] = {}
    edge, distance = [start], 0
    while edge and len(scores) < limit:
        distance += 1
        edge = list(neighbours(namespace, edge).exclude(number__in=[start.number, *scores])[: limit - len(scores)])
        scores |= {entry.number: 1 / distance for entry in edge}
    return scores


def _no_such_entry(namespace: str) -> NotDone:
    return NotDone(f"To recall by links, give the id of an entry as the query. {namespace} has none with this id.")


def _read(namespace: Namespace, scores: dict[int, float]) -> list[Recollection]:
    entries = ranked(namespace, scores)
    linked = [link for entry in entries for link in entry.links]
    live = set(_live(namespace).filter(id__in=linked).values_list("id", flat=True))
    return [
        Recollection(
            id=entry.id,
            text=entry.text,
            score=round(scores[entry.number], 3),
            links=[link for link in entry.links if link in live],
            run=entry.run,
            workflow=entry.workflow,
            written_at=entry.written_at,
            expires_at=entry.expires_at,
        )
        for entry in entries
    ]
