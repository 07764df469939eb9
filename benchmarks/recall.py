"""Recall over 100,000 entries in one namespace. Exits with 1 if it misses its target.

Entries are sentences from a word chain trained on the abstracts in ../shared/data/literature-screening. With `--keep
FOLDER` they are stored once, and later runs only measure.
"""

import argparse
import csv
import itertools
import os
import random
import statistics
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy

from agentflow.cli.servers import embedded_servers
from agentflow.site import bootstrap
from agentflow.site.configuration.home import Home
from agentflow.testing import installation
from agentflow.workflow.recollection import Address, Origin

PAPERS = Path(__file__).resolve().parents[2] / "shared/data/literature-screening/papers.csv"
TARGET_MS, LIMIT = 50, 10
LARGE, SMALL = Address("benchmark", "large"), Address("benchmark", "small")
_BATCH, _PIECES, _WORDS = 1000, 3000, 10
_ORIGIN = Origin(uuid.UUID(int=0), "benchmark")


def read_papers() -> list[dict[str, str]]:
    with PAPERS.open(encoding="utf-8", newline="") as file:
        return [paper for paper in csv.DictReader(file) if paper["abstract"].strip()]


def store(count: int, papers: list[dict[str, str]]) -> None:
    """In batches, through the code that stores one entry. Embedding 100,000 texts would take most of an hour.

    So an entry is three of 3,000 embedded phrases, and its vector the mean of theirs. The real abstracts come first.
    """
    from django.db import connection, transaction
    from rich.progress import track

    from agentflow.memory import by_meaning, by_text, words, writing
    from agentflow.memory.models import Entry

    model, chance, follows = by_meaning.require(), random.Random(1), defaultdict(list)
    corpus = " ".join(paper["abstract"] for paper in papers).split()
    for word, following in itertools.pairwise([*corpus, corpus[0]]):
        follows[word].append(following)

    def phrase() -> tuple:
        chain = [chance.choice(corpus)]
        while len(chain) < _WORDS:
            chain.append(chance.choice(follows[chain[-1]]))
        return (text := " ".join(chain)), words.of_entry(text), model.embed(text)

    for address, paper in itertools.product((LARGE, SMALL), papers):
        writing.remember(address, paper["abstract"], origin=_ORIGIN, key=paper["record_id"])
    phrases, ids = [phrase() for _ in range(_PIECES)], []
    for start in track(range(len(papers), count, _BATCH), "Storing"):
        with transaction.atomic():
            trail, made = writing.lock_or_create(LARGE), []
            for _ in range(min(_BATCH, count - start)):
                texts, stems, vectors = zip(*chance.sample(phrases, 3), strict=True)
                stems, vector = stems[0] + stems[1] + stems[2], sum(vectors)
                entry = Entry(id=uuid.uuid4(), links=chance.sample(ids, min(2, len(ids))), word_count=stems.total())
                writing.enter(trail, entry, ". ".join(texts), _ORIGIN)
                made.append((entry, stems, vector / numpy.linalg.norm(vector)))
                ids.append(entry.id)
            Entry.objects.bulk_create([entry for entry, _, _ in made])
            by_text.add(trail.subject, [(entry, stems) for entry, stems, _ in made])
            by_meaning.add(trail.subject, [(entry, vector) for entry, _, vector in made])
            trail.save()
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def measure(address: Address, by: str, queries: list[str]) -> tuple[list[float], list[list[uuid.UUID]]]:
    from django.db import connection

    from agentflow.memory import recalling

    recalling.recall(address, queries[0], by, LIMIT)
    took, found = [], []
    for query in queries:
        began = time.perf_counter()
        entries = recalling.recall(address, query, by, LIMIT).entries
        connection.close()
        took.append((time.perf_counter() - began) * 1000)
        found.append([entry.id for entry in entries])
    return took, found


def agreement(by: str, queries: list[str], found: list[list[uuid.UUID]]) -> float:
    """How much of an exhaustive search's top ten the bounded one found."""
    from unittest import mock

    from agentflow.memory import by_meaning, by_text

    with mock.patch.object(by_text, "MENTIONS_READ", 10**9), mock.patch.object(by_meaning, "CANDIDATES", 10**9):
        exact = measure(LARGE, by, queries)[1]
    return sum(len({*a} & {*b}) for a, b in zip(exact, found, strict=True)) / sum(map(len, exact))


def report(count: int, papers: list[dict[str, str]], *, exhaustive: bool) -> bool:
    from agentflow.memory.models import Entry, id_for

    titles, missed = [paper["title"] for paper in papers], False
    starts = [str(each) for each in Entry.objects.order_by("id").values_list("id", flat=True)[:1000]]
    starts = [str(each.id) for each in Entry.objects.filter(id__in=starts, namespace__title=str(LARGE))][: len(titles)]
    print(f"{len(titles)} queries each; load average {os.getloadavg()[0]:.1f}; target: p95 under {TARGET_MS} ms")
    for address, by in [*itertools.product((LARGE, SMALL), ("text", "meaning")), (LARGE, "links")]:
        took, found = measure(address, by, starts if by == "links" else titles)
        p95 = statistics.quantiles(took, n=20)[-1]
        missed |= p95 >= TARGET_MS
        size = count if address == LARGE else len(papers)
        line = f"By {by:8}{size:8,} entries   median {statistics.median(took):5.1f} ms   p95 {p95:5.1f} ms"
        if by != "links":
            wanted = [id_for("entry", *address, paper["record_id"]) for paper in papers]
            line += f"   Recall@10 {statistics.mean(a in b for a, b in zip(wanted, found, strict=True)):.3f}"
        if exhaustive and address == LARGE and by != "links":
            line += f"   agreement {agreement(by, titles[::4], found[::4]):.3f}"
        print(line, flush=True)
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=100_000)
    parser.add_argument("--keep", metavar="FOLDER", help="a home for the entries, so that the next run only measures")
    parser.add_argument("--exhaustive", action="store_true", help="also compare with searches that read everything")
    options = parser.parse_args()
    if not PAPERS.exists():
        sys.exit(f"The benchmark needs {PAPERS}.")
    installation.forget_other_installations()
    with ExitStack() as stack:
        home = Home(options.keep or stack.enter_context(tempfile.TemporaryDirectory()))
        servers = stack.enter_context(embedded_servers(home))
        os.environ.update(AGENTFLOW_HOME=str(home.path), DATABASE_URL=servers.database_url, REDIS_URL=servers.redis_url)
        bootstrap.connect(migrate=True)
        from django.db import connection

        from agentflow.memory.models import Namespace

        stack.callback(connection.close_pool)
        papers, kept = read_papers(), Namespace.objects.filter(title=str(LARGE)).first()
        if kept is None:
            store(options.entries, papers)
        elif kept.entry_count != options.entries:
            sys.exit(f"{home.path} holds {kept.entry_count:,} entries, not {options.entries:,}. Choose another folder.")
        return report(options.entries, papers, exhaustive=options.exhaustive)


if __name__ == "__main__":
    sys.exit(main())
