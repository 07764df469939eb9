"""The commands, against a running `up` with a user's own workflow file."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.support.installation import Installation, approve, free_port, pending
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]
SLOW = """
import pathlib, time
from pydantic import BaseModel
from agentflow import Agent, Workflow, done

class State(BaseModel):
    attempt: int = 0

slow = Workflow("slow", state=State, start="work")

@slow.step()
def work(state, ctx):
    pathlib.Path("working").touch()
    while not pathlib.Path("release").exists():
        time.sleep(0.01)
    state.attempt = ctx.attempt
    return done()

def model():
    from pydantic_ai.models.test import TestModel
    return TestModel(custom_output_text="Hello." + chr(27))

greeter = Agent("greeter", instructions="", model=model)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("commands"), AGENTFLOW_LEASE_SECONDS="1") as site:
        [readme_workflow] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
        (site.folder / "refund.py").write_text(readme_workflow)
        (site.folder / "slow.py").write_text(SLOW)
        yield site.launch("up", "--workflows", "refund.py", "--workflows", "slow")


def query(site, sql):
    with psycopg.connect(site.home.running()["DATABASE_URL"]) as connection:
        cursor = connection.execute(sql)
        return cursor.description and cursor.fetchone()[0]


def test_the_readmes_workflow_and_commands_work_as_written(site):
    [commands] = re.findall(r"```sh\n(agentflow up .*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    environment = {**site.environment, "PATH": f"{Path(site.program).parent}:{site.environment['PATH']}"}
    printed = subprocess.check_output(
        ["sh", "-ec", commands.split("\n", 1)[1]], cwd=site.folder, env=environment, text=True, stdin=subprocess.DEVNULL
    )
    name, password = re.search(r"Added (\S+), with the password (\S+)", printed).groups()
    with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False) as browser:
        token = browser.get("/").cookies["csrftoken"]
        inbox = browser.post("/sign-in/", data={"username": name, "password": password, "csrfmiddlewaretoken": token})
    assert "Refund 120.00 on order A-1" in inbox.text

    reviewer = site.api(name)
    assert approve(reviewer, pending(reviewer)[0]).json()["status"] == "approved"
    until(lambda: "Refunding 120.00 on A-1" in site.output, "the action's output")


@pytest.mark.thorough
def test_a_script_starts_a_run_beside_the_running_up(site):
    script = "from refund import refund; print(refund.start({'order': 'S', 'amount': 1}, key='script').id)"
    run_id = subprocess.check_output([sys.executable, "-c", script], cwd=site.folder, env=site.environment, text=True)
    [again] = site.start_runs("refund", "--input", '{"order": "other", "amount": 2}', "--key", "script")
    assert (again["id"], again["state"]["order"]) == (run_id.strip(), "S")


@pytest.mark.thorough
def test_start_gives_a_run_its_labels_and_prints_an_agents_output(site):
    printed = site.run("start", "greeter", "--input", '{"prompt": "Hi"}', "--label", "customer=acme", "--wait").stdout
    assert printed.splitlines()[1:] == ["Hello.⟨U+001B⟩"]
    assert query(site, "SELECT labels FROM engine_run WHERE workflow = 'greeter'") == {"customer": "acme"}


@pytest.mark.thorough
def test_a_token_is_all_that_is_printed_and_is_stored_only_as_a_digest(site):
    site.run("user", "add", "sample-agent", "--role", "agent")
    token = site.run("token", "add", "sample-agent").stdout
    assert re.fullmatch(r"af_[\w-]{43}\n", token)
    stored = query(site, "SELECT string_agg(t::text, '') FROM accounts_token t")
    assert token.strip() not in stored and token.strip().encode().hex() not in stored

    def status():
        headers = {"Authorization": f"Bearer {token.strip()}"}
        return httpx.get(f"{site.url}/api/v1/runs", headers=headers, trust_env=False).status_code

    assert status() == 200
    changed = site.run("user", "change", "sample-agent", "--no-active", "--group", "a", "b").stdout
    assert (changed, status()) == ("sample-agent is switched off. Roles: agent. Groups: a, b.\n", 401)
    site.run("user", "change", "sample-agent", "--active")
    assert status() == 401, "switching an account off ends its tokens for good"
    token = site.run("token", "add", "sample-agent").stdout
    assert status() == 200
    site.run("token", "revoke", "sample-agent")
    assert status() == 401


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["start", "nope"], "There is no workflow 'nope'. Loaded: greeter, refund, slow."),
        (["start", "refund", "--input", '{"order": "A", "amount": "much"}'], "amount: Input should be a valid decimal"),
        (["start", "refund", "--input", "{order"], "--input is not valid JSON"),
        (["start", "refund", "slow.py"], "its state has 0 File fields"),
        (["start", "refund", "--label", "acme"], "--label: Write a name and a value"),
        (["token", "add", "nobody"], "There is no account named 'nobody'"),
        (["user", "add", "system", "--role", "admin"], "kept for the history's own use"),
        (["user", "add", "sample-x", "--role", "reviewer", "--group", "role:admin"], "cannot name a group"),
        (["user", "add", "sample-x", "--role", "admin", "--password-stdin"], "too short"),
        (["up"], "already running at http://127.0.0.1"),
    ],
)
def test_a_mistake_gets_one_line(site, words, says):
    result = site.run(*words, stdin="short\n")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert says in result.stderr


