import json
from decimal import Decimal
from unittest import mock

import pytest
from django.apps import apps
from django.db import connection, transaction
from pydantic import field_validator

from agentflow import InvalidInput, ToRun
from agentflow.accounts import people
from agentflow.engine import controls, signals
from agentflow.engine.models import Run
from agentflow.interfaces.webhooks.models import Delivery
from agentflow.workflow import limits
from audit import codec
from audit.models import Event
from tests.support.waiting import in_background, until_blocked
from tests.webhooks.sending import Order, Payment, define_order, event, send

PAID = event("paid", amount="5")


def state_of(engine):
    return codec.unpack(engine.work(Run.objects.get()).read_state().tree)


def signals_received():
    return Event.objects.filter(kind="signal.received").count()


def test_events_start_a_run_and_wake_it_in_the_webhooks_name(engine, shop):
    answer = send(event("placed", note="by post"))
    run = engine.work(Run.objects.get())
    assert (answer.said, answer.body["run"], run.key, run.status) == ("202 accepted", str(run.id), "A-1", "waiting")
    assert state_of(engine) == {"order": "A-1", "note": "by post", "amount": None}

    assert send(PAID).said == "202 accepted"
    assert state_of(engine)["amount"] == 5
    actors = Event.objects.filter(kind__in=["run.started", "signal.received"]).values_list("actor", flat=True)
    assert list(actors) == ["webhook:shop"] * 2
    with pytest.raises(people.AccountError):
        people.add("webhook:shop", ["agent"])


def test_a_key_field_that_the_state_lacks_is_no_part_of_the_input(engine, declare):
    declare(key="ticket")
    assert send(event("placed", ticket=7)).said == "202 accepted"
    assert (Run.objects.get().key, state_of(engine)["order"]) == ("7", "A-1")


def test_a_repeat_succeeds_and_does_nothing_however_late(engine, shop):
    send(event("placed"))
    assert [send(PAID, id="one").said for _ in range(2)] == ["202 accepted", "200 repeated"]
    engine.after(Run.objects.get(), days=400)
    assert send(event("paid", amount="no longer valid"), id="one").said == "200 repeated"
    assert signals_received() == 1


def test_an_id_counts_for_its_own_webhook_only(declare, shop):
    declare("bank", shop.workflow)
    send(event("placed"))
    assert [send(event("noted"), to=name, id="1").said for name in ("shop", "bank")] == ["202 accepted"] * 2


@pytest.mark.parametrize(
    ("ids", "said", "received"), [("aa", ["200 repeated", "202 accepted"], 1), ("ab", ["202 accepted"] * 2, 2)]
)
def test_racing_deliveries_start_one_run_and_each_id_acts_once(declare, ids, said, received):
    declare(starts="noted")
    with transaction.atomic(), connection.cursor() as cursor:
        # Both can read that there is no run and no such delivery, and neither can finish.
        cursor.execute(f"LOCK TABLE {Run._meta.db_table} IN SHARE MODE")
        racing = [in_background(lambda id=id: send(event("noted"), id=id)) for id in ids]
        until_blocked(2)
    assert sorted(each.result(60).said for each in racing) == said
    assert (Run.objects.count(), signals_received()) == (1, received)


def test_a_signal_before_its_run_is_refused_so_that_its_retry_counts(engine, shop):
    early = send(PAID, id="one")
    assert (early.said, early["Retry-After"]) == ("409", "5")
    send(event("placed"))
    assert send(PAID, id="one").said == "202 accepted"
    assert state_of(engine)["amount"] == 5


def test_a_signal_that_finds_the_queue_full_is_refused_and_not_dropped(shop, monkeypatch):
    send(event("placed"))
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_QUEUED_SIGNALS", 1)
        assert [send(event("noted"), id=id).said for id in "ab"] == ["202 accepted", "409"]
    assert send(event("noted"), id="b").said == "202 accepted"


def test_what_no_retry_could_change_is_a_success(shop, caplog):
    assert send(b'{"type": "newsletter.sent"}').said == "200 ignored"
    assert [send(event("placed")).said for _ in range(2)] == ["202 accepted", "200 exists"]
    run = controls.cancel(Run.objects.get().id, "owner")
    assert send(PAID).said == "200 finished"
    assert f"dropped a signal for the run {run.id}" in caplog.text and signals_received() == 0


def test_a_connection_lost_after_the_start_undoes_it_and_the_retry_does_both(engine, declare):
    declare(starts="paid")

    def lose_the_connection(*_):
        assert Run.objects.exists()
        connection.cursor().execute("SELECT pg_terminate_backend(pg_backend_pid())")

    with mock.patch.object(signals, "deliver", lose_the_connection):
        lost = send(PAID, id="one")
    assert (lost.said, lost["Retry-After"], Run.objects.count()) == ("503", "1", 0)
    assert send(PAID, id="one").said == "202 accepted"
    assert state_of(engine)["amount"] == 5


