"""One trial, from the first order to the report. The people, the workflow and the judge are the chaos run's."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import replace

from agentflow.examples.sandbox import client as bank
from tests.chaos import plan
from tests.chaos.judge import judge
from tests.chaos.people import Clerk, Operator, Reviewers
from tests.chaos.report import Report
from tests.cluster.balancer import Balancer
from tests.cluster.faults import KINDS, Faults
from tests.cluster.network import HOSTS
from tests.cluster.system import WEBS

_MOST_ORDERS = 9999
_PROGRESS_SECONDS = 10
_STUCK_SECONDS = 60


class Trial:
    def __init__(self, system, seed, rate, partitions, *, cuts):
        self._system, self._rate, self._partitions = system, rate, partitions
        self._stopping, self._calm = threading.Event(), threading.Event()
        dice, self._balancer, self._released = random.Random(seed), Balancer(), 0
        self._orders = [
            replace(order, invoice_kind=dice.choice(KINDS), fee_kind=dice.choice(KINDS))
            for order in plan.orders(seed, _MOST_ORDERS)
        ]
        operator, *reviewers = map(self._balancer.client, system.tokens)
        self._clerk = Clerk(operator, self._orders, [], self._stopping)
        self._reviewers = Reviewers(reviewers, self._orders, self._stopping)
        self._operator = Operator(operator, self._orders, self._stopping)
        self._faults = Faults(system, self._balancer, cuts=cuts)
        self._doing = "starting"

    def run(self):
        began, pool = time.monotonic(), ThreadPoolExecutor(5)
        try:
            people = [pool.submit(person.work) for person in (self._clerk, self._reviewers, self._operator)]
            script = pool.submit(self._disturb_and_settle, pool.submit(self._keep_ordering))
            # People work until they are stopped, so one who ends first has met an error.
            while not (ended := wait([script, *people], _PROGRESS_SECONDS, FIRST_COMPLETED).done):
                done = f"{self._clerk.started} runs started, {len(bank.payments())} payments"
                print(f"{time.monotonic() - began:4.0f} s  {self._doing}: {done}", flush=True)
            for each in ended:
                each.result()
        finally:
            self._stopping.set()
            self._calm.set()
            self._balancer.close()
            pool.shutdown(wait=False)
        return self._report(script.result())

    def _keep_ordering(self):
        while not self._calm.wait(1 / self._rate) and self._released < _MOST_ORDERS:
            # A slow machine gets less load, and no backlog to work off at the end.
            if self._released - self._clerk.started < 2 * self._rate:
                self._clerk.release_one_more()
                self._released += 1

    def _disturb_and_settle(self, ordering):
        """Gives every run, once all have completed or none has moved for a long time."""
        for number, seconds in enumerate(self._partitions, 1):
            self._doing = f"partition {number}, of {seconds} s"
            self._faults.partition(number, seconds)
        self._doing = "rolling restart"
        self._faults.rolling_restart()
        self._doing = "finishing"
        self._calm.set()
        ordering.result()
        last, moved_at = None, time.monotonic()
        while not self._stopping.wait(1) and time.monotonic() - moved_at < _STUCK_SECONDS:
            started, runs = self._clerk.started, self._clerk.runs()
            unfinished = {run["id"]: run["step"] for run in runs if run["status"] != "completed"}
            if started == self._released and not unfinished:
                break
            if (started, unfinished) != last:
                last, moved_at = (started, unfinished), time.monotonic()
        return self._clerk.runs()

    def _report(self, runs):
        system, faults, served = self._system, self._faults, self._balancer.served
        orders, payments, events = self._orders[: self._released], bank.payments(), system.count_events()
        ended = [f"{host} ended by itself" for host, process in system.processes.items() if process.poll() is not None]
        return Report(
            planned=Counter(partition=len(self._partitions), restart=len(HOSTS)),
            landed=faults.landed,
            pressure={
                **faults.signs,
                **{f"{kind} through {web}": served[web, kind] for kind in ("starts", "decisions") for web in WEBS},
                "calls reconciled": events["effect.found"] + events["effect.not_found"],
                "calls in doubt": events["effect.in_doubt"],
                "late answers": events["effect.late"],
            },
            work={
                "network namespaces of the six processes": 0 if ended else system.count_namespaces(),
                "runs": len(orders),
                "child runs and rollbacks": sum(not run["key"] for run in runs),
                "votes": len(self._reviewers.votes),
                "payments": len(payments),
                "leases lost": events["run.orphaned"],
                "of those, during the restarts": faults.leases_lost_in_restarts,
                "doubts settled": len(self._operator.answers),
                "events": events.total(),
                **{f"seconds until {host} served again": took for host, took in sorted(faults.seconds_to_mend.items())},
            },
            broken=judge(orders, self._reviewers.votes, self._operator.written_off, payments, runs)
            | {
                "processes that did not survive": faults.casualties + ended,
                "server errors": self._balancer.errors,
                "faults in the history": system.verify_history(),
            },
        )
