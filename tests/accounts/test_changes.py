"""Changes to people, groups, tokens and rules are events, whichever way they were made."""

from contextlib import suppress

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import Group
from django.db import transaction

from agentflow.accounts import changes, people, tokens
from agentflow.accounts.models import Account, Change, Token
from audit import sentences
from audit.models import Event
from tests.accounts.reading import News, data_of, sql
from tests.support import policy
from tests.support.cast import PASSWORD
from tests.support.waiting import together


def test_a_commands_changes_are_events_in_its_own_commit(command):
    command("user", "add", "sample-ada", "--role", "reviewer", "--group", "finance")
    command("user", "change", "sample-ada", "--role", "auditor", "--group")

    events = list(Event.objects.order_by("id"))
    assert sorted(map(sentences.say, events)) == [
        "owner added sample-ada to finance",
        "owner added the account sample-ada",
        "owner added the group finance",
        "owner gave the role auditor to sample-ada",
        "owner gave the role reviewer to sample-ada",
        "owner removed sample-ada from finance",
        "owner took the role reviewer from sample-ada",
    ]
    assert {data_of(event)["way"] for event in events} == {"on the command line"}
    assert not Change.objects.exists()


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("UPDATE accounts_account SET is_superuser = true", "changed the details of sample-reviewer"),
        ("UPDATE accounts_account SET username = 'sample-other'", "changed the details of sample-other"),
        ("UPDATE accounts_account SET password = 'x'", "changed the password of sample-reviewer"),
        ("UPDATE accounts_account SET is_active = false", "switched sample-reviewer off"),
        ("DELETE FROM accounts_account_groups", "took the role reviewer from sample-reviewer"),
        ("TRUNCATE accounts_account_groups", "emptied the table accounts_account_groups"),
        (
            "UPDATE auth_group SET name = 'role:admin' WHERE name = 'finance'",
            "renamed the group finance to role:admin",
        ),
        (
            "WITH made AS (INSERT INTO auth_group (name) VALUES ('board') RETURNING id) "
            "UPDATE accounts_account_groups SET group_id = made.id FROM made "
            "WHERE group_id = (SELECT id FROM auth_group WHERE name = 'finance')",
            "added sample-reviewer to board",
        ),
        ("UPDATE accounts_token SET scopes = NULL", "changed token {} of sample-reviewer"),
        ("UPDATE accounts_token SET digest = 'mine'", "changed token {} of sample-reviewer"),
        ("DELETE FROM accounts_token", "revoked token {} of sample-reviewer"),
        (
            "INSERT INTO accounts_token (id, account_id, digest, created_at) "
            "SELECT 0, id, 'mine', now() FROM accounts_account",
            "made token 0 of sample-reviewer",
        ),
        ("UPDATE rules_policy SET version = 1, stamp = gen_random_uuid()", "put version 1 of the rules in force"),
        ("UPDATE rules_policy SET stamp = NULL", "put version 0 of the rules in force"),
        ("DELETE FROM rules_policy", "put version 0 of the rules in force"),
    ],
)
def test_plain_sql_is_an_event(cast, statement, said):
    tokens.issue(cast.reviewer, scopes=["runs:read"])
    policy.enact(policy.SMALL)
    policy.enact(policy.NEVER)
    news, said = News(), said.format(Token.objects.get().pk)

    sql(statement)

    assert [line for line in news() if line.startswith(f"SQL {said}")]


def test_the_orm_is_an_event_even_for_an_account_that_is_gone(cast):
    news = News(cast.auditor)
    cast.auditor.groups.add(Group.objects.create(name="board"))
    Account.objects.filter(pk=cast.auditor.pk).delete()

    assert {"SQL added sample-auditor to board", "SQL deleted the account sample-auditor"} <= set(news())


def test_what_changes_nothing_is_no_event(cast, visitor):
    token = tokens.issue(cast.reviewer)
    news = News()
    policy.enact(policy.SMALL)
    policy.enact(policy.NEVER)
    cast.reviewer.save()
    visitor(cast.reviewer)
    tokens.account_for(token)
    with suppress(people.AccountError), changes.by("sample-admin", "in a test"):
        people.change(cast.reviewer, groups=["legal"])
        people.change(cast.reviewer, roles=["king"])

    assert news() == []


def test_an_event_holds_what_changed_and_no_secret(cast):
    news = News(cast.reviewer)
    sql("UPDATE accounts_account SET email = 'ada@example.com', password = 'THE-HASH'")
    tokens.issue(cast.reviewer)

    assert "THE-HASH" not in str(list(Change.objects.values()))
    details, password, token = map(data_of, news.events())
    assert details["email"] == {"was": "", "now": "ada@example.com"}
    assert password.keys() == {"way", "changed_at"}
    assert "digest" not in token


def test_an_actor_is_named_only_for_their_own_transaction(cast):
    news = News(cast.reviewer)
    with changes.by("sample-admin", "in a test"):
        people.change(cast.reviewer, groups=[])
    people.change(cast.reviewer, groups=["finance"])

    assert news() == ["sample-admin removed sample-reviewer from finance", "SQL added sample-reviewer to finance"]


def test_a_stronger_hash_is_not_taken_for_a_strangers_change(cast):
    Account.objects.filter(pk=cast.reviewer.pk).update(password=PBKDF2PasswordHasher().encode(PASSWORD, "salt", 1))
    news = News()

    assert Account.objects.get().check_password(PASSWORD)

    [event] = news.events()
    assert (event.actor, data_of(event)["way"]) == ("system", "the same password, under a stronger hash")


def test_two_schedulers_record_each_change_once(database):
    with transaction.atomic():
        Group.objects.bulk_create(Group(name=f"group {number}") for number in range(30))

    assert together(changes.record_noted, changes.record_noted) == [None, None]

    assert sorted(Event.objects.values_list("about", flat=True)) == sorted(Group.objects.values_list("name", flat=True))


def test_changing_ones_own_password_is_ones_own_event_and_ends_the_other_sessions(cast, visitor):
    here, elsewhere, news = visitor(cast.reviewer), visitor(cast.reviewer), News()
    new = {"new_password1": "another sample", "new_password2": "another sample"}

    assert here.post("/password/", {"old_password": PASSWORD, **new}).status_code == 302

    assert "sample-reviewer changed the password of sample-reviewer" in news()
    assert (here.get("/inbox/").status_code, elsewhere.get("/inbox/").status_code) == (200, 302)
