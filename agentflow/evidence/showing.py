"""A story made ready for its templates, which the page and a bundle's report share."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from agentflow.engine import contexts
from agentflow.engine.models import Run
from agentflow.evidence.stories import Revision, Story
from approvals.models import Obligation
from approvals.pages import evidence
from audit import codec
from audit.encryption.cipher import Unreadable

File = Mapping[str, Any]

_LARGEST_PICTURE = 3 * 1024 * 1024
_EVENTS_SEARCHED = 200


def context(story: Story, address_of: Callable[[File], str | None]) -> dict[str, Any]:
    """`address_of` says where a file can be had, if anywhere."""
    shown, checks = [], None
    for revision in story.revisions:
        blocks = _blocks(story, revision, address_of)
        # An edit changes none of the evidence, but the rules judge the call again.
        later = {"checks": blocks["checks"] if blocks["checks"] != checks else []}
        shown.append((revision, blocks if checks is None else later))
        checks = blocks["checks"]
    files = [(file, address_of(file)) for file in story.files]
    return {"story": story, "call": story.call, "workflow": story.workflow, "revisions": shown, "story_files": files}


def _blocks(story: Story, revision: Revision, address_of: Callable[[File], str | None]) -> dict[str, Any]:
    as_it_was = Obligation(id=story.id, keyring=story.subject.keyring)
    as_it_was.request = revision.request
    blocks = evidence.for_page(as_it_was)
    pictured = [_picture(as_it_was, each, address_of) if each["block"] == "image" else each for each in blocks["data"]]
    return blocks | {"data": pictured}


def _picture(as_it_was: Obligation, block: evidence.Block, address_of: Callable[[File], str | None]) -> evidence.Block:
    """Inside the page itself, so that a report needs nothing beside it."""
    file = block["file"]
    if file["size"] <= _LARGEST_PICTURE and address_of(file) and (raster := evidence.raster(as_it_was, file)):
        return {**block, "source": f"data:image/{raster[0]};base64,{base64.b64encode(raster[1]).decode()}"}
    return {"block": "facts", "title": block["title"], "values": {"Image": file}}


def last_view(story: Story) -> int | None:
    """The message that records all that the model was shown when it last spoke before the request, if it is kept."""
    run = story.subject
    if not isinstance(run, Run) or not run.message_count or run.keyring.is_context_erased:
        return None
    with suppress(Unreadable):
        for event in story.trail.filter(seq__lte=story.opening.seq).order_by("-seq")[:_EVENTS_SEARCHED]:
            for ordinal in sorted(map(int, event.read(run.cipher).data.get("messages", ())), reverse=True):
                if (message := contexts.read(run, ordinal, ordinal).get(ordinal)) is None:
                    return None
                if codec.decode(message)["role"] == "view":
                    return ordinal
    return None
