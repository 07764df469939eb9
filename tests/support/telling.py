"""Requests to tell people of, a mail server to tell them through, and the courier's round on the test's thread."""

import asyncio
import base64
import email
import email.policy
import threading
from datetime import timedelta

from aiosmtpd.smtp import SMTP

from approvals import obligations
from approvals.notifications import channels, contacts
from approvals.notifications.courier import Courier
from approvals.notifications.models import Channel

WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"a sample secret of enough bytes").decode()


def ask(**changes):
    asked = {"title": "Pay INV-1", "asked_by": "a test", "started_by": "owner", "action": "pay"}
    terms = {"arguments": {"iban": "PAYLOAD"}, "reviewers": ["finance"], "timeout": timedelta(days=3)}
    return obligations.open_alone(obligations.Request(**asked | terms | changes))


def deliver():
    courier = Courier(threading.Event())
    courier.hand_out_if_due()
    for thread in courier.busy.values():
        thread.join(30)
        assert not thread.is_alive()


def give_addresses(*accounts):
    for account in accounts:
        address, slack_id = f"{account.username}@example.com", contacts.of(account).slack_id
        contacts.set_addresses(account, "owner", address=address, slack_id=slack_id)


def mail_options(port, **changes):
    server = {"host": "127.0.0.1", "port": port, "security": "none", "username": "", "password": ""}
    return server | {"sender": "desk@example.com"} | changes


def set_up_mail(port, **changes):
    channel = Channel.objects.filter(medium="mail").first() or Channel(medium="mail")
    return channels.save(channel, mail_options(port, **changes), "owner")


def set_up_webhook(url):
    return channels.save(Channel(medium="webhook"), {"url": url, "secret": WEBHOOK_SECRET}, "owner")


class MailServer:
    """aiosmtpd on a free port. `script` holds answers to give before it accepts; `offered` has those mails too."""

    def __init__(self, tls=None, **options):
        self.mails, self.offered, self.script = [], [], []
        self._loop = asyncio.new_event_loop()
        serving = self._loop.create_server(
            lambda: SMTP(self, hostname="localhost", loop=self._loop, **options), "127.0.0.1", 0, ssl=tls
        )
        self._starting = asyncio.run_coroutine_threadsafe(serving, self._loop)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients, mail.greeting = envelope.rcpt_tos, session.host_name
        mail.text, mail.html = (mail.get_body([kind]).get_content() for kind in ("plain", "html"))
        self.offered.append(mail)
        if self.script:
            return self.script.pop(0)
        self.mails.append(mail)
        return "250 OK"

    def take(self):
        """Deliver what is due. Gives who got what since the last time, as (name without sample-, heading)."""
        deliver()
        taken, self.mails = self.mails, []
        return sorted((each.recipients[0][7:].partition("@")[0], each["Subject"].partition(":")[0]) for each in taken)

    def __enter__(self):
        self._thread.start()
        self._server = self._starting.result(30)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *_):
        async def close():
            self._server.close()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await asyncio.sleep(0)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result(30)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(30)
        self._loop.close()
