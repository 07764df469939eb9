"""Managing people who sign in through an identity provider."""

from argparse import Namespace

import pytest
from django.contrib.auth.models import Group

from agentflow.accounts import people
from agentflow.accounts.models import PasswordLink
from agentflow.cli.commands import signing_in
from tests.accounts.reading import News, data_of, sql
from tests.accounts.test_links import ask, can_sign_in, choose, link_in, mailed
from tests.signin.test_sign_on import provider, sign_on
from tests.signin.ways_in import is_in, sign_in, turn_on

__all__ = ["provider", "sign_on"]


def connect(account, subject="ada-1"):
    signing_in.connect(Namespace(name=account.username, subject=subject))


def test_only_an_admin_gives_a_password_and_only_once_the_provider_is_left(engine, cast, sign_on, visitor, smtp):
    admin, person = visitor(cast.admin), cast.reviewer
    earlier = link_in(ask(admin, person))
    connect(person)
    sign_on()
    ask(admin, person), ask(admin, person, "mail-link"), visitor().post("/forgot/", {"name": person.username})
    assert (choose(visitor, earlier), mailed(smtp), PasswordLink.objects.count()) == (404, [], 0)

    signing_in.disconnect(Namespace(name=person.username))
    visitor().post("/forgot/", {"name": person.username})
    assert mailed(smtp) == [] and "No password" in admin.read("/people/", q=person.username)
    assert choose(visitor, link_in(ask(admin, person))) == 302 and can_sign_in(visitor, person.username)


def test_an_admin_is_told_what_the_next_sign_in_undoes(cast, sign_on, visitor):
    admin, warning = visitor(cast.admin), "identity provider sets its groups at each sign-in"
    connect(cast.reviewer)
    listed = admin.read("/people/", q=cast.reviewer.username)
    assert "single sign-on" in listed and "No password" not in listed
    assert [warning in admin.read(each.get_absolute_url()) for each in (cast.reviewer, cast.outsider)] == [True, False]
    assert "needs no invitation" in admin.read("/people/invite/")

    address = f"/groups/{Group.objects.get(name='finance').pk}/"
    for person, is_warned in ((cast.reviewer, True), (cast.second_reviewer, False)):
        page = admin.words(admin.post(address, {"person": person.pk, "remove": "on"}, follow=True))
        assert ("no longer in finance" in page, "next sign-in undoes" in page) == (True, is_warned)


def test_switching_off_ends_a_session_that_the_provider_began_and_it_begins_no_other(cast, sign_on, visitor):
    session = sign_on().client
    assert is_in(session)
    ask(visitor(cast.admin), people.find("sample-ada"), "switch-off")
    assert (is_in(session), sign_on().status_code) == (False, 403)


def test_the_last_admin_is_the_last_with_a_password_or_a_provider(cast, sign_on):
    other = people.add("sample-other", ["admin"])
    connect(other)
    sign_on()
    signing_in.disconnect(Namespace(name=other.username))
    with pytest.raises(people.AccountError, match="last admin"):
        people.change(cast.admin, is_active=False)
    connect(other)
    people.change(cast.admin, is_active=False)
    with pytest.raises(people.AccountError, match="last admin"):
        people.change(other, is_active=False)


def test_a_way_in_that_sql_changes_is_an_event_and_one_that_a_page_changes_is_only_one(cast, sign_on, visitor):
    news = News(cast.admin, cast.reviewer)
    sign_on()
    sign_in(client := visitor(), cast.admin)
    turn_on(client)
    assert [line for line in news() if "changed the" in line] == []

    sql("UPDATE socialaccount_socialaccount SET user_id = %s", cast.reviewer.pk)
    sql("UPDATE mfa_authenticator SET data = data")
    assert sorted(news()) == [f"SQL changed the single sign-on of sample-{name}" for name in ("ada", "reviewer")]
    sql("DELETE FROM mfa_authenticator WHERE type = 'totp'")
    [event] = news.events()
    was, now = data_of(event)["was"], data_of(event)["now"]
    assert (event.about, was["type"], "data" in was, now) == ("two-step sign-in of sample-admin", "totp", False, None)
    sql("TRUNCATE mfa_authenticator")
    assert news() == ["SQL emptied the table mfa_authenticator"]
