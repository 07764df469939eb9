"""Writing and deleting entries. Each change, its indexes and its event commit together, under the namespace's lock."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING
from uuid import UUID

from django.db import transaction

from agentflow.memory import by_meaning, by_text, embedding, words
from agentflow.memory.models import WRITTEN, Entries, Entry, Namespace, id_for
from agentflow.workflow.errors import NotDone
from agentflow.workflow.recollection import Address, Origin
from audit import clock
from audit.encryption import keys
from audit.models import SYSTEM, Keyring
from audit.trails import Trail

if TYPE_CHECKING:
    from agentflow.memory.embedding import Vector

logger = logging.getLogger(__name__)

BATCH = 200


def remember(
    address: Address,
    text: str,
    *,
    origin: Origin,
    key: str,
    links: Sequence[UUID] = (),
    keep_for: timedelta | None = None,
    with_vector: bool = True,
) -> UUID:
    """The same key again gives the same entry, even one that has been deleted since."""
    stems, vector = words.of_entry(text), _embed(text) if with_vector else None
    with transaction.atomic():
        trail = lock_or_create(address)
        namespace, entry_id = trail.subject, id_for("entry", *address, key)
        if Entry.objects.filter(id=entry_id).exists():
            return entry_id
        if unknown := set(links) - set(
            namespace.entries.all().live().filter(id__in=links).values_list("id", flat=True)
        ):
            raise NotDone(f"Nothing was written: {address} has no entry {min(unknown)} to link to.")
        entry = Entry(id=entry_id, links=list(dict.fromkeys(links)), word_count=stems.total())
        entry.expires_at = None if keep_for is None else trail.now + keep_for
        namespace.title, namespace.wants_vectors = str(address), with_vector
        enter(trail, entry, text, origin)
        entry.save(force_insert=True)
        by_text.add(namespace, [(entry, stems)])
        if vector is not None:
            by_meaning.add(namespace, [(entry, vector)])
        trail.save()
    return entry_id


def enter(trail: Trail[Namespace], entry: Entry, text: str, origin: Origin) -> None:
    """Complete a new entry, and chain its event."""
    namespace = entry.namespace = trail.subject
    entry.run, entry.workflow, entry.written_at, entry.seq = origin.run, origin.workflow, trail.now, namespace.seq + 1
    entry.seal(text)
    namespace.entry_count += 1
    namespace.word_count += entry.word_count
    trail.append(WRITTEN, about=origin.workflow, ref=entry.id, data=entry.as_written())


def forget(address: Address, entry_id: UUID, origin: Origin) -> None:
    namespace_id = Namespace.id_at(address)
    if not Entry.objects.filter(namespace_id=namespace_id, id=entry_id).exists():
        raise NotDone(f"{address} has no entry {entry_id}.")
    _destroy(namespace_id, [entry_id], "memory.forgotten", origin=origin)


def delete(namespace_id: UUID, entry_ids: Sequence[UUID], actor: str) -> int:
    return _destroy(namespace_id, entry_ids, "memory.deleted", actor=actor)


def drop_label_if_empty(namespace_id: UUID) -> None:
    """Its title holds a label's value. The key stays, since the same label leads here again if it comes back."""
    namespace = _lock(namespace_id).subject
    name, is_divided, _ = namespace.title.partition("/")
    if is_divided and not namespace.entry_count:
        Namespace.objects.filter(id=namespace_id).update(title=f"{name}/erased {str(namespace_id)[:8]}")


def batches(due: Entries) -> list[tuple[UUID, list[UUID]]]:
    """The next entries to purge, by namespace."""
    found = defaultdict(list)
    for namespace_id, entry_id in due.values_list("namespace_id", "id")[:BATCH]:
        found[namespace_id].append(entry_id)
    return list(found.items())


def purge(due: tuple[UUID, list[UUID]]) -> None:
    _destroy(*due, "memory.expired")


def lock_or_create(address: Address) -> Trail[Namespace]:
    namespace_id = Namespace.id_at(address)
    if not Namespace.objects.filter(id=namespace_id).exists():
        Keyring.objects.bulk_create([keys.new_keyring(namespace_id)], ignore_conflicts=True)
        new = Namespace(id=namespace_id, keyring_id=namespace_id, title=str(address))
        Namespace.objects.bulk_create([new], ignore_conflicts=True)
    return _lock(namespace_id)


def _lock(namespace_id: UUID) -> Trail[Namespace]:
    locking = Namespace.objects.select_for_update(of=["self"], no_key=True).select_related("keyring")
    return Trail(locking.get(id=namespace_id), clock.now())


@transaction.atomic
def _destroy(
    namespace_id: UUID, entry_ids: Sequence[UUID], kind: str, *, actor: str = SYSTEM, origin: Origin | None = None
) -> int:
    """It opens no box, so a damaged entry can be deleted too."""
    trail = _lock(namespace_id)
    namespace = trail.subject
    entries = list(namespace.entries.all().kept().filter(id__in=entry_ids).order_by("seq").defer("text_box", "vector"))
    if not entries:
        return 0
    about, data = (origin.workflow, {"run": origin.run}) if origin else ("", {})
    for entry in entries:
        trail.append(kind, actor=actor, about=about, ref=entry.id, data=data)
        namespace.entry_count -= 1
        namespace.word_count -= entry.word_count
        # The row first: once it is locked, nobody can give it a sketch that the deletion below would miss.
        emptied = {"text_box": None, "vector": None, "word_count": 0}
        Entry.objects.filter(number=entry.number).update(deleted_seq=namespace.seq, **emptied)
    numbers = [entry.number for entry in entries]
    by_text.remove(numbers)
    by_meaning.remove(numbers)
    trail.save()
    return len(entries)


def _embed(text: str) -> "Vector | None":
    """Without the model the entry is still written, and waits for the first recall that has it."""
    try:
        return by_meaning.require().embed(text)
    except embedding.Unavailable as error:
        logger.info("An entry is written without its meaning: %s", error)
        return None
