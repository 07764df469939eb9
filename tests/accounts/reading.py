"""What the journals say, and a client that holds a token."""

from django.db import connection
from django.test import Client

from agentflow.accounts import changes
from audit import sentences
from audit.models import Event, Journal


class News:
    """The journals' events since it was made, or last asked."""

    def __init__(self, *accounts_made_first):
        self._last = 0
        self.events()

    def events(self):
        changes.record_noted()
        found = list(Event.objects.filter(subject="journal", id__gt=self._last).order_by("id"))
        self._last = found[-1].id if found else self._last
        return [event for event in found if not event.kind.startswith("sign")]

    def __call__(self):
        return [sentences.say(event).replace(in_the_database(), "SQL") for event in self.events()]


def in_the_database():
    return f"database:{sql('SELECT session_user')[0][0]}"


def data_of(event):
    return event.read(Journal.objects.get(id=event.trail).cipher).data


def sql(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def bearer(token):
    return Client(headers={"host": "localhost", "Authorization": f"Bearer {token.strip()}"})


def decision_data(obligation):
    event = Event.objects.get(ref=obligation.id, kind="decision.approve")
    return event.read(obligation.cipher).data