def test_no_authors_code_runs_in_a_transaction(declare):
    seen = {}

    def noting(name, result):
        seen[name] = seen.get(name) or connection.in_atomic_block
        return result

    class WatchedOrder(Order):
        check = field_validator("order")(lambda value: noting("state", value))

    class WatchedPayment(Payment):
        check = field_validator("amount")(lambda value: noting("payload", value))

    asked = ToRun("A-1", start={"order": "A-1"}, signal="paid", payload={"amount": 1})
    declare(
        workflow=define_order(state=WatchedOrder, payment=WatchedPayment, title=lambda state: noting("title", "")),
        verify=lambda body, headers, secret: noting("verify", "id"),
        mapping=lambda event, headers: noting("mapping", asked),
    )
    assert send(b"{}").said == "202 accepted"
    assert seen == dict.fromkeys(["verify", "mapping", "state", "title", "payload"], False)


def test_a_mapping_holds_no_connection(declare):
    declare(mapping=lambda event, headers: ToRun(f"connection: {connection.connection}", start={}))
    send(b"{}")
    assert Run.objects.get().key == "connection: None"


def test_a_new_run_is_of_the_newest_version_and_an_old_run_keeps_its_signals(declare):
    declare(starts="paid")
    send(event("paid", "old", amount=1))
    define_order(version=2, payment=dict[str, str])
    assert [send(event("paid", key, amount=1)).said for key in ("old", "new")] == ["202 accepted", "422"]
    send(event("paid", "new", amount="1"))
    assert dict(Run.objects.values_list("key", "version")) == {"old": 1, "new": 2}


def test_an_invalid_event_names_its_field_and_leaves_nothing(declare):
    declare(starts=["placed", "paid"])
    for body, field in [
        (b"[]", "type"),
        (b'{"type": ["paid"]}', "type"),
        (b'{"type": "paid", "data": null}', "data.order"),
        (event("placed", amount="much"), "amount"),
        (event("placed", amonut=1), "amonut"),
        (event("paid", amount="much"), "payload.amount"),
        *((event("noted", key), "key") for key in ("", "a\0", "\ud800", "k" * 201, None, True, 1.5, {})),
    ]:
        refused = send(body)
        assert (refused.said, [each["field"] for each in refused.body["errors"]]) == ("422", [field])
    assert not Run.objects.exists() and not Delivery.objects.exists()


def test_a_body_that_cannot_be_read_is_refused_with_the_cause(shop):
    for body, cause in {
        b"payload=%7B%7D": "Expecting value",
        '{"type": "café"}'.encode("latin-1"): "is not UTF-8",
        b'{"type": "\0"}': "control character",
        b'{"type": "a", "type": "b"}': "given twice",
        b"[" * 200 + b"]" * 200: "nested",
        b"[" * 200_000: "nested",
    }.items():
        refused = send(body)
        assert (refused.said, cause in refused.body["detail"]) == ("400", True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", ["placed", "paid"])
def test_values_arrive_exactly_whatever_charset_is_claimed(engine, declare, kind, encoding):
    declare(starts=["placed", "paid"])
    text = '{"type": "KIND", "data": {"order": "A", "note": "é\\u0000€", "amount": 12345678901234567890.10}}'
    body = text.replace("KIND", kind).encode(encoding)
    assert send(body, content_type="text/plain; charset=latin-1").said == "202 accepted"
    state = state_of(engine)
    assert (state["note"], state["amount"].as_tuple()) == ("é\0€", Decimal("12345678901234567890.10").as_tuple())


def refuse(event, headers):
    raise InvalidInput({event: "No good"})


@pytest.mark.parametrize(
    ("mapping", "status", "logged"),
    [
        (lambda event, headers: int(event), "500", f"raised ValueError at {__file__}:"),
        (lambda event, headers: ToRun(event), "500", f"raised DefinitionError at {__file__}:"),
        (lambda event, headers: event, "500", "must return a ToRun or None, not a str"),
        (lambda event, headers: Payment(amount=event), "422", "answered 422"),
        (refuse, "422", "answered 422"),
    ],
)
def test_a_failed_mapping_is_logged_without_the_body_and_can_be_retried(declare, caplog, mapping, status, logged):
    webhook = declare(mapping=mapping)
    assert send(b'"CONFIDENTIAL"', id="one").said == status
    assert logged in caplog.text and "CONFIDENTIAL" not in caplog.text
    webhook.mapping = lambda event, headers: ToRun("A-1", start={})
    assert send(b'"CONFIDENTIAL"', id="one").said == "202 accepted"


def test_neither_a_payload_nor_an_id_is_stored_in_the_clear(engine, shop):
    for kind in ("placed", "noted", "paid"):
        assert send(event(kind, note="CONFIDENTIAL", amount=1), id=f"CONFIDENTIAL-{kind}").said == "202 accepted"
    assert state_of(engine)["note"] == "CONFIDENTIAL"
    stored = json.dumps([list(model.objects.values_list()) for model in apps.get_models()], default=repr)
    assert "A-1" in stored and "CONFIDENTIAL" not in stored
