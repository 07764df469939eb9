"""What real processes leave outside their boxes: in the database, in Redis, in the logs and with the witness."""

import base64
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
import redis

from tests.support.installation import Installation, pending
from tests.support.markers import IN_THE_CLEAR, MARKER, marked, sightings
from tests.support.telling import MailServer
from tests.support.waiting import in_background, until
from tests.webhooks.sending import SECRET, event, signed

PASSWORD = marked("password")
SET_UP = """
import sys
from agentflow.site import bootstrap
bootstrap.connect()
from agentflow.accounts import people, tokens
from tests.support import telling

reviewer = people.add("sample-reviewer", ["reviewer"], ["finance"], password=sys.argv[2])
admin = people.add("sample-admin", ["admin", "operator"])
telling.give_addresses(reviewer)
telling.set_up_mail(int(sys.argv[1]))
print(tokens.issue(reviewer), tokens.issue(admin))
"""


@contextmanager
def listening_to(url):
    """Every command that Redis is sent, since a message is gone from it a moment later."""
    heard, last = [], uuid.uuid4().hex.encode()
    with redis.Redis.from_url(url, socket_timeout=None, protocol=2) as client, client.monitor() as monitor:

        def listen():
            while last not in (line := monitor.connection.read_response()):
                heard.append(line)

        listening = in_background(listen)
        try:
            yield heard
        finally:
            client.echo(last)
            listening.result(60)


def dump(site):
    program = Path(psutil.Process(site.pid("postgres")).exe()).with_name("pg_dump")
    return subprocess.run([program, site.home.running()["DATABASE_URL"]], capture_output=True, check=True).stdout


def files_in(folder, pattern="*"):
    return b"\n".join(file.read_bytes() for file in folder.rglob(pattern) if file.is_file())


def post(client, path, body=None, **headers):
    answer = client.post(path, json=body, headers=headers)
    assert answer.is_success, answer.text
    return answer.json()


def decide(reviewer, asked, decision, **more):
    post(reviewer, f"/obligations/{asked['id']}/decisions", {"decision": decision, "digest": asked["digest"], **more})


def comment_in_a_browser(site, asked):
    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as browser:

        def submit(path, **form):
            return browser.post(path, data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})

        browser.get("/sign-in/")
        submit("/sign-in/", username=marked("mistyped-name"), password=marked("wrong-password"))
        submit("/sign-in/", username="sample-reviewer", password=PASSWORD)
        submit(f"/inbox/{asked['id']}/comments", text=marked("discussion"))
        browser.get("/inbox/", params={"q": marked("search")})
        assert marked("discussion") in browser.get(asked["url"]).text


def work_a_case(site, admin, reviewer, mail):
    file = {"name": f"{marked('file-name')}.gif", "text": f"GIF89a{marked('file')}"}
    body = {"workflow": "case", "key": "A-1", "input": {"text": marked("input"), "file": file}}
    run = post(admin, "/runs", body, **{"Idempotency-Key": marked("idempotency-key")})
    for name in ("unheard", "go"):
        post(admin, f"/runs/{run['id']}/signals/{name}", marked("signal"))
    delivery = event("delivered", note=marked("webhook"))
    admin.post(f"{site.url}/webhooks/shop", content=delivery, headers=signed(delivery)).raise_for_status()
    [asked] = until(lambda: pending(reviewer, run), "the question")
    decide(reviewer, asked, "answer", answer={"text": marked("answer")})
    [asked] = until(lambda: pending(reviewer, run), "the approval")
    until(lambda: any(marked("argument") in each.text for each in mail.mails), "the mail")
    comment_in_a_browser(site, asked)
    edited = asked["arguments"] | {"text": marked("edit")}
    decide(reviewer, asked, "approve", comment=marked("comment"), arguments=edited)
    return ended(admin, run, "completed")


def ended(client, run, status):
    until(lambda: client.get(f"/runs/{run['id']}").json()["status"] == status, f"{run['workflow']} to be {status}")
    return client.get(f"/runs/{run['id']}").json()


def go_wrong(admin):
    assert admin.post("/runs", json={"workflow": "case", "input": {"text": [marked("invalid")]}}).status_code == 422
    doubting = post(admin, "/runs", {"workflow": "doubting", "input": {"text": marked("input")}})
    run = ended(admin, post(admin, "/runs", {"workflow": "raising", "input": {"text": marked("input")}}), "failed")
    correction = {"seq": run["seq"], "changes": {"text": marked("correction")}, "reason": marked("reason")}
    post(admin, f"/runs/{run['id']}/corrections", correction)
    [doubt] = until(lambda: pending(admin, doubting), "the doubt")
    decide(admin, doubt, "answer", answer={"happened": True}, comment=marked("settling"))


@pytest.mark.thorough
def test_no_payload_is_in_a_dump_in_redis_in_a_log_or_with_the_witness(tmp_path, pytestconfig):
    with (
        Installation(tmp_path, PYTHONPATH=str(pytestconfig.rootpath), SHOP_SECRET=SECRET) as site,
        MailServer() as mail,
    ):
        site.launch("up", "--workflows", "tests.system.marking")
        with listening_to(site.home.running()["REDIS_URL"]) as commands:
            command = [sys.executable, "-c", SET_UP, str(mail.port), PASSWORD]
            tokens = subprocess.run(command, env=site.environment, stdout=subprocess.PIPE, text=True, check=True).stdout
            reviewer, admin = (site.api_with(token) for token in tokens.split())
            assert site.run("credential", "set", "bank", stdin=marked("credential")).returncode == 0
            run = work_a_case(site, admin, reviewer, mail)
            post(admin, f"/runs/{run['id']}/fork", {"at": run["seq"], "paused": True})
            go_wrong(admin)
            assert site.run("privacy", "hold", run["id"], "--reason", marked("hold")).returncode == 0
        witness = site.home.path / "witness"
        until(lambda: files_in(witness), "a checkpoint")
        dumped = dump(site)
        site.stop()
        logs = site.output.encode() + files_in(site.home.path, "*.log")

    places = {"dump": dumped, "redis": b"\n".join(commands), "logs": logs, "witness": files_in(witness)}
    # The database's own files too: its write-ahead log has rows that lived only for a moment.
    places["home"] = files_in(site.home.path)
    assert {name: sightings(MARKER, content) for name, content in places.items()} == {name: [] for name in places}
    assert all(sightings(IN_THE_CLEAR, places[name]) for name in ("dump", "logs", "home"))
    assert sightings(run["id"], places["redis"]) and b"raised RuntimeError" in logs


@pytest.mark.parametrize("before", [b"", b"a", b"ab"])
@pytest.mark.parametrize(
    "spell",
    [
        bytes.upper,
        lambda text: text.hex().encode(),
        base64.b64encode,
        lambda text: base64.b64encode(text).hex().encode(),
    ],
)
def test_the_search_finds_a_marker_however_it_is_spelt(spell, before):
    assert sightings(MARKER, spell(before + marked("kind").encode()))
    assert not sightings(MARKER, spell(before + IN_THE_CLEAR.encode()))
