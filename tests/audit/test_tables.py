import csv
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit import tables


def through_csv(value, **dialect):
    written = b"".join(tables.as_csv(["a"], [{"a": value}])).decode("utf-8-sig")
    return list(csv.reader(io.StringIO(written, newline=""), **dialect))[1:]


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\uff1d1", '"=1'),
        *("00123", "4111111111111111", "1e5", "1-2", "12:30", "10.10", "5%", "$5", "MAR-1", "true", "#N/A"),
    ],
)
def test_what_a_spreadsheet_would_run_or_convert_stays_text(text):
    assert through_csv(text) == [[f"'{text}"]]


@pytest.mark.parametrize("text", ["Refund of A-1", 'a "b", c\r\nd', "Zoë 日本", "e", "dec" * 33, "a-b", ""])
def test_other_text_is_left_as_it_is(text):
    assert through_csv(text) == [[text]]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@given(st.text('=+-@;,\t\r\n" a\x00\u200b', max_size=12))
def test_no_cell_is_a_formula_whatever_separator_the_spreadsheet_expects(separator, text):
    cells = [cell for row in through_csv(text, delimiter=separator) for cell in row]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.parametrize(
    ("number", "written"), [(-5, "-5"), (10**15 - 1, "9" * 15), (10**16 + 1, "'10000000000000001")]
)
def test_a_number_that_a_spreadsheet_would_round_stays_text(number, written):
    assert through_csv(number) == [[written]]


def test_an_integer_of_any_length_is_written():
    assert through_csv(10**5000) == [["'1" + "0" * 5000]]


def test_a_cell_fits_a_spreadsheet_and_says_when_it_was_cut():
    [[cell]] = through_csv("😀" * 20_000)
    assert len(cell.encode("utf-16-le")) // 2 < 32_767 and cell.endswith("JSON Lines has it whole)")


def test_json_lines_are_exact_and_one_line_each():
    row = {"text": "=1\n\u2028\x00\ud800", "amount": Decimal("10.10"), "at": datetime(2026, 1, 2, tzinfo=UTC)}
    [line] = b"".join(tables.as_json_lines(list(row), [row])).decode().splitlines()
    assert json.loads(line) == {"text": row["text"], "amount": "10.10", "at": "2026-01-02T00:00:00+00:00"}
