import pytest

from agentflow.accounts import people
from approvals.errors import NotAllowed
from approvals.models import Obligation
from approvals.notifications import contacts
from approvals.notifications.models import Channel, Proposal
from audit.models import Event
from audit.verification import verify
from tests.support import slack
from tests.support.policy import enact
from tests.support.telling import WEBHOOK_SECRET

SLACK = {"url": "https://example.com/api", "token": "xoxb-SECRET", "secret": "SECRET-WORD"}
NEW = "/notifications/channels/new/slack/"


@pytest.fixture
def other(cast):
    second = cast.admin and cast.reviewer and cast.second_reviewer and people.add("sample-second-admin", ["admin"])
    enact(second_admin=True)
    return second


def propose(admin, page, given):
    answer = admin.post(page, given)
    request = Obligation.objects.latest("created_at")
    assert answer.url == request.get_absolute_url()
    return request


def test_a_channel_waits_for_the_other_admin_who_sees_no_secret(engine, cast, other, visitor):
    request = propose(visitor(cast.admin), NEW, SLACK | {"is_on": "on"})
    page = visitor(other).read(request.get_absolute_url())
    assert "https://example.com/api" in page and "A new one" in page and "SECRET" not in page + str(request.request)
    with pytest.raises(NotAllowed):
        engine.decide(request, cast.admin)
    assert not Channel.objects.exists()
    engine.decide(request, other)
    channel = Channel.objects.get()
    assert (channel.options, channel.is_on, Proposal.objects.count()) == (SLACK, True, 0) and verify()


def test_a_rejected_or_outdated_change_is_not_applied(engine, cast, other, visitor):
    admin = visitor(cast.admin)
    rejected, first, second = (propose(admin, NEW, SLACK | {"token": token}) for token in "abc")
    engine.decide(rejected, other, "reject")
    engine.decide(first, other)
    engine.decide(second, other)
    assert (Channel.objects.get().options["token"], Proposal.objects.count()) == ("b", 0)
    assert Event.objects.get(kind="policy.stale").ref == second.id


def test_switching_a_channel_off_never_waits_and_switching_it_on_or_moving_it_does(cast, hook, other, visitor):
    admin, page, given = visitor(cast.admin), hook.channel.get_absolute_url(), {"url": hook.channel.options["url"]}
    admin.post(page, given)
    assert not Channel.objects.get().is_on and not Obligation.objects.exists()
    propose(admin, page, given | {"is_on": "on"})
    moving = propose(admin, page, {"url": f"{hook.url}/NEW-PATH", "secret": WEBHOOK_SECRET})
    assert "at another path" in str(moving.request) and "PATH" not in str(moving.request)
    assert (Channel.objects.get().is_on, Channel.objects.get().options) == (False, hook.channel.options)


def test_a_persons_addresses_wait_too_except_for_taking_a_slack_id_away(engine, cast, other, visitor):
    admin, was = visitor(cast.admin), slack.link(cast.reviewer)
    pages = [f"/notifications/channels/people/{each.pk}/" for each in (cast.reviewer, cast.second_reviewer)]
    first, same_id = (propose(admin, page, {"slack_id": "U0NEW"}) for page in pages)
    propose(admin, pages[0], {"address": "other@example.com"})
    assert (contacts.of(cast.reviewer).slack_id, contacts.of(cast.reviewer).address) == (was, "")
    engine.decide(first, other)
    engine.decide(same_id, other)
    assert (contacts.of(cast.reviewer).slack_id, contacts.of(cast.second_reviewer).slack_id) == ("U0NEW", "")
    admin.post(pages[0], {})
    assert contacts.of(cast.reviewer).slack_id == ""
