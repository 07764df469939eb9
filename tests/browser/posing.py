"""Workflows that pose for the gallery. With SAMPLE_LONG set, every name and text in them is very long."""

import os
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from handing import scripted
from leasing import Papers
from pydantic import BaseModel
from stretching import stretch

import agentflow as af

words, name = stretch(bool(os.environ.get("SAMPLE_LONG")))
GROUP, TWO_DAYS = name("finance"), timedelta(days=2)
REVIEW, END = name("review"), name("end")
notes = af.Namespace(name("notes", 40), per="customer", readers=name("claim"), writers=name("claim"))


class Claim(BaseModel):
    way: str = "ask"
    amount: Decimal = Decimal("1250.00")


@af.action(name=name("settle_claim"), metered=True)
def settle(payee: str, amount: Decimal, account: af.Sensitive[str], letter: str, lines: list[dict]) -> str:
    af.report_cost("0.04", model=name("sample-model"))
    if not amount:
        raise ConnectionResetError(words("The sample bank hung up."))
    return words("Paid")


EVIDENCE = [
    af.Alert(words("The account has changed."), was=words("DE89 3704"), now=words("GB82 WEST")),
    af.Check(words("The policy is in force")),
    af.Check(words("The photographs are dated"), passed=False),
    af.Reasoning(words("The damage matches the report."), by=name("assessor"), confidence=0.62),
    af.Facts(words("The policy"), {words("Holder"): words("Sample Holder"), "excess": Decimal("150.00")}),
    af.Table(words("Repairs"), [words("Part"), "Price"], [[words("Door"), Decimal(1250)]], {"Total": Decimal(1250)}),
    af.Diff(words("Against the standard letter"), words("We will pay in 30 days."), words("We will pay in 14 days.")),
    af.Markdown(words("Summary"), f"{words('A **small** claim.')}\n\n`{name('code')}`"),
    af.Link(words("The report"), "https://example.org/reports/7"),
]
claim = af.Workflow(
    name("claim"),
    state=Claim,
    start=REVIEW,
    title=lambda state: words(f"A sample claim to {state.way}"),
)


@claim.step(name=REVIEW, to=END)
def review(state, ctx):
    lines = [{name("part"): words("Door"), "price": state.amount}]
    call = settle.call(words("Sample Garage"), state.amount, "GB82 WEST 1234", words("Dear holder,\nwe pay."), lines)
    terms = {"title": words("Settle a sample claim"), "reviewers": GROUP, "timeout": TWO_DAYS, "timed_out": END}
    if state.way == "pay":
        return af.perform(call, then=END)
    if state.way == "fail":
        return af.fail(words("The sample garage is closed."))
    if state.way == "remember":
        return af.perform(notes.remember.call(words("They prefer letters.")), then=END)
    if state.way == "question":
        return af.question(Papers, then=END, outsiders=True, evidence=EVIDENCE[:1], **terms)
    ways = dict.fromkeys(["approved", "rejected", "returned"], END)
    wording = af.Wording(button=words("Approve and pay")[:100], approved=words("it is paid."))
    offers = {"editable": ["amount", "letter"], "quorum": 2 if state.way == "edit" else 1}
    return af.ask(call, evidence=EVIDENCE, wording=wording, **terms, **ways, **offers)


claim.step(name=END)(lambda state, ctx: af.done(words("Nothing is left to do.")))

# The next release has no migration for it.
renewal = af.Workflow(name("renewal"), state=Claim, start=REVIEW, version=2 if Path("next-release").exists() else 1)
renewal.step(name=REVIEW, to=END)(lambda state, ctx: af.wait_for("signed", then=END))
renewal.step(name=END)(lambda state, ctx: af.done())


@af.action(name=name("write_to_holder", 60))
def write_to_holder(text: str) -> str:
    return "sent"


clerk = af.Agent(
    name("clerk"),
    instructions=words("Answer the claim."),
    tools=[af.gated(write_to_holder, reviewers=GROUP, timeout=TWO_DAYS)],
    model=scripted((words("I will write."), name("write_to_holder", 60), {"text": words("Dear holder")})),
)
