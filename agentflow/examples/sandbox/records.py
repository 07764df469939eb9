"""The records that the sandbox and its client exchange."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

Text = Annotated[str, StringConstraints(min_length=1, max_length=10_000)]
LongText = Annotated[str, StringConstraints(min_length=1, max_length=250_000)]
App = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9-]{0,39}$")]
Status = Literal["waiting", "paid", "declined", "not_payable"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Order(Record):
    """What the bank is asked to pay."""

    account: Text
    name: Text
    # A string, so that no float ever carries money.
    amount: Annotated[str, StringConstraints(pattern=r"^[0-9]{1,20}(\.[0-9]{1,20})?$")]
    currency: Annotated[str, StringConstraints(pattern=r"^[A-Z]{3}$")]
    reference: Annotated[str, StringConstraints(max_length=10_000)]

    @field_validator("amount")
    @classmethod
    def _is_positive(cls, amount: str) -> str:
        if Decimal(amount) == 0:
            raise ValueError("must be more than zero")
        return amount


class Payment(Order):
    id: str
    at: datetime
    key: str | None


class BankRequest(Record):
    """One request to pay, and what the bank did about it."""

    at: datetime
    key: str | None
    outcome: Literal["paid", "repeated", "refused"]
    order: Order | None = None  # None if the body could not be read
    payment_id: str | None = None
    problem: str | None = None


class Faults(Record):
    delay_seconds: Annotated[float, Field(ge=0, le=3600)] = 0


class Message(Record):
    to: Text
    subject: Text
    text: LongText


class Notice(Message):
    id: str
    at: datetime
    key: str | None


class Entry(Record):
    """An invoice in the register, as one run entered it."""

    run: Text
    identity: Text
    number: Text
    amount: Decimal
    currency: Text
    account: str | None
    status: Status = "waiting"


class Filing(Record):
    """An entry, and the supplier that it is filed under."""

    supplier_key: Text
    entry: Entry


class Mark(Record):
    run: Text
    status: Status
