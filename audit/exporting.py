"""Exports of what a search finds. Each is an event itself. Other apps register tables of their own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django import forms
from django.db.models import QuerySet

from audit import journals, sentences, tables, walking
from audit.encryption.cipher import Erased, Unreadable
from audit.models import Event, Subject
from audit.pages import paging, subjects
from audit.searching import Search


class Table(NamedTuple):
    label: str
    columns: Sequence[str]
    find: Callable[[Search], QuerySet[Event]]
    describe: Callable[[list[Event]], Iterator[tables.Row]]
    """Is given a page of what was found."""


TABLES: dict[str, Table] = {}


class Export(Search):
    table = forms.ChoiceField(label="Export", choices=lambda: [(name, each.label) for name, each in TABLES.items()])
    format = forms.ChoiceField(choices=[(name, each.label) for name, each in tables.FORMATS.items()])

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["table"].required = self.fields["format"].required = True
        self.is_empty = True
        """Until a row has been written."""

    def clean(self) -> None:
        if self.cleaned_data.get("kind") and self.cleaned_data.get("table") not in (None, "events"):
            self.add_error("kind", "Only an export of events can be narrowed to a kind of event.")

    def begin(self, journal: journals.Name, actor: str) -> Iterator[bytes]:
        """Of a valid form. It is on record before its first byte, and holds what was committed before it."""
        name, written_as = self.cleaned_data["table"], self.cleaned_data["format"]
        asked = {field: self.data[field] for field in self.fields if self.data.get(field) and field != "table"}
        # No erasure reaches a journal, and a title or a key may name a data subject.
        if (run := self.cleaned_data["run"]) and not paging.id_range(run):
            asked["run"] = str(ids[0]) if (ids := paging.id_in(run)) else "A title or a key, which is not kept"
        itself = journals.record(journal, "export.table", actor=actor, about=name, data=asked)
        table = TABLES[name]
        return tables.FORMATS[written_as].write(table.columns, self._rows(table, table.find(self), itself.id))

    def _rows(self, table: Table, found: QuerySet[Event], before: int) -> Iterator[tables.Row]:
        for page in walking.pages(found.filter(id__lt=before), "id"):
            for row in table.describe(page):
                self.is_empty = False
                yield row


HEADER = ("id", "at", "actor", "kind", "text", "subject", "trail", "seq", "step", "about", "ref")


def header_of(event: Event) -> dict[str, Any]:
    return {name: sentences.say(event) if name == "text" else getattr(event, name) for name in HEADER}


def opened(subject: Subject | None, read: Callable[[Subject], Any]) -> tuple[Any, str]:
    """What `read` gives, or else why there is nothing."""
    try:
        return (read(subject), "") if subject else (None, "damaged")
    except Erased:
        return None, "erased"
    except Unreadable:
        return None, "damaged"


def data_of(event: Event, subject: Subject | None) -> tuple[Any, str]:
    return opened(subject, lambda owner: owner.mask.hide_fields(event.read(owner.cipher).data))


def _describe_events(events: list[Event]) -> Iterator[tables.Row]:
    owners = subjects.of(events, with_keys=True)
    # If one cannot be read, each is read alone, and that one's rows say why.
    with suppress(Unreadable):
        Subject.load_masks(owners.values())
    for event in events:
        subject = owners.get(event.trail)
        data, missing = data_of(event, subject)
        yield {
            **header_of(event),
            "title": subject and subject.title,
            "data": data,
            "missing": missing,
            "hash": bytes(event.hash).hex(),
        }


TABLES["events"] = Table("Events", [*HEADER, "title", "data", "missing", "hash"], Search.apply, _describe_events)
