"""The ways in which a file might be a grid of cells: each sheet of a workbook, or text under each delimiter."""

import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from agentflow.workflow.decoding import decode
from agentflow.workflow.errors import InvalidInput

MOST_UNPACKED = 100 * 1024 * 1024
MOST_CELLS = 5_000_000
# Of those that fit equally, as in a file of one column, the first is taken: the one least likely to be in a value.
_DELIMITERS = "\t|;,"
_ZIP, _OLD_OFFICE, _PDF = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-"
_REMEDY = "Save it as CSV or .xlsx."

Row = list[Any] | str
"""Its cells, or why they cannot be told apart."""


@dataclass(frozen=True)
class Grid:
    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None


def readings(content: bytes, encoding: str | None) -> list[Grid]:
    if content.startswith(_ZIP):
        return _sheets(content)
    if content.startswith(_OLD_OFFICE):
        raise InvalidInput({"": f"The file is an old .xls, or has a password. {_REMEDY}"})
    if content.startswith(_PDF):
        raise InvalidInput({"": f"The file is a PDF, not a table. {_REMEDY}"})
    lines = io.StringIO(decode(content, encoding)).readlines()
    return [Grid(partial(_records, lines, delimiter)) for delimiter in _DELIMITERS]


def _records(lines: list[str], delimiter: str) -> Iterator[Row]:
    at = 0
    while at < len(lines):
        rest = (lines[index] for index in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield next(reader)
            at += reader.line_num
        except csv.Error as error:
            # From the next line, so that one open quote does not swallow the rows after it.
            at += 1
            yield "A cell is too long" if "limit" in str(error) else "A quote is not closed, or text follows it"


def _sheets(content: bytes) -> list[Grid]:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MOST_UNPACKED:
            raise InvalidInput({"": "The workbook unpacks to more than the limit of 100 MB."})
        # It warns of styles and extensions that it leaves out.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        room = count(MOST_CELLS, -1)
        return [Grid(partial(iter, _cells(sheet, room)), sheet.title) for sheet in shown]
    except InvalidInput:
        raise
    except Exception as error:  # A damaged workbook raises whatever its zip, XML or number parser does.
        raise InvalidInput({"": f"The file is damaged, or is not an .xlsx workbook. {_REMEDY}"}) from error


def _cells(sheet: Any, room: Iterator[int]) -> list[Row]:
    # Some programs state a sheet's size wrongly.
    sheet.reset_dimensions()
    rows: list[Row] = []
    for row in sheet.iter_rows(values_only=True):
        if min(next(room) for _ in range(len(row) + 1)) < 0:
            raise InvalidInput({"": f"The workbook has more than the limit of {MOST_CELLS:,} cells."})
        rows.append(list(row))
    return rows
