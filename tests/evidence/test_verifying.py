"""`agentflow audit verify-bundle`, on bundles that were tampered with, damaged, or only packed again."""

import ast
import base64
import copy
import hashlib
import io
import json
import random
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentflow.cli.main import main
from audit import chain
from audit.bundles import checking, containers, layout
from audit.bundles.layout import BadBundle
from audit.seals import checkpoints, merkle, tree
from audit.seals.leaves import Leaf
from tests.agents.scripted import PROMPT
from tests.audit.garbling import garbled
from tests.evidence import second_verifier
from tests.evidence.bundling import export, shop_with_a_file, zipped
from tests.support import policy

pytestmark = pytest.mark.filterwarnings("ignore:Duplicate name")
STRANGER = checkpoints.Signer(bytes(32))
_made = []


@pytest.fixture
def bundle(request):
    """Made once, since checking it needs no database."""
    if not _made:
        engine, cast = request.getfixturevalue("engine"), request.getfixturevalue("cast")
        policy.enact(policy.SMALL)
        shop = shop_with_a_file()
        _made.append(export(engine.approve(engine.start(shop.agent, PROMPT), cast.reviewer)))
        _made[0].signer = tree.signer()
    made = copy.copy(_made[0])
    made.parts, made.events, made.manifest = copy.deepcopy((made.parts, made.events, made.manifest))
    made.key = made.signer.key
    made.file = next(name for name in made.parts if name.startswith("files/"))
    made.vote = next(each for each in made.events if each["kind"] == "decision.approve")
    return made


@pytest.fixture
def verify(tmp_path, capsys):
    def run(content, *words):
        path = content if isinstance(content, Path) else tmp_path / "bundle.zip"
        if path is not content:
            path.write_bytes(content)
        with pytest.raises(SystemExit) as ended:
            main(["audit", "verify-bundle", str(path), *map(str, words)])
        return ended.value.code, capsys.readouterr().out

    return run


def written(events):
    return "".join(json.dumps(each, separators=(",", ":"), ensure_ascii=False) + "\n" for each in events).encode()


def signed_again(bundle, signer, **stated):
    """With a manifest that agrees with whatever was done to it."""
    manifest = bundle.manifest | {
        "key": str(signer.key),
        "events": len(bundle.events),
        "trails": len({each["trail"] for each in bundle.events}),
        "sha256": {name: hashlib.sha256(bundle.parts[name]).hexdigest() for name in layout.LISTED},
    }
    content = json.dumps(manifest | stated).encode()
    signature = base64.b64encode(signer.vouch(layout.PURPOSE, content))
    return bundle.parts | {"manifest.json": content, "manifest.sig": signature}


def replace(name, old, new):
    def change(bundle):
        assert old in bundle.parts[name]
        bundle.parts[name] = bundle.parts[name].replace(old, new)

    return change


def another_comment(bundle):
    bundle.vote["payload"]["text"] = bundle.vote["payload"]["text"].replace('"comment":""', '"comment":"No"')


def another_comment_and_commitment(bundle):
    another_comment(bundle)
    bundle.vote["commitment"] = second_verifier.salted_digest(bundle.vote["payload"])


def another_voter_and_every_later_hash(bundle):
    bundle.vote["actor"] = "someone"
    for before, event in zip(bundle.events, bundle.events[1:], strict=False):
        if event["seq"] > 1:
            event["previous"] = second_verifier.event_hash(before).hex()


def another_message(bundle):
    next(iter(next(each["messages"] for each in bundle.events if "messages" in each).values()))["text"] += " "


def a_planted_file(bundle):
    name = f"files/{hashlib.sha256(b'planted').hexdigest()}"
    bundle.parts[name], bundle.vote["files"] = b"planted", [name]


def swap(bundle):
    bundle.events[3], bundle.events[4] = bundle.events[4], bundle.events[3]


def a_larger_checkpoint(bundle):
    origin, size, rest = bundle.parts["checkpoint"].split(b"\n", 2)
    bundle.parts["checkpoint"] = b"\n".join([origin, b"%d" % (int(size) + 1), rest])


