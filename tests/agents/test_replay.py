"""Recorded runs of an airline's support agent (τ-bench, by Sierra), replayed with the writing tools gated."""

import functools
import json
import random
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
from pydantic_ai.messages import ToolCallPart

from agentflow import Agent, action, gated
from agentflow.engine import signals
from approvals.models import Obligation
from tests.agents.scripted import Script, output, transcript

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "tau-airline"
LAST_WORDS = "The recording ends here."

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"The recorded runs are not in {DATA}.")


def get_user_details(user_id: str): ...
def get_reservation_details(reservation_id: str): ...
def search_direct_flight(origin: str, destination: str, date: str): ...
def search_onestop_flight(origin: str, destination: str, date: str): ...
def list_all_airports(): ...
def calculate(expression: str): ...
def think(thought: str): ...
def transfer_to_human_agents(summary: str): ...
def cancel_reservation(reservation_id: str): ...
def send_certificate(user_id: str, amount: int): ...
def update_reservation_flights(reservation_id: str, cabin: str, flights: list[dict], payment_id: str): ...
def update_reservation_baggages(reservation_id: str, total_baggages: int, nonfree_baggages: int, payment_id: str): ...
def update_reservation_passengers(reservation_id: str, passengers: list[dict]): ...
def book_reservation(
    user_id: str,
    origin: str,
    destination: str,
    flight_type: str,
    cabin: str,
    flights: list[dict],
    passengers: list[dict],
    payment_methods: list[dict],
    total_baggages: int,
    nonfree_baggages: int,
    insurance: str,
): ...


READS = [
    *(get_user_details, get_reservation_details, search_direct_flight, search_onestop_flight),
    *(list_all_airports, calculate, think, transfer_to_human_agents),
]
WRITES = [
    *(book_reservation, cancel_reservation, send_certificate),
    *(update_reservation_flights, update_reservation_baggages, update_reservation_passengers),
]
WRITING = {tool.__name__ for tool in WRITES}


def recordings():
    return [json.loads(line)["messages"] for line in (DATA / "runs.jsonl").read_text().splitlines()]


def call_in(message):
    """The name and arguments of a recorded message's one call, if it has one."""
    for call in message.get("tool_calls") or []:
        return call["function"]["name"], json.loads(call["function"]["arguments"])
    return None


def is_write(message):
    return bool(call := call_in(message)) and call[0] in WRITING


class Airline:
    """The agent, whose model and tools answer from the recording that is loaded."""

    def __init__(self):
        self.script = Script()
        tools = [self._tool(each, read_only=True) for each in READS]
        tools += [gated(self._tool(each), reviewers="finance", timeout=timedelta(days=1)) for each in WRITES]
        policy, hour = (DATA / "policy.md").read_text(), timedelta(hours=1)
        self.agent = Agent("airline", instructions=policy, tools=tools, model=self.script.model, conversation=hour)

    def _tool(self, signature, **options):
        def run(**arguments):
            self.ran.append((signature.__name__, arguments))
            return self.results[len(self.script.seen) - 1]

        return action(**options)(functools.wraps(signature)(run))

    def load(self, recording):
        replies = [(at, message) for at, message in enumerate(recording) if message["role"] == "assistant"]
        self.ran, self.results = [], [recording[at + 1]["content"] for at, _ in replies]
        self.script.seen, self.script.replies = [], [*(self._parts(message) for _, message in replies), LAST_WORDS]

    @staticmethod
    def _parts(message):
        calls = [(each["function"], each["id"]) for each in message.get("tool_calls") or []]
        parts = [ToolCallPart(function["name"], function["arguments"], call_id) for function, call_id in calls]
        return [message["content"], *parts] if message["content"] else parts

    def writes(self):
        return [call for call in self.ran if call[0] in WRITING]


def settle(engine, run):
    while run.status == "ready":
        run = engine.advance(run)
    return run


