"""A tree of fields over a stored value. Whatever was not touched is given back as the very value that is stored."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any
from urllib.parse import quote, unquote

from django.http import QueryDict

from approvals.filling import scalars, shapes
from approvals.filling.shapes import ABSENT, Schema, Shape
from approvals.filling.uploads import LOST, MAX_FILE, Ticket, Uploads
from audit import codec
from audit.sensitive import screens
from audit.text import revealed

MAX_FILES = 50 * 1024 * 1024
_MAX_ADDED = 100
_PICKERS = {"date": "date", "time": "time", "datetime": "datetime-local"}


@dataclass
class Sheet:
    """What all the fields of one form share. `typed` is None until it has been sent."""

    definitions: Schema
    zone: tzinfo
    typed: QueryDict | None
    uploads: Uploads
    takes_files: bool = False
    rows_left: int = 5 * _MAX_ADDED

    def get(self, name: str, otherwise: str = "") -> str:
        return otherwise if self.typed is None else str(self.typed.get(name, otherwise))


class Field:
    widget = ""

    def __init__(self, sheet: Sheet, shape: Shape, name: str, label: str, stored: Any, required: bool) -> None:
        self.sheet, self.shape, self.name, self.label, self.stored = sheet, shape, name, label, stored
        self.required = required and not shape.nullable
        self.is_new = stored is ABSENT
        self.error = ""
        self.is_removed = bool(sheet.get(f"{name}:remove"))
        self.parts: dict[str, Field] = {}
        self.prepare()

    def prepare(self) -> None:
        pass

    def read(self) -> Any:
        """The value, or ABSENT if it is new and was left empty. A mistake is left in `error`."""
        raise NotImplementedError

    @property
    def hint(self) -> str:
        return str(self.shape.schema.get("description", ""))

    def walk(self, above: str = "") -> Iterator[tuple[str, "Field"]]:
        """Itself and every field inside it, each with its full label."""
        label = ", ".join(filter(None, [above, self.label]))
        yield label, self
        for part in self.parts.values():
            yield from part.walk(label)

    @property
    def is_wrong(self) -> bool:
        return any(each.error for _, each in self.walk())

    def blame(self, path: Sequence[str], message: str) -> None:
        """Put a validator's message on the innermost field that its path names."""
        if path and path[0] in self.parts:
            self.parts[path[0]].blame(path[1:], message)
        else:
            self.error = self.error or message


