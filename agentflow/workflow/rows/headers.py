"""Finding the row that names a model's fields, and taking the rows under it by those names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import AliasChoices, BaseModel

from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.rows.sheets import Grid

MOST_ROWS = 100_000
_WITHIN_ROWS = 50
_SPACE = re.compile(r"^[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]+$")


@dataclass(frozen=True)
class Header:
    grid: Grid
    number: int
    names: list[str]
    found: list[tuple[str, int]]
    """Each field that it names, and where."""

    @property
    def places(self) -> dict[str, int]:
        return dict(self.found)

    def body(self) -> Iterator[tuple[int, dict[str, Any] | str]]:
        """Each row's number, and its cells that are not empty, or why it cannot be read."""
        places, taken = self.places, 0
        width = max(place for place, name in enumerate(self.names) if name) + 1
        for number, row in islice(enumerate(self.grid.rows(), 1), self.number, None):
            cells = {} if isinstance(row, str) else _filled(row)
            if not isinstance(row, str) and (not cells or self._is_repeated_in(cells)):
                continue
            if (taken := taken + 1) > MOST_ROWS:
                raise InvalidInput({"": f"The file has more than the limit of {MOST_ROWS:,} rows."})
            if isinstance(row, str):
                yield number, row
            elif self.grid.sheet is None and max(cells) >= max(width, len(self.names)):
                yield number, f"It has {max(cells) + 1} cells, and the header {width}. Quote a value with a delimiter"
            elif self.grid.sheet is None and len(row) <= min(set(places.values()) - {0}, default=0):
                yield number, f"It has {len(row)} of the header's {width} cells"
            else:
                yield number, {name: cells[place] for name, place in places.items() if place in cells}

    def _is_repeated_in(self, cells: dict[int, Any]) -> bool:
        return all(_folded(cells.get(place)) == self.names[place] for _, place in self.found)


def find(grids: list[Grid], model: type[BaseModel]) -> Header:
    """Raises `InvalidInput` unless exactly one table has all the required columns, once each."""
    fields = _spellings(model)
    required = [name for name, field in model.model_fields.items() if field.is_required()]

    def fit(header: Header) -> tuple[int, int]:
        return sum(name in header.places for name in required), len(header.places)

    best = [max(found, key=fit) for grid in grids if (found := list(_candidates(grid, fields)))]
    if not best:
        wanted = ", ".join(required or model.model_fields)
        raise InvalidInput({"": f"The file has no header in its first {_WITHIN_ROWS} rows. It must name: {wanted}."})
    header = max(best, key=fit)
    if missing := [name for name in required if name not in header.places]:
        raise InvalidInput({"": f"The header in row {header.number} has no column for: {', '.join(missing)}."})
    if twice := [name for name, place in header.found if header.places[name] != place]:
        raise InvalidInput({"": f"The header in row {header.number} has two columns for {twice[0]}. Remove one."})
    fitting = [each.grid.sheet for each in best if each.grid.sheet and fit(each)[0] == len(required)]
    if len(fitting) > 1:
        raise InvalidInput({"": f"The sheets {fitting[0]!r} and {fitting[1]!r} both have these columns. Keep one."})
    return header


def _candidates(grid: Grid, fields: dict[str, str]) -> Iterator[Header]:
    for number, row in enumerate(islice(grid.rows(), _WITHIN_ROWS), 1):
        names = [] if isinstance(row, str) else [_folded(cell) for cell in row]
        if found := [(fields[name], place) for place, name in enumerate(names) if name in fields]:
            yield Header(grid, number, names, found)


def _spellings(model: type[BaseModel]) -> dict[str, str]:
    spellings = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        for each in [field.title, *(alias.choices if isinstance(alias, AliasChoices) else [alias])]:
            if isinstance(each, str) and each.strip():
                spellings[_folded(each)] = name
    return spellings | {_folded(name): name for name in model.model_fields}


def _folded(cell: object) -> str:
    """Delimiters stay, so that a header which is split at the wrong one names nothing. A lone `#` or `%` stays too."""
    text = "" if cell is None else str(cell).strip().casefold()
    return re.sub(r"[^\w,;|\t]|_", "", text) or text


def _filled(row: list[Any]) -> dict[int, Any]:
    stripped = (_SPACE.sub("", cell) if isinstance(cell, str) else cell for cell in row)
    return {place: cell for place, cell in enumerate(stripped) if cell not in (None, "")}