@pytest.mark.parametrize(
    ("variable", "value", "says"),
    [
        ("AGENTFLOW_MASTER_KEY", "A" * 43 + "=", "not the one that this database was made with"),
        ("AGENTFLOW_MASTER_KEY", "short", "AGENTFLOW_MASTER_KEY must hold 32 bytes"),
        ("AGENTFLOW_LEASE_SECONDS", "soon", "AGENTFLOW_LEASE_SECONDS must be a positive number"),
        ("DATABASE_URL", "sqlite:///db", "DATABASE_URL must look like"),
    ],
)
def test_a_wrong_setting_is_named(site, monkeypatch, variable, value, says):
    monkeypatch.setitem(site.environment, variable, value)
    result = site.run("worker")
    assert (result.returncode, says in result.stderr, "Traceback" in result.stderr) == (1, True, False)


@pytest.mark.thorough
def test_a_step_that_outlasts_many_leases_is_started_once(site):
    site.run("start", "slow", "--key", "once")
    until((site.folder / "working").exists, "the step")
    overrun = "SELECT lease_until - updated_at > interval '5 seconds' FROM engine_run WHERE key = 'once'"
    until(lambda: query(site, overrun), "five leases to pass")
    (site.folder / "release").touch()
    assert site.start_runs("slow", "--key", "once")[0]["state"] == {"attempt": 1}


@pytest.mark.thorough
def test_verify_names_the_first_fault(site):
    [run] = site.start_runs("refund", "--input", '{"order": "V", "amount": 1}')
    whole = site.run("audit", "verify")
    assert (whole.returncode, whole.stdout.startswith("The history is whole")) == (0, True)

    until(lambda: (site.home.path / "witness" / "checkpoint").exists(), "the scheduler to seal")
    (kept := site.folder / "kept.txt").write_text(site.run("audit", "checkpoint").stdout, "utf-8")
    assert site.run("audit", "key").stdout == (site.home.path / "witness" / "key").read_text()
    assert "It has grown from the checkpoint" in site.run("audit", "verify", "--checkpoint", str(kept)).stdout
    exported = site.run("audit", "export", "events", "--format", "jsonl", "--run", run["id"]).stdout.splitlines()
    assert "obligation.opened" in [json.loads(line)["kind"] for line in exported]
    assert "--outcome: " in site.run("audit", "export", "events", "--outcome", "fine").stderr

    query(
        site, f"SET session_replication_role = replica; UPDATE audit_event SET actor = 'x' WHERE trail = '{run['id']}'"
    )
    broken = site.run("audit", "verify")
    assert (broken.returncode, f"Event 1 of run {run['id']} was changed" in broken.stdout) == (1, True)


def test_manage_py_is_the_same_program(site):
    command = [sys.executable, ROOT / "manage.py", "--help"]
    assert subprocess.check_output(command, text=True) == site.run("--help").stdout


def test_a_mistake_in_a_workflow_file_stops_up_with_its_line(tmp_path):
    (tmp_path / "broken.py").write_text(SLOW.replace("@slow.step()", "@slow.step(to='nowhere')"))
    result = Installation(tmp_path).run("up", "--port", free_port(), "--workflows", "broken.py")
    sentence = f"{tmp_path / 'broken.py'}:11: The step 'work' of 'slow' leads to 'nowhere', which is not a step."
    assert (result.returncode, result.stderr.splitlines()) == (1, [sentence])


def test_without_a_running_up_a_command_says_what_to_do(tmp_path):
    assert "start `agentflow up` first" in Installation(tmp_path).run("audit", "verify").stderr


@pytest.mark.thorough
def test_with_given_servers_up_starts_none_and_ctrl_c_leaves_nothing(tmp_path, variables, database):
    key = (Path(variables["AGENTFLOW_HOME"]) / "master.key").read_text().strip()
    given = {name: variables[name] for name in ("DATABASE_URL", "REDIS_URL")}
    with Installation(tmp_path, **given, AGENTFLOW_MASTER_KEY=key, AGENTFLOW_CACHE=str(tmp_path / "cache")) as site:
        site.launch("up")
        assert httpx.get(f"{site.url}/readyz", trust_env=False).status_code == 200
        assert (len(site.processes()), (tmp_path / "cache").exists()) == (4, False)
        assert (site.stop(signal.SIGINT), site.process.returncode) == ([], 0)
        assert "Traceback" not in site.output
