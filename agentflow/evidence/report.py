"""A bundle's report: one HTML file that needs nothing beside it, written a section at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.safestring import SafeString

from agentflow.evidence import examining, gathering, showing
from agentflow.evidence.gathering import Gathering, Held
from agentflow.evidence.stories import Story
from audit.models import Event, Subject
from audit.seals import tree
from audit.sensitive import screens

MOST_EVENTS_LISTED = 5000
_ROWS_A_PART = 200


def parts(contents: Gathering, actor: str, at: datetime) -> Iterator[str]:
    count, terms = sum(len(held.openings) for held in contents.trails), contents.scope.terms
    yield _render(
        "cover",
        contents=contents,
        period=[datetime.fromisoformat(terms[end]) for end in ("from", "to") if end in terms],
        title=_title(contents),
        actor=actor,
        at=at,
        styles=_styles(),
    )
    yield _render("index", part="start", count=count)
    for story in _stories(contents):
        with _masking(story.subject):
            row = _render("index", part="row", story=story)
        yield row
    yield _render("index", part="end")
    yield _render(
        "checking",
        contents=contents,
        withheld=dict(contents.withheld),
        count=count,
        key=str(tree.key()),
        root=contents.tree.checkpoint.split("\n")[2],
    )

    def address_of(file: showing.File) -> str | None:
        return name if (name := gathering.name_of(file)) in contents.files else None

    for number, story in enumerate(_stories(contents), 1):
        with _masking(story.subject):
            told = _render("decision", number=number, count=count, **showing.context(story, address_of))
        yield told
    is_listed = contents.events <= MOST_EVENTS_LISTED
    yield _render("events", part="heading", is_listed=is_listed, contents=contents)
    for held in contents.trails if is_listed else ():
        yield from _events(held)
    yield "</main></body></html>\n"


def _title(contents: Gathering) -> str:
    if contents.scope.ref is None or not contents.trails:
        return ""
    if "obligation" in contents.scope.terms:
        return next((story.subject.mask.text(story.title) for story in _stories(contents)), "")
    subject = _subject(contents.trails[0])
    return subject.mask.text(subject.title) if subject else ""


def _subject(held: Held) -> Subject | None:
    return examining.subject_of(held.subject, held.trail) if held.can_be_masked else None


@contextmanager
def _masking(subject: Subject) -> Iterator[None]:
    """Whatever the reader has revealed on a page. Never yield inside it: the next part may be asked for elsewhere."""
    with screens.screening() as screen:
        screen.opened[subject.keyring_id] = subject.keyring
        yield


def _stories(contents: Gathering) -> Iterator[Story]:
    """Only as far as the bundle's own events go, so that the report says nothing which they do not prove."""
    for held in contents.trails:
        if held.openings and (subject := _subject(held)):
            for opening in examining.in_order(Event.objects.filter(trail=held.trail, seq__in=held.openings)):
                yield Story(subject, opening, held.last)


def _events(held: Held) -> Iterator[str]:
    subject = _subject(held)
    title = subject.mask.text(subject.title) if subject else ""
    yield _render("events", part="start", held=held, subject=subject, title=title)
    headers = Event.objects.filter(trail=held.trail, seq__range=(held.first, held.last)).defer("payload")
    events = examining.in_order(headers)
    while rows := list(islice(events, _ROWS_A_PART)):
        yield _render("events", part="rows", events=rows)
    yield _render("events", part="end")


def _render(name: str, **context: Any) -> str:
    with timezone.override(UTC):
        return render_to_string(f"evidence/report/{name}.html", context)


def _styles() -> SafeString:
    sheets = [finders.find(f"agentflow/{name}.css") for name in ("site", "story", "report")]
    return SafeString("\n".join(Path(str(sheet)).read_text("utf-8") for sheet in sheets))
