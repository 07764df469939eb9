"""The difference between two packed values, so that an event stores what changed and no more.

JSON Patch would not do: applying a patch must give back the very same bytes, with key order and with 1, 1.0 and true
kept apart, and a text that grows must cost only its growth.
"""

from typing import Any

from audit.codec import Tree

Path = list[str | int]
Patch = list[list[Any]]


class Misfit(Exception):
    """A patch that was not made for this tree, or is no patch at all."""


def diff(old: Tree, new: Tree) -> Patch:
    """Operations `["set", path, value]`, `["extend", path, items or text]` and `["drop", path]`."""
    patch: Patch = []
    _add_operations(patch, old, new, [])
    return patch


def _add_operations(patch: Patch, old: Tree, new: Tree, path: Path) -> None:
    if type(old) is not type(new):
        patch.append(["set", path, new])
    elif type(new) is dict and (dropped := _dropped_keys(old, new)) is not None:
        patch += [["drop", [*path, key]] for key in dropped]
        for key, item in new.items():
            if key in old:
                _add_operations(patch, old[key], item, [*path, key])
            else:
                patch.append(["set", [*path, key], item])
    elif type(new) is list and len(new) >= len(old):
        for index, item in enumerate(old):
            if type(item) is not str or item != new[index]:
                _add_operations(patch, item, new[index], [*path, index])
        if len(new) > len(old):
            patch.append(["extend", path, new[len(old) :]])
    elif type(new) is str and old and len(new) > len(old) and new.startswith(old):
        patch.append(["extend", path, new[len(old) :]])
    elif type(new) in (dict, list) or old != new or (type(new) is float and repr(old) != repr(new)):
        patch.append(["set", path, new])


def _dropped_keys(old: dict[str, Tree], new: dict[str, Tree]) -> list[str] | None:
    """None if the others have changed their order, which no operation could give back."""
    if list(old) == list(new):
        return []
    kept = [key for key in old if key in new]
    return [key for key in old if key not in new] if kept == list(new)[: len(kept)] else None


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
