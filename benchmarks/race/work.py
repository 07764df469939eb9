"""The work, as every contender does it: what is timed, and what is checked. It also runs in the peers' environment."""

import base64
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psycopg

_WARM_UP = 10
_BYTES = """
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relkind = 'r' AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')
"""
# Long enough for a waiting run to have come to rest, and for the next step to be timed with nothing beside it.
_PAUSE_SECONDS = 0.04


def kilobyte(number):
    """Random, so that nobody wins by compressing."""
    return base64.b64encode(random.Random(number).randbytes(768)).decode()


def pay(ledger, number):
    with Path(ledger).open("a") as stream:
        stream.write(f"{number}\n")


def steps(contender, size):
    """Steps a second, in one run, from its start until its result is known."""
    contender.count_to(_WARM_UP)
    began = time.perf_counter()
    assert contender.count_to(size) == size
    return size / (time.perf_counter() - began)


def runs(contender, size):
    """Runs a second, from the first one's start until all are known to have ended. One of their five steps pays."""
    with tempfile.TemporaryDirectory() as folder:
        contender.run_at_once(f"{folder}/warm-up", 3 * _WARM_UP)()
        began = time.perf_counter()
        read_results = contender.run_at_once(f"{folder}/ledger", size)
        took = time.perf_counter() - began
        assert read_results() == [number + 5 for number in range(size)]
        assert sorted(map(int, Path(folder, "ledger").read_text().split())) == list(range(size))
    return size / took


def resume(contender, size, way="wait"):
    """Milliseconds from just before each decision is sent, to the first line of the next step."""
    delays = []
    for _ in range(_WARM_UP + size):
        decide, read_when_resumed = getattr(contender, way)()
        time.sleep(_PAUSE_SECONDS)
        sent_at = time.time()
        decide()
        time.sleep(_PAUSE_SECONDS)
        delays.append(1000 * (read_when_resumed() - sent_at))
    assert min(delays) > 0
    delays = delays[_WARM_UP:]
    return {"p50": statistics.median(delays), "p99": statistics.quantiles(delays, n=100, method="inclusive")[-1]}


def resume_by_http(contender, size):
    return resume(contender, size, "wait_for_http")


def storage(contender, size):
    """Bytes by which all tables and indexes grow, for one run whose steps each add 1 KB to what it knows."""
    contender.collect(_WARM_UP)
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as database:
        [before] = database.execute(_BYTES).fetchone()
        assert contender.collect(size) == [kilobyte(number) for number in range(size)]
        return database.execute(_BYTES).fetchone()[0] - before


def models(contender, size):
    """Seconds until all of these runs have ended, each of which waits 1 s for a model."""
    began = time.perf_counter()
    contender.ask_models(size)
    return time.perf_counter() - began


def main(contender):
    """Each argument is WORK:SIZE. The last line printed has their figures."""
    works = {each.__name__: each for each in (steps, runs, resume, resume_by_http, storage, models)}
    figures = {}
    for asked in sys.argv[1:]:
        name, size = asked.split(":")
        figures[asked] = works[name](contender, int(size))
    print(json.dumps(figures), flush=True)
