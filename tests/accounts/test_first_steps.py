"""What the only admin of a new installation is told, on the way to a reviewer who can decide."""

import re

from agentflow.accounts import people
from approvals.notifications.models import Delivery
from tests.support import policy, telling

INVITATION = {"name": "sample-rae", "roles": ["reviewer"], "email": "rae@example.com"}
UNREACHED = "no request can reach"


def steps_done(admin):
    return re.findall(r'">([^<]*)</a><p.*\n.*>Done<', admin.get("/people/").content.decode())


def test_the_sign_in_page_names_the_command_only_while_there_is_no_account(cast, visitor):
    assert "agentflow user add NAME --role admin operator" in visitor().read("/sign-in/")
    assert cast.admin
    assert "user add" not in visitor().read("/sign-in/")


def test_the_first_admin_lands_on_the_steps_which_end_when_a_reviewer_has_signed_in(visitor):
    admin = visitor(people.add("sample-ada", ["admin", "operator"]))
    assert admin.get("/").url == "/people/"
    assert "First steps" in admin.read("/people/") and steps_done(admin) == []

    admin.post("/groups/", {"name": "finance"})
    admin.post("/people/invite/", INVITATION | {"groups": ["finance"]})
    policy.enact(policy.TO_LEGAL)
    assert steps_done(admin) == ["Add a group", "Invite a reviewer", "Add a rule"]
    assert admin.get("/").url == "/dashboard/"

    visitor(people.find("sample-rae"))
    assert "First steps" not in admin.read("/people/")


def test_a_reviewer_without_a_group_is_pointed_out(cast, visitor):
    admin = visitor(cast.admin)
    assert UNREACHED in admin.words(admin.post("/people/invite/", INVITATION))
    rae = people.find("sample-rae")
    assert UNREACHED in admin.read(rae.get_absolute_url()) and "In no group" in admin.read("/people/")

    people.change(rae, groups=["finance"])
    assert UNREACHED not in admin.read(rae.get_absolute_url()) and "In no group" not in admin.read("/people/")


def test_a_groups_page_leads_to_an_invitation_into_it(cast, visitor):
    admin = visitor(cast.admin)
    page = admin.post("/groups/", {"name": "R&D"}, follow=True).content.decode()
    [address] = re.findall(r'href="(/people/invite/[^"]*)"', page)
    assert admin.get(address).context["form"]["groups"].value() == ["R&D"]


def test_a_group_that_only_a_rule_names_is_listed(cast, visitor):
    admin = visitor(cast.admin)
    policy.enact(policy.TO_LEGAL)
    assert "legal There is no such group yet · named by the rules Needs a reviewer" in admin.read("/groups/")
    assert "Did you mean the group 'legal'" in admin.words(admin.post("/groups/", {"name": "Legal"}))


def test_an_invitation_that_the_mail_server_refuses_is_not_called_sent(cast, visitor):
    with telling.MailServer() as server:
        telling.set_up_mail(server.port)
        admin = visitor(cast.admin)
        page = admin.post("/people/invite/", INVITATION).url
        assert "A link is on its way" in admin.read(page)
        Delivery.objects.update(error="The mail server refused the address.")
        said = admin.read(page)
        assert "has not been delivered. The mail server refused the address." in said and "was sent" not in said
        telling.deliver()
    assert "A link was sent to rae@example.com" in admin.read(page)


def test_an_invitation_warns_of_links_that_open_only_on_the_server(cast, visitor, settings):
    admin = visitor(cast.admin)
    assert "only on the machine" in admin.read("/people/invite/")
    settings.AGENTFLOW_URL = "https://flows.example.com"
    assert "only on the machine" not in admin.read("/people/invite/")
