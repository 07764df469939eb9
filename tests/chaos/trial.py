"""One chaos run, from the first order to the report."""

import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from agentflow.examples.sandbox import client as bank
from tests.chaos import bills, plan
from tests.chaos.faults import Injector
from tests.chaos.judge import judge, judge_agents
from tests.chaos.people import Clerk, Operator, Reviewers
from tests.chaos.report import Report

_PROGRESS_SECONDS = 10
# Longer than any wait in a healthy run: the operator's for a timeout, or the scheduler's before it rings again.
_STUCK_SECONDS = 45
_UNFINISHED = ("ready", "running", "waiting", "failed")


class Trial:
    def __init__(self, system, seed, runs, faults, agents):
        self._system, self._stopping = system, threading.Event()
        self._orders, self._faults = plan.orders(seed, runs), plan.faults(seed, faults, with_agents=bool(agents))
        self._errands = plan.errands(agents)
        self._clerk = Clerk(system.operator, self._orders, self._errands, self._stopping)
        self._reviewers = Reviewers(system.reviewers, self._orders, self._stopping)
        self._operator = Operator(system.operator, self._orders, self._stopping)
        self._injector = Injector(system, self._clerk, self._stopping)

    def run(self):
        began = time.monotonic()
        with ThreadPoolExecutor(4) as pool:
            try:
                people = [pool.submit(person.work) for person in (self._clerk, self._reviewers, self._operator)]
                script = pool.submit(self._inject_and_settle)
                # People work until they are stopped, so one who ends first has met an error.
                while not (ended := wait([script, *people], _PROGRESS_SECONDS, FIRST_COMPLETED).done):
                    print(f"{time.monotonic() - began:4.0f} s  {self._progress()}", flush=True)
                for each in ended:
                    each.result()
            finally:
                self._stopping.set()
        return self._report(script.result())

    def _progress(self):
        return (
            f"{self._injector.landed.total()} of {len(self._faults)} faults, "
            f"{self._clerk.started} of {len(self._orders)} runs started, "
            f"{len(bank.payments())} payments, {len(self._operator.answers)} doubts settled"
        )

    def _inject_and_settle(self):
        """Gives every run, once all have completed or none has moved for a long time."""
        self._injector.inject(self._faults)
        last, moved_at = None, time.monotonic()
        while not self._stopping.wait(0.5) and time.monotonic() - moved_at < _STUCK_SECONDS:
            started = self._clerk.started
            # Not by `seq`: a run that goes round for ever is stuck too.
            unfinished = {run["id"]: run["step"] for status in _UNFINISHED for run in self._clerk.runs(status=status)}
            if started == len(self._orders) and not unfinished:
                # A run that changes its status between two of those lists is in neither.
                runs = self._clerk.runs()
                if all(run["status"] not in _UNFINISHED for run in runs):
                    return runs
            if (started, unfinished) != last:
                last, moved_at = (started, unfinished), time.monotonic()
        return self._clerk.runs()

    def _report(self, runs):
        payments, events, operator = bank.payments(), self._system.count_events(), self._operator
        others = [run for run in runs if run["workflow"] != "errand"]
        broken = judge(self._orders, self._reviewers.votes, operator.written_off, payments, others)
        of_agents, repeated = {}, {}
        if self._errands:
            billed, counted = bills.read(), self._system.count_in_errands()
            broken |= judge_agents(self._errands, billed, runs, counted)
            repeated = {"model calls repeated": len(billed) - len({(each.key, each.turn) for each in billed})}
            of_agents = {
                "agent runs": len(self._errands),
                "model calls billed": len(billed),
                "leases lost by agent runs": sum(each.leases_lost for each in counted.values()),
            }
        votes, kinds = Counter(vote.decision for vote in self._reviewers.votes), Counter(each.name for each in payments)
        answers = Counter(operator.answers.values())
        return Report(
            planned=Counter(fault.name for fault in self._faults),
            landed=self._injector.landed,
            pressure={
                "attempts ended unknown": events["effect.unknown"],
                "calls reconciled": events["effect.found"] + events["effect.not_found"],
                "calls in doubt": events["effect.in_doubt"],
                "late answers": events["effect.late"],
                **repeated,
            },
            work={
                "runs": len(self._orders),
                "child runs": sum(run["workflow"] == "fee" for run in runs),
                "rollbacks": sum(run["workflow"].endswith("/rollback") for run in runs),
                "votes to approve": votes["approve"],
                "votes to reject": votes["reject"],
                **{f"{kind} payments": kinds[kind] for kind in plan.KINDS},
                "of those, refunds": sum(each.reference.endswith("refund") for each in payments),
                "repeats stopped by a key": sum(each.outcome == "repeated" for each in bank.requests()),
                "messages doubled": self._injector.messages_doubled,
                "leases lost": events["run.orphaned"],
                "reconciled: happened": events["effect.found"],
                "reconciled: did not happen": events["effect.not_found"],
                **{f"doubts answered: {each}": answers[each] for each in ("happened", "try again", "failure path")},
                "orphaned runs retried": operator.retries,
                **of_agents,
                "events": events.total(),
            },
            broken=broken | {"faults in the history": self._system.verify_history()},
        )
