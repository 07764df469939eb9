import json
import socket
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from standardwebhooks import Webhook

from agentflow.engine import scheduler
from approvals.notifications import channels, deliveries, outbox
from approvals.notifications.models import Channel, Delivery, Notice
from audit import wire
from audit.models import Event
from tests.support import telling
from tests.support.receiver import Receiver
from tests.support.refunds import define_refund
from tests.support.telling import ask, deliver
from tests.support.waiting import in_background, together, until


def test_a_notice_is_one_row_that_commits_or_rolls_back_with_its_change(smtp, cast):
    telling.give_addresses(cast.second_reviewer)
    with transaction.atomic():
        ask()
        transaction.set_rollback(True)
    with CaptureQueriesContext(connection) as queries:
        ask()
    assert sum("notifications_" in each["sql"] for each in queries) == Notice.objects.count() == 1
    assert len(smtp.take()) == 2


def test_with_no_channel_a_decision_runs_no_statement_for_messages(engine, cast, monkeypatch):
    monkeypatch.setattr(channels, "_BELIEVED_SECONDS", 600)
    monkeypatch.setattr(channels, "_none_until", 0)
    obligation = ask()
    with CaptureQueriesContext(connection) as queries:
        engine.decide(obligation, cast.reviewer)
    assert not any("notifications_" in each["sql"] for each in queries) and not Notice.objects.exists()


def test_a_mail_server_that_hangs_holds_up_no_run_no_deadline_and_no_other_channel(engine, cast, hook, visitor):
    telling.give_addresses(cast.reviewer)
    refund, stop = define_refund(), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        telling.set_up_mail(silent.getsockname()[1])
        serving = in_background(lambda: scheduler.serve(stop))
        try:
            run = engine.start(refund.workflow)
            with silent.accept()[0]:
                assert "Refund 120.00" in visitor(cast.reviewer).read("/inbox/")
                assert engine.approve(run, cast.reviewer).step == "refunded"
                late = ask(timeout=timedelta(milliseconds=1))
                until(
                    lambda: any(
                        b'"expired"' in each.body and str(late.id).encode() in each.body for each in hook.requests
                    )
                )
                hung = Delivery.objects.get(channel__medium="mail", attempts=1)
                assert hung.lease and not hung.error
                stop.set()
        finally:
            stop.set()
            serving.result(30)
    until(lambda: not Delivery.objects.exclude(lease=None).exists())


@pytest.mark.parametrize("trickles", [False, True])
def test_a_server_that_is_silent_or_trickles_is_given_up_on(cast, monkeypatch, trickles):
    assert cast.reviewer
    monkeypatch.setattr(wire, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        telling.set_up_webhook(f"http://127.0.0.1:{server.getsockname()[1]}/")
        ask()
        delivering = in_background(deliver)
        with server.accept()[0] as line, suppress(OSError):
            until(lambda: delivering.done() or not (line.send(b"x") if trickles else 1), seconds=20)
        delivering.result(30)
    assert (deliveries.in_trouble().get().state, Delivery.objects.get().lease) == ("pending", None)


def test_a_webhook_is_signed_and_keeps_its_id_through_retries(engine, hook):
    hook.script = [(500, {})]
    obligation = ask()
    deliver()
    deliver()
    assert len(hook.requests) == 1
    engine.move_clock(seconds=6)
    deliver()
    first, second = hook.requests
    event = Webhook(telling.WEBHOOK_SECRET).verify(second.body, dict(second.headers))
    assert (event["type"], event["data"]["id"]) == ("obligation.addressed", str(obligation.id))
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert b"PAYLOAD" not in second.body and not deliveries.in_trouble().exists()


def test_a_webhook_carries_the_call_only_if_it_is_disclosed(hook):
    ask(disclose=True)
    deliver()
    assert json.loads(hook.requests[0].body)["data"]["arguments"] == {"iban": "PAYLOAD"}


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_quiets_the_whole_channel(engine, hook, as_date):
    after = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True) if as_date else "600"
    hook.script = [(429, {"Retry-After": after})]
    ask(), ask()
    counts = []
    for seconds in (0, 500, 101):
        engine.move_clock(seconds=seconds)
        deliver()
        counts.append(len(hook.requests))
    assert counts == [1, 1, 3]


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(hook, status):
    with Receiver() as elsewhere:
        hook.script = [(status, {"Location": elsewhere.url})]
        ask()
        deliver()
    assert elsewhere.requests == [] and "redirects are not followed" in Delivery.objects.get().error


def test_a_message_is_given_up_at_last_and_an_operator_sees_and_retries_it(engine, cast, hook, visitor):
    hook.script = [(503, {})] * 10
    ask()
    for _ in range(11):
        deliver()
        engine.move_clock(hours=8, seconds=1)
    assert (len(hook.requests), Delivery.objects.get().state) == (10, "failed")
    operator = visitor(cast.operator)
    assert "1 message could not be delivered" in operator.read("/dashboard/")
    page = operator.read("/notifications/failures/")
    assert "answered 503" in page and "1 given up" in page and "IN-THE-PATH" not in page
    operator.post("/notifications/failures/", {"channel": hook.channel.id})
    deliver()
    assert Delivery.objects.get().state == "sent" and "No message has failed" in operator.read(
        "/notifications/failures/"
    )
    assert Event.objects.get(kind="channel.retried").actor == "sample-operator"


def test_a_lost_couriers_message_is_sent_after_its_lease_and_its_late_word_is_ignored(engine, hook):
    ask()
    outbox.address_notices([hook.channel])
    lost = deliveries.claim(hook.channel.id)
    deliver()
    assert hook.requests == []
    engine.move_clock(minutes=3)
    deliver()
    deliveries._miss(lost, wire.Undelivered("Late.", is_final=True))
    assert (len(hook.requests), Delivery.objects.get().state) == (1, "sent")


def test_couriers_side_by_side_send_each_message_once(hook):
    for _ in range(12):
        ask()
    assert together(deliver, deliver, deliver) == [None] * 3
    deliver()
    assert len(hook.requests) == len({json.loads(each.body)["data"]["id"] for each in hook.requests}) == 12


def test_a_channel_that_is_off_sends_nothing(smtp, hook):
    channels.save(Channel.objects.get(medium="webhook"), hook.channel.options, "owner", is_on=False)
    ask()
    assert len(smtp.take()) == 1 and hook.requests == []


def test_old_messages_are_forgotten_unless_their_request_is_pending(engine, cast, hook):
    engine.decide(ask(), cast.reviewer)
    waiting = ask(timeout=timedelta(days=60))
    deliver()
    engine.move_clock(days=31)
    outbox.forget_the_old()
    assert Delivery.objects.get().obligation == waiting


def test_retrying_by_hand_does_not_wait_for_the_pause_that_the_server_asked_for(cast, hook, visitor):
    hook.script = [(429, {"Retry-After": "600"})]
    ask()
    deliver()
    visitor(cast.operator).post("/notifications/failures/", {"channel": hook.channel.id})
    deliver()
    assert (len(hook.requests), Delivery.objects.get().state) == (2, "sent")
