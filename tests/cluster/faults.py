"""The partition and the rolling restart. Each aims at work in flight, and notes from outside whether it bit."""

import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from agentflow.examples.sandbox import client as bank
from tests.chaos.marks import marks_of
from tests.chaos.plan import LEASE_SECONDS
from tests.cluster.network import HOSTS, address
from tests.support.waiting import until

KINDS = ("reconciled", "plain")
"""A bank without idempotency keys allows no other."""

_AIM_SECONDS = 120
_MEND_SECONDS = 60
_STOP_SECONDS = 60


class Faults:
    def __init__(self, system, balancer, *, cuts):
        self._system, self._network, self._balancer, self._cuts = system, system.network, balancer, cuts
        self.landed, self.signs = Counter(), {}
        """`signs` counts what each fault did. If any is 0, it proves nothing."""
        self.casualties, self.seconds_to_mend, self.leases_lost_in_restarts = [], {}, 0

    def partition(self, number, seconds):
        """One process of each kind loses PostgreSQL and Redis, and still reaches the bank and the people."""
        web, worker, scheduler = hosts = [host for host in HOSTS if host.endswith(str((number - 1) % 2 + 1))]
        # With the bank yet to see one of them, so that money moves which the worker cannot record.
        self._aim(worker, lambda doing: "plain unsent" in doing and any("reconciled" in each for each in doing))
        self._cut(worker)
        began, calls = datetime.now(UTC), [mark.reference for mark in self._marks(worker) if mark.doing != "step"]
        self._cut(scheduler)
        left_open = self._cut_in_a_transaction(web)
        sent = {host: self._network.packets_sent(host) for host in hosts}
        served, unserved = self._balancer.served.copy(), self._balancer.unserved[web]
        time.sleep(seconds)

        lost = {host: self._network.packets_sent(host) - sent[host] for host in hosts}
        with ThreadPoolExecutor(6) as pool:
            knocks = [pool.submit(self._network.knock, host, url) for host in hosts for url in self._system.servers]
        silent = [host for host in (worker, scheduler) if self._system.seconds_silent(host) > 2 * LEASE_SECONDS]
        paid = [each.reference for each in bank.payments() if each.at > began]
        posted = sum(n for (_, kind), n in (self._balancer.served - served).items() if kind in ("starts", "decisions"))
        signs = {
            "packets lost by the host that sent fewest": min(lost.values()),
            "silence from both servers to all three hosts": int(all(each.result() == "silent" for each in knocks)),
            "end of both the worker's and the scheduler's heartbeats": int(len(silent) == 2),
            "transactions that the web process left open": left_open,
            "requests that the web process left to the other": self._balancer.unserved[web] - unserved,
            "calls in flight whose runs were taken from the worker": self._count_orphaned(calls, began),
            "starts and decisions served meanwhile": posted,
            "payments by the other worker meanwhile": sum(reference not in calls for reference in paid),
        }
        self.signs |= {f"{name}, in partition {number}": count for name, count in signs.items()}
        self.landed["partition"] += 1
        for host in hosts:
            self._network.mend(host)
        self._see_them_mend(hosts)

    def rolling_restart(self):
        began, before = datetime.now(UTC), {each.pid for each in self._system.processes.values()}
        unserved, in_flight = self._balancer.unserved.copy(), 0
        orphaned = self._system.count_events()["run.orphaned"]
        for host in HOSTS:
            if host.startswith("worker"):
                in_flight += len(self._aim(host, lambda doing: "plain unsent" in doing))
            self._stop(host)
            self._system.start(host)
            self._system.wait_for(host)
        self.leases_lost_in_restarts = self._system.count_events()["run.orphaned"] - orphaned
        self.landed["restart"] += len(before - {each.pid for each in self._system.processes.values()})
        self.signs |= {
            "steps and calls in flight as the workers were stopped": in_flight,
            "requests that a restarting web process left to the other": (self._balancer.unserved - unserved).total(),
            "payments during the restarts": sum(each.at > began for each in bank.payments()),
        }

    def _cut(self, host):
        if self._cuts:
            self._network.cut(host)

    def _cut_in_a_transaction(self, web):
        """So that it keeps locks which the other web process needs, until PostgreSQL gives up on it."""

        def count(condition):
            sessions = f"SELECT count(*) FROM pg_stat_activity WHERE client_addr = %s AND {condition}"
            return self._system.query(sessions, address(web, "data"))[0][0]

        def cut_if_caught():
            """A start may be caught instead, which is one statement. Whoever sent it must then be let go on."""
            with self._system.connect() as holder:
                holder.execute("LOCK TABLE audit_event IN SHARE MODE")
                until(lambda: count("wait_event_type = 'Lock'"), f"{web} to write", _AIM_SECONDS)
                if is_caught := count("wait_event_type = 'Lock' AND backend_xid IS NOT NULL"):
                    self._cut(web)
            return is_caught

        until(cut_if_caught, f"{web} to be in a transaction", _AIM_SECONDS)
        until(lambda: not count("wait_event_type = 'Lock'"), f"{web} to be given its locks", _AIM_SECONDS)
        return count("state LIKE 'idle in transaction%%'")

    def _stop(self, host):
        process = self._system.processes[host]
        if process.poll() is not None:
            self.casualties.append(f"{host} ended by itself with {process.returncode}")
            return
        process.terminate()
        try:
            if process.wait(_STOP_SECONDS):
                self.casualties.append(f"{host} stopped with {process.returncode}")
        except subprocess.TimeoutExpired:
            self.casualties.append(f"{host} did not stop within {_STOP_SECONDS} s")
            process.kill()
            process.wait()

    def _see_them_mend(self, hosts):
        began, waiting = time.monotonic(), list(hosts)
        while waiting and time.monotonic() - began < _MEND_SECONDS:
            for host in [host for host in waiting if self._system.is_serving(host)]:
                waiting.remove(host)
                self.seconds_to_mend[host] = max(self.seconds_to_mend.get(host, 0), round(time.monotonic() - began))
            time.sleep(0.2)
        self.casualties += [f"{host} did not serve again within {_MEND_SECONDS} s" for host in waiting]

    def _aim(self, worker, is_right):
        def marks_if_right():
            marks = self._marks(worker)
            return is_right({mark.doing for mark in marks}) and marks

        return until(marks_if_right, f"{worker} to be in the middle of a call", _AIM_SECONDS)

    def _marks(self, worker):
        return marks_of({self._system.processes[worker].pid})

    def _count_orphaned(self, references, since):
        [(count,)] = self._system.query(
            "SELECT count(DISTINCT trail) FROM audit_event JOIN engine_run ON engine_run.id = trail "
            "WHERE kind = 'run.orphaned' AND at > %s AND key = ANY(%s)",
            since,
            [reference.split()[0] for reference in references],
        )
        return count
