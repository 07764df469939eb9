import html
import ipaddress
import re
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from agentflow.accounts import people
from approvals.models import Decision
from approvals.notifications.models import Delivery
from tests.support.telling import MailServer, ask, deliver, give_addresses, set_up_mail


@pytest.mark.parametrize("disclose", [False, True])
def test_a_mail_has_the_title_and_a_link_and_the_call_only_if_it_is_disclosed(smtp, settings, disclose):
    obligation = ask(disclose=disclose, evidence=[{"block": "alert", "text": "ALERT", "was": None, "now": None}])
    deliver()
    [mail] = smtp.mails
    assert (mail["Subject"], mail.recipients) == ("Approval needed: Pay INV-1", ["sample-reviewer@example.com"])
    for part in (mail.text, mail.html):
        assert f"{settings.AGENTFLOW_URL}/inbox/{obligation.id}/" in part
        assert ("PAYLOAD" in part, "ALERT" in part) == (disclose, disclose)


def test_a_scanner_that_opens_every_link_decides_nothing(smtp, cast, visitor, settings):
    obligation = ask(disclose=True)
    deliver()
    links = set(re.findall(r"http://[^\s\"<]+", smtp.mails[0].text + html.unescape(smtp.mails[0].html)))
    paths = {link.removeprefix(settings.AGENTFLOW_URL) for link in links}
    assert paths == {obligation.get_absolute_url(), "/notifications/"}
    for scanner in (visitor(), visitor(cast.reviewer)):
        for path in paths:
            assert scanner.get(path, follow=True).status_code == scanner.head(path, follow=True).status_code == 200
    obligation.refresh_from_db()
    assert obligation.is_pending and not Decision.objects.exists()


@pytest.mark.parametrize(
    "title",
    [
        "x\r\nBcc: other@example.com",
        "=?utf-8?q?x=0D=0ABcc:_other@example.com?=",
        "<a href='/x'>Pay</a> \u202e 支払い\u2028" * 4,
        "\x00\x85.\n.\n",
    ],
    ids=["line break", "encoded word", "markup", "controls"],
)
def test_a_title_stays_text(smtp, title):
    ask(title=title, disclose=True, arguments={"note": title})
    deliver()
    [mail] = smtp.mails
    assert mail["Bcc"] is None and len(mail.recipients) == 1 and mail["Subject"].isprintable()
    assert mail.html.count("<a ") == 2 and "\u202e" not in mail.text + mail.html


def test_a_mail_that_is_put_off_comes_again_with_the_same_id_and_one_that_is_refused_does_not(engine, smtp):
    smtp.script = ["451 Later", "554 No"]
    ask()
    for _ in range(3):
        deliver()
        engine.move_clock(hours=1)
    first, second = smtp.offered
    assert first["Message-ID"] == second["Message-ID"]
    assert (Delivery.objects.get().state, Delivery.objects.get().error) == ("failed", "The mail server answered 554.")


@pytest.fixture
def certificate(tmp_path):
    key, now, name = (
        ec.generate_private_key(ec.SECP256R1()),
        datetime.now(UTC),
        x509.Name.from_rfc4514_string("CN=sample"),
    )
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
    made = made.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
    pem, file = serialization.Encoding.PEM, tmp_path / "sample.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(made.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return file


@pytest.mark.parametrize("security", ["starttls", "tls"])
@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_password_goes_only_to_a_server_whose_certificate_is_trusted(
    engine, cast, certificate, monkeypatch, security
):
    context, passwords = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(certificate)

    def check(server, session, envelope, mechanism, given):
        passwords.append(given.password)
        return AuthResult(success=True)

    options = {"tls": context, "auth_require_tls": False} if security == "tls" else {"tls_context": context}
    with MailServer(authenticator=check, **options) as server:
        set_up_mail(server.port, security=security, username="desk", password="sample")
        give_addresses(cast.reviewer)
        ask()
        assert (server.take(), passwords) == ([], []) and "certificate" in Delivery.objects.get().error
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        engine.move_clock(minutes=1)
        assert (len(server.take()), passwords) == (1, [b"sample"])


def test_a_server_without_starttls_is_not_used_in_the_clear(smtp):
    set_up_mail(smtp.port, security="starttls")
    ask()
    assert smtp.take() == [] and "STARTTLS" in Delivery.objects.get().error


def test_only_the_demo_shows_its_mail_and_it_needs_no_set_up(cast, visitor, settings):
    sample = visitor(people.add("sample-demo", ["reviewer"], ["finance"], is_sample=True))
    settings.AGENTFLOW_DEMO = True
    added = visitor(cast.second_reviewer and cast.reviewer)
    ask()
    deliver()
    for reader, name in ((sample, "sample-demo"), (added, "sample-reviewer")):
        page = reader.read("/demo/mail")
        assert f"Approval needed: Pay INV-1 To {name}" in page and page.count("Approval needed") == 1
    assert b'href="/demo/mail"' in added.get("/notifications/").content
    assert "shows its mail on a page" in sample.read("/notifications/")
    settings.AGENTFLOW_DEMO = False
    ask()
    deliver()
    assert (sample.get("/demo/mail").status_code, Delivery.objects.count()) == (404, 3)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("http://127.0.0.1:8000", "[127.0.0.1]"),
        ("http://[::1]:8000", "[IPv6:::1]"),
        ("https://agentflow.example.com", "agentflow.example.com"),
    ],
)
def test_the_server_is_greeted_with_a_name_or_an_address_in_brackets(smtp, settings, url, name):
    settings.AGENTFLOW_URL = url
    ask()
    deliver()
    assert smtp.mails[0].greeting == name


@pytest.mark.parametrize(
    ("options", "username", "cause"),
    [
        ({"auth_required": True}, "", "wants a name and a password"),
        ({"auth_require_tls": False, "auth_exclude_mechanism": ["LOGIN", "PLAIN"]}, "desk", "lacks something"),
    ],
)
@pytest.mark.filterwarnings("ignore:Requiring AUTH")
def test_a_mismatch_about_signing_in_is_not_called_a_failed_connection(cast, options, username, cause):
    with MailServer(**options) as server:
        set_up_mail(server.port, username=username, password="sample")
        give_addresses(cast.reviewer)
        ask()
        assert server.take() == [] and cause in Delivery.objects.get().error
