"""A compliance desk, which clears every name that is not on its sample list of sanctions."""

from pathlib import Path

from .records import Record, Text
from .refusal import parse_or_refuse
from .service import Request, Routes, Store

SANCTIONED = "Sample Sanctioned Applicant"


class Inquiry(Record):
    reference: Text
    name: Text


class Screening(Inquiry):
    cleared: bool


class Compliance:
    def __init__(self, folder: Path) -> None:
        self.screenings = Store(folder / "compliance.jsonl", Screening, lambda each: (each.reference, each.name))
        self.routes: Routes = {"POST /screenings": self._screen, "GET /screenings": lambda _: self.screenings.all()}

    def _screen(self, request: Request) -> Screening:
        inquiry = parse_or_refuse(Inquiry, request.body)
        cleared = inquiry.name.casefold().split() != SANCTIONED.casefold().split()
        return self.screenings.put(Screening(cleared=cleared, **inquiry.model_dump()))
