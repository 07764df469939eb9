"""A request's evidence, sorted for its page, and its images."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.http import Http404, HttpResponse

from approvals.models import Obligation
from approvals.pages import changes
from audit import attachments, codec
from audit.encryption.cipher import Unreadable

Block = Mapping[str, Any]

_APART = ("alert", "check", "reasoning", "file", "link")
_RASTERS = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def for_page(obligation: Obligation) -> dict[str, Any]:
    asked, blocks = obligation.request, defaultdict(list)
    for block in asked["evidence"]:
        kind = block["block"]
        if kind == "diff":
            block = {**block, "lines": changes.lines(block["old"], block["new"])}
        elif kind == "image":
            block = {**block, "is_raster": raster(obligation, block["file"]) is not None}
        blocks[kind if kind in _APART else "claims" if block.get("by") else "data"].append(block)
    checks = sorted(blocks["check"], key=lambda check: check["passed"])
    return {
        "alerts": blocks["alert"],
        "checks": [each for each in checks if not each.get("by")],
        "claimed_checks": [each for each in checks if each.get("by")],
        "claims": blocks["reasoning"] + blocks["claims"],
        "data": blocks["data"],
        "links": blocks["link"],
        "files": {file["id"]: file for file in attachments.files_in([asked["arguments"], asked["evidence"]])}.values(),
    }


def only_in(these: list[Block], others: list[Block]) -> list[str]:
    """The names of the blocks that the others lack. A file is the same if its content is."""
    known = {_identity(block) for block in others}
    return [_name(block) for block in these if _identity(block) not in known]


def image(obligation: Obligation, file_id: UUID) -> HttpResponse:
    files = [block["file"] for block in obligation.request["evidence"] if block["block"] == "image"]
    file = next((each for each in files if each["id"] == file_id), None)
    if file is None or (found := raster(obligation, file)) is None:
        raise Http404
    headers = {"Content-Security-Policy": "sandbox; default-src 'none'"}
    return HttpResponse(found[1], content_type=f"image/{found[0]}", headers=headers)


def raster(obligation: Obligation, file: Block) -> tuple[str, bytes] | None:
    """Judged by content, never by name. SVG is left out, since it can hold scripts."""
    try:
        content = attachments.read(obligation.keyring, file["id"], file["sha256"])
    except Unreadable:
        return None
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "webp", content
    return next(((kind, content) for start, kind in _RASTERS.items() if content.startswith(start)), None)


def _identity(block: Block) -> bytes:
    file = block if block["block"] == "file" else block.get("file")
    return codec.encode([block.get("title"), file["name"], file["sha256"]] if file else block)


def _name(block: Block) -> str:
    if block["block"] == "reasoning":
        return "What the agent says"
    if block["block"] == "check":
        return f"{block['text']} ({'passed' if block['passed'] else 'warning'})"
    return str(block.get("title") or block.get("name") or block.get("text"))
