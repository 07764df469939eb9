"""Which actions exist, so that a misspelt one is noticed. The engine registers those that it has loaded."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from approvals.models import OF_THE_POLICY, Obligation
from approvals.rules.document import Document

_sources: list[Callable[[], Iterable[str]]] = []


def register(names: Callable[[], Iterable[str]]) -> None:
    _sources.append(names)


def unmatched(policy: Document) -> list[str]:
    """The patterns that fit no loaded action, and none that was ever asked about: an outside agent names its own."""
    patterns = {pattern for entry in policy.entries() for pattern in entry.actions}
    asked = Obligation.objects.exclude(action="").exclude(owner_kind=OF_THE_POLICY).values_list("action", flat=True)
    for names in (*_sources, asked.distinct):
        if patterns:
            patterns -= {pattern for name in names() for pattern in patterns if fnmatchcase(name, pattern)}
    return sorted(patterns)
