"""Checking a bundle: its signature, each of its parts, and each event's place in its trail and in the log."""

import base64
import binascii
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from pydantic import ValidationError

from audit import chain
from audit.bundles import containers, layout
from audit.bundles.containers import Parts
from audit.bundles.layout import BadBundle, Line, Manifest
from audit.seals import checkpoints, merkle
from audit.seals.checkpoints import BadCheckpoint, Checkpoint, Key
from audit.seals.leaves import Leaf

_SMALL = 1024 * 1024
# An event may hold several values of 16 MB, and escapes lengthen them.
_LONGEST_LINE = 256 * 1024 * 1024
_MOST_STRINGS = 100_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)', re.DOTALL)


@dataclass
class Findings:
    manifest: Manifest
    key: Key
    checkpoint: Checkpoint
    litter: list[str]
    events: int = 0
    trails: int = 0
    messages: int = 0
    files: set[str] = field(default_factory=set)
    withheld: Counter[str] = field(default_factory=Counter)


def check(path: Path, pinned: Key | None = None, on_progress: Callable[[int, int], None] | None = None) -> Findings:
    """Raises `BadBundle` with the first fault. Without `pinned`, the key is the one that the bundle itself names."""
    with containers.opened(path) as parts:
        manifest, key = _signed_manifest(parts, pinned)
        if manifest.faults:
            raise BadBundle(f"The history was already damaged when this was exported. {manifest.faults[0]}")
        _require_digest(parts, layout.CHECKPOINT, manifest.sha256[layout.CHECKPOINT])
        try:
            checkpoint = checkpoints.read(_read_small(parts, layout.CHECKPOINT).decode(errors="replace"), key)
        except BadCheckpoint as error:
            raise BadBundle(str(error)) from None
        found = Findings(manifest, key, checkpoint, parts.litter)
        # Before the digest of them all, so that a fault is named by its event.
        for _ in _check_events(parts, found):
            if on_progress:
                on_progress(found.events, manifest.events)
        if (found.events, found.trails) != (manifest.events, manifest.trails):
            raise BadBundle(
                f"It has {found.events:,} events in {found.trails:,} trails, "
                f"and was exported with {manifest.events:,} in {manifest.trails:,}."
            )
        if added := parts.names - {layout.MANIFEST, layout.SIGNATURE, *layout.LISTED, *found.files}:
            raise BadBundle(f"{min(added)} was added: it is no part of the bundle.")
        for name in (layout.EVENTS, layout.REPORT):
            _require_digest(parts, name, manifest.sha256[name])
        for name in sorted(found.files):
            _require_digest(parts, name, Path(name).stem)
        return found


