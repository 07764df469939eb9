"""The difference between two packed values, so that an event stores what changed and no more.

JSON Patch would not do: applying a patch must give back the very same bytes, with key order and with 1, 1.0 and true
kept apart, and a text that grows must cost only its growth.
"""

from collections.abc import Iterator
from typing import Any

from audit.codec import Tree

Path = list[str | int]
Patch = list[list[Any]]


class Misfit(Exception):
    """A patch that was not made for this tree, or is no patch at all."""


def diff(old: Tree, new: Tree) -> Patch:
    """Operations `["set", path, value]`, `["extend", path, items or text]` and `["drop", path]`."""
    return list(_operations(old, new, []))


def _operations(old: Tree, new: Tree, path: Path) -> Iterator[list[Any]]:
    if type(old) is not type(new):
        yield ["set", path, new]
    elif type(new) is dict and _keeps_order(old, new):
        yield from (["drop", [*path, key]] for key in old if key not in new)
        for key, item in new.items():
            if key in old:
                yield from _operations(old[key], item, [*path, key])
            else:
                yield ["set", [*path, key], item]
    elif type(new) is list and len(new) >= len(old):
        for index, item in enumerate(old):
            if type(item) is not str or item != new[index]:
                yield from _operations(item, new[index], [*path, index])
        if len(new) > len(old):
            yield ["extend", path, new[len(old) :]]
    elif type(new) is str and old and len(new) > len(old) and new.startswith(old):
        yield ["extend", path, new[len(old) :]]
    elif type(new) in (dict, list) or old != new or (type(new) is float and repr(old) != repr(new)):
        yield ["set", path, new]


def _keeps_order(old: dict[str, Tree], new: dict[str, Tree]) -> bool:
    kept = [key for key in old if key in new]
    return kept == list(new)[: len(kept)]


def apply(tree: Tree, patch: Patch) -> Tree:
    """The patched tree. `tree` itself may be changed."""
    root = [tree]
    try:
        for operation, path, *value in patch:
            holder: Any = root
            last = 0
            for key in path:
                holder, last = holder[last], key
            if operation == "set":
                holder[last] = value[0]
            elif operation == "extend":
                holder[last] += value[0]
            elif operation == "drop":
                del holder[last]
            else:
                raise Misfit
        return root[0]
    except (LookupError, TypeError, ValueError, OverflowError):
        raise Misfit from None