# These contradict the log, so not even the holder of its key can make them pass.
AGAINST_THE_LOG = {
    "another voter": (lambda b: b.vote.update(actor="someone"), "not in the log"),
    "another choice": (lambda b: b.vote.update(kind="decision.reject"), "not in the log"),
    "another time": (lambda b: b.vote.update(at="2020-01-01T00:00:00Z"), "not in the log"),
    "another request": (lambda b: b.vote.update(ref=None), "not in the log"),
    "another payload": (another_comment, "not the one that was committed to"),
    "another salt": (lambda b: b.vote["payload"].update(salt="0" * 32), "not the one that was committed to"),
    "another payload and commitment": (another_comment_and_commitment, "not in the log"),
    "the chain computed again": (another_voter_and_every_later_hash, "not in the log"),
    "a vote removed": (lambda b: b.events.remove(b.vote), "removed, repeated or reordered"),
    "a vote doubled": (lambda b: b.events.insert(b.events.index(b.vote), b.vote), "removed, repeated or reordered"),
    "two events swapped": (swap, "removed, repeated or reordered"),
    "a run's start removed": (lambda b: b.events.pop(0), "those before it are missing"),
    "a trail begun again": (lambda b: b.events.append(b.events[0]), "has come before"),
    "another link": (lambda b: b.vote.update(previous="0" * 64), "does not follow"),
    "another place in the log": (lambda b: b.vote.update(index=0), "not in the log"),
    "a shorter proof": (lambda b: b.vote["proof"].pop(), "not in the log"),
    "another's proof": (lambda b: b.vote.update(proof=b.events[0]["proof"]), "not in the log"),
    "a payload dropped in silence": (lambda b: b.vote.pop("payload"), "or else say why not"),
    "another message": (another_message, "that it did not record"),
    "a file that no event recorded": (a_planted_file, "which it did not record"),
    "another file": (lambda b: b.parts.update({b.file: b"A-2"}), "files/.* was changed"),
    "a file removed": (lambda b: b.parts.pop(b.file), "files/.* is missing"),
    "a file added": (lambda b: b.parts.update({"summary.pdf": b"All is well"}), "summary.pdf was added"),
    "a second report": (lambda b: b.parts.update({"REPORT.html": b"All is well"}), "REPORT.html was added"),
    "a report among the litter": (lambda b: b.parts.update({"__MACOSX/report.html": b"x"}), "was added"),
    "a larger checkpoint": (a_larger_checkpoint, "checkpoint was changed|signature does not match"),
}
AGAINST_THE_MANIFEST = {
    "another report": (replace("report.html", b"sample-reviewer", b"someone"), "report.html was changed"),
    "no report": (lambda b: b.parts.pop("report.html"), "report.html is missing"),
    "no checkpoint": (lambda b: b.parts.pop("checkpoint"), "checkpoint is missing"),
    "no signature": (lambda b: b.parts.pop("manifest.sig"), "manifest.sig is missing"),
    "no manifest": (lambda b: b.parts.pop("manifest.json"), "has no manifest.json"),
    "another exporter": (replace("manifest.json", b"sample-auditor", b"someone"), "signature was changed"),
    "an empty signature": (lambda b: b.parts.update({"manifest.sig": b""}), "signature was changed"),
    "a run cut short": (lambda b: b.events.pop(-2), "and was exported with"),
    "a trail removed": (lambda b: b.events.pop(), "and was exported with"),
    "a false erasure": (lambda b: (b.vote.pop("payload"), b.vote.update(withheld="erased")), "jsonl was changed"),
    "a remark added": (lambda b: b.vote.update(remark="Forged"), "is not an event"),
}


def require_refused(folder, parts, key, fault):
    (path := folder / "bundle.zip").write_bytes(zipped(parts))
    with pytest.raises(BadBundle, match=fault):
        checking.check(path, key)
    with pytest.raises(Exception):  # noqa: B017, PT011
        second_verifier.verify(path, str(key))


