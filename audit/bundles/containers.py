"""A bundle's parts by name, from a ZIP or from the folder that it was unpacked to. Nothing is ever extracted."""

import copy
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from audit.bundles.layout import MANIFEST, BadBundle

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

# What a desktop leaves in a folder that it has shown or packed.
_LITTER = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db|desktop\.ini)|(.*/)?\._[^/]*")
_LOCAL_HEADER = struct.Struct("<26xHH")
_LONGEST_DESCRIPTOR = 24
_OTHER_NAME = 0x7075
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, OverflowError, ValueError)


class Parts:
    def __init__(self, found: list[tuple[str, Opener]]) -> None:
        self.litter = [name for name, _ in found if _LITTER.fullmatch(name)]
        kept = [(name, opener) for name, opener in found if not _LITTER.fullmatch(name)]
        # Packing a folder puts its name before every part's.
        roots = [name.removesuffix(MANIFEST) for name, _ in kept if name.rpartition("/")[2] == MANIFEST]
        if not roots:
            inside = " It holds a ZIP file: unpack that, and check it." * any(n.endswith(".zip") for n, _ in kept)
            raise BadBundle(f"It has no {MANIFEST}, so it is not an evidence bundle, or not all of one.{inside}")
        root = min(roots, key=len)
        if not re.fullmatch(r"((?!\.\./)[^/:]+/)*", root):
            raise BadBundle(f"Its parts would be unpacked to {root}, outside their folder.")
        self._openers: dict[str, Opener] = {}
        for name, opener in kept:
            if not name.startswith(root):
                raise BadBundle(f"{name} was added: it is no part of the bundle.")
            if self._openers.setdefault(name.removeprefix(root), opener) is not opener:
                raise BadBundle(f"It holds {name} twice, and a reader may be shown either.")

    @property
    def names(self) -> set[str]:
        return set(self._openers)

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        if name not in self._openers:
            raise BadBundle(f"{name} is missing.")
        try:
            with self._openers[name]() as stream:
                yield stream
        except (*_DAMAGE, OSError) as error:
            raise BadBundle(f"{name} is damaged, and cannot be read ({str(error) or 'it ends early'}).") from None


@contextmanager
def opened(path: Path) -> Iterator[Parts]:
    """Raises `OSError` if there is nothing to read at the path."""
    if path.is_dir():
        yield Parts(list(_in_folder(path)))
        return
    with path.open("rb") as stream:
        try:
            archive = zipfile.ZipFile(stream)
            _require_nothing_between(archive, stream)
            found = list(_in_archive(archive))
        except (*_DAMAGE, OSError):
            raise BadBundle(_why_not_a_zip(stream)) from None
        yield Parts(found)


def _why_not_a_zip(stream: IO[bytes]) -> str:
    stream.seek(0)
    start = stream.read(4)
    if start.startswith(b"PK"):
        return "The ZIP file is cut short or damaged. Its download or its copy may not have finished."
    return "It is not a ZIP file. Give the bundle, or the folder that it was unpacked to." if start else "It is empty."


def _in_folder(folder: Path) -> Iterator[tuple[str, Opener]]:
    if not any(folder.glob(MANIFEST)) and not any(folder.glob(f"*/{MANIFEST}")):
        return
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                raise BadBundle(f"{name} is a link or a device, and not a plain file.")
            if path.is_file():
                yield name, partial(_open_file, path)


def _open_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def _in_archive(archive: zipfile.ZipFile) -> Iterator[tuple[str, Opener]]:
    for entry in archive.infolist():
        name = entry.orig_filename.replace("\\", "/")
        if entry.flag_bits & 1:
            raise BadBundle("The ZIP file has a password. Unpack it, and check the folder.")
        # Python would expand the others without limit.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadBundle(f"{name} is packed by a method other than deflate. Unpack it, and check the folder.")
        if "\0" in name or _has_other_name(entry, name):
            raise BadBundle(f"{name} has a second name, under which some tools would unpack it.")
        if not name.endswith("/") or entry.file_size:
            yield name, partial(_open_entry, archive, entry)


@contextmanager
def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    """It reads a byte more than the entry declares, since other tools would unpack whatever follows."""
    generous = copy.copy(entry)
    generous.file_size += 1
    with archive.open(generous) as stream:
        yield stream
        if stream.tell() > entry.file_size:
            raise zipfile.BadZipFile("it is longer than it declares")


def _has_other_name(entry: zipfile.ZipInfo, name: str) -> bool:
    """Windows tools add one for a folder's name that is not ASCII, which changes none of ours."""
    extra = entry.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        other = extra[9 : 4 + size].decode(errors="replace").replace("\\", "/")
        if kind == _OTHER_NAME and (other.isascii() or name.isascii()) and other != name:
            return True
        if kind == _OTHER_NAME and other.partition("/")[2] != name.partition("/")[2]:
            return True
        extra = extra[4 + size :]
    return False


def _require_nothing_between(archive: zipfile.ZipFile, stream: IO[bytes]) -> None:
    """Entries that overlap make a bomb, and room between them hides one that only some tools would find."""
    end = 0
    for entry in [*sorted(archive.infolist(), key=lambda each: each.header_offset), None]:
        start = entry.header_offset if entry else archive.start_dir
        if start < end:
            raise BadBundle("The ZIP file's entries overlap: it is damaged, or made to swell without end.")
        if start > end + _LONGEST_DESCRIPTOR:
            raise BadBundle("The ZIP file holds data that its list of contents leaves out.")
        if entry:
            stream.seek(start)
            end = start + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size)))
            end += entry.compress_size
