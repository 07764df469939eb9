"""Invitations and resets, and what keeps an admin from deciding as someone else through them."""

import re

import pytest

from agentflow.accounts import links, people, tokens
from agentflow.accounts.models import Account, PasswordLink, Token
from approvals.models import Obligation
from approvals.notifications import channels, contacts
from approvals.notifications.models import Delivery
from tests.accounts.reading import News, decision_data
from tests.support import policy, telling
from tests.support.cast import PASSWORD
from tests.support.requests import approve, open_one
from tests.support.waiting import together

NEW = "a new sample password"


def link_in(text):
    found = re.search(r"http[^\s\"<]+/welcome/#[\w-]+", text)
    return found and found[0]


def invite(admin, **more):
    form = {"name": "sample-ada", "roles": ["reviewer"], "new_group": "finance"} | more
    return admin.post("/people/invite/", form, follow=True)


def ask(admin, person, action="show-link"):
    return admin.post(f"/people/{person.pk}/do/{action}", follow=True).content.decode()


def choose(visitor, link, password=NEW, again=None):
    return visitor().post("/welcome/", {"link": link, "password": password, "again": again or password}).status_code


def can_sign_in(visitor, name, password=NEW):
    client = visitor()
    client.post("/sign-in/", {"username": name, "password": password})
    return client.get("/password/").status_code == 200


def mailed(smtp):
    telling.deliver()
    taken, smtp.mails = smtp.mails, []
    assert not any("Choose how you are told" in mail.text for mail in taken)
    return [(mail.recipients, link_in(mail.text)) for mail in taken]


def test_without_mail_an_invitation_is_shown_and_works_once(cast, visitor):
    admin, news, guest = visitor(cast.admin), News(), visitor()
    link = link_in(invite(admin).content.decode())
    assert "Invited" in admin.read("/people/")

    assert "sample-ada" in guest.post("/welcome/", {"link": f" {link}\n"}).content.decode()
    assert (choose(visitor, link, "password"), choose(visitor, link, again="something else")) == (422, 422)
    assert guest.post("/welcome/", {"link": link, "password": NEW, "again": NEW}).url == "/sign-in/"
    assert guest.get("/inbox/").status_code == 302
    assert choose(visitor, link, "yet another sample") == 404

    assert news()[-3:] == [
        "sample-admin was shown a link that sets the password of sample-ada",
        "sample-ada changed the password of sample-ada",
        "The password of sample-ada was set by a link that sample-admin could read",
    ]
    assert can_sign_in(visitor, "sample-ada")


def test_with_mail_it_is_mailed_and_not_shown(cast, visitor, smtp):
    page = invite(visitor(cast.admin), email="ada@example.com").content.decode()
    [(to, link)] = mailed(smtp)

    assert (link_in(page), to) == (None, ["ada@example.com"])
    assert link.partition("#")[2] not in str([*Delivery.objects.values(), *PasswordLink.objects.values()])
    assert choose(visitor, link) == 302
    assert Account.objects.get(username="sample-ada").provenance == {}


@pytest.mark.parametrize("ending", ["expired", "replaced", "withdrawn", "another password", "made an agent"])
def test_a_link_stops_working(engine, cast, visitor, ending):
    admin = visitor(cast.admin)
    link = link_in(ask(admin, cast.reviewer))
    assert can_sign_in(visitor, "sample-reviewer", PASSWORD)

    {
        "expired": lambda: engine.move_clock(days=1),
        "replaced": lambda: ask(admin, cast.reviewer),
        "withdrawn": lambda: ask(admin, cast.reviewer, "withdraw-link"),
        "another password": lambda: people.set_password(cast.reviewer, "something else again"),
        "made an agent": lambda: people.change(cast.reviewer, roles=["agent"]),
    }[ending]()

    assert (choose(visitor, link), can_sign_in(visitor, "sample-reviewer")) == (404, False)


def test_of_two_uses_at_once_one_works(cast):
    link = links.find(links.make(cast.reviewer, "owner").address.partition("#")[2])
    assert sorted(together(lambda: links.use(link, NEW), lambda: links.use(link, NEW + "!"))) == [False, True]


def test_a_reset_ends_the_sessions_and_the_tokens_that_a_thief_could_have(cast, visitor):
    session = visitor(cast.reviewer)
    for maker in ("owner", "sample-reviewer"):
        tokens.issue(cast.reviewer, made_by=maker)

    choose(visitor, links.make(cast.reviewer, "owner").address)

    assert (session.get("/inbox/").status_code, Token.objects.get().made_by) == (302, "owner")


