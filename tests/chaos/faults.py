"""Making the faults happen, each at a moment when a worker is in the middle of something."""

import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from agentflow.examples.sandbox import client as bank
from tests.chaos.marks import marks_of
from tests.chaos.plan import LEASE_SECONDS, LONGEST_FREEZE_SECONDS

_LOOK_SECONDS = 0.05
_AIM_SECONDS = 3
_GIVE_UP_SECONDS = 60
_OVERLAP_SECONDS = 6
_DOUBLING_SECONDS = 2


class Injector:
    def __init__(self, system, clerk, stopping):
        self._system, self._clerk, self._stopping = system, clerk, stopping
        self._aftermaths = {}
        """For each process, the future of its recovery from its last fault. Until then it is spared."""
        self._hit_at = {}
        self.landed = Counter()
        self.messages_doubled = 0

    def inject(self, faults):
        """Each fault has an equal share of the runs started just before it, so that work lasts as long as they do."""
        with ThreadPoolExecutor(len(self._system.worker_names) + 4) as self._pool:
            for number, fault in enumerate(faults, start=1):
                verb, noun = fault.name.split()
                victims = {"worker": self._system.worker_names, "messages": ["redis"]}.get(noun, [noun])
                self._wait(lambda victims=victims: self._may_strike(victims), _GIVE_UP_SECONDS)
                self._clerk.release_share(number / (len(faults) + 1))
                if name := self._strike(fault, verb, victims):
                    if fault.is_opening and verb == "freeze":
                        self._aftermaths[name].result()
                    self._stopping.wait(fault.pause)
        self._clerk.release_share(1)
        for aftermath in self._aftermaths.values():
            aftermath.result()

    def _may_strike(self, victims):
        """Faults overlap, but a slow recovery holds up the next, or on a busy machine nothing would ever start."""
        old = [name for name, at in self._hit_at.items() if time.monotonic() - at > _OVERLAP_SECONDS]
        return all(map(self._is_well, old)) and any(map(self._is_well, victims))

    def _strike(self, fault, verb, victims):
        """The name of the process that was hit, or None if no work was to be found."""
        began, nudges = time.monotonic(), 0
        while not self._stopping.wait(_LOOK_SECONDS) and (waited := time.monotonic() - began) < _GIVE_UP_SECONDS:
            aim = fault.aim if fault.is_opening or waited < _AIM_SECONDS else None
            for worker, mark in self._work_in_flight(aim):
                name = worker if worker in victims else victims[0]
                if (name == worker or not fault.aim) and self._hit(fault, verb, name, mark):
                    return name
            if waited > _AIM_SECONDS + nudges:
                nudges += 1
                self._clerk.release_one_more()
        return None

    def _work_in_flight(self, aim):
        processes = {name: self._system.process(name) for name in self._system.worker_names if self._is_well(name)}
        workers = {process.pid: name for name, process in processes.items() if process}
        for mark in marks_of(workers):
            if aim is None or (mark.doing == aim and (not aim.endswith("paid") or bank.payments(mark.reference))):
                yield workers[mark.pid], mark

    def _hit(self, fault, verb, name, mark):
        if not (self._is_well(name) and (process := self._system.process(name))):
            return False
        if process.pid == mark.pid:
            # Held still, it cannot finish the work between the look and the blow.
            process.send(signal.SIGSTOP)
            if mark not in marks_of([process.pid]):
                process.send(signal.SIGCONT)
                return False
        act = {"kill": self._kill, "freeze": self._freeze, "empty": self._empty, "double": self._double}[verb]
        self._hit_at[name] = time.monotonic()
        self._aftermaths[name] = self._pool.submit(act, fault, name, process, mark)
        return True

    def _kill(self, fault, name, process, mark):
        process.send(signal.SIGKILL)
        self.landed[fault.name] += 1

        def is_back():
            self._system.keep_workers_running()
            return not process.is_alive() and self._system.is_serving(name)

        if not self._wait(is_back, _GIVE_UP_SECONDS, every=0.25) and not self._stopping.is_set():
            raise TimeoutError(f"The {name} process did not come back within {_GIVE_UP_SECONDS} seconds.")

    def _freeze(self, fault, name, process, mark):
        process.send(signal.SIGSTOP)
        self.landed[fault.name] += 1
        try:
            if fault.aim == mark.doing == "step":
                # The worst moment to wake: another worker has done the same step, and is making its call.
                self._stopping.wait(LEASE_SECONDS)
                self._wait(lambda: self._has_successor(mark), LONGEST_FREEZE_SECONDS - LEASE_SECONDS)
            else:
                self._stopping.wait(fault.seconds)
        finally:
            process.send(signal.SIGCONT)
        # Two freezes on end would hold a call back for longer than its timeout.
        self._stopping.wait(1)

    def _has_successor(self, mark):
        return any(each.reference == mark.reference and each.doing != "step" for _, each in self._work_in_flight(None))

    def _empty(self, fault, name, process, mark):
        with self._system.redis() as server:
            server.flushall()
        self.landed[fault.name] += 1

    def _double(self, fault, name, process, mark):
        """For a while, each message is sent again at once, to race its original, and once more when it is stale."""
        copied = {}
        with self._system.redis() as server, server.monitor() as monitor:
            began = time.monotonic()
            while time.monotonic() - began < (_DOUBLING_SECONDS if copied else _GIVE_UP_SECONDS):
                if self._stopping.is_set():
                    return
                if monitor.connection.can_read(_LOOK_SECONDS):
                    command, *words = monitor.next_command()["command"].split(" ", 2)
                    if command == "LPUSH" and "agentflow.advance" in words[1] and words[1] not in copied:
                        queue, message = words
                        copied[message] = queue
                        server.lpush(queue, message)
            for message, queue in copied.items():
                server.lpush(queue, message)
        self.messages_doubled += len(copied)
        self.landed[fault.name] += bool(copied)

    def _is_well(self, name):
        aftermath = self._aftermaths.get(name)
        # The result raises whatever went wrong in the aftermath.
        return aftermath is None or (aftermath.done() and aftermath.result() is None)

    def _wait(self, condition, seconds, every=_LOOK_SECONDS):
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline or self._stopping.wait(every):
                return False
        return True
