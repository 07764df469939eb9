"""The cells of tables and the marks of charts, as HTML. A year has thousands, which a template is too slow for."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from django.utils.safestring import SafeString

Cell = tuple[str, str, object]
"""Its text, its address and its value."""
Marks = Iterable[Mapping[str, str]]

_BAR = (
    '<a href="{address}" tabindex="-1"><rect class="{tone}" x="{x}" y="{y}" width="{width}" height="{height}">'
    "<title>{said}</title></rect></a>"
)
_LINE = '<line class="{look}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'
_DOT = (
    '<a href="{address}" tabindex="-1"><circle class="{tone}" cx="{x}" cy="{y}" r="2.5">'
    "<title>{said}</title></circle></a>"
)


def rows(listed: Iterable[tuple[Cell, Sequence[Cell]]]) -> SafeString:
    def row(label: Cell, cells: Sequence[Cell]) -> str:
        return f'<tr><th scope="row">{_linked(label)}</th>{"".join(f"<td>{_linked(each)}</td>" for each in cells)}</tr>'

    return SafeString("\n".join(row(*each) for each in listed))


def marks(bars: Marks, lines: Marks, dots: Marks) -> SafeString:
    return SafeString(
        "".join(
            shape.format_map({name: escape(value) for name, value in each.items()})
            for shape, listed in ((_BAR, bars), (_LINE, lines), (_DOT, dots))
            for each in listed
        )
    )


def _linked(cell: Cell) -> str:
    text, address, _ = cell
    return f'<a href="{escape(address)}">{escape(text)}</a>' if address else escape(text)
