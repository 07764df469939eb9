"""The register of invoices, which stands in for an accounting system: what each supplier sent, and its fate."""

import threading
from http import HTTPStatus
from pathlib import Path

from .journal import Journal
from .records import Entry, Filing, Mark
from .refusal import Refusal, parse_or_refuse
from .service import Routes


class Register:
    def __init__(self, folder: Path) -> None:
        self._lock = threading.Lock()
        self._journal = Journal(folder / "register.jsonl", Filing)
        # A run's last line wins, and keeps the place of its first.
        self._by_run = {filing.entry.run: filing for filing in self._journal.records}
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
        with self._lock:
            known = self._by_run.get(run)
            if known is None:
                self._store(filing)
            elif known.entry.identity != filing.entry.identity:
                raise Refusal(f"Run {run} has already entered a different invoice.")
            return [
                other.entry
                for other in self._by_run.values()
                if other.supplier_key == filing.supplier_key and other.entry.run != run
            ]

    def mark(self, mark: Mark) -> Entry:
        with self._lock:
            filing = self._by_run.get(mark.run)
            if filing is None:
                raise Refusal(f"Run {mark.run} has not entered an invoice.", HTTPStatus.NOT_FOUND)
            if filing.entry.status == mark.status:
                return filing.entry
            if filing.entry.status == "paid":
                # Forgetting a payment would let a copy be paid.
                raise Refusal(f"The invoice of run {mark.run} is paid, which is final.", HTTPStatus.CONFLICT)
            entry = filing.entry.model_copy(update={"status": mark.status})
            self._store(Filing(supplier_key=filing.supplier_key, entry=entry))
            return entry

    def entries(self) -> list[Entry]:
        with self._lock:
            return [filing.entry for filing in self._by_run.values()]

    def _store(self, filing: Filing) -> None:
        self._journal.append(filing)
        self._by_run[filing.entry.run] = filing
