"""Workflows with something to undo, fork and correct, and with children, for tests of the pages and the API."""

from datetime import date, timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Literal

from pydantic import BaseModel, Field

from agentflow import NotDone, Undo, Workflow, action, done, fail, perform, spawn, wait_for


class Trip(BaseModel):
    guest: str = "sample-guest"
    price: Decimal = Field(Decimal("480.00"), gt=0)
    day: date = date(2027, 3, 1)
    cabin: Literal["economy", "business"] = "economy"
    insured: bool = False
    note: str | None = None
    bookings: list[str] = []


class Arrival(BaseModel):
    nights: int
    room: str = ""


class Seat(BaseModel):
    number: int = 0


class Tour(BaseModel):
    seats: int = 8


def define_trips():
    """A trip makes three calls and waits. A room cannot be released while `.hotel["closed"]`."""
    calls, hotel = [], {"closed": True}

    def called(name):
        calls.append(name)
        return f"{name}-{len(calls)}"

    @action
    def release_room(result: str) -> str:
        if hotel["closed"]:
            raise NotDone("The sample hotel is closed.")
        return called("release")

    @action
    def refund_card(price: Decimal) -> str:
        return called("refund")

    @action(undo=Undo(refund_card, reviewers="finance"))
    def charge_card(guest: str, price: Decimal) -> str:
        return called("charge")

    @action(undo=release_room)
    def book_room(guest: str) -> str:
        return called("room")

    @action
    def post_letter(guest: str) -> str:
        return called("letter")

    signals = {"arrived": Arrival, "remark": str}
    trip = Workflow("trip", state=Trip, start="charge", title=lambda state: "A sample trip", signals=signals)

    def add_step(name, onward, move):
        def step(state, ctx):
            state.bookings += [ctx.result] if ctx.result else []
            return move(state)

        trip.step(name=name, to=onward)(step)

    add_step("charge", "book", lambda state: perform(charge_card.call(state.guest, state.price), then="book"))
    add_step("book", "write", lambda state: perform(book_room.call(state.guest), then="write"))
    add_step("write", "wait", lambda state: perform(post_letter.call(state.guest), then="wait"))
    add_step("wait", "end", lambda _: wait_for("arrived", then="end", timeout=timedelta(days=9), timed_out="end"))
    trip.step(name="end")(lambda state, ctx: done())

    seat = Workflow("seat", state=Seat, start="sell", title=lambda state: f"Seat {state.number}")

    @seat.step(to="sold")
    def sell(state, ctx):
        if state.number % 4 == 3:
            return wait_for("sold", then="sold", timeout=timedelta(days=9), timed_out="sold")
        return fail("The seat is broken.") if state.number % 4 == 2 else done()

    seat.step(name="sold")(lambda state, ctx: done())
    tour = Workflow("tour", state=Tour, start="fill", title=lambda state: "A sample tour")

    @tour.step(to="full")
    def fill(state, ctx):
        return spawn(seat, [{"number": n} for n in range(state.seats)], then="full", at_once=2, on_failure="collect")

    tour.step(name="full")(lambda state, ctx: done())
    return SimpleNamespace(trip=trip, seat=seat, tour=tour, calls=calls, hotel=hotel)