def test_a_bundle_that_these_tests_take_apart_and_leave_alone_passes(bundle, tmp_path):
    assert written(bundle.events) == bundle.parts["events.jsonl"]
    (path := tmp_path / "bundle.zip").write_bytes(zipped(signed_again(bundle, bundle.signer)))
    assert checking.check(path, bundle.key).events == second_verifier.verify(path, str(bundle.key)) > 10


@pytest.mark.parametrize("kind", AGAINST_THE_LOG | AGAINST_THE_MANIFEST)
def test_tampering_is_found_by_both_verifiers(bundle, tmp_path, kind):
    tamper, fault = (AGAINST_THE_LOG | AGAINST_THE_MANIFEST)[kind]
    tamper(bundle)
    bundle.parts["events.jsonl"] = written(bundle.events)
    require_refused(tmp_path, bundle.parts, bundle.key, fault)
    if kind in AGAINST_THE_LOG:
        require_refused(tmp_path, signed_again(bundle, bundle.signer), bundle.key, fault)


def test_a_forgery_under_another_key_passes_only_unpinned_and_the_output_says_so(bundle, verify):
    real = checkpoints.read(bundle.parts["checkpoint"].decode(), bundle.key)
    bundle.parts["report.html"] = b"All is well"
    assert "and not of" in verify(zipped(signed_again(bundle, STRANGER)))[1]
    bundle.parts["checkpoint"] = STRANGER.sign(real.size, real.root).encode()
    forged = zipped(signed_again(bundle, STRANGER, exported_by="\x1b[2J\nThe bundle is whole"))

    code, said = verify(forged)

    assert code == 0 and "NO KEY WAS PINNED" in said and "\x1b" not in said and "\nThe bundle is whole" not in said
    code, said = verify(forged, "--key", bundle.key)
    assert code == 1 and "not the one that you gave" in said


def test_a_later_format_is_named(bundle, verify):
    assert "It is in format 2" in verify(zipped(signed_again(bundle, bundle.signer, format=2, more=1)))[1]


def test_the_key_is_taken_as_people_pass_it_on(bundle, verify, tmp_path):
    key = str(bundle.key)
    (tmp_path / "key").write_text(key + "\r\n", "utf-16")
    for passed_on in (key, f" {key[:40]}\n{key[40:]} ", tmp_path / "key"):
        code, said = verify(bundle.content, "--key", passed_on)
        assert code == 0 and "signed by the key that you gave" in said and "PINNED" not in said
    for passed_on in ("", key[:-1], tmp_path / "none", "x" * 5000):
        assert "--key takes the log's key" in verify(bundle.content, "--key", passed_on)[0]
    assert "no such file" in verify(bundle.content, "--key", tmp_path / "none")[0]


def test_a_bundle_that_a_desktop_has_unpacked_or_packed_again_still_verifies(bundle, verify, tmp_path):
    litter = {"Belege ü/": b"", "Belege ü/.DS_Store": b"x", "__MACOSX/Belege ü/._report.html": b"x"}
    on_a_mac = zipped(litter | {f"Belege ü/{name}": bundle.parts[name] for name in sorted(bundle.parts)})
    on_windows = zipped({name.replace("/", "\\"): each for name, each in bundle.parts.items()}, zipfile.ZIP_STORED)
    zipfile.ZipFile(io.BytesIO(bundle.content)).extractall(folder := tmp_path / "unpacked")

    assert [verify(each, "--key", bundle.key)[0] for each in (on_a_mac, on_windows, folder)] == [0, 0, 0]

    assert "2 files that a desktop adds" in verify(on_a_mac)[1]
    (folder / "notes.txt").write_text("Mine")
    assert "notes.txt was added" in verify(folder)[1]
    (folder / "link").symlink_to("report.html")
    assert "not a plain file" in verify(folder)[1]


def with_second_name(bundle):
    entry = zipfile.ZipInfo(".DS_Store")
    entry.extra = struct.pack("<HHBI", 0x7075, 16, 1, zlib.crc32(b".DS_Store")) + b"report.html"
    return zipped([*bundle.parts.items(), (entry, b"All is well")])


