"""The sandbox as a real process, driven through its client."""

import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import httpx
import pytest

from agentflow.examples.sandbox import client

REPOSITORY = Path(__file__).resolve().parents[2]
KEY = "a test key/+"
ORDER = {"account": "any account", "name": "Acme", "amount": "12480.00", "currency": "EUR", "reference": "INV-1"}
AUTHORISED = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a sandbox on the test's folder, and points the client at it. `first_line` is what it said."""
    processes = []
    monkeypatch.setenv("AGENTFLOW_SANDBOX_KEY", KEY)
    monkeypatch.delenv("AGENTFLOW_SANDBOX_IDEMPOTENCY", raising=False)

    def start(*options):
        command = [sys.executable, "-m", "agentflow.examples.sandbox", "--port", "0", "--data", tmp_path, *options]
        process = subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        processes.append(process)
        process.first_line = process.stderr.readline().strip()
        if process.first_line.startswith("The sandbox is at "):
            monkeypatch.setenv("AGENTFLOW_SANDBOX_URL", process.first_line.split()[-1])
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def browser():
    return httpx.Client(base_url=os.environ["AGENTFLOW_SANDBOX_URL"], trust_env=False)


def pay(key="key", **changes):
    return client.pay(**ORDER | {"amount": Decimal("12480.00")} | changes, key=key)


def enter(run, supplier="acme", number="1"):
    return client.enter(run, supplier, f"{supplier} {number}", number, Decimal("1.50"), "EUR", None)


def together(count, call):
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda index: (barrier.wait(10), call(index))[1], range(count)))


def refusal(call, *arguments, **named):
    with pytest.raises(client.Refused) as refused:
        call(*arguments, **named)
    return refused.value


def test_a_key_pays_once_even_for_64_callers_at_once(start):
    start()
    key = "pay:müller €%41\n1"
    assert set(together(64, lambda _: pay(key))) == {"pay-000001"}
    assert refusal(pay, key, account="another").status == 422
    assert [payment.model_dump(exclude={"at"}) for payment in client.payments()] == [
        ORDER | {"id": "pay-000001", "key": key}
    ]
    assert [request.outcome for request in client.requests()] == ["paid", *["repeated"] * 63, "refused"]


@pytest.mark.parametrize("by_variable", [False, True])
def test_with_keys_off_every_request_pays(start, monkeypatch, by_variable):
    if by_variable:
        monkeypatch.setenv("AGENTFLOW_SANDBOX_IDEMPOTENCY", "off")
    start(*([] if by_variable else ["--no-idempotency"]))
    assert [pay(), pay(), pay(account="another")] == ["pay-000001", "pay-000002", "pay-000003"]
    with browser() as web:
        assert "Idempotency keys are off" in web.get("/", headers=AUTHORISED).text


def test_every_request_without_a_key_pays_and_is_found_by_its_reference(start):
    start()
    odd = "a&b=c +/%41 €"
    paid = [pay(None, reference=reference) for reference in (odd, "INV-1", odd, "")]
    assert [payment.id for payment in client.payments()] == paid
    assert [payment.id for payment in client.payments(odd)] == [paid[0], paid[2]]
    assert [payment.id for payment in client.payments("")] == [paid[3]]
    assert client.payments("INV") == []


def test_a_bad_order_is_refused_by_field_and_logged(start):
    start()
    bad = [("amount", value) for value in (12.5, "0.00", "-1", "NaN", "1e3")] + [("account", ""), ("currency", "€")]
    with browser() as web:
        for field, value in bad:
            response = web.post("/payments", json=ORDER | {field: value}, headers=AUTHORISED)
            assert response.status_code == 422
            assert response.json()["error"].startswith(f"The {field} is not valid")
        assert web.post("/payments", content=b"\xff{", headers=AUTHORISED).status_code == 422
    assert client.payments() == []
    assert [request.outcome for request in client.requests()] == ["refused"] * (len(bad) + 1)


def test_a_payment_stored_before_kill_9_is_not_made_again(start):
    process = start()
    client.set_delay(60)
    with ThreadPoolExecutor(1) as pool:
        attempt = pool.submit(pay)
        deadline = time.monotonic() + 10
        while not client.payments():
            assert time.monotonic() < deadline
        process.kill()
        process.wait()
        assert isinstance(attempt.exception(), ConnectionError)
    with pytest.raises(client.Unreachable):
        pay()
    start()
    assert pay() == "pay-000001"
    assert [request.outcome for request in client.requests()] == ["paid", "repeated"]


def test_a_timeout_is_an_unknown_outcome_and_is_not_retried(start, monkeypatch):
    start("--no-idempotency")
    client.set_delay(60)
    with monkeypatch.context() as impatient:
        impatient.setattr(client, "TIMEOUT_SECONDS", 0.5)
        with pytest.raises(TimeoutError):
            pay()
    assert len(client.payments()) == 1


