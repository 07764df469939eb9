"""The published data, and which of its rows were used for tuning."""

import csv

from tests.support.installation import SHARED_DATA

LOANS = SHARED_DATA / "german-credit" / "german.csv"
PAPERS = SHARED_DATA / "literature-screening" / "papers.csv"
CLAUSES = SHARED_DATA / "cuad-clauses" / "clauses.csv"
CLAUSES_SEEN = (2, 3)
"""The only rows that had been read when the phrases were written."""


def labelled(path):
    """By the row's number in a spreadsheet, as `read_rows` gives it."""
    with path.open(encoding="utf-8", newline="") as file:
        return dict(enumerate(csv.DictReader(file), 2))


def is_for_tuning(row):
    return row % 2 == 0