def _signed_manifest(parts: Parts, pinned: Key | None) -> tuple[Manifest, Key]:
    content = _read_small(parts, layout.MANIFEST)
    try:
        stated = json.loads(content)
        version, key = stated["format"], Key.parse(stated["key"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, BadCheckpoint):
        raise BadBundle(f"{layout.MANIFEST} was changed, or is not that of an evidence bundle.") from None
    if pinned and key != pinned:
        raise BadBundle(f"It names the key {key}, and not the one that you gave.")
    try:
        signature = base64.b64decode(_read_small(parts, layout.SIGNATURE).strip(), validate=True)
    except binascii.Error:
        signature = b""
    if not key.vouches(layout.PURPOSE, content, signature):
        raise BadBundle(f"{layout.MANIFEST} or its signature was changed: they do not match.")
    if version != layout.FORMAT:
        raise BadBundle(f"It is in format {version}, and this version of agentflow reads format {layout.FORMAT}.")
    try:
        manifest = Manifest.model_validate_json(content)
    except ValidationError as error:
        raise BadBundle(f"{layout.MANIFEST} is not as the format has it ({_first_of(error)}).") from None
    if manifest.sha256.keys() != set(layout.LISTED):
        raise BadBundle(f"{layout.MANIFEST} must list {', '.join(layout.LISTED)}, and nothing else.")
    return manifest, key


def _check_events(parts: Parts, found: Findings) -> Iterator[None]:
    seen, last, head = set(), None, chain.START
    with parts.open(layout.EVENTS) as stream:
        for line in _lines(stream):
            if last is None or line.trail != last.trail:
                if line.trail in seen:
                    raise _fault(line, "is out of order: its trail has come before.")
                seen.add(line.trail)
                found.trails += 1
                if line.seq > 1 and line.subject in layout.FROM_THE_START:
                    raise _fault(line, "is the first of its trail here: those before it are missing.")
                head = chain.START if line.seq == 1 else bytes.fromhex(line.previous)
            elif line.seq != last.seq + 1:
                raise _fault(line, f"follows event {last.seq}: events were removed, repeated or reordered.")
            head, last = _check_place(line, head, found.checkpoint), line
            _check_content(line)
            found.events += 1
            found.messages += len(line.messages)
            found.files.update(line.files)
            found.withheld.update([line.withheld] if line.withheld else [])
            yield


def _lines(stream: IO[bytes]) -> Iterator[Line]:
    for number, text in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
        # A long event is long in its strings. Anything else would take many times its size to parse.
        if len(text) == _LONGEST_LINE or (len(text) > _SMALL and len(_STRING.sub(b"", text, _MOST_STRINGS)) > _SMALL):
            raise BadBundle(f"Line {number:,} of {layout.EVENTS} is larger than any event.")
        try:
            yield Line.model_validate_json(text)
        except ValidationError as error:
            raise BadBundle(f"Line {number:,} of {layout.EVENTS} is not an event ({_first_of(error)}).") from None


def _check_place(line: Line, previous: bytes, checkpoint: Checkpoint) -> bytes:
    """Gives the event's hash."""
    if line.previous != previous.hex():
        raise _fault(line, "does not follow from the event before it.")
    digest = chain.link(previous, line, bytes.fromhex(line.commitment))
    leaf = merkle.leaf_hash(Leaf(line.id, line.trail, line.seq, digest).encoded)
    proof = [bytes.fromhex(each) for each in line.proof]
    if not merkle.verify_inclusion(leaf, line.index, checkpoint.size, proof, checkpoint.root):
        raise _fault(line, "is not in the log as it stands here: it, or its proof, was changed.")
    return digest


def _check_content(line: Line) -> None:
    if (line.payload is None) == (line.withheld is None):
        raise _fault(line, "must have its payload, or else say why not.")
    if line.payload and chain.commit_to(line.payload.content).hex() != line.commitment:
        raise _fault(line, "was changed: its payload is not the one that was committed to.")
    text = line.payload.text if line.payload else ""
    for ordinal, message in line.messages.items():
        if f'"{ordinal}":"{hashlib.sha256(message.content).hexdigest()}"' not in text:
            raise _fault(line, f"has a message, number {ordinal}, that it did not record.")
    for name in line.files:
        if f'"{Path(name).stem}"' not in text:
            raise _fault(line, f"lists {name}, which it did not record.")


def _fault(line: Line, problem: str) -> BadBundle:
    return BadBundle(f"Event {line.seq} of {line.subject} {line.trail} {problem}")


def _first_of(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))


def _read_small(parts: Parts, name: str) -> bytes:
    with parts.open(name) as stream:
        content = stream.read(_SMALL + 1)
    if len(content) > _SMALL:
        raise BadBundle(f"{name} is far larger than a bundle's.")
    return content


def _require_digest(parts: Parts, name: str, expected: str) -> None:
    digest = hashlib.sha256()
    with parts.open(name) as stream:
        while piece := stream.read(_SMALL):
            digest.update(piece)
    if digest.hexdigest() != expected:
        raise BadBundle(f"{name} was changed: it is not the one that was signed.")
