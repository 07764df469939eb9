"""A company's directory: one account for each hire in each system."""

from http import HTTPStatus
from pathlib import Path

from .records import Record, Text
from .refusal import Refusal, parse_or_refuse
from .service import Request, Routes, Store


class Seat(Record):
    hire: Text
    system: Text


class Account(Seat):
    is_open: bool


class Directory:
    def __init__(self, folder: Path) -> None:
        self.accounts = Store(folder / "directory.jsonl", Account, lambda each: (each.hire, each.system))
        self.routes: Routes = {
            "GET /accounts": lambda _: self.accounts.all(),
            "POST /accounts": self._open,
            "POST /accounts/closures": self._close,
        }

    def _open(self, request: Request) -> Account:
        return self.accounts.put(Account(is_open=True, **parse_or_refuse(Seat, request.body).model_dump()))

    def _close(self, request: Request) -> Account:
        seat = parse_or_refuse(Seat, request.body)
        if self.accounts.get((seat.hire, seat.system)) is None:
            raise Refusal(f"{seat.hire} has no account in {seat.system}.", HTTPStatus.NOT_FOUND)
        return self.accounts.put(Account(is_open=False, **seat.model_dump()))
