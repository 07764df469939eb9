"""Typed rows, from a table that a person saved and to one that a person can open."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from agentflow.workflow.errors import DefinitionError, InvalidInput
from agentflow.workflow.files import File
from agentflow.workflow.rows import headers, sheets
from agentflow.workflow.rows.cells import Ambiguous, Column, conventions_in
from audit import tables

M = TypeVar("M", bound=BaseModel)
_EXACT_DIGITS = 15


@dataclass(frozen=True)
class Rows(Generic[M]):
    """Both are keyed by the row's number, as a spreadsheet shows it."""

    values: dict[int, M]
    problems: dict[int, str]


def read_rows(
    file: File,
    model: type[M],
    *,
    encoding: str | None = None,
    decimal_mark: Literal[".", ","] | None = None,
    day_first: bool | None = None,
) -> Rows[M]:
    """One `model` for each row. Raises `InvalidInput` only if no row can be read: a bad row is among `problems`."""
    if not isinstance(file, File):
        raise DefinitionError("read_rows takes a File first. File.from_path and File.from_bytes make one.")
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise DefinitionError("read_rows takes a pydantic model class, with a field for each column.")
    header = headers.find(sheets.readings(file.read(), encoding), model)
    columns = {name: Column(model.model_fields[name]) for name in header.places}
    rows = Rows[M]({}, {})
    cells: dict[int, dict[str, Any]] = {}
    for number, row in header.body():
        if isinstance(row, str):
            rows.problems[number] = row
        else:
            cells[number] = row
    if not cells and not rows.problems:
        raise InvalidInput({"": "The file has a header, and no rows under it."})

    conventions = conventions_in((columns[name], cell) for row in cells.values() for name, cell in row.items())
    if decimal_mark:
        conventions = conventions - {".", ","} | {decimal_mark}
    if day_first is not None:
        conventions = conventions - {"day", "month"} | {"day" if day_first else "month"}
    for number, row in cells.items():
        try:
            rows.values[number] = _validate(model, columns, row, conventions)
        except InvalidInput as error:
            rows.problems[number] = str(error)
    return Rows(rows.values, dict(sorted(rows.problems.items())))


def write_rows(name: str, model: type[M], rows: Iterable[M]) -> File:
    """CSV, in UTF-8 with a byte-order mark. No text in it is taken for a formula."""
    cells = ({column: _as_cell(value) for column, value in row} for row in rows)
    return File.from_bytes(name, b"".join(tables.as_csv(list(model.model_fields), cells)))


def _as_cell(value: Any) -> Any:
    """A number that a spreadsheet would round stays text."""
    if not isinstance(value, Decimal | float) or not (number := Decimal(str(value))).is_finite():
        return value
    is_exact = len(number.as_tuple().digits) <= _EXACT_DIGITS and abs(number.adjusted()) < _EXACT_DIGITS
    return tables.Number(f"{number:f}") if is_exact else value


def _validate(model: type[M], columns: dict[str, Column], row: dict[str, Any], conventions: set[str]) -> M:
    fields = {}
    for name, cell in row.items():
        try:
            fields[name] = columns[name].read(cell, conventions)
        except Ambiguous as error:
            raise InvalidInput({name: str(error)}) from None
    try:
        return model.model_validate(fields, strict=False, by_alias=False, by_name=True)
    except ValidationError as error:
        problems = InvalidInput.from_pydantic(error).problems
        raise InvalidInput({at: why.replace("Field required", "It is empty") for at, why in problems.items()}) from None