def test_every_store_survives_a_torn_last_line(start, tmp_path):
    for run in ("first", "second"):
        process = start()
        pay(run)
        client.send_notice(to="a@b.example", subject="Paid", text="Thanks\u2028", key=run)
        enter(run)
        client.mark(run, "paid")
        process.kill()
        process.wait()
        for store in tmp_path.glob("*.jsonl"):
            store.write_bytes(store.read_bytes() + b'{"at": "20')
    start()
    assert [payment.key for payment in client.payments()] == ["first", "second"]
    assert client.send_notice(to="a@b.example", subject="Paid", text="Thanks\u2028", key="second") == "notice-000002"
    assert refusal(client.send_notice, to="c@d.example", subject="Paid", text="Hi", key="second").status == 422
    assert len(client.notices()) == 2
    assert [(entry.run, entry.status) for entry in client.entries()] == [("first", "paid"), ("second", "paid")]


def test_the_register_returns_the_suppliers_other_invoices_oldest_first(start):
    start()
    assert enter("a") == []
    assert enter("elsewhere", supplier="other") == []
    enter("b", number="2")
    client.mark("a", "paid")
    client.mark("a", "paid")
    assert [entry.run for entry in enter("a")] == ["b"]
    assert [(entry.run, entry.status, str(entry.amount)) for entry in enter("c")] == [
        ("a", "paid", "1.50"),
        ("b", "waiting", "1.50"),
    ]
    assert refusal(client.mark, "a", "declined").status == 409
    assert refusal(client.mark, "unknown", "paid").status == 404
    assert refusal(enter, "a", number="3").status == 422


def test_invoices_entered_together_each_see_all_before_them(start):
    start()
    assert sorted(together(16, lambda index: len(enter(f"run-{index}")))) == list(range(16))


def test_every_route_needs_the_key_and_the_cookie_only_reads(start):
    start()
    reads = ["/", "/payments", "/requests", "/notices", "/register"]
    writes = ["/payments", "/faults", "/notices", "/register", "/register/marks"]
    with browser() as web:
        assert {web.get(path).status_code for path in [*reads, "/?key=wrong", "/?key="]} == {401}
        assert {web.post(path, json=ORDER, headers={"Authorization": "Bearer x"}).status_code for path in writes} == {
            401
        }

        response = web.get(client.page_url())
        assert (response.status_code, response.headers["Location"]) == (303, "/")
        assert "HttpOnly" in response.headers["Set-Cookie"]
        assert KEY not in response.headers["Set-Cookie"]
        assert {web.get(path).status_code for path in reads} == {200}
        assert {web.post(path, json=ORDER).status_code for path in writes} == {401}


def test_the_page_shows_markup_as_text(start):
    start()
    markup = "<i>x</i>"
    pay(markup, name=markup, account=markup, reference=markup)
    client.send_notice(to=markup, subject=markup, text=markup, key=markup)
    with browser() as web:
        web.post("/payments", json={markup: 1} | ORDER, headers=AUTHORISED)
        html = web.get("/", headers=AUTHORISED).text
    assert "<i>" not in html
    assert html.count("&lt;i&gt;x&lt;/i&gt;") == 8
    assert all(text in html for text in ("<title>Sandbox bank</title>", "EUR 12,480.00", "Idempotency keys are on"))


def test_sigterm_stops_it_cleanly_and_quietly(start):
    process = start()
    pay()
    process.terminate()
    assert process.communicate(timeout=5) == ("", "")
    assert process.returncode == 0


def test_what_stops_it_from_starting_is_one_sentence(start, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        process = start("--port", str(busy.getsockname()[1]))
        assert "is busy" in process.first_line
        assert process.wait() == 1
    process = start()
    assert start().first_line == f"Another sandbox is using {tmp_path}."
    process.kill()
    process.wait()
    (tmp_path / "bank.jsonl").write_text("damaged\n")
    assert start().first_line.startswith(f"Line 1 of {tmp_path / 'bank.jsonl'} is damaged.")
    monkeypatch.delenv("AGENTFLOW_SANDBOX_KEY")
    assert start().first_line.startswith("Set AGENTFLOW_SANDBOX_KEY")


def test_the_client_ignores_proxy_variables(start, monkeypatch):
    start()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{unused.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert pay() == "pay-000001"


def test_the_client_names_the_variables_that_it_lacks(monkeypatch):
    monkeypatch.delenv("AGENTFLOW_SANDBOX_URL", raising=False)
    with pytest.raises(client.NotConfigured, match="Set AGENTFLOW_SANDBOX_URL and AGENTFLOW_SANDBOX_KEY"):
        pay()


def test_importing_the_client_leaves_the_server_out():
    code = "import sys, agentflow.examples.sandbox.client; sys.exit('agentflow.examples.sandbox.server' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY, check=True)
