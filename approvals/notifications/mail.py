"""A message as mail, sent over SMTP, or in the demo kept for a page."""

import ipaddress
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from urllib.parse import urlsplit

from django.conf import settings
from django.template.loader import render_to_string
from django.urls import reverse

from approvals.notifications import letters, wording
from approvals.notifications.models import Delivery
from approvals.notifications.wording import Message
from audit import wire

_SIGN_IN_FIRST = 530


def send(delivery: Delivery, message: Message, to: str) -> None:
    options, mail = delivery.channel.options, _compose(delivery, message, to)
    try:
        with (
            closing(_connect(options["host"], options["port"], options["security"])) as server,
            wire.cut_off(lambda: server.sock),
        ):
            if options["security"] == "starttls":
                server.starttls(context=ssl.create_default_context())
            if options["username"]:
                server.login(options["username"], options["password"])
            server.send_message(mail, options["sender"], [to])
            # It has been accepted, and a bad goodbye must not have it sent again.
            with suppress(OSError):
                server.quit()
    except smtplib.SMTPRecipientsRefused as error:
        code = next(iter(error.recipients.values()))[0]
        raise wire.Undelivered(f"The mail server refused the recipient ({code}).", is_final=code >= 500) from None
    except smtplib.SMTPAuthenticationError as error:
        raise wire.Undelivered(f"The mail server refused the name or password ({error.smtp_code}).") from None
    except smtplib.SMTPResponseException as error:
        is_final = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        advice = " It wants a name and a password, or STARTTLS." if error.smtp_code == _SIGN_IN_FIRST else ""
        raise wire.Undelivered(f"The mail server answered {error.smtp_code}.{advice}", is_final=is_final) from None
    except smtplib.SMTPServerDisconnected as error:
        raise wire.unreachable(error) from None
    # All that is left: an extension that it does not offer, or no way of signing in that smtplib knows.
    except smtplib.SMTPException as error:
        raise wire.Undelivered(f"The mail server lacks something: {error}") from None
    except OSError as error:
        raise wire.unreachable(error) from None


def keep(delivery: Delivery, message: Message) -> None:
    delivery.keep({name: value for name, value in vars(message).items() if name != "decides"})


def _connect(host: str, port: int, security: str) -> smtplib.SMTP:
    me = _own_name()
    if security == "tls":
        return smtplib.SMTP_SSL(host, port, me, timeout=wire.TIMEOUT_SECONDS, context=ssl.create_default_context())
    return smtplib.SMTP(host, port, me, timeout=wire.TIMEOUT_SECONDS)


def _own_name() -> str:
    """For the greeting, in which RFC 5321 allows an IP address only in brackets."""
    host = urlsplit(settings.AGENTFLOW_URL).hostname or "localhost"
    try:
        return f"[{host}]" if ipaddress.ip_address(host).version == 4 else f"[IPv6:{host}]"
    except ValueError:
        return host


def _compose(delivery: Delivery, message: Message, to: str) -> EmailMessage:
    sender = delivery.channel.options["sender"]
    # A letter goes whatever its reader has chosen, and they may not be able to sign in yet.
    choices = "" if delivery.what == letters.WHAT else wording.link_to(reverse("notifications"))
    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    mail["From"], mail["To"] = f"agentflow <{sender}>", to
    # `=?` would begin an encoded word, which Python and mail readers decode into anything, line breaks included.
    mail["Subject"] = message.subject.replace("=?", "= ?")
    mail["Date"] = format_datetime(delivery.created_at)
    mail["Message-ID"] = f"<{delivery.id.hex}@{sender.rpartition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    paragraphs = [
        message.subject,
        *(f"⚠ {alert}" for alert in message.alerts),
        "\n".join(message.call),
        *message.notes,
        *(f"{title}\n{link}" for title, link in message.listed),
        f"Open it: {message.link}",
        choices and f"Choose how you are told: {choices}",
    ]
    mail.set_content("\n\n".join(filter(None, paragraphs)))
    mail.add_alternative(
        str(render_to_string("notifications/mail.html", {"message": message, "choices": choices})), "html"
    )
    return mail
