"""Django's sessions in the database, read in a fraction of the ORM's time, since every page does it."""

from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.utils import timezone

from audit.database import rows


class SessionStore(db.SessionStore):
    def _get_session_from_db(self) -> Session | None:
        key = self.session_key or ""
        found = (
            rows.where(Session, "session_key = %s AND expire_date > %s", key, timezone.now()) if key.isalnum() else []
        )
        if not found:
            self._session_key = None
        return found[0] if found else None
