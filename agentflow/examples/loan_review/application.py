"""A row of the file, in the codes of the German Credit data.

Sex, marital status, age and nationality have no field here, so they are never read. Nor does `job`, whose codes tell
residents from others.
"""

import hashlib
from decimal import Decimal
from typing import Annotated, Literal
from unicodedata import normalize

from pydantic import BaseModel, Field

CURRENCY = "DEM"
Amount = Annotated[Decimal, Field(gt=0, le=1_000_000, decimal_places=2)]


class Application(BaseModel):
    amount: Amount
    duration_months: int = Field(ge=1, le=120)
    checking_status: Literal["A11", "A12", "A13", "A14"]
    credit_history: Literal["A30", "A31", "A32", "A33", "A34"]
    savings: Literal["A61", "A62", "A63", "A64", "A65"]
    employment_since: Literal["A71", "A72", "A73", "A74", "A75"]
    installment_rate: int = Field(ge=1, le=4)
    other_debtors: Literal["A101", "A102", "A103"]
    property: Literal["A121", "A122", "A123", "A124"]
    other_installment_plans: Literal["A141", "A142", "A143"]

    # The published data has none of these.
    reference: str | None = Field(None, max_length=100)
    name: str | None = Field(None, max_length=200)
    account: str | None = Field(None, max_length=100)

    def facts(self) -> dict[str, str]:
        """All that a score may rest on, in words."""
        coded = {label: MEANINGS[getattr(self, field)] for field, label in LABELS.items()}
        terms = {"Amount": f"{CURRENCY} {self.amount:,.2f}", "Term": f"{self.duration_months} months"}
        return terms | {"Instalments against income": f"band {self.installment_rate} of 4"} | coded

    def identity(self) -> str:
        """The same however the file was saved, so that sending it in again pays nobody twice."""
        return self.reference or f"L-{self.digest()[:10]}"

    def digest(self) -> str:
        """The same for two rows that say the same, whatever their case, spacing and punctuation."""
        said = self.facts(), _letters_and_digits(self.name), _letters_and_digits(self.account)
        return hashlib.sha256(repr(said).encode()).hexdigest()

    def applicant(self) -> str:
        return self.name or f"Applicant {self.identity()}"


def _letters_and_digits(text: str | None) -> str:
    return "".join(filter(str.isalnum, normalize("NFKC", text or "").casefold()))


LABELS = {
    "checking_status": "Current account",
    "credit_history": "Credit history",
    "savings": "Savings",
    "employment_since": "In their job for",
    "other_debtors": "Others liable",
    "property": "Property",
    "other_installment_plans": "Other instalment plans",
}
MEANINGS = {
    "A11": "overdrawn",
    "A12": "under 200",
    "A13": "200 or more",
    "A14": "none",
    "A30": "no credits, or all repaid",
    "A31": "all repaid at this bank",
    "A32": "paid on time so far",
    "A33": "late in the past",
    "A34": "a critical account, or credits elsewhere",
    "A61": "under 100",
    "A62": "100 to 499",
    "A63": "500 to 999",
    "A64": "1,000 or more",
    "A65": "none known",
    "A71": "no job",
    "A72": "under a year",
    "A73": "1 to 3 years",
    "A74": "4 to 6 years",
    "A75": "7 years or more",
    "A101": "nobody",
    "A102": "a co-applicant",
    "A103": "a guarantor",
    "A121": "real estate",
    "A122": "a savings plan or life insurance",
    "A123": "a car or other",
    "A124": "none known",
    "A141": "at a bank",
    "A142": "at stores",
    "A143": "none",
}
