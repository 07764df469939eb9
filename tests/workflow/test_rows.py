import io
import zipfile
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, create_model

from agentflow import File, InvalidInput, read_rows, write_rows
from agentflow.workflow.rows import headers, sheets


class Line(BaseModel):
    name: str = Field(validation_alias=AliasChoices("name", "customer"))
    net_amount: Decimal
    grade: Literal["A1", "B2"] = "A1"
    due: date | None = None


CLEAN = 'name,net_amount,grade,due\nCafé Müller,1234.50,B2,2030-01-31\n"Smith, Jones",7,,\n'
MEANT = [
    Line(name="Café Müller", net_amount=Decimal("1234.50"), grade="B2", due=date(2030, 1, 31)),
    Line(name="Smith, Jones", net_amount=7),
]


def read(content, model=Line, **options):
    return read_rows(File.from_bytes("a", content.encode() if isinstance(content, str) else content), model, **options)


def workbook(**contents):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in contents.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


CELLS = [["Name", "Net amount", "Grade", "Due"], ["Café Müller", 1234.5, "B2", date(2030, 1, 31)], ["Smith, Jones", 7]]
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac, with loose accents": CLEAN.replace("\n", "\r").replace("é", "e\u0301"),
    "German": "sep=;\nNAME;Net Amount;Grade;Due\nCafé Müller;1.234,50;b2;31.01.2030\nSmith, Jones;7;;\n",
    "tabs": "customer\tnet-amount\tgrade\tdue\nCafé Müller\t1\xa0234,5\tB2\t1/31/2030\nSmith, Jones\t7\n",
    "a title and gaps": "Name,of the report\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "spaces": ' name , net_amount, grade, due\n Café Müller , "1,234.50", B2, 31/01/2030\n"Smith, Jones", 7 , ,\n',
    "other columns": 'due,x,grade,net_amount,name,\n2030-01-31,1,B2,1234.5,Café Müller,\n,2,,7,"Smith, Jones",\n',
    "two exports joined": CLEAN.replace('\n"', '\n\ufeffname,net_amount,grade,due\n"'),
    "a workbook": workbook(Notes=[["Read me"]], Data=[["Report"], [], *CELLS]),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_reads_as_a_clean_one(content):
    rows = read(content)
    assert (list(rows.values.values()), rows.problems) == (MEANT, {})


def test_a_bad_row_is_reported_by_its_number_and_the_rest_go_on():
    rows = read('Title\nname,net_amount\n"two\nlines",1\nb,lots\n\n,3\nc,4,50\n"open,5\nd\ne,6\n')
    assert {number: row.name for number, row in rows.values.items()} == {3: "two\nlines", 10: "e"}
    assert rows.problems == {
        4: "net_amount: Input should be a valid decimal",
        6: "name: It is empty",
        7: "It has 3 cells, and the header 2. Quote a value with a delimiter",
        8: "A quote is not closed, or text follows it",
        9: "It has 1 of the header's 2 cells",
    }


CENTS = (Decimal, Field(decimal_places=2))


@pytest.mark.parametrize(
    ("kind", "cells", "options", "meant"),
    [
        (Decimal, ["1,234"], {}, None),
        (Decimal, ["1.234", "5"], {}, None),
        (Decimal, ["1.234", "2,5", "2.5"], {}, None),
        (Decimal, ["1.234", "2,5"], {}, 1234),
        (Decimal, ["1.234", "0.125"], {}, Decimal("1.234")),
        (Decimal, ["1.234"], {"decimal_mark": ","}, 1234),
        (Decimal, ["−1'234.5"], {}, Decimal("-1234.5")),
        (float, ["1,5E-3"], {}, 0.0015),
        (int, ["1,234"], {}, 1234),
        (int, ["2.000"], {}, None),
        ((int, Field(ge=100)), ["2.000"], {}, None),
        (CENTS, ["2.000", "1.169"], {}, 2000),
        (date, ["01/02/2030"], {}, None),
        (date, ["01/02/2030", "3 March 2030"], {}, None),
        (date, ["1-Feb-2030"], {"day_first": False}, date(2030, 2, 1)),
        (date, ["Sept. 3rd, 2030"], {}, date(2030, 9, 3)),
        (date, ["01/02/2030", "13/02/2030"], {}, date(2030, 2, 1)),
        (date, ["01/02/2030"], {"day_first": False}, date(2030, 1, 2)),
    ],
)
def test_what_reads_two_ways_is_settled_by_the_file_or_else_reported(kind, cells, options, meant):
    rows = read("\n".join(["value", *cells]), create_model("One", value=kind), **options)
    if meant is None:
        assert "It could be" in rows.problems[2]
    else:
        assert rows.values[2].value == meant


