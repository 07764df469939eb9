"""What can be said of a request, and of a gate."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Required, TypedDict

TIMEOUT = timedelta(days=1)


class Terms(TypedDict, total=False):
    reviewers: Required[str | Sequence[str]]
    timeout: timedelta
    quorum: int
    valid_for: timedelta
    requested_by: str
    labels: Mapping[str, str]
    by_rule: bool


class AskTerms(Terms, total=False):
    key: str
    reusable_key: bool
    decisions: Sequence[str]
    editable: Sequence[str]
    schema: Mapping[str, Any]
    evidence: Sequence[Any]
    wording: Mapping[str, str]
    previous: str
    callback: Mapping[str, str]


class ToolTerms(Terms, total=False):
    """Each function is given those of the call's arguments that it names."""

    name: str
    """By which rules know the call."""
    title: str | Callable[..., str]
    evidence: Callable[..., Sequence[Any]]
    when: Callable[..., object]
    """If it gives False, the call needs no approval, unless a rule requires one."""
    report_within: timedelta


class EditableToolTerms(ToolTerms, total=False):
    editable: Sequence[str]


class GateTerms(EditableToolTerms, total=False):
    key: Callable[..., object]
    """Names the piece of business. One with the same key is never asked about, or made, again."""
    hidden: Sequence[str]
    """Parameters that are passed on and not shown, such as a connection."""
