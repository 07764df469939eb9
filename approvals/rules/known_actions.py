"""Which actions exist and what they take, so that a misspelling is noticed. The engine registers those it loads."""

from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from approvals.models import OF_THE_POLICY, Obligation
from approvals.rules import expressions
from approvals.rules.document import Document, Entry

Source = Callable[[], Mapping[str, Collection[str]]]
"""Gives the names of each action's arguments."""

_sources: list[Source] = []


def register(source: Source) -> None:
    _sources.append(source)


def unmatched(policy: Document) -> list[str]:
    """The patterns that fit no loaded action, and none that was ever asked about: an outside agent names its own."""
    patterns = {pattern for entry in policy.entries() for pattern in entry.actions}
    for names in (*_sources, _asked_about):
        if patterns:
            patterns -= {pattern for name in names() for pattern in patterns if fnmatchcase(name, pattern)}
    return sorted(patterns)


def misnamed_arguments(policy: Document) -> list[str]:
    """A sentence for each argument that an entry names, and that none of its actions takes."""
    loaded = {name: taken for source in _sources for name, taken in source().items()}
    written: list[tuple[Entry, str]] = [(rule, rule.when) for rule in policy.rules]
    written += [(total, total.amount) for total in policy.totals] + [(limit, limit.amount) for limit in policy.limits]
    found = []
    for entry, text in written:
        covered = [taken for name, taken in loaded.items() if entry.covers(name)]
        taken = {name for each in covered for name in each}
        unknown = expressions.read(text).arguments - taken
        # Nothing says what an outside agent's action takes.
        if covered and unknown and not any(entry.covers(name) and name not in loaded for name in _asked_about()):
            there_are = f"There is only {', '.join(sorted(taken))}." if taken else "They take none."
            found += [
                f"“{entry.name}” uses args.{name}, which none of its actions takes. {there_are}"
                for name in sorted(unknown)
            ]
    return found


def _asked_about() -> Iterable[str]:
    asked = Obligation.objects.exclude(action="").exclude(owner_kind=OF_THE_POLICY)
    return asked.values_list("action", flat=True).distinct()
