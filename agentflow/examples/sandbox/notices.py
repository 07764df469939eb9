"""A stand-in for email: notices are kept and listed, and go nowhere."""

import threading
from datetime import UTC, datetime
from pathlib import Path

from .journal import Journal
from .records import Message, Notice
from .refusal import Refusal, parse_or_refuse
from .service import Routes


class Notices:
    def __init__(self, folder: Path) -> None:
        self._lock = threading.Lock()
        self._journal = Journal(folder / "notices.jsonl", Notice)
        self._by_key = {notice.key: notice for notice in self._journal.records if notice.key}
        self.routes: Routes = {
            "GET /notices": lambda _: self.sent(),
            "POST /notices": lambda request: self.send(parse_or_refuse(Message, request.body), request.key),
        }

    def send(self, message: Message, key: str | None) -> Notice:
        with self._lock:
            if key and (first := self._by_key.get(key)):
                if any(getattr(first, field) != value for field, value in message):
                    raise Refusal(f"This idempotency key was used for a different notice, {first.id}.")
                return first
            notice_id = f"notice-{len(self._journal.records) + 1:06}"
            notice = Notice(id=notice_id, at=datetime.now(UTC), key=key, **message.model_dump())
            self._journal.append(notice)
            if key:
                self._by_key[key] = notice
            return notice

    def sent(self) -> list[Notice]:
        with self._lock:
            return list(self._journal.records)
