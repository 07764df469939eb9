"""The steps of `onboarding`. Events queue until a step waits for them, so they may come in any order."""

import json
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from pydantic import BaseModel, Field

from agentflow import (
    Context,
    Facts,
    Move,
    Reasoning,
    Webhook,
    Wording,
    Workflow,
    ask,
    done,
    goto,
    perform,
    roll_back,
    spawn,
    wait_for,
)

from ..mail import send_letter
from .actions import SUPPLIER, order_hardware, welcome_hire
from .provisioning import provisioner

PATIENCE = timedelta(days=3)
REMINDERS = 3
# Each event, and the step that it leads to.
WITHDRAWN = {"hire.withdrawn": "undo"}
ACCEPTED = {"offer.accepted": "welcome"}
SIGNED = {"documents.signed": "provision"}
DELIVERED = {"hardware.delivered": "await_first_day"}


class Person(BaseModel):
    name: str = Field(min_length=1, max_length=200)
    email: str = Field(min_length=3, max_length=300)
    role: str = Field(min_length=1, max_length=200)
    first_day: date


class Hire(BaseModel):
    hire: str = Field(
        min_length=1, max_length=100, description="Their id. For events to find this run, give it as the key too."
    )
    person: Person | None = Field(None, description="Leave it out to wait for the event offer.accepted.")
    reminders: int = 0

    def who(self) -> Person:
        assert self.person is not None
        return self.person


EVENTS = {"offer.accepted": Person, "documents.signed": Any, "hardware.delivered": Any, "hire.withdrawn": Any}

onboarding = Workflow(
    "onboarding",
    state=Hire,
    start="await_offer",
    signals=EVENTS,
    title=lambda state: f"Onboarding of {state.hire}",
    description="Welcomes a hire, waits for their documents, has accounts opened, and orders their hardware.",
)

Webhook("people", onboarding, secret_env="ONBOARDING_SECRET", key="hire", starts=[*EVENTS], signals=[*EVENTS])


@onboarding.step(to=["welcome", "undo"])
def await_offer(state: Hire, ctx: Context) -> Move:
    if state.person:
        return goto("welcome")
    return wait_for(WITHDRAWN | ACCEPTED, timeout=timedelta(days=90), timed_out="undo")


@onboarding.step(to=["await_documents", "not_welcomed"])
def welcome(state: Hire, ctx: Context) -> Move:
    state.person = state.person or ctx.result
    person = state.who()
    text = f"Welcome, {person.name}. Please sign your documents before {person.first_day}."
    return perform(welcome_hire.call(state.hire, person.email, text), then="await_documents", failed="not_welcomed")


@onboarding.step()
def not_welcomed(state: Hire, ctx: Context) -> Move:
    return done(f"Nothing was done for {state.hire}. {ctx.error}")


@onboarding.step(to=["provision", "chase_documents", "undo"])
def await_documents(state: Hire, ctx: Context) -> Move:
    return wait_for(WITHDRAWN | SIGNED, timeout=PATIENCE, timed_out="chase_documents")


@onboarding.step(to=["await_documents", "provision", "undo"])
def chase_documents(state: Hire, ctx: Context) -> Move:
    return chase(state, state.who().email, "signed documents", wait_again="await_documents", if_it_comes=SIGNED)


@onboarding.step(to=["request_hardware"])
def provision(state: Hire, ctx: Context) -> Move:
    state.reminders = 0
    task = {"prompt": json.dumps({"hire": state.hire, "role": state.who().role}), "accepted": {"hire": state.hire}}
    return spawn(provisioner, task, then="request_hardware")


@onboarding.step(to=["await_hardware", "await_first_day", "undo"])
def request_hardware(state: Hire, ctx: Context) -> Move:
    return ask(
        order_hardware.call(state.hire, "A laptop, a monitor and a headset"),
        title=f"Order hardware for {state.hire}",
        reviewers="it",
        timeout=timedelta(days=7),
        editable=["items"],
        evidence=[
            Facts("The hire", {"Name": state.who().name, "Role": state.who().role, "First day": state.who().first_day}),
            Reasoning(ctx.result.output.summary, by=ctx.result.by),
        ],
        wording=Wording(button="Approve and order", rejected="they start without.", timed_out="they start without."),
        approved="await_hardware",
        rejected="await_first_day",
        timed_out="await_first_day",
        withdrawn_by=WITHDRAWN | DELIVERED,
    )


@onboarding.step(to=["await_first_day", "chase_hardware", "undo"])
def await_hardware(state: Hire, ctx: Context) -> Move:
    return wait_for(WITHDRAWN | DELIVERED, timeout=PATIENCE, timed_out="chase_hardware")


@onboarding.step(to=["await_hardware", "await_first_day", "undo"])
def chase_hardware(state: Hire, ctx: Context) -> Move:
    return chase(state, SUPPLIER, "hardware", wait_again="await_hardware", if_it_comes=DELIVERED)


def chase(state: Hire, whom: str, what: str, *, wait_again: str, if_it_comes: dict[str, str]) -> Move:
    """Some reminders, and then a person says whether to go on waiting."""
    if state.reminders < REMINDERS:
        state.reminders += 1
        text = f"We are still waiting for the {what} of {state.who().name}."
        return perform(send_letter.call(whom, f"Reminder {state.reminders}: {what}", text), then=wait_again)
    state.reminders = 0
    return ask(
        None,
        title=f"Keep waiting for the {what} of {state.hire}?",
        reviewers="it",
        timeout=timedelta(days=7),
        evidence=[Facts("So far", {"Reminders sent": REMINDERS, "To": whom})],
        wording=Wording(button="Keep waiting", rejected="the onboarding is called off, and all of it is undone."),
        approved=wait_again,
        timed_out=wait_again,
        rejected="undo",
        withdrawn_by=WITHDRAWN | if_it_comes,
    )


@onboarding.step(to=["started", "undo"])
def await_first_day(state: Hire, ctx: Context) -> Move:
    left = datetime.combine(state.who().first_day, time(), UTC) - ctx.now
    return wait_for(WITHDRAWN, timeout=max(left, timedelta(seconds=1)), timed_out="started")


@onboarding.step()
def started(state: Hire, ctx: Context) -> Move:
    return done("Ready for the first day.")


@onboarding.step(to=["called_off"])
def undo(state: Hire, ctx: Context) -> Move:
    return roll_back(then="called_off")


@onboarding.step()
def called_off(state: Hire, ctx: Context) -> Move:
    return done(f"Called off. Accounts closed: {ctx.result.undone.get('open_account', 0)}.")
