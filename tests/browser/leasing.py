"""A workflow that offers every kind of decision, and one that asks a question."""

import base64
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

import agentflow as af

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
TERMS = "\r\nRent is due monthly.  \r\nNo pets\u202e.\r\n"
SIGNED = datetime(2030, 1, 15, 12, 0, 30, 250, tzinfo=UTC)


class Fee(BaseModel):
    name: str
    amount: Annotated[Decimal, Field(gt=0)]


class Lease(BaseModel):
    rent: Decimal = Decimal("120.00")
    signed: Any = None


class Papers(BaseModel):
    income: Decimal = Field(description="Each month, in euros.")
    since: date
    employed: bool
    payslip: af.File
    references: list[str] = []


def define_lease(**options):
    @af.action(authority=lambda rent: "board" if rent > 5000 else None)
    def sign_lease(
        flat: str,
        rent: Decimal,
        terms: str = TERMS,
        starts: date = date(2030, 2, 1),
        handover: datetime = SIGNED,
        plan: Literal["monthly", "yearly"] = "monthly",
        furnished: bool = False,
        fees: list[Fee] = [Fee(name="Keys", amount=Decimal("1.250"))],  # noqa: B006, B008
    ) -> dict[str, Any]:
        return {"rent": rent, "terms": terms, "handover": handover, "fees": [fee.amount for fee in fees]}

    flow = af.Workflow("lease", state=Lease, start="review")

    @flow.step(to=["end", "lower", "await_deposit"])
    def review(state, ctx):
        evidence = [
            af.Check("The flat is free"),
            af.Markdown("Summary", "The tenant is **new**. See [the register](https://example.org/r).", by="A model"),
            af.Diff(
                "Against the standard terms", "Rent is due monthly.\nPets allowed.", "Rent is due monthly.\nNo pets."
            ),
            af.Markdown("House rules", "# Quiet hours\n- From 22:00\n- All Sunday\n\n|Floor|Lift|\n|-|-|\n|3|No|"),
            af.Image("The flat", af.File.from_bytes("flat.png", PNG)),
            af.Link("The listing", "https://example.org/flats/7"),
        ]
        terms = {
            "title": f"Let flat 7 for EUR {state.rent}",
            "reviewers": "finance",
            "timeout": timedelta(days=2),
            "editable": ["rent", "terms", "starts", "handover", "plan", "furnished", "fees"],
            "evidence": evidence,
            "returned": "lower",
            "conditional": "await_deposit",
            **dict.fromkeys(("approved", "rejected", "timed_out"), "end"),
        }
        return af.ask(sign_lease.call("7", state.rent), **terms | options)

    @flow.step(to="review")
    def lower(state, ctx):
        state.rent -= 20
        return af.goto("review")

    @flow.step()
    def end(state, ctx):
        state.signed = ctx.result
        return af.done()

    flow.step(name="await_deposit", to="sign")(lambda state, ctx: af.wait_for("deposit", then="sign"))
    flow.step(name="sign", to="end")(lambda state, ctx: af.release(then="end"))
    return flow


def define_papers(model=Papers):
    flow = af.Workflow("papers", state=Lease, start="request")

    @flow.step(to="read")
    def request(state, ctx):
        evidence = [
            af.Markdown("Why we ask", "To check the rent."),
            af.Image("Sample", af.File.from_bytes("a.png", PNG)),
        ]
        terms = {"reviewers": "finance", "timeout": timedelta(days=10), "then": "read", "timed_out": "read"}
        return af.question(model, title="Send proof of income", evidence=evidence, outsiders=True, **terms)

    @flow.step()
    def read(state, ctx):
        state.signed = ctx.result
        return af.done(ctx.result.payslip.read().decode() if isinstance(ctx.result, Papers) else "")

    return flow
