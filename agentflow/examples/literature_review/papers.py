"""Reading the papers of a search, from a table or from RIS."""

import re

import rispy
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from agentflow import File, InvalidInput, Rows, read_rows

_WORKBOOK_OR_PDF = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-"
_RIS_START = re.compile(r"^[ \t\xa0]*TY[ \t\xa0]+[-–—](?:[ \t\xa0]|$)", re.MULTILINE)
# Editors strip the space after `ER  -` or make a dash of the hyphen, and some exports indent tags.
_RIS_TAG = re.compile(r"^[ \t\xa0]*([A-Z][A-Z0-9])[ \t\xa0]+[-–—](?:[ \t\xa0]+|$)", re.MULTILINE)
_RIS_CONTINUATION = re.compile(r"\n(?![A-Z][A-Z0-9]  - )")


class Paper(BaseModel):
    title: str = Field(
        min_length=1, max_length=2000, validation_alias=AliasChoices("title", "article title", "document title")
    )
    abstract: str = Field("", max_length=50_000, validation_alias=AliasChoices("abstract", "abstract note"))


def read_papers(file: File) -> Rows[Paper]:
    """Numbered by row, or by record. Raises `InvalidInput`."""
    text = "" if file.read().startswith(_WORKBOOK_OR_PDF) else file.read_text()
    start = _RIS_START.search(text, endpos=5000)
    return _from_ris(_tidied(text[start.start() :])) if start else read_rows(file, Paper)


def _tidied(ris: str) -> str:
    """One line for each tag, as the standard spells it. rispy raises if a repeated tag goes on over two lines."""
    return _RIS_CONTINUATION.sub(" ", _RIS_TAG.sub(r"\1  - ", ris))


def _from_ris(text: str) -> Rows[Paper]:
    rows = Rows[Paper]({}, {})
    # One at a time, because the parser drops a record that has no end, or joins it to the next.
    for number, record in enumerate(re.split(r"^(?=TY  - )", text, flags=re.MULTILINE)[1:], 1):
        if len(re.findall(r"^ER  - ", record, re.MULTILINE)) != 1:
            rows.problems[number] = "The record must begin with one line TY, and end with one line ER"
            continue
        [entry] = rispy.loads(record, skip_unknown_tags=True, enforce_list_tags=False)
        title = entry.get("title") or entry.get("primary_title")
        abstract = entry.get("abstract") or entry.get("notes_abstract") or ""
        try:
            rows.values[number] = Paper(title=_whole(title or ""), abstract=_whole(abstract))
        except ValidationError as error:
            rows.problems[number] = str(InvalidInput.from_pydantic(error))
    return rows


def _whole(lines: str | list[str]) -> str:
    """Some exports repeat a tag for each paragraph."""
    text = lines if isinstance(lines, str) else " ".join(lines)
    return " ".join(text.split())
