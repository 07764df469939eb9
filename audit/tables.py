"""Writing rows as JSON Lines, which is exact, or as CSV, which a spreadsheet opens safely. It needs no Django."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

from audit import codec
from audit.text import revealed

Row = Mapping[str, Any]

LONGEST_CELL = 32_000
"""In UTF-16 units. Excel holds 32,767, and spills the rest into other cells."""
_FIRST_ROUNDED = 10**15
_CUT = "… (cut short: JSON Lines has it whole)"
# Also after what a spreadsheet of another country takes for the end of a cell, whatever the quotes say.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|")*+[-=+@\uff0d\uff1d\uff0b\uff20])""")
_NOT_TAKEN_FOR_TEXT = re.compile(
    r"(?i)\s*(?:true|false|#.*|(?=.*\d)(?:[\d\W]|e|[ap]m|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*+)+)\s*"
)


class Number(str):
    """Digits that a spreadsheet is meant to add up."""


class Format(NamedTuple):
    label: str
    media_type: str
    write: Callable[[Sequence[str], Iterable[Row]], Iterator[bytes]]


def as_json_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    for row in rows:
        yield json.dumps({name: codec.plain(row[name]) for name in columns}, separators=(",", ":")).encode() + b"\n"


def as_csv(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    # Without the mark, Excel reads UTF-8 as the machine's own code page.
    yield codecs.BOM_UTF8 + _line(columns)
    for row in rows:
        yield _line([cell(row[name]) for name in columns])


def _line(cells: Sequence[str]) -> bytes:
    written = io.StringIO()
    csv.writer(written, quoting=csv.QUOTE_ALL).writerow(cells)
    return written.getvalue().encode()


def cell(value: object) -> str:
    """An apostrophe goes before text that a spreadsheet would run, or would turn into a number or a date."""
    match value:
        case None:
            return ""
        case Number():
            return value
        case bool() | UUID():
            return str(value).lower()
        case int() if abs(value) < _FIRST_ROUNDED:
            return str(value)
        case int():
            value = f"'{codec.plain(value)}"
        case datetime():
            return value.astimezone(UTC).isoformat(timespec="microseconds")
    plain = codec.plain(value)
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    text = _FORMULA.sub("'", revealed(text[: LONGEST_CELL + 1]))
    if len(text) < 100 and not text.startswith("'") and _NOT_TAKEN_FOR_TEXT.fullmatch(text):
        return f"'{text}"
    units = text.encode("utf-16-le")
    return text if len(units) <= 2 * LONGEST_CELL else units[: 2 * LONGEST_CELL].decode("utf-16-le", "ignore") + _CUT


FORMATS = {
    "csv": Format("CSV", "text/csv; charset=utf-8", as_csv),
    "jsonl": Format("JSON Lines", "application/jsonl", as_json_lines),
}
