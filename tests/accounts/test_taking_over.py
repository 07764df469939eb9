"""Whoever has had someone's password neither sheds the mark of it, nor stays in once it is reset."""

import pytest
from django.contrib.auth.hashers import make_password
from django.db import transaction

from agentflow.accounts import links, people, tokens
from agentflow.accounts.models import Account, Token
from agentflow.signin import identities, two_step
from approvals.notifications import contacts
from tests.accounts.reading import decision_data
from tests.accounts.test_links import NEW, ask, can_sign_in, choose, invite, link_in, mailed
from tests.accounts.test_tokens import approve_with, make
from tests.signin.test_sign_on import NEEDED, read_settings
from tests.signin.ways_in import is_in, key_on, sign_in
from tests.support import slack
from tests.support.cast import PASSWORD
from tests.support.identity import code_for
from tests.support.requests import open_one
from tests.support.waiting import in_background, until_blocked

CHANGE = {"old_password": PASSWORD, "new_password1": NEW, "new_password2": NEW}


@pytest.fixture
def take_over(cast, visitor):
    def by_a_shown_link(person):
        choose(visitor, link_in(ask(visitor(cast.admin), person)))
        person.refresh_from_db()
        return visitor(person)

    return by_a_shown_link


def test_a_token_carries_the_mark_and_the_story_tells_of_both(cast, visitor, take_over):
    _, token = make(take_over(cast.reviewer), "/tokens/", "obligations:decide")
    asked = open_one()

    assert approve_with(token, asked) == 200

    assert decision_data(asked)["password_link_shown_to"] == "sample-admin"
    story = visitor(cast.auditor).read(f"/history/{asked.trail_id}/decisions/{asked.id}/")
    assert "made by sample-reviewer Password Set by a link that sample-admin could read" in story


@pytest.mark.parametrize("way", ["link", "command", "provider"])
def test_what_clears_the_mark_ends_the_tokens_and_the_buttons(cast, visitor, command, take_over, way):
    _, token = make(take_over(person := cast.reviewer), "/tokens/", "obligations:decide")
    slack.link(person)
    kept = tokens.issue(person)

    {
        "link": lambda: choose(visitor, links.make(person, people.OWNER).address),
        "command": lambda: command("user", "password", person.username),
        "provider": lambda: identities.connect(read_settings(**NEEDED), person, "ada-1", people.OWNER),
    }[way]()

    assert "sample-admin" not in people.find(person.username).link_shown_to
    assert "not turned on" in slack.click(person, open_one())
    assert [approve_with(each, open_one()) for each in (token, kept)] == [401, 200]


def test_an_ordinary_reset_leaves_the_buttons(cast):
    slack.link(cast.reviewer)
    people.set_password(cast.reviewer, NEW)
    assert slack.click(cast.reviewer, open_one(disclose=True)) is None


def test_mail_that_was_diverted_in_the_victims_own_name_does_not_clear_it(cast, visitor, smtp, take_over):
    other = people.add("sample-other", ["admin"], password=PASSWORD)
    take_over(other)
    contacts.set_addresses(other, other.username, address="admin@example.com", slack_id="")
    visitor().post("/forgot/", {"name": other.username})

    assert choose(visitor, mailed(smtp)[0][1], PASSWORD) == 302

    assert people.find(other.username).link_shown_to == "sample-admin"


@pytest.mark.parametrize("leaving", [{"is_active": False}, {"roles": ["auditor"]}])
def test_the_links_that_an_admin_was_shown_end_when_they_leave(cast, visitor, smtp, leaving):
    people.add("sample-next", ["admin"], password=PASSWORD)
    admin = visitor(cast.admin)
    shown = [ask(admin, cast.reviewer), invite(admin, name="sample-spare", roles=["admin"]).content.decode()]
    invite(admin, email="ada@example.com")

    people.change(cast.admin, **leaving)

    assert [choose(visitor, link_in(page)) for page in shown] == [404, 404]
    assert choose(visitor, mailed(smtp)[0][1]) == 302


@pytest.mark.parametrize("name", ["owner", "system"])
def test_no_account_gets_a_name_of_the_historys_own_in_wide_letters(cast, visitor, name):
    admin, wide = visitor(cast.admin), "".join(chr(ord(letter) + 0xFEE0) for letter in name)
    assert "kept for the history" in admin.words(invite(admin, name=wide))
    assert not Account.objects.filter(username=name).exists()


def test_a_name_that_grows_when_it_is_made_plain_is_refused(cast, visitor):
    assert invite(visitor(cast.admin), name="\ufb03" * 100).status_code == 422


@pytest.mark.parametrize("meanwhile", ["reset", "switched off", "signed out"])
@pytest.mark.parametrize("attempt", ["password", "token", "codes"])
def test_a_request_that_is_under_way_outlives_nothing(cast, visitor, attempt, meanwhile):
    sign_in(thief := visitor(), person := cast.reviewer)
    key = key_on(thief.get("/two-step/set-up/"))
    send = {
        "password": lambda: thief.post("/password/", CHANGE),
        "token": lambda: make(thief, "/tokens/", "obligations:decide"),
        "codes": lambda: thief.post("/two-step/set-up/", {"code": code_for(key)}),
    }[attempt]

    with transaction.atomic():
        {
            "reset": lambda: people.set_password(person, "the owner's own again"),
            "switched off": lambda: people.change(person, is_active=False),
            "signed out": lambda: people.end_sessions(person),
        }[meanwhile]()
        sent = in_background(send)
        until_blocked()
    sent.result(30)

    assert people.find(person.username).is_active == (meanwhile != "switched off")
    kept = is_in(thief), can_sign_in(visitor, person.username), Token.objects.exists(), two_step.is_on(person)
    assert kept == (False, False, False, False)


@pytest.fixture
def weakly_hashed(cast):
    """A salt this short makes Django hash the password again."""
    cast.reviewer.password = make_password(PASSWORD, salt="x")
    cast.reviewer.save()
    return cast.reviewer


def test_a_stronger_hash_does_not_undo_a_reset(weakly_hashed):
    people.set_password(people.find(weakly_hashed.username), NEW)
    weakly_hashed.check_password(PASSWORD)
    assert people.find(weakly_hashed.username).check_password(NEW)


@pytest.mark.parametrize(("address", "typed"), [("/password/", CHANGE), ("/sign-in/again/", {"password": PASSWORD})])
def test_nor_does_it_end_the_session_that_gave_the_password(weakly_hashed, visitor, address, typed):
    client = visitor(weakly_hashed)
    assert client.post(address, typed).url == "/" and is_in(client)
