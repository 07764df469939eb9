"""LangGraph on its PostgreSQL checkpointer, with a pool, `durability="sync"`, and the delta channel for what grows."""

import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from benchmarks.race import work

THREADS = 4


class Count(TypedDict, total=False):
    number: int
    size: int
    total: int
    ledger: str
    resumed_at: float


class Collection(Count):
    pieces: Annotated[list, DeltaChannel(lambda state, writes: [*state, *(each for some in writes for each in some)])]


def add_one(state):
    return {"total": state["total"] + 1}


def pay(state):
    work.pay(state["ledger"], state["number"])
    return add_one(state)


def fetch(state):
    return {"pieces": [work.kilobyte(state["total"])], **add_one(state)}


def ask(state):
    assert interrupt("Go on?") == "approve"


def loop(state, node):
    graph = StateGraph(state).add_node("again", node, input_schema=Count).add_edge(START, "again")
    return graph.add_conditional_edges("again", lambda state: "again" if state["total"] < state["size"] else END)


def line(*nodes):
    return StateGraph(Count).add_sequence([(f"n{at}", node) for at, node in enumerate(nodes)]).add_edge(START, "n0")


def new_thread():
    return {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 1_000_000}


def invoke(graph, given, thread=None):
    return graph.invoke(given, thread or new_thread(), durability="sync")


class OnLangGraph:
    def __init__(self, saver):
        self._count, self._collect = loop(Count, add_one).compile(saver), loop(Collection, fetch).compile(saver)
        self._order = line(add_one, add_one, pay, add_one, add_one).compile(saver)
        self._approval = line(ask, lambda state: {"resumed_at": time.time()}).compile(saver)

    def count_to(self, size):
        return invoke(self._count, {"total": 0, "size": size})["total"]

    def run_at_once(self, ledger, size):
        inputs = [{"ledger": ledger, "number": number, "total": number} for number in range(size)]
        with ThreadPoolExecutor(THREADS) as threads:
            results = list(threads.map(lambda given: invoke(self._order, given)["total"], inputs))
        return lambda: results

    def wait(self):
        thread, final = new_thread(), {}
        invoke(self._approval, {"total": 0}, thread)
        return lambda: final.update(invoke(self._approval, Command(resume="approve"), thread)), lambda: final[
            "resumed_at"
        ]

    def collect(self, size):
        return invoke(self._collect, {"total": 0, "size": size})["pieces"]


if __name__ == "__main__":
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    with ConnectionPool(os.environ["DATABASE_URL"], kwargs=options, min_size=THREADS) as pool:
        PostgresSaver(pool).setup()
        work.main(OnLangGraph(PostgresSaver(pool)))
