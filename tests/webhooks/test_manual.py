"""The examples of docs/building/webhooks.md, as they are printed there."""

import hashlib
import hmac
import itertools
import json
import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from agentflow.engine.models import Run
from audit import codec
from tests.support.waiting import until
from tests.webhooks.sending import SECRET, send, signed

MANUAL = (Path(__file__).parents[2] / "docs/building/webhooks.md").read_text()
RENTAL, CHANGE = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
[DEPOSIT] = re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)
GITHUBS_SECRET = "It's a Secret to Everybody"


@pytest.fixture
def sources(tmp_path):
    for name, code in {"rental.py": RENTAL, "change.py": CHANGE}.items():
        (tmp_path / name).write_text(code)
    return str(tmp_path / "rental.py"), str(tmp_path / "change.py")


def test_a_rental_ends_alike_in_every_order_of_its_events(engine, sources, monkeypatch):
    monkeypatch.setenv("BOOKINGS_SECRET", SECRET)
    for number, kinds in enumerate(itertools.permutations(runpy.run_path(sources[0])["EVENTS"])):
        for kind in kinds:
            body = DEPOSIT.replace("deposit.paid", kind).replace("B-17", f"B-{number}")
            assert send(body.encode(), to="bookings").said == "202 accepted"
            if number % 2:
                engine.work()
    engine.work()
    assert [(run.status, str(codec.unpack(run.read_state().tree)["deposit"])) for run in Run.objects.all()] == [
        ("completed", "250.00")
    ] * 6


def test_the_check_for_github_agrees_with_its_published_vector(sources):
    check = runpy.run_path(sources[1])["from_github"]
    headers = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert check(b"Hello, World!", headers, GITHUBS_SECRET)
    assert not check(b"Hello, World?", headers, GITHUBS_SECRET)


def test_a_pull_request_is_followed_even_if_its_closing_comes_first(engine, sources, monkeypatch):
    monkeypatch.setenv("GITHUB_WEBHOOK_SECRET", GITHUBS_SECRET)
    runpy.run_path(sources[1])

    def github(action, delivery, secret=GITHUBS_SECRET):
        pull = {"number": 7, "title": "Fix it", "merged": action == "closed"}
        body = json.dumps({"action": action, "pull_request": pull, "repository": {"full_name": "sample/app"}}).encode()
        signature = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        return send(body, to="github", headers={"x-hub-signature-256": signature, "x-github-delivery": delivery}).said

    assert github("closed", "1", secret="a guess") == "401"
    said = [github(action, str(number)) for number, action in enumerate(["closed", "closed", "labeled", "opened"])]
    assert said == ["202 accepted", "200 repeated", "200 ignored", "200 exists"]
    run = engine.work(Run.objects.get(key="sample/app#7"))
    assert (run.status, run.read_state().tree) == ("completed", {"title": "Fix it", "merged": True})


def test_a_real_web_process_names_a_missing_secret_and_refuses_a_large_body_unread(
    database, variables, sources, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    secrets = {"BOOKINGS_SECRET": SECRET, "GITHUB_WEBHOOK_SECRET": ""}
    environment = os.environ | variables | secrets | {"AGENTFLOW_WORKFLOWS": ",".join(sources)}
    log = tmp_path / "web.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "agentflow", "web", "--port", str(port)]
        process = subprocess.Popen(command, env=environment, stderr=output)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False)

    def answers():
        assert process.poll() is None, log.read_text()
        try:
            return client.get("/healthz")
        except httpx.TransportError:
            return False

    try:
        until(answers, "the web process")
        assert "The webhook github refuses everything: GITHUB_WEBHOOK_SECRET is not set." in log.read_text()

        largest = DEPOSIT.encode().ljust(2**20)
        assert client.post("/webhooks/bookings", content=largest, headers=signed(largest)).status_code == 202
        chunked = client.post("/webhooks/bookings", content=iter([largest, b" "]), headers=signed(largest + b" "))
        assert (chunked.status_code, chunked.json()["detail"]) == (413, "A webhook's body can have 1 MB.")
        with socket.create_connection(("127.0.0.1", port), timeout=30) as sender:
            sender.sendall(b"POST /webhooks/bookings HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1048577\r\n\r\n")
            assert sender.recv(100).startswith(b"HTTP/1.1 413")
    finally:
        client.close()
        process.terminate()
        process.wait(30)
