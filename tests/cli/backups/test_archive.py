"""The bytes of a backup: what is written is read back, and nothing else is."""

import base64
import codecs
import gzip
import io
import json
import os
import zlib
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from hypothesis import given
from hypothesis import strategies as st

from agentflow.cli.commands.backups import archive, drafts
from agentflow.cli.commands.backups.archive import Manifest, Reader, Refused, Table, Writer
from agentflow.site.errors import SetupError
from audit.encryption.masters import MasterKey, MasterKeys

KEY, OTHER = MasterKey(b"k" * 32), MasterKey(b"o" * 32)
MANIFEST = Manifest("2026-01-02T03:04:05+00:00", "0.1.0", "agentflow/0123", [KEY.id], "1 run", ["audit.0001"], {})
TABLES = {"first": [b"1\tZo\xc3\xab\n", b"2\t\\N\n"], "empty": [], "last": [b"3\ta secret title\n"]}


def written(tables=TABLES, manifest=MANIFEST):
    writer = Writer(stream := io.BytesIO(), KEY, manifest)
    for name, rows in tables.items():
        writer.add(Table(name, ["id", "title"]), rows)
    writer.finish()
    return stream.getvalue()


def text_of(*keys):
    return "\n".join(base64.b64encode(key.secret).decode() for key in keys)


def read(content, held=None):
    reader = Reader(io.BytesIO(content), "FILE", held or MasterKeys(text_of(KEY), None))
    reader.verify()
    return {table.name: b"".join(pieces) for table, pieces in reader.tables()}


def frames(content):
    at = content.index(b"\n") + 1
    while at < len(content):
        yield (frame := content[at : at + 4 + int.from_bytes(content[at : at + 4])])
        at += len(frame)


def test_rows_of_any_size_come_back_and_none_is_in_the_clear():
    tables = TABLES | {"large": [b"4\t" + os.urandom(3_000_000).hex().encode() + b"\n", b"5\tafter\n"]}
    assert read(content := written(tables)) == {name: b"".join(rows) for name, rows in tables.items()}
    assert b"secret title" not in content


def test_a_backup_can_be_read_by_the_description_of_its_format_alone():
    def opened(key, box, place):
        content = AESGCM(key).decrypt(box[1:13], box[13:], box[:1] + place.encode())
        return zlib.decompress(content) if box[0] == 2 else content

    content = written()
    wrapped, *boxes = [frame[4:] for frame in frames(content)]
    assert content.startswith(b"agentflow backup 1\n") and wrapped[:5] == b"\x03" + bytes.fromhex(KEY.id)
    key = opened(KEY.secret, wrapped[5:], "backup 1 key")
    contents = [opened(key, box, f"backup 1 frame {number}") for number, box in enumerate(boxes, 1)]
    assert b"".join(each[:1] for each in contents) == b"MTRTTRE"
    assert json.loads(contents[0][1:])["migrations"] == ["audit.0001"]
    assert json.loads(contents[1][1:]) == {"name": "first", "columns": ["id", "title"]}
    assert contents[2][1:] == b"".join(TABLES["first"])


def test_a_file_that_ends_anywhere_before_its_end_is_cut_short():
    content = written()
    for length in range(1, len(content)):
        with pytest.raises(Refused, match="FILE is cut short"):
            read(content[:length])


def test_a_change_to_any_byte_is_refused():
    content = written()
    for at in range(len(content)):
        with pytest.raises(Refused):
            read(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])


@given(st.data())
def test_any_stretch_replaced_by_any_bytes_is_refused(data):
    content = written()
    at = data.draw(st.integers(0, 80) | st.integers(0, len(content)))
    changed = content[:at] + data.draw(st.binary(max_size=12)) + content[at + data.draw(st.integers(0, 60)) :]
    if changed != content:
        with pytest.raises(Refused, match=r"^FILE "):
            read(changed)


def test_frames_cannot_be_left_out_moved_added_or_taken_from_another_backup():
    ours, theirs = list(frames(written())), list(frames(written()))
    for changed in (
        ours[:3] + ours[4:],
        [*ours[:3], ours[6], *ours[4:6], ours[3], ours[7]],
        [*ours[:3], theirs[3], *ours[4:]],
        [*ours, ours[-1]],
    ):
        with pytest.raises(Refused, match="altered"):
            read(b"agentflow backup 1\n" + b"".join(changed))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda content: b"", "FILE is empty"),
        (lambda content: b"PGDMP\x01\x10", "pg_restore"),
        (lambda content: b"--\n-- PostgreSQL database dump\n", "psql"),
        (lambda content: b"name,amount\n", "not a file that `agentflow backup` wrote"),
        (gzip.compress, "Unpack it first"),
        (lambda content: content.replace(b"\n", b"\r\n"), "took it for text"),
        (lambda content: codecs.BOM_UTF8 + content, "took it for text"),
        (lambda content: content.decode("latin-1").encode("utf-16"), "took it for text"),
        (lambda content: content.replace(b"backup 1", b"backup 2", 1), "only a newer agentflow reads"),
    ],
)
def test_other_files_are_refused_by_what_they_are(change, said):
    with pytest.raises(Refused, match=said):
        read(change(written()))


def test_a_lacking_master_key_is_named_with_where_to_find_it(tmp_path):
    held = MasterKeys(None, tmp_path / "master.key")
    with pytest.raises(Refused, match=f"needs the master key {KEY.id}, and there is none here"):
        read(written(), held)
    held.file.write_text(text_of(OTHER))
    with pytest.raises(Refused, match=f"holds {OTHER.id}. It is another installation's"):
        read(written(), held)
    (tmp_path / f"retired-{KEY.id}.key").write_text(text_of(KEY))
    with pytest.raises(Refused, match=f"Add the line in .*retired-{KEY.id}.key"):
        read(written(), held)
    held.file.write_text(text_of(OTHER, KEY))
    assert read(written(), held).keys() == TABLES.keys()


def test_a_backup_from_the_middle_of_a_rotation_needs_both_keys():
    with pytest.raises(Refused, match=f"needs the master key {OTHER.id}"):
        read(written(manifest=replace(MANIFEST, master_keys=[KEY.id, OTHER.id])))


def test_only_a_plain_file_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, said in {"pipe": "not a plain file", "": "is a folder", "missing": "No such file"}.items():
        with pytest.raises(Refused, match=said), archive.opened(tmp_path / name, None):
            pass


def test_a_backup_that_fails_leaves_the_last_one_and_no_draft(tmp_path):
    def fail_half_way():
        with drafts.writing(file) as stream:
            stream.write(b"half")
            stream.flush()
            assert file.read_bytes() == last
            raise OSError(28, "No space left on device")

    (file := tmp_path / "nightly").write_bytes(last := written())
    with pytest.raises(SetupError, match="nightly cannot be written: No space left"):
        fail_half_way()
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], last)


def test_nothing_but_an_earlier_backup_is_written_over(tmp_path):
    (tmp_path / "master.key").write_text(text_of(KEY))
    (tmp_path / "nightly").write_bytes(written())
    assert drafts.destination(f"{tmp_path}/nightly") == tmp_path / "nightly"
    assert drafts.destination(str(tmp_path)).match(f"{tmp_path}/agentflow-*T*Z.backup")
    for name, said in {"master.key": "is not a backup", "new/": "no folder", "new/one": "no folder"}.items():
        with pytest.raises(SetupError, match=said):
            drafts.destination(f"{tmp_path}/{name}")
    with pytest.raises(SetupError, match="standard output"):
        drafts.destination("-")
