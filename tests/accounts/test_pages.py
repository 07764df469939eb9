"""The admin's pages of people and groups."""

import json

import pytest
from django.contrib.auth.models import Group
from django.db import transaction

from agentflow.accounts import links, people
from agentflow.accounts.models import Account
from agentflow.accounts.roles import roles_of
from agentflow.cli.main import main
from approvals.access import groups_of
from tests.accounts.reading import News
from tests.support.cast import PASSWORD
from tests.support.requests import open_one
from tests.support.waiting import in_background, until_blocked


def saving(admin, person):
    """Opens the person's page, and gives the click that comes later."""
    address = person.get_absolute_url()
    seen = admin.get(address).context["form"]["seen"].value()
    return lambda **form: admin.words(admin.post(address, {"seen": seen, **form}, follow=True))


def test_roles_and_groups_are_changed_in_the_admins_name(cast, visitor):
    admin, news = visitor(cast.admin), News(cast.outsider)

    page = saving(admin, cast.outsider)(roles=["reviewer", "auditor"], groups=["finance"], new_group=" Board & <b> ")

    assert (roles_of(cast.outsider), groups_of(cast.outsider)) == (["reviewer", "auditor"], ["Board & <b>", "finance"])
    assert "sample-admin added sample-outsider to Board & <b>" in page
    assert "sample-admin removed sample-outsider from legal" in news()


def test_a_page_left_open_gives_back_nothing_that_was_taken_since(cast, visitor):
    save = saving(visitor(cast.admin), cast.reviewer)
    people.change(cast.reviewer, groups=[])

    assert "have changed since" in save(roles=["reviewer", "auditor"], groups=["finance"])
    assert (roles_of(cast.reviewer), groups_of(cast.reviewer)) == (["reviewer"], [])


@pytest.mark.parametrize(
    ("form", "complaint"),
    [
        ({"name": "SAMPLE-ADMIN"}, "already an account"),
        ({"name": "Owner"}, "kept for the history"),
        ({"name": "Ada Sample"}, "with no space"),
        ({"name": "a\0b"}, "Null characters"),
        ({"email": "nobody"}, "valid email"),
        ({"roles": []}, "Choose at least one"),
        ({"new_group": "role:admin"}, "cannot name a group"),
        ({"groups": ["role:admin"]}, "valid choice"),
    ],
)
def test_a_mistake_in_an_invitation_is_named_and_adds_nobody(cast, visitor, form, complaint):
    admin = visitor(cast.admin)
    answer = admin.post("/people/invite/", {"name": "sample-ada", "roles": ["reviewer"]} | form)
    assert (answer.status_code, complaint in admin.words(answer), Account.objects.count()) == (422, True, 1)


def test_the_last_admin_stays_by_every_route(cast, visitor, command):
    admin = visitor(cast.admin)
    people.add("sample-only-invited", ["admin"])
    people.change(people.add("sample-gone", ["admin"], password=PASSWORD), is_active=False)

    refusals = [
        saving(admin, cast.admin)(roles=["auditor"]),
        saving(admin, cast.admin)(roles=["admin", "agent"]),
        admin.words(admin.post(f"/people/{cast.admin.pk}/do/switch-off", follow=True)),
        command("user", "change", "sample-admin", "--no-active"),
        command("user", "change", "sample-admin", "--role", "reviewer"),
    ]

    assert ["is the last admin" in each for each in refusals] == [True] * 5
    assert (roles_of(cast.admin), admin.get("/people/").status_code) == (["admin"], 200)


def test_an_admin_can_step_down_once_there_is_another(cast, visitor):
    people.add("sample-next", ["admin"], password=PASSWORD)
    assert "are saved" in saving(visitor(cast.admin), cast.admin)(roles=["auditor"])


def test_of_two_admins_who_step_down_at_once_one_stays(cast):
    first, second = cast.admin, people.add("sample-next", ["admin"], password=PASSWORD)
    with transaction.atomic():
        people.change(first, roles=["auditor"])
        other = in_background(lambda: people.change(second, roles=["auditor"]))
        until_blocked()
    assert "is the last admin" in str(other.exception(30))


def test_an_admin_who_is_removed_while_their_click_waits_changes_nothing(cast, visitor):
    people.add("sample-next", ["admin"], password=PASSWORD)
    admin, reviewer = visitor(cast.admin), cast.reviewer
    with transaction.atomic():
        people.change(cast.admin, roles=["auditor"])
        click = in_background(lambda: admin.post(f"/people/{reviewer.pk}/do/switch-off"))
        until_blocked()
    assert (click.result(30).status_code, Account.objects.get(pk=reviewer.pk).is_active) == (403, True)


def test_someone_is_signed_out_switched_off_and_on(cast, visitor):
    admin, session, news = visitor(cast.admin), visitor(cast.reviewer), News()

    admin.post(f"/people/{cast.reviewer.pk}/do/sign-out")
    assert session.get("/inbox/").status_code == 302
    admin.post(f"/people/{cast.reviewer.pk}/do/switch-off")
    assert "sample-reviewer Reviewer · in finance" in admin.read("/people/", q="REV", role="reviewer")
    assert "Switched off" in admin.read("/people/")
    admin.post(f"/people/{cast.reviewer.pk}/do/switch-on")

    assert news() == [
        "sample-admin ended every session of sample-reviewer",
        "sample-admin switched sample-reviewer off",
        "sample-admin switched sample-reviewer on",
    ]


