"""The parsers that need no database, on bytes that nobody wrote for them: our own error, and nothing else."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from audit import codec, patches, states
from audit.encryption.cipher import Cipher, Unreadable
from audit.seals import checkpoints, lines
from audit.seals.checkpoints import BadCheckpoint, Key
from audit.sensitive.masks import HIDDEN, Mask
from tests.audit.garbling import garbled
from tests.audit.test_codec import scalars, values

SIGNER = checkpoints.Signer(bytes(32))
NOTE = SIGNER.sign(7, bytes(32))
DEEP = b"[" * 100_000

words = st.sampled_from(["", "a", "1", "set", "extend", "drop", "2026-01-02", "2026-01-02T00:00+09:00[No/Where]"])
trees = st.recursive(
    st.none() | st.integers(-1, 2) | st.just(10**20) | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=6,
)
tagged = st.builds(lambda tag, body: json.dumps({tag: body}).encode(), st.sampled_from([*codec._READERS, "$"]), trees)
paths = st.lists(st.integers(-1, 2) | words, max_size=2)
operations = st.builds(lambda name, path, rest: [name, path, *rest], words, paths, st.lists(trees, max_size=2)) | trees


@given(tagged | values.map(codec.encode).flatmap(garbled))
@example(DEEP)
def test_bytes_are_decoded_or_called_malformed(encoded):
    with suppress(codec.Malformed):
        codec.decode(encoded)


@given(values.map(codec.encode).flatmap(garbled))
def test_json_that_is_taken_can_be_stored(sent):
    try:
        value = codec.parse_json(sent)
    except ValueError:
        return
    assert codec.encode(codec.decode(codec.encode(value))) == codec.encode(value)


@given(trees, st.lists(operations, max_size=2))
def test_a_patch_is_applied_or_called_a_misfit(tree, patch):
    with suppress(patches.Misfit):
        patches.apply(tree, patch)


@pytest.mark.parametrize(
    "change",
    [{}, {"snapshot": 1}, {"patch": [["set"]]}, {"patch": [["move", ["a"]]], "digest": states.State.of({}).digest}],
)
def test_a_change_that_makes_no_sense_rebuilds_nothing(change):
    with pytest.raises(states.Diverged):
        states.replay({"a": 1}, [change])


@given(st.data())
def test_a_box_that_was_changed_does_not_open(data):
    cipher = Cipher(bytes(32))
    box = cipher.encrypt(b"a" * 300, "here")
    if (changed := data.draw(garbled(box))) != box:
        with pytest.raises(Unreadable):
            cipher.decrypt(changed, "here")


@given(garbled(NOTE.encode()))
def test_a_checkpoint_is_read_as_it_was_signed_or_refused(note):
    with suppress(BadCheckpoint):
        assert checkpoints.read(note.decode(errors="surrogateescape"), SIGNER.key)[1:] == (7, bytes(32))


@given(garbled(str(SIGNER.key).encode()))
@example(b"\xff" + str(SIGNER.key).encode())
def test_a_key_is_read_as_it_was_written_or_refused(written):
    with suppress(BadCheckpoint):
        assert Key.parse(written.decode(errors="surrogateescape")) == SIGNER.key


@given(noise=garbled(b'{"a":[1,"b"]}\n{"c":2}\n'), block=st.integers(1, 40))
@example(noise=DEEP, block=4096)
def test_noise_in_a_file_of_lines_costs_no_other_line(tmp_path_factory, noise, block):
    file = tmp_path_factory.getbasetemp() / "noise.jsonl"
    file.write_bytes(b'{"n":1}\n' + noise)
    lines.append(file, {"n": 2}, sync=False)
    found = list(lines.read(file))
    assert (found[0], found[-1]) == ({"n": 1}, {"n": 2})
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(lines, "_BLOCK", block)
        assert repr(list(lines.read_backwards(file))) == repr(found[::-1])


@given(st.text(max_size=3), scalars, values)
@example("iban", "DE89370400", {("DE89370400", 1): 2})
def test_any_value_can_be_masked_in_any_other(field, sensitive, other):
    mask = Mask([(field, sensitive)])
    shown = mask.hide({field: [sensitive], "another field": other})
    assert repr(shown) and (not mask or next(iter(shown.values())) == [HIDDEN])


@given(st.text(min_size=8, max_size=12) | st.decimals(10**8, 10**12, places=2), st.text(), st.booleans())
def test_a_long_value_is_masked_in_any_text(sensitive, around, among_many):
    many = [("other", f"other-value-{number}") for number in range(101 * among_many)]
    mask, written = Mask([("iban", sensitive), *many]), str(sensitive)
    shown = mask.text(around + written + around)
    if sum(map(str.isalnum, written)) >= 8:
        assert HIDDEN in shown and written not in shown
