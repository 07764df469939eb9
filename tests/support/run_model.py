"""What one run of the state machine's workflow should do, from the manual alone. It shares no code with the engine.

The workflow listens for an order, asks for approval, pays, and listens again until it has paid twice. Time passes in
whole hours, so each lease and backoff is over after any of it, and no deadline is ever met exactly.
"""

from dataclasses import dataclass, field

LISTENS_FOR = 3.5
ASKS_FOR = 2.5
VALID_FOR = 1.5
KEY_LIFETIME = 2.5
MOST_LOST_WORKERS = 5
PAYMENTS = 2

STEP_FAULTS = ["step dies", "step raises"]
CALL_FAULTS = ["dies unpaid", "dies paid", "times out unpaid", "times out paid", "refused", "busy"]


class Refusal(Exception):
    pass


@dataclass
class Call:
    order: int
    votes: set = field(default_factory=set)
    approved_at: int | None = None
    first_tried: int | None = None
    last_tried: int | None = None
    in_flight: bool = False
    unknown: bool = False
    answer: bool | None = None


@dataclass
class Model:
    kind: str
    quorum: int
    has_failed_way: bool

    now: int = 0
    step: str = "listen"
    needs: str = "step"  # or: signal, approval, call, operator
    deadline: float | None = None
    order: int | None = None
    call: Call | None = None
    signals: list = field(default_factory=list)

    ended: str | None = None
    paused: bool = False
    backing_off: bool = False
    worker_is_dead: bool = False
    lost_workers: int = 0
    wish: str | None = None
    in_doubt: bool = False

    heard: list = field(default_factory=list)
    receipts: int = 0
    reached_bank: list = field(default_factory=list)
    paid: list = field(default_factory=list)

    @property
    def status(self):
        if self.ended or self.worker_is_dead or self.paused:
            return self.ended or ("running" if self.worker_is_dead else "paused")
        return "ready" if self.needs in ("step", "call") else "waiting"

    @property
    def is_over(self):
        return self.ended in ("completed", "cancelled")

    @property
    def pending(self):
        return ["in_doubt"] if self.in_doubt else ["approval"] if self.needs == "approval" and not self.is_over else []

    # People and other systems

    def decide(self, person, choice):
        if self.pending != ["approval"]:
            raise Refusal
        if choice == "reject":
            self._go("listen")
            return
        self.call.votes.add(person)
        if len(self.call.votes) == self.quorum:
            self.needs, self.deadline, self.call.approved_at = "call", None, self.now

    def settle(self, happened, retry):
        if retry and self.is_over:
            raise Refusal
        self.in_doubt, self.needs = False, "call"
        if retry:
            self.call.unknown = False
        else:
            self.call.answer = happened

    def signal(self, name, order):
        if self.is_over:
            raise Refusal
        call = self.call
        is_untouched = self.needs == "call" and not (call.in_flight or call.unknown or call.answer is not None)
        if name == "withdraw" and is_untouched and not self.worker_is_dead:
            self.backing_off = False
            self._go("listen")
        else:
            self.signals.append((name, order))
            self._take_signal()

    def pause(self):
        if self.ended:
            raise Refusal
        if self.worker_is_dead:
            self.wish = self.wish or "pause"
        else:
            self.paused = True

    def resume(self):
        if self.wish != "pause" and self.status != "paused":
            raise Refusal
        self.wish, self.paused = None, False

    def cancel(self):
        if self.ended == "completed":
            raise Refusal
        if self.worker_is_dead:
            self.wish = "cancel"
        elif not self.is_over:
            self.ended, self.deadline, call = "cancelled", None, self.call
            self.in_doubt = bool(call and call.answer is None and (call.unknown or call.in_flight))

    def retry(self):
        if self.ended != "failed":
            raise Refusal
        if self.step == "review" and self.heard[-1:] == [self.order] and not self.call:
            self.heard.pop()  # The step runs again, on the state as it first found it.
        self.ended, self.lost_workers = None, 0

    # The scheduler

    def pass_time(self, hours):
        self.now += hours
        self.backing_off = False
        if self.deadline is not None and self.now > self.deadline:
            self._go("listen")
        if self.worker_is_dead:
            self.worker_is_dead, wish, self.wish = False, self.wish, None
            self.lost_workers += 1
            if self.lost_workers >= MOST_LOST_WORKERS and self.needs == "step":
                self.ended = "failed"
            if wish == "cancel":
                self.cancel()
            elif wish == "pause" and not self.ended:
                self.pause()

    # The worker

    def work(self, fault):
        """`fault` strikes the first step, or the first call, that it can."""
        while self.status == "ready" and not self.backing_off:
            if self.needs == "call":
                self._go_on_with_call(fault if fault in CALL_FAULTS else None)
            elif fault == "step dies":
                self.worker_is_dead = True
            elif fault == "step raises":
                self.ended = "failed"
            else:
                self._run_step()

    def _run_step(self):
        self.lost_workers = 0
        if self.step == "listen":
            self.needs, self.deadline = "signal", self.now + LISTENS_FOR
        elif self.step == "review":
            self.heard.append(self.order)
            self.needs, self.deadline, self.call = "approval", self.now + ASKS_FOR, Call(self.order)
        else:
            self.receipts += 1
            if self.receipts == PAYMENTS:
                self.ended = "completed"
            else:
                self._go("listen")
        self._take_signal()

    def _go_on_with_call(self, fault):
        call = self.call
        if call.answer is not None:
            self._go("paid") if call.answer else self._did_not_happen()
        elif call.in_flight:
            call.in_flight = False
            self._lose_track()
        elif call.unknown:
            self._attempt(fault) if self._key_is_trusted() else self._find_out()
        elif self._consume("withdraw"):
            self._go("listen")
        elif self.now > call.approved_at + VALID_FOR:
            self._did_not_happen()
        else:
            self._attempt(fault)

    def _attempt(self, fault):
        call = self.call
        call.last_tried, call.first_tried = self.now, self.now if call.first_tried is None else call.first_tried
        self.reached_bank.append(call.order)
        if fault in (None, "dies paid", "times out paid") and call.order not in self.paid:
            self.paid.append(call.order)
        if fault in ("dies paid", "dies unpaid"):
            call.in_flight = self.worker_is_dead = True
            return
        self.lost_workers = 0
        if fault is None:
            self._go("paid")
        elif fault == "busy":
            self.backing_off = True
        elif fault == "refused":
            self._doubt() if call.unknown else self._did_not_happen()
        else:
            self._lose_track()

    def _lose_track(self):
        self.call.unknown = True
        if self._key_is_trusted():
            self.backing_off = True
        else:
            self._find_out()

    def _find_out(self):
        if self.kind != "reconciled":
            self._doubt()
        elif self.call.order in self.paid:
            self._go("paid")
        else:
            # A no counts only once the attempt's timeout is over.
            self.call.unknown, self.backing_off = self.now == self.call.last_tried, True

    def _key_is_trusted(self):
        return self.kind == "idempotent" and self.now < self.call.first_tried + KEY_LIFETIME

    def _doubt(self):
        self.needs, self.in_doubt = "operator", True

    def _did_not_happen(self):
        if self.has_failed_way:
            self._go("listen")
        else:
            self._go("review")
            self.ended = "failed"

    def _take_signal(self):
        if self.needs == "signal" and (signal := self._consume("order")):
            self.order = signal[1]
            self._go("review")
        elif self.needs == "approval" and self._consume("withdraw"):
            self._go("listen")

    def _consume(self, name):
        if signal := next((each for each in self.signals if each[0] == name), None):
            self.signals.remove(signal)
        return signal

    def _go(self, step):
        self.step, self.needs, self.deadline, self.call = step, "step", None, None
