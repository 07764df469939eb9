"""The bytes of a backup, as docs/operating/backups.md lays them out. It needs no Django.

After the first line come frames: the file's own key, wrapped by the master key, and then numbered boxes under that key.
"""

import itertools
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import BinaryIO

from audit.encryption import masters
from audit.encryption.cipher import Cipher, Unreadable
from audit.encryption.masters import MasterKey, MasterKeys

MAGIC = b"agentflow backup "
FORMAT = 1
_KEY_PLACE = f"backup {FORMAT} key"
_MANIFEST, _TABLE, _ROWS, _END = b"M", b"T", b"R", b"E"
_ROWS_BYTES = 2**20
_LONGEST_FRAME = 4 * _ROWS_BYTES
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe"
_OTHER_KINDS = {
    b"PGDMP": "It is pg_dump's: restore it with pg_restore, and then run `agentflow migrate`.",
    b"--\n-- PostgreSQL": "It is pg_dump's: restore it with psql, and then run `agentflow migrate`.",
    **dict.fromkeys((b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh"), "Unpack it first."),
}


class Refused(Exception):
    """The message is a whole sentence."""


@dataclass(frozen=True)
class Manifest:
    made_at: str
    version: str
    installation: str
    """The name of its log, with which each of its checkpoints begins."""
    master_keys: list[str]
    """The ids of those that its keyrings are under: two during a rotation."""
    contents: str
    migrations: list[str]
    sequences: dict[str, int]


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]


class Writer:
    def __init__(self, stream: BinaryIO, master: MasterKey, manifest: Manifest) -> None:
        key = os.urandom(32)
        self._stream, self._cipher, self._numbers = stream, Cipher(key), itertools.count(1)
        stream.write(b"%s%d\n" % (MAGIC, FORMAT))
        self._frame(master.wrap(key, _KEY_PLACE))
        self._box(_MANIFEST, json.dumps(asdict(manifest)).encode())

    def add(self, table: Table, rows: Iterable[bytes | bytearray | memoryview]) -> None:
        self._box(_TABLE, json.dumps(asdict(table)).encode())
        waiting = bytearray()
        for row in rows:
            waiting += row
            while len(waiting) >= _ROWS_BYTES:
                self._box(_ROWS, bytes(waiting[:_ROWS_BYTES]))
                del waiting[:_ROWS_BYTES]
        if waiting:
            self._box(_ROWS, bytes(waiting))

    def finish(self) -> None:
        self._box(_END, b"")

    def _box(self, kind: bytes, content: bytes) -> None:
        self._frame(self._cipher.encrypt(kind + content, _place(next(self._numbers))))

    def _frame(self, content: bytes) -> None:
        self._stream.write(len(content).to_bytes(4) + content)


class Reader:
    """Whatever it gives has been authenticated, but only its end shows that nothing is missing."""

    def __init__(self, stream: BinaryIO, name: str, held: MasterKeys) -> None:
        self._stream, self.name, self._held = stream, name, held
        self._read_first_line()
        self._cipher = Cipher(self._unwrap(self._frame()))
        self._start = stream.tell()
        written = json.loads(next(self._boxes())[1])
        self.manifest = Manifest(**{each.name: written[each.name] for each in fields(Manifest)})
        self._require_keys(self.manifest.master_keys)

    def verify(self) -> None:
        for _ in self._boxes():
            pass

    def tables(self) -> Iterator[tuple[Table, Iterator[bytes]]]:
        """Each with its rows in COPY's text format, in pieces that need not end where a row does."""
        table = None

        def table_of(box: tuple[bytes, bytes]) -> Table | None:
            nonlocal table
            if box[0] == _TABLE:
                table = Table(**json.loads(box[1]))
            return table

        for each, boxes in itertools.groupby(self._boxes(), table_of):
            if each:
                yield each, (content for kind, content in boxes if kind == _ROWS)

    def _read_first_line(self) -> None:
        start = self._stream.read(64)
        if not (line := re.match(MAGIC + rb"([1-9][0-9]{0,5})\n", start)):
            if MAGIC.startswith(start) or re.fullmatch(MAGIC + rb"[0-9]*", start):
                raise self._cut_short() if start else Refused(f"{self.name} is empty.")
            if start.replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS).startswith(MAGIC):
                raise Refused(f"{self.name} was altered, as by a program that took it for text: copy it again.")
            advice = [advice for magic, advice in _OTHER_KINDS.items() if start.startswith(magic)]
            raise Refused(" ".join([f"{self.name} is not a file that `agentflow backup` wrote.", *advice]))
        if int(line[1]) > FORMAT:
            raise Refused(f"{self.name} is in format {int(line[1])}, which only a newer agentflow reads: upgrade.")
        self._stream.seek(line.end())

    def _unwrap(self, wrapped: bytes) -> bytes:
        if not (key_id := masters.id_in(wrapped)):
            raise self._altered()
        self._require_keys([key_id])
        try:
            return self._held.unwrap(wrapped, _KEY_PLACE)
        except Unreadable:
            raise self._altered() from None

    def _require_keys(self, needed: list[str]) -> None:
        source = self._held
        try:
            held = [key.id for key in source.read()]
        except masters.Unusable as error:
            raise Refused(str(error)) from None
        if not (lacking := [each for each in needed if each not in held]):
            return
        needs = f"{self.name} needs the master key {' and '.join(lacking)}"
        if not held:
            raise Refused(f"{needs}, and there is none here: set {masters.VARIABLE}, or copy it to {source.file}.")
        retired = source.file and source.file.with_name(f"retired-{lacking[0]}.key")
        if retired and retired.exists():
            raise Refused(
                f"{needs}, which has been retired. Add the line in {retired} to the end of {source.file}, "
                "restore, and then run `agentflow keys rotate`."
            )
        raise Refused(
            f"{needs}, but {source.source} holds {' and '.join(held)}. "
            "It is another installation's, or from before or after a rotation: give the key of its time."
        )

    def _boxes(self) -> Iterator[tuple[bytes, bytes]]:
        self._stream.seek(self._start)
        for number in itertools.count(1):
            try:
                content = self._cipher.decrypt(self._frame(), _place(number))
            except Unreadable:
                raise self._altered() from None
            if content[:1] == _END:
                break
            yield content[:1], content[1:]
        if self._read(1):
            raise Refused(f"{self.name} was altered: something has been added after its end.")

    def _frame(self) -> bytes:
        if len(prefix := self._read(4)) < 4:
            raise self._cut_short()
        if (length := int.from_bytes(prefix)) > _LONGEST_FRAME:
            raise self._altered()
        if len(content := self._read(length)) < length:
            raise self._cut_short()
        return content

    def _read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except OSError as error:
            raise Refused(f"{self.name} cannot be read: {error.strerror}.") from None

    def _cut_short(self) -> Refused:
        return Refused(f"{self.name} is cut short, after {self._stream.tell():,} bytes: copy it again, or use another.")

    def _altered(self) -> Refused:
        where = f"before byte {self._stream.tell():,}"
        return Refused(f"{self.name} is damaged or was altered, {where}: copy it again, or use another.")


@contextmanager
def opened(file: Path, held: MasterKeys) -> Iterator[Reader]:
    try:
        if file.is_dir():
            raise Refused(f"{file} is a folder: name one of the backups in it.")
        if not stat.S_ISREG(file.stat().st_mode):
            raise Refused(f"{file} is not a plain file. A backup is read twice, so it cannot come through a pipe.")
        stream = file.open("rb")
    except OSError as error:
        raise Refused(f"{file} cannot be read: {error.strerror}.") from None
    with stream:
        yield Reader(stream, str(file), held)


def _place(number: int) -> str:
    return f"backup {FORMAT} frame {number}"
