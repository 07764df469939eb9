"""`agentflow web` is told to stop with requests at every stage, and answers them all."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest

from agentflow.cli.supervising import ports
from tests.support.installation import Installation
from tests.support.waiting import until

pytestmark = pytest.mark.thorough


def answer_on(connection):
    with connection.makefile("rb") as stream:
        head, _, body = stream.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), b"connection: close" in head.lower(), body


def test_every_request_that_has_reached_it_is_answered(tmp_path, own_servers):
    with Installation(tmp_path, **own_servers) as site, ExitStack() as stack:
        site.run("migrate")
        api = site.api("sample-operator", "--role", "operator")
        web = site.launch_other("web", "--port", str(site.port))
        until(lambda: ports.is_listening(site.port), "the web process")
        start = {"workflow": "refund", "input": {"amount": 1}}
        run, body = api.post("/runs", json=start).json(), json.dumps(start).encode()
        headers = f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: {api.headers['Authorization']}\r\n"
        post = f"POST /api/v1/runs {headers}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"

        def connect(sent=""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", site.port), timeout=60))
            connection.sendall(sent.encode())
            return connection

        # No worker runs, so this would be held for five minutes.
        held, uploading, silent = (
            connect(f"GET /api/v1/runs/{run['id']}?wait=300 {headers}\r\n"),
            connect(post),
            connect(),
        )
        assert api.get("/runs").is_success
        web.terminate()
        late = []
        with suppress(ConnectionRefusedError):
            while True:
                late.append(connect(f"GET /healthz {headers}Connection: close\r\n\r\n"))
                time.sleep(0.005)
        silent.sendall(post.encode() + body)

        assert answer_on(silent)[:2] == (201, True)
        status, _, as_it_stands = answer_on(held)
        assert (status, json.loads(as_it_stands)["status"]) == (200, "ready")
        assert {answer_on(each)[0] for each in late} <= {200}
        # A slow upload has far longer than this.
        with pytest.raises(subprocess.TimeoutExpired):
            web.wait(4)
        uploading.sendall(body)
        assert (answer_on(uploading)[0], web.wait(60), site.output) == (201, 0, "")
