"""The scripted people, who know agentflow only through its HTTP API, and write down for themselves what they said.

Each sends a request until it is acknowledged and never after, so whatever the engine forgets leaves a run stuck.
"""

import math
import time
from datetime import UTC, datetime

import httpx

from agentflow.examples.sandbox import client as bank
from tests.chaos.judge import Vote
from tests.chaos.plan import CALL_TIMEOUT_SECONDS

_LOOK_SECONDS = 0.3


class Stopped(Exception):
    """The chaos run is over."""


class Person:
    def __init__(self, orders, stopping):
        self._orders = {order.key: order for order in orders}
        self._stopping = stopping

    def work(self):
        try:
            while not self._stopping.wait(_LOOK_SECONDS):
                self.look()
        except Stopped:
            pass

    def _send(self, client, method, path, *, may_conflict=False, **options):
        """An outage or a limit is waited out. Any other error, a 500 too, ends the chaos run."""
        while True:
            try:
                answer = client.request(method, path, **options)
            except httpx.TransportError:
                pass
            else:
                if answer.is_success or (may_conflict and answer.status_code == 409):
                    return answer
                if answer.status_code not in (429, 503):
                    raise AssertionError(f"{method} {path} was answered with {answer.status_code}: {answer.text}")
            if self._stopping.wait(_LOOK_SECONDS):
                raise Stopped

    def _list(self, client, path, **filters):
        items, paging = [], {"limit": 500}
        while True:
            page = self._send(client, "GET", path, params=filters | paging).json()
            items += page["items"]
            if not page["next"]:
                return items
            paging["cursor"] = page["next"]

    def _decide(self, client, obligation, may_conflict=False, **decision):
        path, body = f"/obligations/{obligation['id']}/decisions", {"digest": obligation["digest"], **decision}
        self._send(client, "POST", path, json=body, may_conflict=may_conflict)

    def _order_of(self, obligation):
        return self._orders[obligation["arguments"]["reference"].split()[0]]


class Clerk(Person):
    """Starts the runs as they are released, and sends their signals: some before they are awaited, and some after."""

    def __init__(self, client, orders, errands, stopping):
        super().__init__(orders, stopping)
        self._client, self._keys = client, list(self._orders)
        self._errands, self._errands_started = errands, 0
        self._released, self._signals = 0, []
        self.started = 0

    def release_share(self, share):
        self._released = max(self._released, math.ceil(share * len(self._keys)))

    def release_one_more(self):
        self._released = min(self._released + 1, len(self._keys))

    def look(self):
        for key in self._keys[self.started : self._released]:
            order = self._orders[key]
            self._send(self._client, "POST", "/runs", json={"workflow": "purchase", "key": key, "input": order.input})
            # Agent runs are spread evenly among the orders.
            due = math.ceil(len(self._errands) * (self.started + 1) / len(self._keys))
            for errand in self._errands[self._errands_started : due]:
                body = {"workflow": "errand", "key": errand, "input": {"prompt": errand}}
                self._send(self._client, "POST", "/runs", json=body)
            self.started, self._errands_started = self.started + 1, due
            if order.detour == "signal":
                self._signals.append((time.monotonic() + self.started % 5, key))
        for due, key in sorted(self._signals):
            if due <= time.monotonic():
                # A run that was rejected has finished, and takes no signal.
                path, once = f"/runs/{key}/signals/delivered", {"Idempotency-Key": key}
                self._send(self._client, "POST", path, headers=once, may_conflict=True)
                self._signals.remove((due, key))

    def runs(self, **filters):
        return self._list(self._client, "/runs", **filters)


class Reviewers(Person):
    """Where two must agree, the second votes a while after the first."""

    def __init__(self, clients, orders, stopping):
        super().__init__(orders, stopping)
        self._clients = clients
        self.votes = []

    def look(self):
        for request in self._list(self._clients[0], "/obligations", status="pending"):
            order, shown = self._order_of(request), request["arguments"]
            cast = sum(vote.reference == shown["reference"] for vote in self.votes)
            if cast < len(order.votes):
                self.votes.append(Vote(shown["reference"], shown["amount"], order.votes[cast], datetime.now(UTC)))
                self._decide(self._clients[cast], request, decision=order.votes[cast])


class Operator(Person):
    """Settles doubts by the bank's ledger, and retries the runs that lost too many workers."""

    def __init__(self, client, orders, stopping):
        super().__init__(orders, stopping)
        self._client = client
        self._first_seen, self._retried_parents = {}, set()
        self.answers = {}
        self.written_off = set()
        self.retries = 0

    def look(self):
        for doubt in self._list(self._client, "/obligations", status="pending"):
            if doubt["id"] not in self.answers:
                self._settle(doubt)
        for run in self._list(self._client, "/runs", status="failed"):
            cause = run["error"]["cause"]
            if cause == "orphaned" or (cause == "child_failed" and run["id"] in self._retried_parents):
                once = {"Idempotency-Key": str(run["seq"])}
                self._send(self._client, "POST", f"/runs/{run['id']}/retry", headers=once)
                self._retried_parents = self._retried_parents - {run["id"]} | {run["parent"]}
                self.retries += cause == "orphaned"

    def _settle(self, doubt):
        is_refund = doubt["action"] == "refund"
        reference = doubt["arguments"]["reference"] + (" refund" if is_refund else "")
        # Judged before the ledger is read: until the timeout has passed, a frozen worker may yet send the payment.
        is_overdue = (
            time.monotonic() - self._first_seen.setdefault(doubt["id"], time.monotonic()) > CALL_TIMEOUT_SECONDS
        )
        if found := bank.payments(reference):
            self._answer(doubt, "happened", {"happened": True, "result": found[0].id})
        elif is_overdue and (is_refund or self._order_of(doubt).tries_again):
            self._answer(doubt, "try again", {"happened": False, "retry": True})
        elif is_overdue:
            self.written_off.add(reference)
            self._answer(doubt, "failure path", {"happened": False})

    def _answer(self, doubt, choice, answer):
        self.answers[doubt["id"]] = choice
        self._decide(self._client, doubt, decision="answer", answer=answer)
