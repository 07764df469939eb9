"""A verifier of the format in docs/auditing/evidence.md. It imports nothing of agentflow's.

python second_verifier.py BUNDLE KEY
"""

import json
import sys
import zipfile
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from uuid import UUID

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

HEADER = ("format", "subject", "trail", "seq", "kind", "at", "actor", "step", "about", "ref")


def require(condition, what):
    if not condition:
        raise ValueError(what)


def digest(content):
    return sha256(content).digest()


def salted_digest(part):
    return digest(bytes.fromhex(part["salt"]) + part["text"].encode()).hex()


def event_hash(event):
    since_1970 = datetime.fromisoformat(event["at"]) - datetime(1970, 1, 1, tzinfo=UTC)
    values = event | {"at": since_1970 // timedelta(microseconds=1), "ref": event["ref"] or ""}
    fields = [str(values[name]).encode() for name in HEADER]
    header = b"".join(len(field).to_bytes(4, "big") + field for field in fields)
    return digest(bytes.fromhex(event["previous"]) + header + bytes.fromhex(event["commitment"]))


def root_from(leaf, index, size, proof):
    require(index < size, "a leaf beyond the tree")
    node, last, proof = digest(b"\x00" + leaf), size - 1, [bytes.fromhex(each) for each in proof]
    while last:
        if index % 2:
            node = digest(b"\x01" + proof.pop(0) + node)
        elif index < last:
            node = digest(b"\x01" + node + proof.pop(0))
        index, last = index // 2, last // 2
    require(not proof, "a proof that is too long")
    return node


def verify(path, key):
    """Gives the number of events, or raises."""
    name, key_id, material = key.split("+", 2)
    public = Ed25519PublicKey.from_public_bytes(b64decode(material)[1:])
    with zipfile.ZipFile(path) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()}
        require(len(parts) == len(archive.namelist()), "a name used twice")

    signed = parts.pop("manifest.json")
    public.verify(b64decode(parts.pop("manifest.sig")), b"agentflow evidence bundle\n" + signed)
    manifest = json.loads(signed)
    require((manifest["format"], manifest["key"], manifest["faults"]) == (1, key, []), "the manifest")
    listed = {each: parts.pop(each) for each in ("report.html", "events.jsonl", "checkpoint")}
    require({each: digest(content).hex() for each, content in listed.items()} == manifest["sha256"], "a digest")

    text, signature_line = listed["checkpoint"].decode().split("\n\n")
    signature = b64decode(signature_line.split()[2])
    public.verify(signature[4:], text.encode() + b"\n")
    origin, size, root = text.split("\n")
    require((origin, signature[:4].hex()) == (name, key_id), "the checkpoint's log")

    events = [json.loads(line) for line in listed["events.jsonl"].split(b"\n")[:-1]]
    trails, files = set(), set()
    for before, event in zip([None, *events], events, strict=False):
        if before and before["trail"] == event["trail"]:
            require((event["seq"], event["previous"]) == (before["seq"] + 1, event_hash(before).hex()), "the chain")
        else:
            require(event["trail"] not in trails, "a trail in two places")
            require(event["seq"] == 1 or event["subject"] not in ("run", "obligation"), "a trail without its start")
            require(event["seq"] > 1 or event["previous"] == "00" * 32, "a trail's start")
            trails.add(event["trail"])
        place = event["id"].to_bytes(8, "big") + UUID(event["trail"]).bytes + event["seq"].to_bytes(4, "big")
        require(
            root_from(place + event_hash(event), event["index"], int(size), event["proof"]) == b64decode(root),
            "a proof",
        )
        require(("payload" in event) != ("withheld" in event), "a payload")
        require("withheld" in event or salted_digest(event["payload"]) == event["commitment"], "a commitment")
        for number, message in event.get("messages", {}).items():
            require(f'"{number}":"{salted_digest(message)}"' in event["payload"]["text"], "a message")
        for file in event.get("files", []):
            content = digest(parts[file]).hex()
            require(file.split(".")[0] == f"files/{content}" and f'"{content}"' in event["payload"]["text"], "a file")
            files.add(file)
    require((len(events), len(trails), files) == (manifest["events"], manifest["trails"], set(parts)), "the contents")
    return len(events)


if __name__ == "__main__":
    print(verify(*sys.argv[1:]), "events verified")
