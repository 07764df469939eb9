"""What an erasure or a hold is about: a data subject, a run, or a free-standing obligation."""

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
from audit.pages import paging
from audit.text import fits_column

M = TypeVar("M", Run, Obligation)

MAX_REASON = 2000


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
    """A label as `name=value`; an id, its first characters or its page's address; or a run's key."""
    typed = typed.strip()
    ids = paging.id_in(typed)
    if "=" in typed and not (ids and typed.startswith(("http://", "https://"))):
        return _read_label(typed)
    found: set[Run | Obligation] = set(Run.objects.filter(key=typed)[:2] if fits_column(typed) else ())
    if ids:
        found |= {*Run.objects.filter(id__range=ids)[:2], *Obligation.objects.filter(id__range=ids)[:2]}
    if not found:
        raise Refused("No run or request has this id or key. A data subject is a label, as in customer=acme.", "what")
    if len(found) > 1:
        raise Refused("This names more than one run or request. Give the whole id.", "what")
    [subject] = found
    if isinstance(subject, Run) or not subject.owner_kind:
        return subject
    if subject.owner_kind == Obligation.subject_kind:
        return Obligation.objects.get(id=subject.trail_id)
    if subject.owner_kind != Run.subject_kind:
        raise Refused("This request is a change to the installation, which is not erased.", "what")
    return Run.objects.get(id=subject.trail_id)


def _read_label(typed: str) -> Label:
    try:
        return Label(*starting.read_labels([typed]).popitem())
    except InvalidInput as error:
        raise Refused(f"{error.problems['labels']}.", "what") from None


def tagged(rows: QuerySet[M], label: Label) -> QuerySet[M]:
    """The API stores a label as it is sent, but nobody can type the spaces round one."""
    stored = RawSQL("btrim(labels ->> %s::text)", [label.name], output_field=TextField())
    return rows.annotate(spelling=stored).filter(spelling=label.value)


def spellings(rows: QuerySet[M], label: Label) -> set[Label]:
    """The labels that equal this one if case is ignored, in its name and in its value."""
    alike = RawSQL(
        "ARRAY(SELECT ARRAY[each.key, btrim(each.value)] FROM jsonb_each_text(labels) AS each"
        " WHERE upper(btrim(each.key)) = upper(%s) AND upper(btrim(each.value)) = upper(%s))",
        label,
    )
    found = rows.annotate(alike=alike).order_by().values_list("alike", flat=True).distinct()
    return {Label(*pair) for pairs in found for pair in pairs}


def require_reason(reason: str) -> str:
    if not (reason := reason.strip()) or len(reason) > MAX_REASON:
        raise Refused(f"Give a reason, in up to {MAX_REASON:,} characters.", "reason")
    return reason
