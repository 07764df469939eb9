"""What an erasure or a hold is about: a data subject, a run, or a free-standing obligation."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from django.db.models import QuerySet, TextField
from django.db.models.expressions import RawSQL

from agentflow.engine import starting
from agentflow.engine.models import Run
from agentflow.privacy.errors import Refused
from agentflow.privacy.models import label_fingerprint
from agentflow.workflow.errors import InvalidInput
from approvals.models import Obligation
from audit import paging

M = TypeVar("M", Run, Obligation)

MAX_REASON = 2000
_ID_IN_ADDRESS = re.compile(r"^https?://\S+?/([0-9a-f-]{36})(?:[/?#]|$)")


class Label(NamedTuple):
    """A data subject."""

    name: str
    value: str

    def __str__(self) -> str:
        return f"{self.name}={self.value}"

    @property
    def fingerprint(self) -> bytes:
        return label_fingerprint(*self)


Scope = Label | Run | Obligation


def fingerprints(labels: Mapping[str, str]) -> set[bytes]:
    return {Label(name, value.strip(" ")).fingerprint for name, value in labels.items()}


def in_words(scope: Scope) -> str:
    """Fit for a title or an event's header."""
    if isinstance(scope, Label):
        return "one data subject"
    return f"{'run' if isinstance(scope, Run) else 'request'} {str(scope.id)[:8]}"


def read(typed: str) -> Scope:
    """A label as `name=value`, or an id, its first characters or its page's address."""
    typed = typed.strip()
    if address := _ID_IN_ADDRESS.match(typed):
        typed = address[1]
    if "=" in typed:
        return _read_label(typed)
    if (ids := paging.id_range(typed)) is None:
        raise Refused("Give a label, as in customer=acme, or the id of a run or a request.", "what")
    found: list[Run | Obligation] = [
        *Run.objects.filter(id__range=ids)[:2],
        *Obligation.objects.filter(id__range=ids)[:2],
    ]
    if len(found) != 1:
        raise Refused("Several ids begin so: give more of it." if found else "No run or request has this id.", "what")
    [subject] = found
    if isinstance(subject, Run) or not subject.owner_kind:
        return subject
    if subject.owner_kind != Run.subject_kind:
        raise Refused("This request is a change to the installation, which is not erased.", "what")
    return Run.objects.get(id=subject.trail_id)


def _read_label(typed: str) -> Label:
    try:
        return Label(*starting.read_labels([typed]).popitem())
    except InvalidInput as error:
        raise Refused(f"{error.problems['labels']}.", "what") from None


def tagged(rows: QuerySet[M], label: Label, *, in_any_case: bool = False) -> QuerySet[M]:
    """The API stores a label as it is sent, but nobody can type the spaces round one."""
    stored = RawSQL("btrim(labels ->> %s::text)", [label.name], output_field=TextField())
    return rows.annotate(spelling=stored).filter(**{"spelling__iexact" if in_any_case else "spelling": label.value})


def require_reason(reason: str) -> str:
    if not (reason := reason.strip()) or len(reason) > MAX_REASON:
        raise Refused(f"Say why, in up to {MAX_REASON:,} characters.", "reason")
    return reason
