"""One data subject, with a marker in every kind of payload and in every column that holds users' text."""

from datetime import timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import BaseModel, field_validator

from agentflow import (
    Agent,
    File,
    Image,
    Namespace,
    Sensitive,
    Workflow,
    action,
    ask,
    done,
    fail,
    perform,
    question,
    spawn,
    ungated,
    wait_for,
)
from agentflow.engine import controls, revealing, signals
from agentflow.engine.models import Run
from agentflow.engine.repairs import corrections, forks, rollback
from agentflow.privacy import holds
from agentflow.privacy.scopes import Label
from approvals import deciding
from approvals.errors import Refused
from approvals.inbox import comments, snoozes
from approvals.models import KeptUpload
from approvals.notifications import outbox
from approvals.notifications.models import Notice
from audit import clock
from tests.agents.scripted import Script, calls
from tests.interfaces.conftest import Caller
from tests.support import policy, telling
from tests.support.requests import DAY, open_one

MARKER = "zqxmarker"
SUBJECT = Label("customer", MARKER)


class Case(BaseModel):
    text: str
    file: File | None = None
    heard: list = []
    secrets: dict[str, Sensitive[str]] = {}


class Answer(BaseModel):
    text: str

    @field_validator("text")
    @classmethod
    def _is_calm(cls, text):
        if text.endswith("!"):
            raise ValueError(f"{text} is too loud")
        return text


def _define():
    facts = Namespace("facts", readers="case", writers="case", per="customer", by_meaning=False)
    lore = Namespace("lore", readers="case", writers="case", by_meaning=False)

    @action(once=lambda text: text)
    def pay_back(text: str, amount: Decimal) -> str:
        return f"paid {text}"

    @action
    def send(text: str) -> str:
        return f"sent {text}"

    last = Script(calls("set_plan", items=[]), f"Done for {MARKER}.", f"Done for {MARKER}.")
    successor = Agent("successor", instructions="", tools=[ungated(send)], model=last.model)
    first = Script(calls("send", text=MARKER), calls("hand_off", to="successor", reason=MARKER))
    agent = Agent("first", instructions="", tools=[ungated(send)], model=first.model, handoffs=[successor])
    part = Workflow("part", state=Case, start="fail", title=lambda state: f"Part of {state.text}")
    part.step(name="fail")(lambda state, ctx: fail(f"It failed for {state.text}."))

    asking = {"title": f"About {MARKER}", "reviewers": "finance", "timeout": timedelta(days=2)}
    moves = [
        lambda state, then: perform(facts.remember.call(f"{MARKER} likes tea"), then=then),
        lambda state, then: perform(lore.remember.call(f"{MARKER} was here"), then=then),
        lambda state, then: wait_for("go", then=then),
        lambda state, then: question(Answer, **asking, then=then, timed_out=then),
        lambda state, then: ask(
            pay_back.call(text=MARKER, amount=Decimal(10)),
            **asking,
            evidence=[Image(MARKER, state.file)],
            editable=["text"],
            **dict.fromkeys(["approved", "rejected", "timed_out"], then),
        ),
        lambda state, then: spawn(agent, {"prompt": MARKER}, then=then),
        lambda state, then: spawn(part, {"text": MARKER}, then=then, failed=then),
    ]
    case = Workflow("case", state=Case, start="step0", title=lambda state: f"Case of {state.text}")
    for at, move in enumerate(moves):
        case.step(name=f"step{at}", to=f"step{at + 1}")(
            lambda state, ctx, at=at, move=move: move(state, f"step{at + 1}")
        )
    case.step(name=f"step{len(moves)}")(lambda state, ctx: done(f"All is done for {state.text}."))
    return case


def plant(engine, cast):
    """Gives the first run. Nothing of it is live afterwards, and its notifications are still queued."""
    _define()
    policy.enact(totals=[policy.TODAY])
    telling.give_addresses(cast.reviewer)
    channel = telling.set_up_mail(1)
    labels = {"customer": MARKER}
    given = {"text": MARKER, "file": {"name": f"{MARKER}.gif", "text": f"GIF89a{MARKER}"}}
    given["secrets"] = {MARKER: f"secret of {MARKER}"}
    body = {
        "workflow": "case",
        "input": given,
        "key": MARKER,
        "requested_by": f"{MARKER}@example.com",
        "labels": labels,
    }
    run = engine.work(Run(id=Caller(cast.operator).post("/runs", body, key="once").body["id"]))
    for name in ("unheard", "go"):
        signals.send(run.id, name, MARKER, "sample-operator")
    [asked] = engine.pending(engine.work(run))
    KeptUpload.objects.create(holder=str(asked.id), size=1, kept_at=clock.now(), name_box=b"", content_box=b"")
    # A refusal is kept in the journal of whoever tried, which is not erased.
    with pytest.raises(Refused, match=MARKER):
        engine.decide(asked, cast.reviewer, "answer", answer={"text": f"{MARKER}!"})
    engine.decide(asked, cast.reviewer, "answer", answer={"text": MARKER})
    [asked] = engine.pending(engine.work(run))
    comments.add(asked, cast.reviewer, MARKER)
    snoozes.snooze(asked, cast.second_reviewer, asked.digest, DAY)
    outbox.address_notices([channel])
    revealing.record(run.id, cast.reviewer.username, ref=asked.id)
    with pytest.raises(Refused):
        engine.decide(asked, cast.operator, comment=MARKER)
    engine.decide(asked, cast.reviewer, comment=MARKER, arguments={"text": f"{MARKER} edited", "amount": "10"})
    run = engine.work(run)
    assert (run.status, Notice.objects.exists()) == ("completed", True), run.ending

    fork = forks.fork(run.id, run.seq, "sample-operator", key=f"{MARKER}-fork", paused=True)
    corrections.correct(fork.id, {"heard": [MARKER]}, seq=fork.seq, reason=MARKER, actor="sample-admin")
    controls.cancel(fork.id, "sample-operator")
    rollback.request(run.children.get(ordinal=1).id, "sample-operator")
    alone = open_one(title=MARKER, arguments={"text": MARKER}, labels=labels, barred=[f"{MARKER}@example.com"])
    deciding.decide(alone.id, cast.reviewer, "reject", alone.digest, comment=MARKER)
    agent, terms = Caller(cast.agent), {"action": "ship", "reviewers": "finance", "timeout_seconds": 60}
    sent = agent.post("/obligations", terms | {"title": MARKER, "arguments": {"text": MARKER}, "labels": labels}).body
    deciding.decide(UUID(sent["id"]), cast.reviewer, "approve", sent["digest"], comment=MARKER)
    agent.post(f"/obligations/{sent['id']}/redeem", {})
    agent.post(f"/obligations/{sent['id']}/outcome", {"outcome": "done", "result": MARKER}, key="reported")
    holds.lift(holds.place(SUBJECT, MARKER, "sample-admin").id, MARKER, "sample-admin")
    return engine.work(run)
