"""The index of vectors, and ranking by cosine.

A search compares the signs of every vector in the namespace, and then the nearest in full. There is no graph shared by
all namespaces, in which a small one's entries could be crowded out.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from django.db import connection

from agentflow.memory import embedding, pgvector
from agentflow.memory.embedding import DIMENSIONS
from agentflow.memory.models import Entry, Namespace, Sketch

if TYPE_CHECKING:
    from agentflow.memory.embedding import Vector

CANDIDATES = 200

# Making room for entries that have expired is a third quicker than testing every sketch for it.
_SEARCH = f"""
    SELECT number, -(vector::vector <#> %(vector)s::vector) AS score FROM memory_entry
    WHERE vector IS NOT NULL AND (expires_at IS NULL OR expires_at > audit_now()) AND number = ANY(ARRAY(
        SELECT entry FROM memory_sketch WHERE namespace = %(namespace)s
        ORDER BY signs <~> %(signs)s::bit({DIMENSIONS})
        LIMIT %(candidates)s + (
            SELECT count(*) FROM memory_entry
            WHERE namespace_id = %(namespace)s AND expires_at <= audit_now() AND text_box IS NOT NULL
        )
    ))
    ORDER BY score DESC, number DESC LIMIT %(limit)s
"""
# It waits for a deletion that is under way, and then adds nothing.
_ADD = f"""
    WITH embedded AS (
        UPDATE memory_entry SET vector = given.vector::real[]
        FROM unnest(%s::int8[], %s::text[], %s::text[]) AS given (entry, vector, signs)
        WHERE number = entry AND text_box IS NOT NULL AND memory_entry.vector IS NULL
        RETURNING number, namespace_id, signs::bit({DIMENSIONS})
    )
    INSERT INTO memory_sketch (entry, namespace, signs) SELECT * FROM embedded
"""


def require() -> embedding.Model:
    """Raises Unavailable."""
    if obstacle := pgvector.obstacle():
        raise embedding.Unavailable(obstacle)
    connection.close()
    return embedding.loader.load()


def add(namespace: Namespace, entries: Sequence[tuple[Entry, "Vector"]]) -> None:
    key = namespace.index_key("meanings")
    written = [_written(embedding.turn(vector, key)) for _, vector in entries]
    columns = [each.number for each, _ in entries], [f"{{{n}}}" for n, _ in written], [signs for _, signs in written]
    with connection.cursor() as cursor:
        cursor.execute(_ADD, columns)


def remove(numbers: list[int]) -> None:
    Sketch.objects.filter(entry__in=numbers).delete()


def catch_up(namespace: Namespace, model: embedding.Model, most: int) -> int:
    """Embed waiting entries, newest first, and say how many."""
    entries = list(namespace.entries.all().waiting().order_by("-seq")[:most])
    if entries:
        connection.close()
        add(namespace, [(entry, model.embed(entry.text)) for entry in entries])
    return len(entries)


def search(namespace: Namespace, query: "Vector", limit: int) -> dict[int, float]:
    numbers, signs = _written(embedding.turn(query, namespace.index_key("meanings")))
    values: dict[str, Any] = {"namespace": namespace.id, "vector": f"[{numbers}]", "signs": signs, "limit": limit}
    with connection.cursor() as cursor:
        cursor.execute(_SEARCH, {**values, "candidates": CANDIDATES})
        return dict(cursor.fetchall())


def _written(vector: "Vector") -> tuple[str, str]:
    numbers = vector.tolist()
    return ",".join(f"{each:.6f}" for each in numbers), "".join("1" if each > 0 else "0" for each in numbers)
