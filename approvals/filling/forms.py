"""The form of an edit, and the form of an answer. They only read: whether a decision stands is for `decide` to say."""

from contextlib import suppress
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.http import HttpRequest, QueryDict
from django.utils import timezone

from approvals.errors import Malformed, Refused
from approvals.filling import fields
from approvals.filling.shapes import ABSENT, Schema
from approvals.filling.uploads import Uploads
from approvals.models import Choice, Obligation
from approvals.pages.forms import WordsForm


class FilledForm(WordsForm):
    def __init__(
        self,
        request: HttpRequest,
        obligation: Obligation,
        part: str,
        schema: Schema,
        stored: Any,
        resumed: QueryDict | None = None,
    ) -> None:
        typed = request.POST if request.method == "POST" else resumed
        super().__init__(typed)
        self.zone = _zone_shown(typed or QueryDict())
        self.uploads = Uploads(request, request.user.pk or obligation.id)
        sheet = fields.Sheet(schema.get("$defs", {}), self.zone, typed, self.uploads, takes_files=stored is ABSENT)
        self.root = fields.make(sheet, {**schema, "title": "", "description": ""}, part, "", stored, True)
        self.value: Any = None
        self._only_adds_a_row = bool(sheet.get("add"))

    def is_valid(self) -> bool:
        if not self.is_bound or self._only_adds_a_row:
            return False
        self.value = self.root.read()
        return super().is_valid() and not self.root.is_wrong

    def as_decision(self) -> dict[str, Any]:
        """Of an answer. An edit is reviewed first."""
        typed = self.cleaned_data
        return {"choice": Choice.ANSWER, "digest": typed["digest"], "comment": typed["comment"], "answer": self.value}

    @property
    def mistakes(self) -> list[tuple[str, str, str]]:
        inside = [(each.name, label, each.error) for label, each in self.root.walk() if each.error]
        return inside + super().mistakes

    def refuse(self, refusal: Refused) -> None:
        if not isinstance(refusal, Malformed):
            return super().refuse(refusal)
        for path, message in refusal.problems.items():
            part, *inside = path.split(".")
            if part == self.root.name:
                self.root.blame(inside, message)
            else:
                super().refuse(Malformed(path, message))
        return None


def for_answer(request: HttpRequest, obligation: Obligation) -> FilledForm:
    return FilledForm(request, obligation, "answer", obligation.request.get("schema") or {}, ABSENT)


def for_edit(request: HttpRequest, obligation: Obligation, resumed: QueryDict | None) -> FilledForm:
    asked = obligation.request
    schema = asked.get("schema") or {}
    stored = {name: value for name, value in asked["arguments"].items() if name in asked["editable"]}
    properties = {name: schema.get("properties", {}).get(name, {}) for name in stored}
    editable = {"$defs": schema.get("$defs", {}), "properties": properties}
    return FilledForm(request, obligation, "arguments", editable, stored, resumed)


def _zone_shown(typed: QueryDict) -> tzinfo:
    """Times are read in the zone in which they were shown, even if the reader's has become known since."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(typed.get("zone", ""))
    return timezone.get_current_timezone()
