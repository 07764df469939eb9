"""Signing in through the pages, and reading what the history says of it."""

import re

from django.db import connection

from audit import clock, sentences
from audit.models import Event, Keyring
from tests.support.cast import PASSWORD
from tests.support.identity import code_for
from tests.support.storage import set_clock


def sign_in(client, name, password=PASSWORD, address="127.0.0.1", **more):
    name = getattr(name, "username", name)
    return client.post("/sign-in/", {"username": name, "password": password, **more}, REMOTE_ADDR=address)


def stop_the_clock():
    set_clock(f"'{clock.now().isoformat()}'::timestamptz")


def is_in(client):
    return client.get("/two-step/").status_code == 200


def key_on(page):
    return re.search('id="key">(.*?)<', page.content.decode())[1]


def codes_on(page):
    return re.findall(r"<li><code>(.*?)</code>", page.content.decode())


def turn_on(client, address="/two-step/set-up/"):
    """Gives the key, whose code of this moment is used up, and the recovery codes."""
    key = key_on(client.get(address))
    return key, codes_on(client.post(address, {"code": code_for(key)}))


def events():
    return Event.objects.filter(kind__regex=r"^(session|sign_in|two_step|identity)\.").order_by("id")


def history():
    return [sentences.say(event) for event in events()]


def data_of(event):
    return event.read(Keyring.objects.get(id=event.trail).cipher).data


def everything_stored():
    """Every table as text, with each session decoded and each event of signing in decrypted."""
    from django.contrib.sessions.models import Session

    found = [*(str(data_of(each)) for each in events()), *(str(each.get_decoded()) for each in Session.objects.all())]
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT stored::text FROM {table} AS stored")
            found += [row[0] for row in cursor.fetchall()]
    return "\n".join(found)
