"""What an author can show a reviewer beside the call. All of it is stored with the request, under its digest."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field, HttpUrl
from pydantic.dataclasses import dataclass

from agentflow.workflow.files import File

# pydantic takes any sequence for a list, and so every table is stored alike. A type checker would take only a list.
if TYPE_CHECKING:
    from collections.abc import Sequence as _Listed
else:
    _Listed = list


@dataclass(frozen=True)
class Check:
    """Something that code has checked. One that did not pass is shown as a warning."""

    text: str
    passed: bool = True


@dataclass(frozen=True)
class Alert:
    """What a reviewer must not miss. It stands at the top of the page, and marks the request in the inbox."""

    text: str
    was: str | None = None
    now: str | None = None


@dataclass(frozen=True)
class Reasoning:
    """What a model claims. The page keeps it apart from what was checked, and names who said it."""

    text: str
    by: str = "The agent"
    confidence: Annotated[float, Field(ge=0, le=1)] | None = None


@dataclass(frozen=True)
class Facts:
    title: str
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    columns: _Listed[str]
    rows: _Listed[_Listed[Any]]
    totals: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Diff:
    """Two texts, compared line by line, with the changed words marked."""

    title: str
    old: str
    new: str


@dataclass(frozen=True)
class Markdown:
    """Formatted text, without raw HTML or images. `by` names the model that wrote it, and marks it as a claim."""

    title: str
    text: str
    by: str | None = None


@dataclass(frozen=True)
class Image:
    """A PNG, JPEG, GIF or WebP. Any other content is only offered as a download."""

    title: str
    file: File


@dataclass(frozen=True)
class Link:
    """An http or https address. The page shows its host."""

    text: str
    url: Annotated[str, AfterValidator(lambda url: str(HttpUrl(url)))]


@dataclass(frozen=True)
class Wording:
    """The button, and what each answer leads to, in the reviewer's terms. Whatever is left out names the next step."""

    button: str | None = None
    approved: str | None = None
    rejected: str | None = None
    timed_out: str | None = None
    returned: str | None = None
    conditional: str | None = None


Evidence = Check | Alert | Reasoning | Facts | Table | Diff | Markdown | Image | Link | File