def test_a_third_decimal_among_amounts_with_a_point_is_not_taken_for_thousands():
    assert "decimal places" in read("value\n1.234\n2.50", create_model("One", value=CENTS)).problems[2]


def test_a_workbooks_cells_are_what_it_shows():
    rows = read(workbook(Data=[CELLS[0], [1001, 1.1 + 2.2], ["a", 1.234], ["b", True], ["c", 1, None, 86400]]))
    assert [(row.name, str(row.net_amount)) for row in rows.values.values()] == [("1001", "3.3"), ("a", "1.234")]
    assert list(rows.problems) == [4, 5]


def zipped(content):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("part", content)
    return saved.getvalue()


REFUSED = {
    "has no header": "",
    "must name: name, net_amount": "a,b\n1,2",
    "row 2 has no column for: net_amount": "Title\nname;gross\na;1",
    "two columns for name": "name,Customer,net_amount\na,b,1",
    "no rows under it": "name,net_amount\n\n",
    "'May' and 'June' both": workbook(May=CELLS, June=CELLS),
    "damaged": workbook(May=CELLS)[:2000],
    "not an .xlsx": zipped(b"x"),
    "old .xls": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "a PDF": b"%PDF-1.7",
    "UTF-16 with no byte-order mark": "name,net_amount".encode("utf-16-le"),
    "not text in UTF-8 or Windows-1252": "name,net_amount\nПривет,1".encode("cp1251"),
    "Save it as UTF-8": CLEAN.encode() + "é,1".encode("cp1252"),
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_a_file_that_cannot_be_read_says_why(message, content):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_another_encoding_can_be_named():
    assert read("name,net_amount\nПривет,1".encode("cp1251"), encoding="cp1251").values[2].name == "Привет"


@pytest.mark.parametrize(
    ("module", "limit"), [(headers, "MOST_ROWS"), (sheets, "MOST_CELLS"), (sheets, "MOST_UNPACKED")]
)
def test_past_a_limit_the_file_is_refused(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(InvalidInput, match="limit"):
        read(workbook(Data=CELLS))


def test_written_numbers_can_be_added_up_and_written_text_stays_text():
    line = create_model("Line", cost=Decimal, note=str)
    rows = [line(cost="-0.025", note="=1+1"), line(cost="1234567890.1234567", note="007")]
    assert write_rows("a.csv", line, rows).read_text().split()[1:] == [
        '"-0.025","\'=1+1"',
        '"\'1234567890.1234567","\'007"',
    ]


def test_a_column_may_be_titled_with_a_sign_alone():
    model = create_model("Share", number=(int, Field(title="#")), share=(Decimal, Field(alias="%")))
    assert dict(read(",,\n%,,#\n12.5,,1\n", model).values[3]) == {"number": 1, "share": Decimal("12.5")}


def test_a_strict_model_is_given_its_types():
    model = create_model("Count", __config__=ConfigDict(strict=True), parts=int, due=date)
    assert dict(read("parts,due\n3,2030-01-31\n", model).values[2]) == {"parts": 3, "due": date(2030, 1, 31)}


@pytest.mark.parametrize("encoding", ["latin-99", "hex", "idna"])
def test_an_encoding_that_cannot_read_it_is_named(encoding):
    with pytest.raises(InvalidInput, match=encoding):
        read(b"name,net_amount\nA.xn--0,1\n", encoding=encoding)


class Mixed(BaseModel):
    a: int
    b: Decimal = Field(Decimal(0), decimal_places=2)
    c: float = 0
    d: date | None = None
    e: datetime | None = None
    f: Literal[1, "x"] = 1


TYPED = st.sampled_from(["1.234", "1,234", "1e999", "-,5e-999", "٣", "01/02/2030", "31.02.0000", '"', "NaN", "X", ""])
TYPED |= st.text('0123456789.,;/-+e "\t\n\r\xa0', max_size=12) | st.text(max_size=3)


@settings(max_examples=60)
@given(
    st.lists(st.lists(TYPED, max_size=7), max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-16", "utf-16-le", "cp1252"]),
)
def test_any_text_gives_rows_or_says_why_not(rows, delimiter, encoding):
    text = "\n".join(map(delimiter.join, [Mixed.model_fields, *rows]))
    with suppress(InvalidInput):
        found = read(text.encode(encoding, "replace"), Mixed)
        assert (found.values or found.problems) and not found.values.keys() & found.problems.keys()


@settings(max_examples=30)
@given(
    st.lists(
        st.lists(TYPED.filter(str.isprintable) | st.floats() | st.datetimes() | st.times(), max_size=6), max_size=3
    )
)
def test_any_workbook_gives_rows_or_says_why_not(rows):
    with suppress(InvalidInput):
        found = read(workbook(Sheet=[list(Mixed.model_fields), *rows]), Mixed)
        assert len(found.values) + len(found.problems) in range(1, len(rows) + 1)
