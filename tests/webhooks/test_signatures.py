import base64
from datetime import UTC, datetime
from unittest import mock

import pytest
import standardwebhooks

from agentflow import ToRun
from agentflow.engine.models import Run
from tests.webhooks.sending import OTHER_SECRET, SECRET, event, send, signed

PLACED = event("placed")


def test_the_vector_of_standard_webhooks_is_accepted_at_its_own_time_only(declare, monkeypatch):
    declare(mapping=lambda event, headers: ToRun(event["test"], start={}))
    monkeypatch.setenv("SHOP_SECRET", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    headers = {
        "Webhook-Id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "Webhook-Timestamp": "1614265330",
        "Webhook-Signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }
    assert "too old" in send(b'{"test": 2432232314}', headers=headers).body["detail"]
    with mock.patch("standardwebhooks.webhooks.datetime", wraps=datetime) as clock:
        clock.now.return_value = datetime.fromtimestamp(1614265330, UTC)
        assert send(b'{"test": 2432232315}', headers=headers).said == "401"
        assert send(b'{"test": 2432232314}', headers=headers).said == "202 accepted"
    assert Run.objects.get().key == "2432232314"


def test_what_is_not_signed_now_is_refused_before_it_is_parsed_or_the_database_is_asked(
    shop, django_assert_num_queries
):
    body = b"not JSON"
    good = signed(body)
    forged = [
        {},
        signed(body, secret=OTHER_SECRET),
        signed(body + b" "),
        signed(body, age=360),
        signed(body, age=-360),
        good | {"webhook-id": "another"},
        good | {"webhook-signature": good["webhook-signature"].replace("v1,", "v2,")},
        *(good | {"webhook-signature": each} for each in ("", "v1", "v1,", "v1,a,b", "v1,é", " ")),
        *(good | {"webhook-timestamp": each} for each in (str(int(good["webhook-timestamp"]) + 1), "nan", "9" * 5000)),
    ]
    with django_assert_num_queries(0):
        assert [send(body, headers=headers).said for headers in forged] == ["401"] * len(forged)
    assert [send(body, age=age).said for age in (240, -240)] == ["400", "400"]


def test_either_side_can_rotate_its_secret(shop, monkeypatch):
    both = signed(PLACED, secret=OTHER_SECRET, id="same")
    now = datetime.fromtimestamp(int(both["webhook-timestamp"]), UTC)
    both["webhook-signature"] += " " + standardwebhooks.Webhook(SECRET).sign("same", now, PLACED)
    assert send(PLACED, headers=both).said == "202 accepted"

    monkeypatch.setenv("SHOP_SECRET", f"{OTHER_SECRET.rstrip('=')}, {SECRET}\n")
    assert [send(event("noted"), secret=each).said for each in (SECRET, OTHER_SECRET)] == ["202 accepted"] * 2


def whsec(key):
    return "whsec_" + base64.b64encode(key).decode()


@pytest.mark.parametrize(
    ("value", "signed_with", "cause"),
    [
        (None, SECRET, "is not set"),
        (" , ", SECRET, "is not set"),
        ("whsec_", SECRET, "holds a weak secret"),
        (whsec(bytes(range(23))), whsec(bytes(range(23))), "holds a weak secret"),
        (whsec(bytes(32)), whsec(bytes(32)), "holds a weak secret"),
        (f"{SECRET},{whsec(b'short')}", SECRET, "holds a weak secret"),
        (f"{SECRET} {OTHER_SECRET}", SECRET, "holds a secret that is not whsec_ and base64"),
    ],
)
def test_an_unusable_secret_refuses_everything(shop, monkeypatch, caplog, value, signed_with, cause):
    monkeypatch.delenv("SHOP_SECRET") if value is None else monkeypatch.setenv("SHOP_SECRET", value)
    assert send(PLACED, secret=signed_with).said == "503"
    assert f"The webhook shop refuses everything: SHOP_SECRET {cause}" in caplog.text
    assert signed_with[6:20] not in caplog.text and not Run.objects.exists()


def test_an_authors_check_is_not_asked_with_a_weak_secret(declare, monkeypatch):
    declare(verify=lambda body, headers, secret: "id")
    monkeypatch.setenv("SHOP_SECRET", "change me")
    assert send(PLACED).said == "503"


@pytest.mark.parametrize(
    ("verify", "status", "logged"),
    [
        (lambda body, headers, secret: None, "401", "answered 401"),
        (lambda body, headers, secret: "", "401", "answered 401"),
        (lambda body, headers, secret: {}[secret], "401", f"raised KeyError at {__file__}:"),
        (lambda body, headers, secret: True, "500", "verify= must return the delivery's id"),
    ],
)
def test_an_authors_check_accepts_only_by_giving_an_id(declare, caplog, verify, status, logged):
    declare(verify=verify)
    answer = send(PLACED)
    assert answer.said == status and logged in caplog.text
    assert SECRET not in caplog.text + answer.text and not Run.objects.exists()


def test_a_wrong_address_or_method_is_a_problem_and_never_a_sign_in_page(shop):
    assert [send(PLACED, to=name).said for name in ("other", "shop/", "", "%00")] == ["404"] * 4
    refused = send(PLACED, method="PUT")
    assert (refused.said, refused["Allow"]) == ("405", "POST")
