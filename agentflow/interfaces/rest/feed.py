"""The route from which a SIEM takes every event, once and in a fixed order."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from agentflow.accounts.scopes import Scope
from agentflow.interfaces.problems import Problem, invalid
from agentflow.interfaces.rest import paging
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.wire import answer
from audit.access import READ_HISTORY
from audit.models import Sealer
from audit.seals import feed
from audit.seals.tree import BrokenSeal, Tree

router = Router(tags=["History"])


class SealedEvent(BaseModel):
    index: int = Field(description="Its leaf in the Merkle tree: from 0, with no gaps.")
    id: int
    trail: UUID
    seq: int
    hash: str
    kind: str = Field(description="`event.missing` if it has been removed. What follows is then null, but for `text`.")
    text: str
    at: datetime | None
    actor: str | None
    subject: str | None
    step: str | None
    about: str | None
    ref: UUID | None
    data: dict[str, Any] | None = Field(description="Only where `subject` is `journal`: sign-ins, people, keys.")


class Feed(BaseModel):
    items: list[SealedEvent]
    next: str = Field(description="The cursor to ask with next. It is never null, and never expires.")


@router.get("/events", auth=BearerToken(Scope.READ_HISTORY), response={200: Feed, **documented(403, 409)})
def feed_events(request: Call, query: Query[paging.Paging]) -> HttpResponse:
    """Every event of the installation, about a second after it commits. An empty page means: ask again later."""
    if not request.auth.has_perm(READ_HISTORY):
        raise Problem(403, "The feed takes the auditor or the admin role.")
    written = query.cursor or "0"
    if not (written.isascii() and written.isdecimal() and len(written) < 19):
        raise invalid({"cursor": "Must be the `next` of an earlier page of this feed"})
    start = int(written)
    try:
        sealed = Tree.latest()
        items = list(feed.read(sealed, start, query.size))
    except BrokenSeal as error:
        raise Problem(409, str(error)) from None
    if start > sealed.size:
        raise Problem(409, f"Only {sealed.size} events are sealed: this database was restored, or is another one.")
    # Or else a feed that has stopped would look like a quiet day.
    if not items and (trouble := Sealer.objects.values_list("trouble", flat=True).first()):
        raise Problem(409, trouble)
    return answer({"items": items, "next": str(start + len(items))})
