"""Two states side by side: each field that differs, with its old and its new value."""

from collections.abc import Iterator
from typing import Any

from audit import attachments, codec

_ABSENT = object()


def changes(old: Any, new: Any, path: tuple[object, ...] = ()) -> Iterator[dict[str, Any]]:
    """Each has a dotted `field`. It lacks `old` if the field was added, and `new` if it was removed."""
    if old is not _ABSENT and new is not _ABSENT and codec.encode(old) == codec.encode(new):
        return
    if type(old) is type(new) is list:
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if type(old) is type(new) is dict and not (path and _is_file(new)):
        for name in old | new:
            yield from changes(old.get(name, _ABSENT), new.get(name, _ABSENT), (*path, name))
    else:
        sides = {side: value for side, value in (("old", old), ("new", new)) if value is not _ABSENT}
        yield {"field": ".".join(map(str, path)), **sides}


def _is_file(value: object) -> bool:
    return next(attachments.files_in(value), None) is value
