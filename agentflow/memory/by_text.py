"""The index of words, and ranking by BM25. Any word of a query can match, and rare words count for most."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.db import connection

from agentflow.memory import words
from agentflow.memory.models import Entry, Namespace, Word

MENTIONS_READ = 25_000
"""The most that one search reads to find candidates, rarest word first. It bounds the time that a search takes."""
CANDIDATES = 200
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
_SMALLINT = 2**15 - 1

_SCORE = "sum(asked.weight * times / (times + %(base)s::float8 + %(per_word)s::float8 * word_count))"
_SEARCH = f"""
    WITH asked AS (
        SELECT * FROM unnest(%(words)s::int8[], %(weights)s::float8[], %(shares)s::int4[]) AS _ (word, weight, share)
    ), expired AS (
        SELECT number FROM memory_entry
        WHERE namespace_id = %(namespace)s AND expires_at <= audit_now() AND text_box IS NOT NULL
    ), candidate AS (
        SELECT entry FROM asked, LATERAL (
            SELECT * FROM memory_mention WHERE word = asked.word ORDER BY entry DESC LIMIT asked.share
        ) AS mention
        GROUP BY entry ORDER BY {_SCORE} DESC, entry DESC LIMIT %(candidates)s + (SELECT count(*) FROM expired)
    )
    SELECT candidate.entry, {_SCORE} AS score FROM candidate, asked, LATERAL (
        SELECT times, word_count FROM memory_mention WHERE word = asked.word AND entry = candidate.entry LIMIT 1
    ) AS mention
    WHERE candidate.entry NOT IN (SELECT number FROM expired)
    GROUP BY candidate.entry ORDER BY score DESC, candidate.entry DESC LIMIT %(limit)s
"""
_ADD = """
    WITH added AS (
        INSERT INTO memory_mention (word, entry, times, word_count)
        SELECT * FROM unnest(%s::int8[], %s::int8[], %s::int2[], %s::int2[]) RETURNING word
    )
    INSERT INTO memory_word AS known (hash, entry_count) SELECT word, count(*) FROM added GROUP BY word
    ON CONFLICT (hash) DO UPDATE SET entry_count = known.entry_count + excluded.entry_count
"""
_REMOVE = """
    WITH removed AS (DELETE FROM memory_mention WHERE entry = ANY(%s::int8[]) RETURNING word)
    UPDATE memory_word SET entry_count = entry_count - fewer
    FROM (SELECT word, count(*) AS fewer FROM removed GROUP BY word) AS counted WHERE hash = word
    RETURNING hash, entry_count
"""


def add(namespace: Namespace, entries: Sequence[tuple[Entry, Counter[str]]]) -> None:
    key = namespace.index_key("words")
    mentions = [
        (word, entry.number, min(times, _SMALLINT), min(entry.word_count, _SMALLINT))
        for entry, stems in entries
        for word, times in words.hashed(stems, key).items()
    ]
    if mentions:
        with connection.cursor() as cursor:
            cursor.execute(_ADD, [list(column) for column in zip(*mentions, strict=True)])


def remove(numbers: list[int]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(_REMOVE, [numbers])
        unused = [word for word, entry_count in cursor.fetchall() if not entry_count]
    Word.objects.filter(hash__in=unused).delete()


def search(namespace: Namespace, query: str, limit: int) -> dict[int, float]:
    """The best entries' numbers and scores. Candidates are scored on every word, however common."""
    asked = words.hashed(words.of_query(query), namespace.index_key("words"))
    counts = dict(Word.objects.filter(hash__in=asked).order_by("entry_count").values_list("hash", "entry_count"))
    if not counts or not namespace.word_count:
        return {}
    shares, left = [], MENTIONS_READ
    for count in counts.values():
        shares.append(min(count, left))
        left -= shares[-1]
    total = max(namespace.entry_count, *counts.values())
    values: dict[str, Any] = {
        "namespace": namespace.id,
        "words": list(counts),
        "weights": [(_SATURATION + 1) * math.log(1 + (total - n + 0.5) / (n + 0.5)) for n in counts.values()],
        "shares": shares,
        "base": _SATURATION * (1 - _LENGTH_WEIGHT),
        "per_word": _SATURATION * _LENGTH_WEIGHT * namespace.entry_count / namespace.word_count,
        "candidates": CANDIDATES,
        "limit": limit,
    }
    with connection.cursor() as cursor:
        cursor.execute(_SEARCH, values)
        return dict(cursor.fetchall())
