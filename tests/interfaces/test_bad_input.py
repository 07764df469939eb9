import itertools
import json
from unittest import mock
from urllib.parse import quote

import httpx
import pytest
from django.db import OperationalError

from agentflow.engine.models import Run
from audit.verification import verify

ODD_VALUES = [
    *("", "\x00", "a\ud800", "x" * 300, True, None, -1, 10**400, 1.5, float("nan"), float("inf"), [], [[]], {}),
    *({"\x00": "\x00"}, {"\udfff": "\udfff"}, {"$uuid": 1}, {"id": 1}, {"name": "\ud800", "text": "\ud800"}),
]


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ({"workflow": "listener", "input": {"amount": "lots", "count": []}}, ["input.count", "input.amount"]),
        ({"workflow": "listener", "input": {"amount": float("nan")}}, ["input.amount"]),
        ({"workflow": "listener", "input": {"ammount": 1}}, ["input.ammount"]),
        ({"workflow": "listener", "input": {"file": {"name": "a", "base64": "?"}}}, ["input.file"]),
        ({"workflow": "listener", "input": []}, ["input"]),
        ({"workflow": "listener", "inputs": {}}, ["inputs"]),
        ({"workflow": "listener", "key": "a\x00"}, ["key"]),
        ({"workflow": "listener", "labels": {"team": 1}}, ["labels.team"]),
        ({"workflow": "unknown"}, ["workflow"]),
        ({}, ["workflow"]),
        ([], ["body"]),
        (b"", ["body"]),
    ],
)
def test_what_does_not_fit_is_refused_by_name(api, listener, body, fields):
    refused = api("agent").post("/runs", body)
    assert refused.fields == fields
    assert refused.body["detail"].startswith(fields[0])
    assert not Run.objects.exists()


