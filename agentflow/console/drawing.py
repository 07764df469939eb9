"""Laying a workflow out from top to bottom, for a template to draw as SVG."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

_NODE_HEIGHT, _ROW, _GAP, _MARGIN = 30, 58, 18, 4
_CHARACTER, _PADDING, _LONGEST_LABEL = 7.6, 28, 28
_LANE, _BEND = 12, 3

Point = tuple[float, float]
Edge = tuple[str, str]
Slot = str | tuple[Edge, int]
"""A place in a row: a step, or a long edge that passes through."""


@dataclass(frozen=True)
class Node:
    name: str
    label: str
    x: float
    y: float
    width: float
    state: str
    height: int = _NODE_HEIGHT

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2


@dataclass(frozen=True)
class Arrow:
    path: str
    taken: bool


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    nodes: list[Node]
    arrows: list[Arrow]


def draw(
    steps: Mapping[str, Sequence[str]],
    first: str,
    taken: Collection[Edge] = (),
    current: str | None = None,
    notes: Mapping[str, str] | None = None,
) -> Drawing:
    """`steps` maps each step to those that it may lead to. A step's box has room for its note, after its name."""
    rank, forward, backward = _rank(steps, first)
    routes = {edge: _route(edge, rank) for edge in forward}
    rows = _order(first, routes, rank)
    widths = {slot: _width(slot, notes or {}) for row in rows for slot in row}
    row_widths = [sum(widths[slot] for slot in row) + _GAP * (len(row) - 1) for row in rows]
    width = max(row_widths)

    centres: dict[Slot, Point] = {}
    for index, row in enumerate(rows):
        x = _MARGIN + (width - row_widths[index]) / 2
        for slot in row:
            centres[slot] = round(x + widths[slot] / 2, 1), _MARGIN + index * _ROW + _NODE_HEIGHT / 2
            x += widths[slot] + _GAP

    visited = {first, *(step for edge in taken for step in edge)} if current else set()
    nodes = {}
    for name in rank:
        (x, y), state = centres[name], "current" if name == current else "visited" if name in visited else "other"
        nodes[name] = Node(name, _label(name), x - widths[name] / 2, y - _NODE_HEIGHT / 2, widths[name], state)

    arrows = [Arrow(_downwards([centres[slot] for slot in route]), edge in taken) for edge, route in routes.items()]
    edge_of_drawing = _MARGIN + width
    for edge in backward:
        source, target = nodes[edge[0]], nodes[edge[1]]
        if source is target:
            path = _loop(source)
        else:
            edge_of_drawing += _LANE
            path = _back(source, target, edge_of_drawing + _LANE / 2, nodes.values())
        arrows.append(Arrow(path, edge in taken))
    height = 2 * _MARGIN + (len(rows) - 1) * _ROW + _NODE_HEIGHT
    # The path taken is drawn last, on top.
    return Drawing(edge_of_drawing + _LANE, height, list(nodes.values()), sorted(arrows, key=lambda arrow: arrow.taken))


def _rank(steps: Mapping[str, Sequence[str]], first: str) -> tuple[dict[str, int], list[Edge], list[Edge]]:
    """Each step's row is its longest way from the start, once the edges that close a loop are set aside."""
    finished: list[str] = []
    forward: list[Edge] = []
    backward: list[Edge] = []
    path = {first: iter(steps[first])}
    while path:
        step = next(reversed(path))
        if (target := next(path[step], None)) is None:
            finished.append(path.popitem()[0])
            continue
        (backward if target in path else forward).append((step, target))
        if target not in path and target not in finished:
            path[target] = iter(steps[target])
    rank = dict.fromkeys(reversed(finished), 0)
    for step in rank:
        for source, target in forward:
            if source == step:
                rank[target] = max(rank[target], rank[step] + 1)
    return rank, forward, backward


def _route(edge: Edge, rank: Mapping[str, int]) -> list[Slot]:
    return [edge[0], *((edge, row) for row in range(rank[edge[0]] + 1, rank[edge[1]])), edge[1]]


def _order(first: str, routes: Mapping[Edge, list[Slot]], rank: Mapping[str, int]) -> list[list[Slot]]:
    """Put each slot under the middle of those that lead to it, which keeps most edges from crossing."""
    hops = [hop for route in routes.values() for hop in pairwise(route)]
    rows: list[list[Slot]] = [[first]]
    for _ in range(max(rank.values())):
        above: dict[Slot, list[int]] = {}
        for source, target in hops:
            if source in rows[-1]:
                above.setdefault(target, []).append(rows[-1].index(source))
        middles = {slot: sum(places) / len(places) for slot, places in above.items()}
        rows.append(sorted(middles, key=middles.__getitem__))
    return rows


def _label(name: str) -> str:
    return name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"


def _width(slot: Slot, notes: Mapping[str, str]) -> float:
    if not isinstance(slot, str):
        return _LANE
    return round(len(f"{_label(slot)} · {notes[slot]}" if slot in notes else _label(slot)) * _CHARACTER + _PADDING)


def _downwards(points: list[Point]) -> str:
    half, parts = _NODE_HEIGHT / 2, []
    for (x1, y1), (x2, y2) in pairwise(points):
        middle = (y1 + y2) / 2 - 3
        parts.append(f"{x1} {y1 + half} C {x1} {middle}, {x2} {middle - 4}, {x2} {y2 - half - 7} V {y2 - half - 1}")
    return "M " + " L ".join(parts)


def _loop(node: Node) -> str:
    """From a step to itself, in the gap beside it."""
    x, y = node.right, node.centre[1]
    return _rounded([(x, y + 10), (x + 10, y + 10), (x + 10, y - 10), (x + 1, y - 10)])


def _back(source: Node, target: Node, lane: float, nodes: Collection[Node]) -> str:
    """Up the right-hand side, from a step to one above it. Steps that are in the way are passed between the rows."""

    def to_the_lane(node: Node, y: float, between_rows: float) -> list[Point]:
        if not any(other.y == node.y and other.x > node.x for other in nodes):
            return [(node.right + 1, y), (lane, y)]
        beside = node.right + _GAP - 4
        return [(node.right + 1, y), (beside, y), (beside, between_rows), (lane, between_rows)]

    leaving = to_the_lane(source, source.centre[1] - 4, source.y - 11)
    arriving = to_the_lane(target, target.centre[1] + 4, target.y + target.height + 7)
    if source.y - target.y == _ROW and len(leaving) == len(arriving) > 2:
        # Both are between the same two rows already, and need not go out to the lane.
        leaving, arriving = leaving[:-1], [*arriving[:-2], (arriving[-2][0], leaving[-1][1])]
    return _rounded([*leaving, *reversed(arriving)])


def _rounded(points: list[Point]) -> str:
    """A line through the points, each of which is straight across or up from the last."""

    def just_off(corner: Point, towards: Point) -> str:
        x, y = (at + max(min(to - at, _BEND), -_BEND) for at, to in zip(corner, towards, strict=True))
        return _written((x, y))

    bends = [
        f"L {just_off(corner, before)} Q {_written(corner)} {just_off(corner, after)}"
        for before, corner, after in zip(points, points[1:], points[2:], strict=False)
    ]
    return " ".join([f"M {_written(points[0])}", *bends, f"L {_written(points[-1])}"])


def _written(point: Point) -> str:
    return f"{point[0]:.1f} {point[1]:.1f}"
