"""`agentflow up --reload`: noticing edits to the authors' code."""

import os
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

_LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib", "purelib", "platlib"))


def note_folders(known_modules: set[str], listing: Path) -> None:
    """In the process that has loaded the workflows, or tried to: where the modules that came with them lie."""
    added = [module for name, module in list(sys.modules.items()) if name not in known_modules]
    files = [file for module in added if isinstance(file := vars(module).get("__file__"), str)]
    folders = {str(Path(file).parent) for file in files if not file.startswith(_LIBRARIES)}
    listing.write_bytes(b"\0".join(map(os.fsencode, folders)))


class Watch:
    """It looks only at the folders that code came from, and not below them: a project's folder can be vast."""

    def __init__(self, listing: Path) -> None:
        self._listing = listing
        self._folders = {Path.cwd()}
        self._loaded: dict[Path, tuple[int, int]] = {}
        self.widen()
        self._last = self._loaded

    def widen(self) -> None:
        with suppress(OSError):
            listed = {Path(os.fsdecode(each)) for each in self._listing.read_bytes().split(b"\0") if each}
            self._loaded = self._loaded | _stamps(listed - self._folders if self._loaded else listed | self._folders)
            self._folders |= listed

    def has_changed(self) -> bool:
        """True once for each edit, when two looks in a row agree, so that a half-saved file is not loaded."""
        before, self._last = self._last, _stamps(self._folders)
        if self._last != before or self._last == self._loaded:
            return False
        self._loaded = self._last
        return True


def _stamps(folders: set[Path]) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for file in (file for folder in folders for file in folder.glob("[!.]*.py")):
        with suppress(OSError):
            stamps[file] = (found := file.stat()).st_mtime_ns, found.st_size
    return stamps