def test_a_body_that_cannot_be_read_is_refused_with_the_cause(api):
    agent = api("agent")
    for body, cause in {
        b'{"workflow": ': "Expecting value",
        b'{"workflow": "\xff"}': "Byte 15 is not UTF-8",
        b'{"key": "a", "key": "b"}': "given twice",
        b"9" * 5000: "digits",
        b"[" * 200 + b"]" * 200: "nested",
        b"[" * 200_000: "nested",
    }.items():
        refused = agent.post("/runs", body)
        assert (refused.status_code, cause in refused.body["detail"]) == (400, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_byte_order_mark_changes_nothing(api, listener, encoding):
    body = '{"workflow": "listener", "input": {"text": "né"}}'.encode(encoding)
    assert api("agent").post("/runs", body).body["state"]["text"] == "né"


def test_a_body_of_another_type_or_too_large_is_refused(api, settings):
    agent = api("agent")
    assert agent.post("/runs", b"workflow=a", content_type="application/x-www-form-urlencoded").status_code == 415
    assert agent.post("/runs", b" " * (settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)).status_code == 413


def test_values_that_json_or_postgresql_cannot_hold_come_back_as_valid_json(api, listener):
    given = {"text": "a\x00\ud800💶", "count": 10**400, "anything": [float("nan"), float("-inf")]}
    state = api("agent").post("/runs", {"workflow": "listener", "input": given}).body["state"]
    assert state.items() >= (given | {"anything": ["NaN", "-Infinity"]}).items()


def test_no_value_in_any_field_of_a_body_is_a_server_error(api, engine, listener, asked):
    caller, decision = api("reviewing_operator"), {"decision": "approve", "digest": "stale"}
    for value in ODD_VALUES:
        name = value if isinstance(value, str) else "other"
        starts = [{field: value} for field in ("workflow", "input", "key", "requested_by", "labels", name)]
        starts += [{"input": {field: value}} for field in (*listener.state.model_fields, name)]
        answers = [caller.post("/runs", {"workflow": "listener"} | each) for each in starts]
        for field in ("decision", "digest", "comment", "arguments", "answer", "conditions", name):
            answers.append(caller.post(f"/obligations/{asked.id}/decisions", decision | {field: value}))
        answers += [caller.post(f"/runs/ticket-1/{verb}", value) for verb in ("signals/go", "resume")]
        assert max(each.status_code for each in answers) < 500
    assert api("auditor").get("/runs").status_code == 200
    verify()


def test_nesting_near_the_limit_is_kept_or_refused(api, engine, listener):
    operator = api("operator")
    for depth in range(97, 103):
        value = json.loads("[" * depth + "]" * depth)
        run = engine.start(listener)
        signal = operator.post(f"/runs/{run.id}/signals/go", value, key="k")
        start = operator.post("/runs", {"workflow": "listener", "input": {"anything": value}}, key=str(depth))
        assert {signal.status_code, start.status_code} <= {201, 202, 400, 422}
        assert ("signal.received" in engine.kinds(run)) == (signal.status_code == 202)


def test_a_bad_parameter_is_refused_by_name(api, asked):
    auditor = api("auditor")
    for path, name, values in [
        ("/runs/ticket-1/state", "at", ["0", "-1", "9" * 30, "9" * 5000, "1.5", "", "\x00"]),
        ("/runs/ticket-1", "wait", ["nan", "inf", "-1", "soon", "1e999"]),
        (f"/obligations/{asked.id}", "wait", ["nan", "-0.1"]),
        ("/runs/ticket-1/events", "cursor", ["1", "\x00", "a.b", "é.é"]),
        ("/runs", "limit", ["0", "-1", "all"]),
        ("/runs", "status", ["asleep", "\x00"]),
        ("/runs", "key", ["", "\x00"]),
        ("/runs/ticket-1", "workflow", ["\x00"]),
        ("/obligations", "run", ["", "\x00"]),
        ("/obligations", "status", ["waiting"]),
    ]:
        for value in values:
            assert auditor.get(path, **{name: value}).fields == [name]
    assert auditor.get("/runs?" + "a=1&" * 2000).status_code == 400


def test_no_path_or_header_is_a_server_error(api, asked):
    operator = api("operator")
    for odd in ("%00", "%ED%A0%80", "%FF", "%0A", "x" * 5000, quote("٣" * 32)):
        for path in (f"/runs/{odd}", f"/runs/{odd}/events", f"/obligations/{odd}", f"/{odd}"):
            assert operator.get(path).status_code == 404
        assert operator.post(f"/runs/ticket-1/signals/{odd}").status_code in (202, 422)
        assert operator.get(f"/runs?key={odd}&cursor={odd}").status_code == 422
    for header, odd in itertools.product(("Authorization", "Idempotency-Key"), ("", "Bearer", "Bearer \x00\xff\udc80")):
        assert operator.send("POST", "/runs/ticket-1/pause", headers={header: odd}).status_code < 500


def test_no_charset_is_a_server_error(web, api):
    for parameter, status in {"charset=hex": 200, "a*=bogus''%41": 400, "charset*=utf-8''%00": 400}.items():
        headers = api("operator").authorization | {"Content-Type": f"application/json; {parameter}"}
        assert httpx.get(f"{web}/api/v1/runs?key=%41", headers=headers, trust_env=False).status_code == status


def test_an_unknown_route_or_method_is_a_problem_too(api, asked):
    for caller in (api(None), api("operator")):
        for path in ("/", "/run", "/workflows/", "/runs/ticket-1/stop", f"/obligations/{asked.id}/approve"):
            assert caller.post(path).status_code == 404
        refused = caller.send("DELETE", "/runs")
        assert (refused.status_code, set(refused["Allow"].split(", "))) == (405, {"GET", "POST"})
        assert caller.get("/runs/ticket-1/cancel").status_code == 405


def test_a_lost_database_is_unavailable(api):
    operator = api("operator")
    with mock.patch("django.db.backends.utils.CursorWrapper.execute", side_effect=OperationalError):
        lost = operator.get("/runs")
    assert (lost.status_code, lost["Retry-After"]) == (503, "1")