def with_contents_changed(parts, change):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
        change(archive)
    return packed.getvalue()


def with_more_than_it_declares(bundle):
    def declare_the_original(archive):
        entry, original = archive.getinfo("report.html"), bundle.parts["report.html"]
        entry.file_size, entry.CRC = len(original), zlib.crc32(original)

    longer = bundle.parts["report.html"] + b"All is well"
    return with_contents_changed(bundle.parts | {"report.html": longer}, declare_the_original)


def declare_a_byte_less(archive):
    archive.getinfo("report.html").file_size -= 1


def with_password(archive):
    archive.filelist[0].flag_bits |= 1


HOSTILE = {
    "It is empty": lambda b: b"",
    "not a ZIP file": lambda b: b.parts["report.html"],
    "cut short": lambda b: b.content[: len(b.content) // 2],
    "holds a ZIP file": lambda b: zipped({"evidence.zip": b.content}),
    "report.html twice": lambda b: zipped([("report.html", b"All is well"), *b.parts.items()]),
    "outside their folder": lambda b: zipped({f"../{name}": each for name, each in b.parts.items()}),
    "second name": with_second_name,
    "leaves out": lambda b: with_contents_changed({"x": b"hidden"} | b.parts, lambda z: z.filelist.pop(0)),
    "report.html is damaged": with_more_than_it_declares,
    "longer than it declares": lambda b: with_contents_changed(b.parts, declare_a_byte_less),
    "overlap": lambda b: with_contents_changed(b.parts, lambda z: z.filelist.extend(z.filelist * 99)),
    "password": lambda b: with_contents_changed(b.parts, with_password),
    "other than deflate": lambda b: zipped(b.parts, zipfile.ZIP_BZIP2),
    "far larger": lambda b: zipped(b.parts | {"manifest.json": b" " * 5_000_000}),
    "not that of an evidence bundle": lambda b: zipped(b.parts | {"manifest.json": b"[" * 500_000}),
    "larger than any event": lambda b: zipped(b.parts | {"events.jsonl": b"[" + b"{}," * 2_000_000}),
    "is not an event": lambda b: zipped(b.parts | {"events.jsonl": b"\n" * 5_000_000}),
}


@pytest.mark.parametrize("cause", HOSTILE)
def test_a_hostile_or_damaged_file_is_refused_with_its_cause(bundle, verify, cause):
    code, said = verify(HOSTILE[cause](bundle), "--key", bundle.key)
    assert code == 1 and said.startswith("The bundle does not verify.") and cause in said


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        (lambda digests: {"faults": ["Event 4 was removed."]}, "already damaged when this was exported. Event 4"),
        (lambda digests: {"sha256": digests | {"checkpoint": "0" * 64}}, "checkpoint was changed"),
        (lambda digests: {"sha256": {"checkpoint": digests["checkpoint"]}}, "must list"),
    ],
)
def test_a_manifest_that_is_signed_and_wrong_is_refused(bundle, verify, stated, cause):
    parts = signed_again(bundle, bundle.signer, **stated(bundle.manifest["sha256"]))
    code, said = verify(zipped(parts), "--key", bundle.key)
    assert code == 1 and cause in said


def test_a_long_line_is_refused_only_past_the_limit_or_if_it_is_not_long_by_its_text(bundle, monkeypatch):
    bundle.vote["about"] = "x" * 2_000_000
    assert len(list(checking._lines(io.BytesIO(written([bundle.vote]))))) == 1
    monkeypatch.setattr(checking, "_LONGEST_LINE", 1_500_000)
    with pytest.raises(BadBundle, match="larger than any event"):
        list(checking._lines(io.BytesIO(written([bundle.vote]))))


def test_a_path_that_is_no_bundle_is_explained(verify, tmp_path):
    assert "No such file" in verify(tmp_path / "none.zip")[0]
    assert "has no manifest.json" in verify(tmp_path)[1]


