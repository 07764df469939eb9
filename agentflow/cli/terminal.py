"""Tables, values and prompts for a terminal. No text in them can move the cursor, hide, or pass for a line of ours."""

import getpass
import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from agentflow.site.errors import SetupError
from audit.text import revealed

_CONTINUED = "│ "
_NARROWEST = 20
_WIDEST_COLUMN = 40
_WIDEST_LABEL = 24
_BREAKS = {ord(each): f"⟨U+{ord(each):04X}⟩" for each in "\t\n\r"}


def one_line(text: object) -> str:
    return revealed(str(text)).translate(_BREAKS)


def short(identifier: object) -> str:
    return str(identifier)[:8]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def moment(at: datetime | str | None) -> str:
    if at is None:
        return "never"
    return f"{(datetime.fromisoformat(at) if isinstance(at, str) else at).astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def say(text: str, indent: int = 0) -> None:
    _write(" " * indent, text, " " * indent + _CONTINUED)


def remark(text: str) -> None:
    print(one_line(text), file=sys.stderr)


def ask_secret(prompt: str, unanswered: str = "Nothing was changed.") -> str:
    try:
        return getpass.getpass(prompt)
    except EOFError:
        raise SetupError(unanswered) from None


def print_json(item: object) -> None:
    """One a line, and in ASCII, which leaves no control character as it is."""
    print(json.dumps(item, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """On a terminal, long cells are cut. Through a pipe, none is."""
    lines = [list(header), *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if room := _width():
        widths[:-1] = [min(width, _WIDEST_COLUMN) for width in widths[:-1]]
        widths[-1] = min(widths[-1], max(room - sum(widths[:-1]) - 2 * len(widths[:-1]), _NARROWEST))
    for line in lines:
        print("  ".join(map(_fitted, line, widths)).rstrip())


def print_values(values: Mapping[Any, Any], indent: int = 0) -> None:
    """As JSON has them. Nothing is cut: what someone approves is shown whole."""
    labels = [one_line(name) for name in values]
    width = max((size for label in labels if (size := cell_len(label)) <= _WIDEST_LABEL), default=0)
    for label, value in zip(labels, values.values(), strict=True):
        if isinstance(value, Mapping | list) and value:
            say(label, indent)
            print_values(value if isinstance(value, Mapping) else dict(enumerate(value, 1)), indent + 2)
        elif cell_len(label) > width:
            say(label, indent)
            say(_scalar(value), indent + 2)
        else:
            _write(
                f"{' ' * indent}{set_cell_size(label, width)}  ",
                _scalar(value),
                f"{' ' * (indent + width)}{_CONTINUED}",
            )


def print_section(heading: str, values: Mapping[Any, Any]) -> None:
    """Nothing, if there are no values."""
    if values:
        print()
        say(heading)
        print_values(values, 2)


def without_blanks(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", [], {})}


def _scalar(value: object) -> str:
    return (
        value if isinstance(value, str) and value and value == value.strip() else json.dumps(value, ensure_ascii=False)
    )


def _write(first: str, text: str, continued: str) -> None:
    lines = [one_line(line) for line in text.replace("\r\n", "\n").split("\n")]
    if room := _width():
        # Left to the terminal, padding could put a text's words at the start of the next line.
        console, room = Console(), max(room - cell_len(continued), _NARROWEST)
        lines = [part.plain.rstrip() for line in lines for part in Text(line).wrap(console, room)]
    print(first + f"\n{continued}".join(lines))


def _fitted(cell: str, width: int) -> str:
    return set_cell_size(cell, width) if cell_len(cell) <= width else set_cell_size(cell, width - 1) + "…"


def _width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None
