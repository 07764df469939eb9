"""An alert goes out once when a line has lasted, and once when it has cleared."""

import json

import pytest
from standardwebhooks import Webhook

from agentflow.accounts import people
from agentflow.attention import alerts, failures, lines, upkeep
from agentflow.attention.models import Alert, Watch
from agentflow.engine import controls
from agentflow.engine.obstacles import stops
from approvals.notifications import contacts, deliveries, outbox
from approvals.notifications.models import Delivery
from tests.attention.scenes import beat, define_shop
from tests.engine.test_further_choices import define_loan
from tests.support import slack, telling
from tests.support.waiting import together


@pytest.fixture
def watch(engine):
    """Rounds of a scheduler's, each so many seconds after the last."""
    Watch.objects.create(id=1)

    def rounds(*pauses, **processes):
        for seconds in pauses:
            engine.move_clock(seconds=seconds)
            beat(**processes)
            alerts.watch()
        # An alert's end is not due before its beginning has been sent.
        telling.deliver(), telling.deliver()

    return rounds


def heard(hook):
    """Since the last time, as (raised or cleared, key)."""
    bodies, hook.requests = [json.loads(each.body) for each in hook.requests], []
    return [(each["type"][6:], each["data"]["key"]) for each in bodies if each["type"].startswith("alert.")]


def test_a_line_is_told_once_when_it_has_lasted_and_once_when_it_has_cleared(watch, hook):
    watch(5, 20, worker=False)
    assert hook.requests == []
    watch(10, 30, 30, 30, worker=False)
    watch(5, 45)
    assert len(hook.requests) == 1
    watch(15, 30, 30)
    raised, cleared = (Webhook(telling.WEBHOOK_SECRET).verify(each.body, dict(each.headers)) for each in hook.requests)
    assert (raised["type"], cleared["type"]) == ("alert.raised", "alert.cleared") and raised["data"] == cleared["data"]
    assert raised["data"]["kind"] == "no_worker" and raised["data"]["url"].endswith("/dashboard/")
    assert "agentflow worker" in raised["data"]["remedy"] and not Alert.objects.exists()


def test_a_line_that_comes_and_goes_does_not_flap(watch, hook):
    for _ in range(3):
        watch(5, 20, worker=False), watch(5)
    assert heard(hook) == []
    watch(5, 30, worker=False)
    for _ in range(3):
        watch(5, 40), watch(5, worker=False)
    assert heard(hook) == [("raised", "no_worker")]


def test_a_line_that_was_seen_before_a_shutdown_has_not_lasted_through_it(watch, hook):
    watch(5, 3600, worker=False)
    assert heard(hook) == []
    watch(30, worker=False)
    assert heard(hook) == [("raised", "no_worker")]


def test_what_is_routine_is_told_only_after_a_quarter_of_an_hour(engine, cast, watch, hook):
    run = engine.start(define_loan().workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer, conditions=["A payslip"])
    engine.work()
    watch(*[55] * 17)
    assert heard(hook) == []
    watch(55)
    assert "The first approval lapses at" in json.loads(hook.requests[0].body)["data"]["cause"]
    assert heard(hook) == [("raised", "not_run:held")]


def test_several_schedulers_tell_once(engine, watch, hook):
    watch(5, worker=False)
    engine.move_clock(seconds=30), beat(worker=False)
    # Even if all of them have got as far as to judge a look of their own.
    looks = [lines.look() for _ in range(4)]
    assert together(*(lambda look=look: alerts.judge(look) for look in looks), alerts.watch) == [None] * 5
    telling.deliver()
    assert heard(hook) == [("raised", "no_worker")]


def test_a_look_that_was_overtaken_is_not_believed(engine, watch):
    beat(worker=False)
    stale = lines.look()
    watch(5)
    alerts.judge(stale)
    assert not Alert.objects.exists()


def test_operators_are_told_by_mail_and_in_slack_and_admins_of_what_takes_an_admin(cast, watch, smtp, chat, visitor):
    gone, mute = (people.add(f"sample-{name}", ["operator"]) for name in ("gone", "mute"))
    telling.give_addresses(cast.operator, cast.admin, cast.auditor, gone, mute)
    type(gone).objects.filter(pk=gone.pk).update(is_active=False)
    contacts.choose(mute, by_mail=False, by_slack=False, digest_hour=None, zone="UTC")
    slack.link(cast.operator)
    watch(5, 30, worker=False)
    assert "Start one with “agentflow worker”" in smtp.mails[0].text
    assert smtp.take() == [("operator", "Needs attention")]
    watch(5, 30, 30)
    assert smtp.take() == [("operator", "Cleared")]
    assert [each["text"] for each in chat.to(cast.operator)] == [
        f"{heading}: No worker is taking messages" for heading in ("Needs attention", "Cleared")
    ]
    stops.place("sample-operator")
    watch(5, 30)
    [to_admin] = [each for each in smtp.mails if "admin" in each["To"]]
    assert smtp.take() == [("admin", "Needs attention"), ("operator", "Needs attention")]
    assert visitor(cast.admin).get(to_admin.text.partition("Open it: ")[2].split()[0]).status_code == 200


