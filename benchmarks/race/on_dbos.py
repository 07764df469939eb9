"""DBOS, with its defaults. Workflows start directly, with no queue to poll, and messages come by NOTIFY."""

import os
import time

from dbos import DBOS, DBOSClient

from benchmarks.race import work

URL = os.environ["DATABASE_URL"]
DBOS(config={"name": "race", "system_database_url": URL, "log_level": "WARNING"})


@DBOS.step()
def add_one(number):
    return number + 1


@DBOS.step()
def pay(ledger, number, total):
    work.pay(ledger, number)
    return total + 1


@DBOS.step()
def note_time():
    return time.time()


fetch = DBOS.step()(work.kilobyte)


@DBOS.workflow()
def count(size):
    number = 0
    while number < size:
        number = add_one(number)
    return number


@DBOS.workflow()
def order(ledger, number):
    return add_one(add_one(pay(ledger, number, add_one(add_one(number)))))


@DBOS.workflow()
def approval():
    assert DBOS.recv("decision", timeout_seconds=3600) == "approve"
    return note_time()


@DBOS.workflow()
def collect(size, into):
    """It stores each piece once, and no result."""
    collected[into] = [fetch(number) for number in range(size)]


collected = {}


class OnDbos:
    count_to = staticmethod(count)

    def __init__(self):
        self._client = DBOSClient(system_database_url=URL)

    def run_at_once(self, ledger, size):
        handles = [DBOS.start_workflow(order, ledger, number) for number in range(size)]
        results = [each.get_result() for each in handles]
        return lambda: results

    def wait(self):
        handle = DBOS.start_workflow(approval)
        return lambda: self._client.send(handle.workflow_id, "approve", "decision"), handle.get_result

    def collect(self, size):
        collect(size, "pieces")
        return collected.pop("pieces")


if __name__ == "__main__":
    DBOS.launch()
    try:
        work.main(OnDbos())
    finally:
        DBOS.destroy()