def test_each_decision_says_which_admin_could_have_chosen_the_password(cast, visitor):
    choose(visitor, link_in(ask(visitor(cast.admin), cast.reviewer)))
    taken_over, asked = visitor(Account.objects.get(pk=cast.reviewer.pk)), open_one()
    # Which the admin could do too, so it washes nothing away.
    taken_over.post("/password/", {"old_password": NEW, "new_password1": PASSWORD, "new_password2": PASSWORD})

    taken_over.post(asked.get_absolute_url(), {"decision": "approve", "digest": asked.digest})

    assert decision_data(asked)["password_link_shown_to"] == "sample-admin"


@pytest.mark.parametrize("diverted", ["address", "server"])
def test_so_it_does_if_the_admin_diverted_the_mail(cast, visitor, smtp, diverted):
    if diverted == "address":
        contacts.set_addresses(cast.reviewer, "sample-admin", address="admin@example.com", slack_id="")
    else:
        channels.save(smtp.channel, telling.mail_options(smtp.port, host="localhost"), "sample-admin")
    visitor().post("/forgot/", {"name": "sample-reviewer"})

    choose(visitor, mailed(smtp)[0][1])

    assert Account.objects.get(pk=cast.reviewer.pk).provenance == {"password_link_shown_to": "sample-admin"}


def test_no_link_is_made_for_an_agent_for_oneself_or_for_whoever_signs_in_elsewhere(cast, visitor):
    elsewhere, admin = people.add("sample-elsewhere", ["reviewer"]), visitor(cast.admin)
    elsewhere.socialaccount_set.create(provider="https://id.example.com", uid="sample")

    for person in (cast.agent, cast.admin, elsewhere):
        for action in ("show-link", "mail-link"):
            assert "Nothing was changed" in ask(admin, person, action)
    assert not PasswordLink.objects.exists()


@pytest.fixture
def second(cast):
    other = people.add("sample-second-admin", ["admin"], password=PASSWORD)
    assert cast.admin and cast.reviewer
    policy.enact(second_admin=True)
    return other


def test_where_two_admins_are_needed_neither_is_shown_a_link_to_anothers_account(cast, visitor, second, command):
    admin = visitor(cast.admin)
    for person in (second, cast.reviewer):
        for action in ("show-link", "mail-link"):
            assert "no admin is shown a link" in ask(admin, person, action)
    assert not PasswordLink.objects.exists()
    assert choose(visitor, link_in(command("user", "password", second.username, "--link"))) == 302


def test_nor_can_one_take_over_the_others_invitation(cast, visitor, smtp, second):
    invite(visitor(second), email="ada@example.com")
    admin, invited = visitor(cast.admin), Account.objects.get(username="sample-ada")
    assert "on its way" in ask(admin, invited, "mail-link")
    assert link_in(ask(admin, invited)) is None


def test_and_the_second_admin_is_told_who_invited_an_account(cast, visitor, second):
    admin = visitor(cast.admin)
    assert link_in(invite(admin).content.decode())
    proposal, invited = Obligation.objects.get(), Account.objects.get(username="sample-ada")
    assert "It is invited by sample-admin" in visitor(second).read(proposal.get_absolute_url()).replace("Empty ", "")
    assert "waits for approval" in admin.read(invited.get_absolute_url())
    assert link_in(ask(admin, invited))
    news = News()

    approve(proposal, second)

    assert "sample-admin gave the role reviewer to sample-ada" in news()


def test_a_forgotten_password_is_reset_by_mail_and_strangers_learn_and_spoil_nothing(engine, cast, visitor, smtp):
    names = ["SAMPLE-REVIEWER@example.com ", "sample-reviewer", "nobody", cast.agent.username]
    pages = {(client := visitor()).words(client.post("/forgot/", {"name": name}, follow=True)) for name in names}
    [(to, first)] = mailed(smtp)
    assert (len(pages), to) == (1, ["sample-reviewer@example.com"])

    engine.move_clock(minutes=15)
    visitor().post("/forgot/", {"name": "sample-reviewer"})
    [(_, later)] = mailed(smtp)

    assert (choose(visitor, first), choose(visitor, later)) == (302, 404)
    assert can_sign_in(visitor, "sample-reviewer")


def test_a_link_that_has_expired_on_the_way_is_not_mailed(engine, visitor, smtp):
    visitor().post("/forgot/", {"name": "sample-reviewer"})
    engine.move_clock(hours=1)
    assert (mailed(smtp), Delivery.objects.get().state) == ([], "skipped")


def test_without_mail_the_page_says_whom_to_ask(cast, visitor):
    stranger = visitor()
    assert "Ask an admin" in stranger.words(stranger.post("/forgot/", {"name": cast.reviewer.username}))
    assert not PasswordLink.objects.exists()


def test_the_command_invites(command, visitor):
    printed = command("user", "add", "sample-ada", "--role", "admin", "--link")
    assert (choose(visitor, link_in(printed)), can_sign_in(visitor, "sample-ada")) == (302, True)