def replay(engine, reviewer, airline, recording, approves, counts):
    """Play the customer and the reviewer, checking at each stop that just the approved writes have run."""
    airline.load(recording)
    run = settle(engine, engine.start(airline.agent, {"prompt": recording[0]["content"]}, work=False))
    approved, rejected, outcomes = [], [], []
    for message in recording[1:]:
        call = call_in(message)
        if message["role"] == "user":
            assert (run.status, run.stand) == ("waiting", "signal"), run.ending
            signals.send(run.id, "message", message["content"], "sample-customer")
        elif not is_write(message):
            outcomes += ["done"] if call else []
            continue
        elif call in rejected:
            outcomes.append("repeated")
            continue
        else:
            [obligation] = engine.pending(run)
            assert (obligation.request["action"], obligation.request["arguments"]) == call
            assert airline.writes() == approved
            is_approved = approves()
            engine.decide(obligation, reviewer, "approve" if is_approved else "reject", comment="Against the policy.")
            (approved if is_approved else rejected).append(call)
            outcomes.append("done" if is_approved else "rejected")
        run = settle(engine, engine.fresh(run))
    signals.send(run.id, "end", None, "sample-customer")
    run = settle(engine, engine.fresh(run))

    assert (output(run), airline.writes()) == (LAST_WORDS, approved)
    stored = transcript(run)[:-1]
    assert [each["outcome"] for each in stored if each["role"] == "tool"] == outcomes
    for ours, theirs in zip(stored, recording, strict=True):
        if ours.get("outcome", "done") == "done":
            assert (ours["role"], ours["text"]) == (theirs["role"], theirs["content"] or "")
        else:
            assert ours["text"].endswith("Against the policy.")
    parts = [part for message in airline.script.seen[-1] for part in message.parts]
    asked, answered = ([p.tool_call_id for p in parts if p.part_kind == kind] for kind in ("tool-call", "tool-return"))
    assert (answered, len(set(asked))) == (asked, len(outcomes))
    counts.update(runs=1, calls=len(outcomes), approved=len(approved), rejected=len(rejected))
    counts.update(repeated=outcomes.count("repeated"), model_calls=len(airline.script.seen))


def approve_everything(engine, reviewer, chosen):
    airline, counts = Airline(), Counter()
    for recording in chosen:
        replay(engine, reviewer, airline, recording, lambda: True, counts)
    assert Obligation.objects.count() == counts["approved"]
    return counts


def toss_a_coin(engine, reviewer, chosen):
    airline, counts, coin = Airline(), Counter(), random.Random(1)
    for recording in chosen:
        if writes := [at for at, message in enumerate(recording) if is_write(message)]:
            # For speed, from the customer's turn before the first write to the last write's result.
            start = max(at for at in range(writes[0]) if recording[at]["role"] == "user")
            stretch = recording[start : writes[-1] + 2]
            replay(engine, reviewer, airline, stretch, lambda: coin.random() < 0.5, counts)
    assert Obligation.objects.count() == counts["approved"] + counts["rejected"]
    return counts


def sample(size):
    return random.Random(1).sample(recordings(), size)


@pytest.mark.thorough
def test_each_write_of_a_sample_waits_for_its_own_approval_and_runs_once_as_approved(engine, cast):
    chosen = sample(10)
    counts = approve_everything(engine, cast.reviewer, chosen)
    assert counts["approved"] == sum(is_write(message) for recording in chosen for message in recording) > 0


def test_no_rejected_write_of_a_sample_runs(engine, cast):
    counts = toss_a_coin(engine, cast.reviewer, sample(20))
    assert all(counts[each] for each in ("approved", "rejected", "repeated")), counts


@pytest.mark.thorough
def test_every_recorded_write_waits_for_its_own_approval_and_runs_once_as_approved(engine, cast):
    counts = approve_everything(engine, cast.reviewer, recordings())
    assert counts == Counter(runs=200, calls=1164, approved=250, model_calls=2454 + 200)


@pytest.mark.thorough
def test_no_rejected_write_runs(engine, cast):
    counts = toss_a_coin(engine, cast.reviewer, recordings())
    assert [counts[each] for each in ("runs", "approved", "rejected", "repeated")] == [118, 120, 122, 8]
