"""The register of invoices, which stands in for an accounting system: what each supplier sent, and its fate."""

from http import HTTPStatus
from pathlib import Path

from .records import Entry, Filing, Mark
from .refusal import Refusal, parse_or_refuse
from .service import Routes, Store


class Register:
    def __init__(self, folder: Path) -> None:
        self._filings = Store(folder / "register.jsonl", Filing, lambda each: each.entry.run)
        self.routes: Routes = {
            "GET /register": lambda _: self.entries(),
            "POST /register": lambda request: self.enter(parse_or_refuse(Filing, request.body)),
            "POST /register/marks": lambda request: self.mark(parse_or_refuse(Mark, request.body)),
        }

    def enter(self, filing: Filing) -> list[Entry]:
        """Record a run's invoice once, and return the supplier's others, oldest first.

        One lock covers both, so of two copies that arrive together, the second always sees the first.
        """
        run = filing.entry.run
        with self._filings.lock:
            known = self._filings.get(run) or self._filings.put(filing)
            if known.entry.identity != filing.entry.identity:
                raise Refusal(f"Run {run} has already entered a different invoice.")
            return [
                other.entry
                for other in self._filings.all()
                if other.supplier_key == filing.supplier_key and other.entry.run != run
            ]

    def mark(self, mark: Mark) -> Entry:
        with self._filings.lock:
            filing = self._filings.get(mark.run)
            if filing is None:
                raise Refusal(f"Run {mark.run} has not entered an invoice.", HTTPStatus.NOT_FOUND)
            if filing.entry.status == "paid" and mark.status != "paid":
                # Forgetting a payment would let a copy be paid.
                raise Refusal(f"The invoice of run {mark.run} is paid, which is final.", HTTPStatus.CONFLICT)
            entry = filing.entry.model_copy(update={"status": mark.status})
            return self._filings.put(Filing(supplier_key=filing.supplier_key, entry=entry)).entry

    def entries(self) -> list[Entry]:
        return [filing.entry for filing in self._filings.all()]
