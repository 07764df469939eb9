"""One cell's value, by its field's type.

A number or a date can have two readings, one for each convention: the decimal mark `.` or `,`, and the `day` or the
`month` first. The cells that have only one reading show which the file follows.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

_GROUPING = r"\s'’"
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}([{_GROUPING}{other}]\d{{3}})+|(?=[{mark}]\d))([{mark}]\d+)?([eE][-+]?\d{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
_DATE = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4})")
_DAY, _MONTH = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?P<month>[A-Za-z]{3,9})\.?"
_DAY_AND_MONTH = re.compile(rf"{_DAY}[ -]{_MONTH},?[ -](?P<year>\d{{4}})")
_MONTH_AND_DAY = re.compile(rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})")
# Not the calendar module's, which follow the locale.
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


class Ambiguous(Exception):
    pass


class Column:
    def __init__(self, field: FieldInfo) -> None:
        self._type = _bare(field.annotation)
        self._field = field
        self._adapter: TypeAdapter[Any] | None = None
        is_enum = isinstance(self._type, type) and issubclass(self._type, Enum)
        choices = [each.value for each in self._type] if is_enum else get_args(self._type)
        is_choice = is_enum or get_origin(self._type) is Literal
        self._choices = {str(each): each for each in choices} if is_choice else {}

    def read(self, cell: Any, conventions: set[str]) -> Any:
        """What its model is given. What cannot be read is left for the model to refuse."""
        if not (readings := self.readings(cell)):
            return self._plain(cell)
        if len(set(readings.values())) > 1:
            known = {convention: readings[convention] for convention in conventions & set(readings)}
            readings = known or self.fitting(readings) or readings
        if len(values := sorted(set(readings.values()))) > 1:
            raise Ambiguous(f"It could be {values[0]} or {values[1]}. Write the one that is meant, in that form")
        return values[0]

    def readings(self, cell: Any) -> dict[str, Any]:
        if not isinstance(cell, str):
            return {}
        if self._type in (int, float, Decimal):
            return _numbers(cell)
        return _dates(cell) if self._type is date else {}

    def fitting(self, readings: dict[str, Any]) -> dict[str, Any]:
        """A whole number, or one with two decimal places, cannot be 1.234."""
        kind: Any = Annotated[self._field.annotation, *self._field.metadata, None]
        self._adapter = self._adapter or TypeAdapter(kind)
        fit = {}
        for convention, value in readings.items():
            try:
                self._adapter.validate_python(value)
            except ValidationError as error:
                # A bound says what is allowed, and nothing of what was meant.
                if error.errors()[0]["type"] in ("int_from_float", "decimal_max_places"):
                    continue
            fit[convention] = value
        return fit

    def _plain(self, cell: Any) -> Any:
        if isinstance(cell, datetime) and cell.time() == time() and self._type is not datetime:
            cell = cell.date()
        if isinstance(cell, float):
            # A spreadsheet shows 15 digits, and the rest is the noise of binary fractions.
            cell = Decimal(f"{cell:.15g}")
        text = f"{cell:f}" if isinstance(cell, Decimal) else str(cell)
        if self._choices:
            alike = [value for written, value in self._choices.items() if written.casefold() == text.casefold()]
            return self._choices.get(text, alike[0] if len(alike) == 1 else text)
        # As text, so that a model takes no TRUE for 1, and no spreadsheet's day number for a Unix time.
        if self._type in (date, datetime) and re.fullmatch(r"[-+\d]\d*\.?\d*", text):
            return f"the number {text}"
        return text


def conventions_in(cells: Iterable[tuple[Column, Any]]) -> set[str]:
    """Those that some cell can only be read by. A field's type counts only where the writing shows nothing."""
    by_writing: set[str] = set()
    by_type: set[str] = set()
    for column, cell in cells:
        if len(readings := column.readings(cell)) == 1:
            by_writing |= set(readings)
        elif len(set(readings.values())) > 1 and len(fit := column.fitting(readings)) == 1:
            by_type |= set(fit)
    return by_writing if by_writing & {".", ","} else by_writing | by_type


def _numbers(text: str) -> dict[str, Decimal]:
    text = text.replace("−", "-")
    return {
        mark: Decimal(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if len(text) <= 100 and pattern.fullmatch(text)
    }


def _dates(text: str) -> dict[str, date]:
    readings = {}
    if found := _DATE.fullmatch(text):
        first, second, year = int(found[1]), int(found[3]), int(found[4])
        with suppress(ValueError):
            readings["day"] = date(year, second, first)
        # Nobody writes the month first between points.
        if found[2] != ".":
            with suppress(ValueError):
                readings["month"] = date(year, first, second)
    elif found := _DAY_AND_MONTH.fullmatch(text) or _MONTH_AND_DAY.fullmatch(text):
        month = next((number for number, name in enumerate(_MONTHS, 1) if name.startswith(found["month"].lower())), 0)
        with suppress(ValueError):
            # It fits a file of either order, and says nothing of which that is.
            return dict.fromkeys(("day", "month"), date(int(found["year"]), month, int(found["day"])))
    return readings


def _bare(annotation: Any) -> Any:
    """Without `Annotated` and `| None`."""
    if get_origin(annotation) is Annotated:
        return _bare(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        others = [each for each in get_args(annotation) if each is not NoneType]
        return _bare(others[0]) if len(others) == 1 else annotation
    return annotation
