"""Laying figures out as a chart and its table, for a template to draw. Across, all is in per cent, to fit any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from typing import Literal, NamedTuple

from agentflow.console.trends import markup, wording
from agentflow.engine.costs.spending import in_dollars

_TOP, _BASE = 8, 148
_MOST_TICKS = 4
_WIDEST_BAR = 9.0

Unit = Literal["count", "seconds", "percent", "dollars"]


class Figure(NamedTuple):
    """A number as it reads, and the address of the rows that it stands for."""

    text: str
    address: str = ""
    value: float | None = None


@dataclass(frozen=True)
class Series:
    label: str
    figures: Sequence[Figure]
    tone: str = ""
    shape: Literal["bar", "line", "dashed", "none"] = "bar"
    """Bars are stacked. With none, it is only in the table."""


@dataclass(frozen=True)
class Table:
    id: str
    headings: Sequence[str]
    rows: Sequence[tuple[Figure, Sequence[Figure]]]

    @property
    def body(self) -> str:
        return markup.rows(self.rows)


@dataclass
class Chart:
    title: str
    note: str
    table: Table
    when_empty: str
    legend: list[Series]
    levels: list[tuple[str, str]] = field(default_factory=list)
    ticks: list[tuple[str, str]] = field(default_factory=list)
    bars: list[dict[str, str]] = field(default_factory=list)
    lines: list[dict[str, str]] = field(default_factory=list)
    dots: list[dict[str, str]] = field(default_factory=list)

    @property
    def marks(self) -> str:
        return markup.marks(self.bars, self.lines, self.dots)


def draw(
    name: str,
    title: str,
    places: Sequence[tuple[str, str]],
    series: Sequence[Series],
    *,
    note: str,
    when_empty: str,
    unit: Unit = "count",
    across: str = "When",
) -> Chart:
    """`places` are the label and the tick of each bar. The table leaves out those at which nothing happened."""
    columns = list(zip(*(each.figures for each in series), strict=True))
    rows = [(Figure(label), cells) for (label, _), cells in zip(places, columns, strict=True) if _has_rows(cells)]
    drawn = [each for each in series if each.shape != "none"]
    chart = Chart(title, note, Table(name, [across, *(each.label for each in series)], rows), when_empty, drawn)
    if not rows:
        return chart

    stacked = [each for each in drawn if each.shape == "bar"]
    heights = [sum(each.figures[index].value or 0 for each in stacked) for index in range(len(places))]
    top = _top(max([*heights, *(figure.value or 0 for each in drawn for figure in each.figures)]), unit)
    slot = 100 / len(places)
    width = min(0.76 * slot, _WIDEST_BAR)

    def x(index: int, offset: float = 0) -> str:
        return f"{(index + 0.5) * slot + offset:.2f}%"

    def y(value: float) -> float:
        return _BASE - (_BASE - _TOP) * value / top

    def mark(each: Series, index: int, **where: str) -> dict[str, str]:
        figure = each.figures[index]
        said = f"{places[index][0]} · {each.label}: {figure.text}"
        return {"tone": each.tone, "address": figure.address, "said": said, **where}

    chart.levels = [(f"{y(level):.0f}", _AXES[unit](level) if level else "0") for level in (0, top / 2, top)]
    step = math.ceil(len(places) / _MOST_TICKS) if len(places) > len(wording.AGES) else 1
    chart.ticks = [(x(index), places[index][1]) for index in range(step // 2, len(places), step)]
    for index in range(len(places)):
        foot = float(_BASE)
        for each in stacked:
            if value := each.figures[index].value:
                # One failure among thousands must still show.
                height = max(_BASE - y(value), 1.5)
                foot -= height
                box = {"y": f"{foot:.1f}", "height": f"{height:.1f}", "width": f"{width:.2f}%"}
                chart.bars.append(mark(each, index, x=x(index, -width / 2), **box))
    for each in drawn:
        if each.shape != "bar":
            values = {index: one.value for index, one in enumerate(each.figures) if one.value is not None}
            points = {index: (x(index), f"{y(value):.1f}") for index, value in values.items()}
            chart.dots += [
                mark(each, index, x=at[0], y=at[1]) for index, at in points.items() if each.figures[index].address
            ]
            chart.lines += [
                dict(zip(("x1", "y1", "x2", "y2"), points[left] + points[right], strict=True))
                | {"look": f"{each.tone} {each.shape}"}
                for left, right in pairwise(points)
                if right == left + 1
            ]
    return chart


def _has_rows(cells: Sequence[Figure]) -> bool:
    return any(each.address for each in cells)


def _top(highest: float, unit: Unit) -> float:
    """A round number that is no lower, and whose half is round too."""
    if unit == "percent":
        return 100
    highest = max(highest, {"count": 2, "seconds": 0.002, "dollars": 0.00002}[unit]) if highest else 2
    size = next(size for _, size in wording.UNITS if highest >= size) if unit == "seconds" else 1
    power = size * 10.0 ** math.floor(math.log10(highest / size))
    return next(each * power for each in (1, 2, 4, 6, 8, 10) if each * power >= highest * (1 - 1e-9))


_AXES: dict[Unit, Callable[[float], str]] = {
    "count": wording.brief,
    "seconds": wording.duration,
    "percent": "{:g}%".format,
    "dollars": lambda amount: f"${wording.brief(amount)}" if amount >= 1 else in_dollars(Decimal(f"{amount:.6f}")),
}