def test_an_agent_is_added_with_the_person_behind_it(cast, visitor):
    admin = visitor(cast.admin)
    page = admin.post("/people/add-agent/", {"name": "sample-bot", "person": cast.operator.pk}, follow=True)
    assert "sample-operator stands behind it" in admin.words(page)
    assert roles_of(Account.objects.get(username="sample-bot")) == ["agent"]


def test_a_group_that_a_request_waits_for_is_added_staffed_emptied_and_deleted(cast, visitor):
    admin, asked = visitor(cast.admin), open_one(reviewers=["board"])
    assert "board There is no such group yet · 1 request waiting Needs a reviewer" in admin.read("/groups/")

    address = admin.post("/groups/", {"name": "board"}).url
    admin.post(address, {"person": cast.reviewer.pk})
    assert groups_of(cast.reviewer) == ["board", "finance"]
    assert visitor(cast.reviewer).get(asked.get_absolute_url()).status_code == 200
    assert "still has members" in admin.words(admin.post(address, {"delete": ""}, follow=True))

    admin.post(address, {"person": cast.reviewer.pk, "remove": "on"})
    admin.post(address, {"delete": ""})
    assert (groups_of(cast.reviewer), Group.objects.filter(name="board").exists()) == (["finance"], False)


def test_a_role_is_no_group(cast, visitor):
    admin = visitor(cast.admin)
    assert admin.post(f"/groups/{Group.objects.get(name='role:admin').pk}/", {"delete": ""}).status_code == 404
    assert admin.post("/groups/", {"name": "role:admin"}).status_code == 422


def test_the_list_takes_no_more_queries_for_more_people(cast, visitor, django_assert_max_num_queries):
    admin = visitor(cast.admin)
    Account.objects.bulk_create(Account(username=f"sample-{number}") for number in range(60))
    with django_assert_max_num_queries(12):
        assert "Next" in admin.read("/people/")


def test_a_group_that_differs_only_in_case_is_refused_by_every_route(cast, visitor, command):
    admin, meant = visitor(cast.admin), "Did you mean the group"
    invitation = {"name": "sample-ada", "roles": ["reviewer"], "new_group": "Finance"}

    assert meant in saving(admin, cast.reviewer)(roles=["reviewer"], new_group="Finance")
    assert meant in admin.words(admin.post("/people/invite/", invitation))
    assert meant in admin.words(admin.post("/groups/", {"name": "Finance"}))
    assert meant in command("user", "add", "sample-ada", "--role", "reviewer", "--group", "Finance")
    assert meant in command("user", "change", cast.reviewer.username, "--group", "finance ")
    assert not Group.objects.filter(name__in=["Finance", "finance "]).exists()


def test_a_group_that_a_request_waits_for_may_look_like_another(cast, visitor):
    open_one(reviewers=["Finance"])
    assert cast.reviewer
    assert visitor(cast.admin).post("/groups/", {"name": "Finance"}).status_code == 302


def test_a_shared_address_and_a_new_group_are_pointed_out(cast, visitor, capsys):
    admin, caution = visitor(cast.admin), "sample-ada has this address too"
    people.add("sample-ada", ["reviewer"], email="ada@example.com")

    invitation = {"name": "sample-bo", "roles": ["reviewer"], "email": "ADA@example.com"}
    assert caution in admin.words(admin.post("/people/invite/", invitation))
    with pytest.raises(SystemExit):
        main(["user", "add", "sample-cy", "--role", "reviewer", "--group", "a,b", "--email", "ada@example.com"])
    remarks = capsys.readouterr().err
    assert (caution in remarks, "The group 'a,b' is new." in remarks) == (True, True)


def test_the_command_lists_accounts_with_those_switched_off_last(cast, command):
    assert "There is no account" in command("user", "list")
    people.change(people.add("sample-ada", ["auditor"]), is_active=False)
    name = cast.reviewer.username

    rows = [" ".join(line.split()) for line in command("user", "list").splitlines()[1:]]
    assert rows == [f"{name} reviewer finance password never", "sample-ada auditor none switched off never"]
    listed = [json.loads(line) for line in command("user", "list", "--json").splitlines()]
    assert [(each["name"], each["is_active"]) for each in listed] == [(name, True), ("sample-ada", False)]


def test_a_mistyped_address_is_corrected_by_a_command_which_ends_the_invitation(cast, command):
    ada = people.add("sample-ada", ["reviewer"], email="ada@exmaple.com")
    links.make(ada, people.OWNER)
    news = News(ada)

    assert "valid email" in command("user", "change", "sample-ada", "--email", "ada@")
    assert "Address: ada@example.com" in command("user", "change", "sample-ada", "--email", "ada@example.com")
    assert (people.find("sample-ada").email, ada.links.count(), len(news())) == ("ada@example.com", 0, 1)