class Scalar(Field):
    def prepare(self) -> None:
        self._shown = scalars.write(self.shape, self.stored, self.sheet.zone)
        self.text = scalars.with_plain_newlines(revealed(self.sheet.get(self.name, self._shown)))
        self.widget = {"choice": "select", "text": "textarea", "json": "textarea"}.get(self.shape.kind, "input")
        self._is_unreadable = False

    def read(self) -> Any:
        # A picker may send a whole minute with its seconds.
        if self.text == self._shown or (self.shape.kind in _PICKERS and self.text == f"{self._shown}:00"):
            return self.stored
        if not self.text.strip():
            if self.is_new or self.shape.nullable:
                return ABSENT if self.is_new else None
            if self.shape.kind != "text":
                self.error = "Fill this in."
                return self.stored
        try:
            return scalars.read(self.shape, self.text, self.stored, self.sheet.zone)
        except (ValueError, OverflowError) as error:
            self.error, self._is_unreadable = str(error), True
            return self.stored

    @property
    def hint(self) -> str:
        default = self.shape.schema.get("default")
        notes = [
            super().hint,
            f"In {self.sheet.zone} time." if scalars.is_zoned(self.shape, self.stored) else "",
            "As JSON." if self.shape.kind == "json" else "",
            f"If left empty: {_option(default)}." if self.is_new and default not in (None, "") else "",
            "Each ⟨U+…⟩ stands for a hidden character." if "⟨U+" in self.text else "",
        ]
        return " ".join(filter(None, notes))

    @property
    def options(self) -> list[tuple[str, str]]:
        return [(str(place), _option(option)) for place, option in enumerate(self.shape.options)]

    @property
    def input_type(self) -> str:
        """A picker would drop what it cannot show: text that is no date, or an offset."""
        has_offset = any(sign in self.text[10 if self.shape.kind != "time" else 0 :] for sign in "+-Z")
        return "text" if self._is_unreadable or has_offset else _PICKERS.get(self.shape.kind, "text")

    @property
    def has_seconds(self) -> bool:
        return self.text.count(":") == 2

    @property
    def rows(self) -> int:
        is_long = self.shape.schema.get("maxLength", 0) > 200
        return min(12, max(4 if is_long else 1, self.text.count("\n") + 1 + len(self.text) // 70))


class Upload(Field):
    """One file, or a list of them."""

    widget = "file"
    limit = MAX_FILE

    def prepare(self) -> None:
        self.is_many = self.shape.kind == "list"
        self.chosen = self.sheet.uploads.gather(self.name, is_many=self.is_many)

    @property
    def tickets(self) -> list[Ticket]:
        return self.sheet.uploads.tickets.get(self.name, [])

    def read(self) -> Any:
        if large := [each.name for each in self.chosen if (each.size or 0) > MAX_FILE]:
            self.error = f"{large[0]} is larger than the limit of 20 MB."
        elif sum(each.size or 0 for _, files in self.sheet.uploads.files.lists() for each in files) > MAX_FILES:
            self.error = "Together, the files are larger than the limit of 50 MB."
        elif empty := [each.name for each in self.chosen if not each.size]:
            self.error = f"{empty[0]} is empty."
        elif self.name in self.sheet.uploads.lost:
            self.error = LOST
        elif len(self.chosen) > 1 and not self.is_many:
            self.error = "Choose one file."
        if self.error or not self.chosen:
            return ABSENT
        files = [{"name": each.name, "base64": base64.b64encode(each.read()).decode()} for each in self.chosen]
        return files if self.is_many else files[0]

    @property
    def hint(self) -> str:
        limit = "Up to 20 MB each, and 50 MB in all." if self.is_many else "Up to 20 MB."
        kept = {ticket.file_name for ticket in self.tickets}
        dropped = ", ".join(str(each.name) for each in self.chosen if each.name not in kept)
        again = f"Choose {dropped} again." if dropped else ""
        return " ".join(filter(None, [super().hint, limit, "" if self.error else again]))


class Kept(Field):
    """A call's file. A browser would forget its replacement between the review and the approval."""

    widget = "kept"

    def read(self) -> Any:
        return self.stored


class Masked(Kept):
    """A sensitive value. The page does not hold it, so it can be changed only once it has been revealed."""

    widget = "masked"

    @property
    def path(self) -> tuple[str, ...]:
        return _path(self.name)


def _path(name: str) -> tuple[str, ...]:
    return tuple(map(unquote, name.split(".")))


class Group(Field):
    widget = "group"

    def prepare(self) -> None:
        schema, stored = self.shape.schema, self.stored if isinstance(self.stored, Mapping) else {}
        self._needed = schema.get("required", ())
        members = schema.get("properties") or dict.fromkeys(stored, schema.get("additionalProperties"))
        for key, member in members.items():
            name = f"{self.name}.{quote(key, safe='', errors='replace').replace('.', '%2E')}"
            required = key in self._needed or key in stored
            self.parts[key] = make(self.sheet, member, name, key, stored.get(key, ABSENT), required, self.shape.within)

    def read(self) -> Any:
        values = {key: part.read() for key, part in self.parts.items()}
        is_untouched = all(values[key] is part.stored for key, part in self.parts.items()) and not self.is_wrong
        if is_untouched and not (self.is_new and self.required):
            return self.stored
        for key, part in self.parts.items():
            if values[key] is ABSENT and key in self._needed and not part.is_wrong:
                if part.shape.nullable or part.shape.kind == "list":
                    values[key] = None if part.shape.nullable else []
                else:
                    part.error = {"file": "Choose a file.", "choice": "Choose one."}.get(
                        part.shape.kind, "Fill this in."
                    )
        return {key: value for key, value in values.items() if value is not ABSENT}


class Items(Field):
    widget = "list"

    def prepare(self) -> None:
        sheet, stored = self.sheet, self.stored
        if isinstance(stored, set | frozenset):
            stored = sorted(stored, key=codec.encode)
        self._old = list(stored) if isinstance(stored, list | tuple) else []
        # One empty row to begin with, unless its type holds lists of itself.
        is_recursive = len(set(self.shape.within)) < len(self.shape.within)
        added = sheet.get(f"{self.name}:added", "1" if self.is_new and not is_recursive else "0")
        wanted = (int(added) if added.isdecimal() and len(added) < 4 else 0) + (sheet.get("add") == self.name)
        self.added = min(wanted, _MAX_ADDED, sheet.rows_left)
        sheet.rows_left -= self.added
        placed = self.shape.schema.get("prefixItems", [])
        for index, item in enumerate([*self._old, *[ABSENT] * self.added]):
            schema = placed[index] if index < len(placed) else self.shape.schema.get("items")
            row = make(sheet, schema, f"{self.name}.{index}", "", item, item is not ABSENT, self.shape.within)
            row.label = f"Item {index + 1}"
            self.parts[str(index)] = row
        self._kept: list[Field] = []

    def read(self) -> Any:
        rows = [(row, row.read()) for row in self.parts.values() if not row.is_removed]
        self._kept = [row for row, value in rows if value is not ABSENT]
        values = [value for _, value in rows if value is not ABSENT]
        is_same = len(values) == len(self._old) and all(a is b for a, b in zip(values, self._old, strict=True))
        return self.stored if is_same else values

    def blame(self, path: Sequence[str], message: str) -> None:
        """A validator counts only the rows that were sent."""
        if path and path[0].isdecimal() and int(path[0]) < len(self._kept):
            self._kept[int(path[0])].blame(path[1:], message)
        else:
            super().blame([], message)


def make(
    sheet: Sheet, schema: Any, name: str, key: str, stored: Any, required: bool, within: tuple[str, ...] = ()
) -> Field:
    shape = shapes.of(schema, stored, sheet.definitions, within)
    item = shapes.of(shape.schema.get("items"), ABSENT, sheet.definitions)
    kind: type[Field] = {"group": Group, "list": Items}.get(shape.kind, Scalar)
    if "file" in (shape.kind, item.kind):
        kind = Upload if sheet.takes_files else Kept
    # What was sent back was shown, even if it has been masked again since.
    elif kind is Scalar and stored is not ABSENT and name not in (sheet.typed or ()):
        kind = Masked if screens.current().conceals(stored, _path(name)) else Scalar
    # pydantic makes up a title for each field. One that the author wrote says more than the name.
    title, words = str(shape.schema.get("title", "")), key.replace("_", " ")
    label = title if title and title.lower() != words.lower().strip() else words[:1].upper() + words[1:]
    return kind(sheet, shape, name, label, stored, required)


def _option(value: Any) -> str:
    return ("Yes" if value else "No") if isinstance(value, bool) else str(value)
