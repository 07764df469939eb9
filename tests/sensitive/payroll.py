"""A workflow that is careless with its sensitive values, and quotes them wherever it can."""

import html
import re
from datetime import date, timedelta
from decimal import Decimal
from types import SimpleNamespace

from pydantic import BaseModel

import agentflow as af
from agentflow import Sensitive

IBAN, OTHER_IBAN, RECEIPT, TAX_ID = "XX12 MARKER_A 3456", "XX98 MARKER_B 7654", "rc-MARKER-C", "MARKER<D>&é"
INPUT = {"payee": {"name": "Sample", "iban": IBAN, "age": 47, "born": "1979-03-21"}, "salary": "85123.50"}
DAY = timedelta(days=1)


class Payee(BaseModel):
    name: str
    iban: Sensitive[str]
    age: Sensitive[int]
    born: Sensitive[date] | None = None


class Payroll(BaseModel):
    payee: Payee
    salary: Sensitive[Decimal]
    copies: list[str] = []


class Form(BaseModel):
    tax_id: Sensitive[str]


def define_payroll(*, paying=None, **asking):
    """It asks to pay, and then asks a question. Gives `.workflow`, and `.paid`: what reached the world."""
    paid = []

    @af.action(undo=af.action(name="take_back")(lambda account: None))
    def pay(account: Sensitive[str], amount: Decimal, age: int, note: str = "") -> Sensitive[str]:
        paid.append((account, note))
        return paying(account) if paying else RECEIPT

    workflow = af.Workflow("payroll", state=Payroll, start="review", title=lambda state: f"Pay {state.payee.iban}")

    @workflow.step(to=["inquire", "end"])
    def review(state, ctx):
        iban = state.payee.iban
        state.copies = [iban.replace(" ", "").lower(), "x" * 3990 + iban]
        evidence = [
            af.Alert(f"{iban} is new", now=iban),
            af.Check(f"Earns {state.salary:,.2f}", passed=False),
            af.Facts("Payee", state.payee.model_dump()),
            af.Table("Rows", ["Account"], [[iban]]),
            af.Diff("Letter", "To whom", f"To {iban}"),
            af.Markdown(
                "Note", f"**{iban[:5]}{iban[5:]}** and [a link](https://bank.example/?to={iban[:4]}{iban[5:13]}3456)"
            ),
            af.Link("The bank", f"https://bank.example/{iban}"),
            af.Reasoning(repr(state)),
        ]
        terms = {"title": f"Pay to {iban}", "reviewers": "finance", "timeout": DAY, "editable": ["account", "note"]}
        call = pay.call(account=iban, amount=state.salary, age=state.payee.age)
        ways = {"approved": "inquire", "rejected": "end", "timed_out": "end"}
        return af.ask(call, evidence=evidence, wording=af.Wording(f"Pay {iban}"), **ways, **terms | asking)

    @workflow.step(to="end")
    def inquire(state, ctx):
        terms = {"reviewers": "finance", "timeout": DAY, "then": "end", "timed_out": "end", "outsiders": True}
        return af.question(Form, title=f"Tax id for {ctx.result}?", **terms)

    @workflow.step()
    def end(state, ctx):
        return af.done(f"Filed under {ctx.result}")

    return SimpleNamespace(workflow=workflow, paid=paid)


def leaks(shown):
    """What a page, or anything else, shows of the sensitive values."""
    text = html.unescape(shown.content.decode()) if hasattr(shown, "content") else str(shown)
    found = r"mark(?:er[-_<]?[a-d]\b|er[-_<]?[a-d]\d|…)|xx12 |85,?123\.5|1979-03-21|\bage\W+(?:<[^>]*>)*47\b|>47<"
    return sorted(set(re.findall(found, text, re.IGNORECASE)))
