"""Keeping a home to its witness. A call that is noted in another folder could be made again after a restore."""

import os
from contextlib import suppress
from pathlib import Path

from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

_LAST = "last-witness"


def require(home: Home, folder: Path) -> None:
    """Refuse an empty folder while the last one is still there, as when a variable was forgotten or mistyped."""
    try:
        last = Path(os.fsdecode((home.path / _LAST).read_bytes()))
    except OSError:
        last = None
    if last == folder:
        return
    if last and _is_in_use(last) and not _is_in_use(folder):
        raise SetupError(
            f"The witness is in {last}, but this would begin a new one in {folder}. "
            "Set AGENTFLOW_WITNESS to the first, or move that folder to the second."
        )
    # A container may have no home to write to.
    with suppress(SetupError, UnicodeError):
        home.write(_LAST, str(folder))


def _is_in_use(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in ("checkpoint", "calls"))  # noqa: PTH110 (it never raises)