def test_no_alert_holds_a_title_an_error_or_a_reason(engine, cast, watch, hook, smtp, chat):
    telling.give_addresses(cast.operator), slack.link(cast.operator)
    shop = define_shop(title=lambda state: "PAYLOAD")
    engine.start(shop.workflow, {"error": "PAYLOAD is wrong"}, key="PAYLOAD", labels={"customer": "PAYLOAD"})
    stops.place("sample-operator", reason="PAYLOAD")
    watch(5, 30)
    sent = [*(each.body.decode() for each in hook.requests + chat.requests), *map(str, smtp.mails)]
    assert len(sent) == 6 and "PAYLOAD" not in "".join(sent) + str(list(Alert.objects.values()))


def test_a_group_of_failures_does_not_clear_by_being_outgrown(engine, watch, hook):
    shop = define_shop()
    run = engine.start(shop.workflow, {"error": "No stock"})
    watch(5, 30)
    [(_, key)] = heard(hook)
    for letter in "abcdefgh"[: failures.MOST_GROUPS] * 2:
        engine.start(shop.workflow, {"error": f"No {letter}"})
    watch(5, 30, 30, 30)
    assert [what for what, _ in heard(hook)] == ["raised"] * (failures.MOST_GROUPS + 1)
    controls.cancel(run.id, "x")
    watch(5, 30, 30)
    assert sorted(heard(hook)) == [("cleared", key), ("cleared", "failed:others")]


def test_the_end_of_an_alert_never_overtakes_its_beginning(engine, watch, hook):
    hook.script = [(429, {})] * 2
    watch(5, 30, worker=False)
    Delivery.objects.update(attempts=5)
    watch(5), watch(30, 30)
    assert [each for each in heard(hook) if each[1] == "no_worker"] == [("raised", "no_worker")] * 2
    assert Delivery.objects.filter(what="alert.cleared", state="pending").count() == 1
    watch(4000)
    assert [each for each in heard(hook) if each[1] == "no_worker"] == [
        ("raised", "no_worker"),
        ("cleared", "no_worker"),
    ]


def test_an_alert_that_never_arrived_is_not_sent_again_once_it_is_over(watch, hook):
    hook.script = [(410, {})]
    watch(5, 30, worker=False)
    watch(5, 30, 30)
    deliveries.retry(hook.channel.id, "x"), telling.deliver()
    assert [each for each in heard(hook) if each[1] == "no_worker"] == [("raised", "no_worker")]


def test_an_alert_that_has_stood_for_months_still_clears(engine, watch, hook):
    watch(5, 30, worker=False)
    engine.move_clock(days=90), outbox.forget_the_old()
    watch(5, 30, 30)
    assert heard(hook) == [("raised", "no_worker"), ("cleared", "no_worker")]
    engine.move_clock(days=31), outbox.forget_the_old()
    assert not Delivery.objects.exists()


def test_the_demo_keeps_both_mails(cast, watch, visitor, settings):
    settings.AGENTFLOW_DEMO, operator = True, visitor(cast.operator)
    watch(5, worker=False), watch(30, worker=False), watch(5, 30, 30)
    words = operator.read("/demo/mail")
    assert "Needs attention" in words and "Cleared" in words


def test_another_process_reports_a_silent_scheduler_and_sends_nothing_else(engine, cast, watch, hook):
    stand_in = upkeep.StandIn()

    def stand_by(*pauses, **processes):
        for seconds in pauses:
            engine.move_clock(seconds=seconds), beat(**processes)
            stand_in.raise_alerts()
            for thread in stand_in.courier.busy.values():
                thread.join(30)

    hook.script = [(503, {})]
    telling.ask(), telling.deliver()
    hook.requests.clear()
    Delivery.objects.update(error="")
    stand_by(5, 30, worker=False)
    assert not Alert.objects.exists(), "While a scheduler is alive, it is left to that."
    stand_by(5, 30, scheduler=False)
    assert len(hook.requests) == 1 and heard(hook) == [("raised", "no_scheduler")]
    watch(5, 30, 30)
    assert heard(hook) == [("cleared", "no_scheduler")]
