"""A law department's files: each round's draft of each contract."""

from pathlib import Path

from .records import LongText, Record, Text
from .refusal import parse_or_refuse
from .service import Routes, Store


class Draft(Record):
    key: Text
    title: Text
    text: LongText


class Drafts:
    def __init__(self, folder: Path) -> None:
        self.drafts = Store(folder / "drafts.jsonl", Draft, lambda each: each.key)
        self.routes: Routes = {
            "GET /drafts": lambda _: self.drafts.all(),
            "POST /drafts": lambda request: self.drafts.put(parse_or_refuse(Draft, request.body)),
        }
