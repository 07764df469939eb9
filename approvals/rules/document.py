"""What a policy says: rules, running totals, approval limits and settings. It needs no Django."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from approvals.errors import Malformed
from approvals.filling import amounts
from approvals.rules import expressions
from audit.text import for_column, revealed

PARTS = ("rules", "totals", "limits")
SETTINGS = ("second_admin", "wait_hours")
_MOST = 200
_A_DRAFT = "draft"


def _one_line(text: str) -> str:
    text = " ".join(text.split())
    if text != for_column(revealed(text)):
        raise ValueError("Write up to 300 characters on one line, with no invisible character, such as a joiner.")
    return text


def _group(name: str) -> str:
    if ":" in name:
        raise ValueError("A group's name has no “:”.")
    return name


def _expression(text: str, info: ValidationInfo) -> str:
    # Only a draft is queried, since a stored version must always load.
    if (ambiguous := expressions.read(text).ambiguous) and info.context == _A_DRAFT:
        number = ambiguous[0]
        raise ValueError(
            f"{number} can be read in two ways. Write {number.replace('.', '')} if you mean thousands, "
            f"or {number}0 if you mean decimals."
        )
    return text


def _amount(text: str) -> str:
    if expressions.read(text).totals:
        raise ValueError("An amount cannot use a running total.")
    return text


def _typed_amount(given: Any) -> Any:
    return amounts.read(given) if isinstance(given, str) else given


def _listed(given: Any) -> Any:
    return [each for each in given.split(",") if each.strip()] if isinstance(given, str) else given


Line = Annotated[str, AfterValidator(_one_line)]
Name = Annotated[str, Field(min_length=1, max_length=150), AfterValidator(_one_line)]
Group = Annotated[Name, AfterValidator(_group)]
Amount = Annotated[str, Field(min_length=1), AfterValidator(_expression), AfterValidator(_amount)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True, defer_build=True)


class Entry(_Part):
    name: Name
    actions: Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1, max_length=50)]
    """Names, in which `*` stands for anything."""

    def covers(self, action: str) -> bool:
        return any(fnmatchcase(action, pattern) for pattern in self.actions)


class Rule(Entry):
    when: Annotated[str, Field(min_length=1), AfterValidator(_expression)] = "true"
    then: Annotated[Literal["approve", "reject", "route"], BeforeValidator(lambda given: str(given).strip().lower())]
    reviewers: Annotated[list[Group], BeforeValidator(_listed), Field(max_length=20)] = []
    """Whom it routes to. For a rule that rejects, who decides when it cannot be judged."""
    quorum: Annotated[int, Field(ge=1, le=20)] = 1
    sample_percent: Annotated[int, Field(ge=0, le=100)] = 0
    reason: Line = ""

    @model_validator(mode="after")
    def _suits_its_outcome(self) -> Self:
        if self.then == "route" and not self.reviewers:
            raise _At("reviewers", "Name the group that must approve.")
        if self.then == "reject" and not self.reviewers:
            raise _At("reviewers", "Name the group that decides a call for which this rule cannot be judged.")
        if self.then == "approve" and (self.reviewers or self.quorum > 1):
            raise _At("reviewers" if self.reviewers else "quorum", "A rule that approves asks nobody.")
        if self.then != "approve" and self.sample_percent:
            raise _At("sample_percent", "Only what a rule approves can be sampled.")
        return self


class Total(Entry):
    amount: Amount
    per: Line = ""
    """The label whose values each have a total. Without one, there is one for all calls."""

    @model_validator(mode="after")
    def _can_be_named(self) -> Self:
        if not (self.name.isidentifier() and self.name.isascii()):
            raise _At("name", "Use letters, digits and _, as in refunded_today.")
        return self


class Limit(Entry):
    group: Group
    amount: Amount
    up_to: Annotated[Decimal, Field(ge=0, max_digits=30), BeforeValidator(_typed_amount)]
    above: Group

    @model_validator(mode="after")
    def _leads_elsewhere(self) -> Self:
        if self.above == self.group:
            raise _At("above", "Name another group.")
        return self


class Document(_Part):
    second_admin: bool = False
    wait_hours: Annotated[int, Field(ge=1, le=24 * 365)] = 48
    """How long a call that asked nobody waits, once it has been sent to people."""
    rules: Annotated[list[Rule], Field(max_length=_MOST)] = []
    totals: Annotated[list[Total], Field(max_length=_MOST)] = []
    limits: Annotated[list[Limit], Field(max_length=_MOST)] = []

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        for part in PARTS:
            names = [entry.name for entry in getattr(self, part)]
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise _At("name", f"Two {part} are named “{twice}”.")
        for rule in self.rules:
            if unknown := expressions.read(rule.when).totals - {total.name for total in self.totals}:
                raise _At("when", f"The rule “{rule.name}” uses totals.{min(unknown)}, which would not exist.")
        return self

    @property
    def groups(self) -> set[str]:
        """Those that it sends requests to, or limits."""
        routed = {name for rule in self.rules for name in rule.reviewers}
        return routed | {name for limit in self.limits for name in (limit.group, limit.above)}

    def entries(self) -> Iterator[Entry]:
        yield from (*self.rules, *self.totals, *self.limits)

    def covers(self, action: str) -> bool:
        return any(entry.covers(action) for entry in self.entries())

    def plain(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class _At(ValueError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Faulty(Malformed):
    """`problems` is by the name of the field, and the message also says in which entry."""


def read(given: Mapping[str, Any], *, is_draft: bool = True) -> Document:
    try:
        return Document.model_validate(given, context=_A_DRAFT if is_draft else None)
    except ValidationError as invalid:
        problems, lines = {}, []
        for error in invalid.errors():
            cause, place = error.get("ctx", {}).get("error"), list(error["loc"])
            place += [cause.field] if isinstance(cause, _At) else []
            message = str(cause or ("There is no such key." if error["type"] == "extra_forbidden" else error["msg"]))
            problems[next((each for each in reversed(place) if isinstance(each, str)), "")] = message
            lines.append(" ".join(f"#{each + 1}" if isinstance(each, int) else each for each in place) + f": {message}")
        faulty = Faulty("", "\n".join(lines))
        faulty.problems = problems
        raise faulty from None


def patch(old: Document, new: Document) -> dict[str, Any]:
    """Only what differs: settings, and entries by name, with None for one that is removed."""
    changed = {name: getattr(new, name) for name in SETTINGS if getattr(old, name) != getattr(new, name)}
    for part in PARTS:
        before, after = _by_name(old, part), _by_name(new, part)
        if entries := {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}:
            changed[part] = entries
    return changed


def patched(old: Document, changed: Mapping[str, Any]) -> Document:
    given = {name: changed.get(name, getattr(old, name)) for name in SETTINGS}
    for part in PARTS:
        entries = _by_name(old, part) | changed.get(part, {})
        given[part] = [{"name": name, **entry} for name, entry in entries.items() if entry]
    return read(given, is_draft=False)


def _by_name(policy: Document, part: str) -> dict[str, Any]:
    return {entry.pop("name"): entry for entry in policy.plain().get(part, [])}


def differences(old: Document, new: Document) -> list[list[Any]]:
    """Rows of what, as it was, and as it would be."""
    rows = [
        [name.replace("_", " ").capitalize(), getattr(old, name), getattr(new, name)]
        for name in SETTINGS
        if getattr(old, name) != getattr(new, name)
    ]
    for part in PARTS:
        before, after = ({entry.name: _in_words(entry) for entry in getattr(each, part)} for each in (old, new))
        rows += [
            [
                f"{part[:-1].capitalize()} “{name}”{_which(before.get(name), after.get(name))}",
                before.get(name, "Not there"),
                after.get(name, "Removed"),
            ]
            for name in before | after
            if before.get(name) != after.get(name)
        ]
    return rows


def _which(old: dict[str, Any] | None, new: dict[str, Any] | None) -> str:
    """Old and new are shown whole, so one altered digit would be easy to miss."""
    if old is None or new is None:
        return ""
    return f" ({', '.join(key.replace('_', ' ') for key in old | new if old.get(key) != new.get(key))})"


def _in_words(entry: Entry) -> dict[str, Any]:
    said = entry.model_dump(exclude_defaults=True, exclude={"name"})
    return {name: value[0] if isinstance(value, list) and len(value) == 1 else value for name, value in said.items()}