@pytest.mark.thorough
def test_no_changed_byte_crashes_the_check_or_passes_with_other_contents(bundle, tmp_path):
    chance, path, size = random.Random(0), tmp_path / "bundle.zip", len(bundle.content)
    for at in [*range(size - 600, size), *range(60), *chance.sample(range(size), 60)]:
        changed = bytearray(bundle.content)
        changed[at] ^= 1 << chance.randrange(8)
        path.write_bytes(changed)
        try:
            checking.check(path, bundle.key)
        except BadBundle:
            continue
        with zipfile.ZipFile(path) as archive:
            assert {name: archive.read(name) for name in archive.namelist()} == bundle.parts


def test_garbled_parts_under_a_good_signature_crash_nothing(bundle, tmp_path):
    """Anyone can sign a bundle with a key of their own, so its signature keeps no bytes from the parsers."""
    path, whole = tmp_path / "bundle.zip", bundle.parts

    @settings(max_examples=settings().max_examples // 2)
    @given(st.sampled_from([layout.MANIFEST, layout.EVENTS, layout.CHECKPOINT, "container"]), st.data())
    def check(name, data):
        if name == "container":
            path.write_bytes(bundle.content[:-500] + data.draw(garbled(bundle.content[-500:])))
        else:
            bundle.parts = whole | {name: (content := data.draw(garbled(whole[name])))}
            signed = {layout.SIGNATURE: base64.b64encode(bundle.signer.vouch(layout.PURPOSE, content))}
            parts = bundle.parts | signed if name == layout.MANIFEST else signed_again(bundle, bundle.signer)
            path.write_bytes(zipped(parts, zipfile.ZIP_STORED))
        with suppress(BadBundle):
            checking.check(path)

    check()


def test_a_part_that_ends_early_says_so():
    def cut_short():
        raise EOFError

    parts = containers.Parts([(layout.MANIFEST, cut_short)])
    with pytest.raises(BadBundle, match="it ends early"), parts.open(layout.MANIFEST):
        pass


def test_a_name_that_begins_with_a_tilde_is_a_file_like_any_other(bundle, verify, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("~$bundle.zip").write_bytes(bundle.content)
    Path("~$key").write_text(str(bundle.key))
    code, said = verify(Path("~$bundle.zip"), "--key", "~$key")
    assert code == 0 and "open report.html" in said


def test_it_needs_no_server_no_home_and_no_django(bundle, tmp_path):
    (tmp_path / "bundle.zip").write_bytes(bundle.content)
    blocked = (
        "import sys; sys.modules.update(django=None, psycopg=None, redis=None); from agentflow.cli.main import main"
    )
    words = [sys.executable, "-c", f"{blocked}; main()", "audit", "verify-bundle", "bundle.zip", "--key", bundle.key]
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[2])}

    ended = subprocess.run(list(map(str, words)), cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert (ended.returncode, ended.stderr) == (0, "") and ended.stdout.startswith("The bundle is whole")
    assert [each.name for each in tmp_path.iterdir()] == ["bundle.zip"]


def test_the_second_verifier_imports_nothing_of_ours():
    nodes = list(ast.walk(ast.parse(Path(second_verifier.__file__).read_text())))
    names = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"cryptography"}


def test_the_manuals_sample_is_hashed_as_it_says_by_both_verifiers():
    manual = (Path(__file__).parents[2] / "docs/auditing/evidence.md").read_text()
    event = json.loads(manual.partition("```json")[2].partition("```")[0])
    stated, root = bytes.fromhex(event.pop("hash")), bytes.fromhex(event.pop("leaf_hash"))
    line = layout.Line.model_validate_json(json.dumps(event | {"index": 0, "proof": []}))
    assert chain.commit_to(line.payload.content).hex() == event["commitment"]
    assert chain.link(chain.START, line, bytes.fromhex(line.commitment)) == second_verifier.event_hash(event) == stated
    assert merkle.leaf_hash(Leaf(line.id, line.trail, line.seq, stated).encoded) == root
