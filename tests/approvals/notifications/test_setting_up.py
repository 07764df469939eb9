import pytest

from approvals.notifications import contacts
from approvals.notifications.models import Channel
from audit.models import Event
from audit.verification import verify
from tests.support import slack
from tests.support.telling import WEBHOOK_SECRET, give_addresses, mail_options

NEW = "/notifications/channels/new/{}/"


def test_a_secret_is_stored_encrypted_audited_and_never_shown_again(cast, visitor):
    admin, given = visitor(cast.admin), mail_options(slack.closed_port(), username="desk", password="SECRET-WORD")
    saved = admin.post(NEW.format("mail"), given | {"is_on": "on"}, follow=True)
    channel, event = Channel.objects.get(), Event.objects.get()
    assert channel.options == given and b"SECRET-WORD" not in bytes(channel.options_box)
    assert (event.kind, event.actor, verify().events) == ("channel.changed", "sample-admin", 1)
    mistaken = admin.post(channel.get_absolute_url(), given | {"port": "x"})
    for page in (saved, mistaken, admin.get(f"/history/{channel.id}/1/")):
        assert b"desk@example.com" in page.content and b"SECRET-WORD" not in page.content


def test_a_secret_is_kept_unless_the_address_changes(cast, visitor, hook):
    admin, page, url = visitor(cast.admin), hook.channel.get_absolute_url(), hook.channel.options["url"]
    assert "since the address has changed" in admin.words(admin.post(page, {"url": f"{hook.url}/other"}))
    assert admin.post(page, {"url": url}).status_code == 302
    channel = Channel.objects.get()
    assert (channel.options, channel.is_on) == ({"url": url, "secret": WEBHOOK_SECRET}, False)
    assert "IN-THE-PATH" not in admin.read(f"/history/{channel.id}/2/")


@pytest.mark.parametrize(
    ("medium", "given", "field"),
    [
        *(
            ("webhook", {"url": url, "secret": WEBHOOK_SECRET}, "url")
            for url in (
                "http://example.com/",
                "ftp://localhost/",
                "https://a:b@example.com",
                "https://[",
                "https://a:x",
            )
        ),
        ("webhook", {"url": "https://example.com/", "secret": "short"}, "secret"),
        ("slack", {"url": "https://example.com/", "token": "a\nb", "secret": "x"}, "token"),
        ("mail", mail_options(25, host="mail.example.com", username="desk", password="x"), "security"),
        ("mail", mail_options(25, host="smtp://mail.example.com"), "host"),
        ("mail", mail_options(25, username="desk"), "password"),
    ],
)
def test_a_mistake_names_its_field_and_stores_nothing(cast, visitor, medium, given, field):
    answer = visitor(cast.admin).post(NEW.format(medium), given)
    assert answer.status_code == 422 and f'href="#id_{field}"' in answer.content.decode()
    assert not Channel.objects.exists()


def test_a_port_typed_with_the_mail_server_is_explained(cast, visitor):
    admin = visitor(cast.admin)
    answer = admin.post(NEW.format("mail"), mail_options(25, host="mail.example.com:25"))
    assert "The port has a field of its own" in admin.words(answer)


def test_a_test_goes_out_on_each_channel_and_its_failure_is_told(cast, visitor, smtp, chat, hook):
    admin = visitor(cast.admin)

    def try_out(server):
        return admin.words(admin.post(f"{server.channel.get_absolute_url()}test", follow=True))

    assert "first set your own mail address. ← Channels The addresses of sample-admin" in try_out(smtp)
    give_addresses(cast.admin)
    slack.link(cast.admin)
    assert all("accepted the test" in try_out(server) for server in (smtp, chat, hook))
    assert (len(smtp.mails), len(chat.to(cast.admin)), len(hook.requests)) == (1, 1, 1)
    hook.script = [(401, {})]
    assert "The test was not sent. The server answered 401." in try_out(hook)


def test_a_slack_id_belongs_to_one_account_and_setting_it_is_audited(cast, visitor):
    admin, given = visitor(cast.admin), {"address": "one@example.com", "slack_id": "U012AB3CD"}
    pages = [f"/notifications/channels/people/{each.pk}/" for each in (cast.reviewer, cast.second_reviewer)]
    assert "one@example.com · U012AB3CD" in admin.words(admin.post(pages[0], given, follow=True))
    assert "sample-reviewer has this id already" in admin.words(admin.post(pages[1], given))
    assert contacts.of(cast.second_reviewer).slack_id == ""
    assert "sample-admin set where sample-reviewer is reached" in admin.read("/history/")
