"""The image and the Compose file, with no container: their own steps and commands, run as plain processes."""

import base64
import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg
import pytest

from agentflow.cli.servers import embedded_servers, postgres, redis
from agentflow.site.configuration.home import Home
from tests.support.installation import Installation, free_port
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]
FILLED_IN = {
    "DOMAIN": "localhost",
    "POSTGRES_PASSWORD": "sample-of-postgres",
    "REDIS_PASSWORD": "sample-of-redis",
    "AGENTFLOW_MASTER_KEY": base64.b64encode(b"sample".ljust(32)).decode(),
    "AGENTFLOW_WORKFLOWS": "greeting.py",
}
GREETING = """
from pydantic import BaseModel
from agentflow import Workflow, done

class Nothing(BaseModel): ...

greeting = Workflow("greeting", state=Nothing, start="greet")
greeting.step(name="greet")(lambda state, ctx: done())
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed.")


def configured(folder, **values):
    """What Compose makes of its file, with the example's settings filled in."""
    project = Path(shutil.copytree(ROOT / "deploy/compose", folder / "deploy/compose", dirs_exist_ok=True))
    example = (project / "env.example").read_text()
    (project / ".env").write_text(re.sub(r"(?m)^(\w+)=$", lambda line: line[0] + values.get(line[1], ""), example))
    command = ["docker-compose", "--profile", "cli", "config", "--format", "json"]
    return subprocess.run(command, cwd=project, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)


@needs("docker-compose")
@pytest.mark.parametrize("name", ["DOMAIN", "POSTGRES_PASSWORD", "REDIS_PASSWORD", "AGENTFLOW_MASTER_KEY"])
def test_compose_has_no_default_for(tmp_path, name):
    refused = configured(tmp_path, **FILLED_IN | {name: ""})
    assert refused.returncode and f"{name} is missing a value" in refused.stderr


@needs("docker-compose")
def test_compose_opens_only_the_proxy_migrates_first_and_keeps_the_witness_apart(tmp_path):
    services = json.loads(configured(tmp_path, **FILLED_IN).stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["proxy"]
    for name in ("web", "worker", "scheduler"):
        assert services[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"
    witness = re.search(r"AGENTFLOW_WITNESS=(\S+)", (ROOT / "deploy/Dockerfile").read_text())[1]
    mounts = {
        name: each["target"]
        for name in services
        for each in services[name].get("volumes", ())
        if "witness" in each["source"]
    }
    assert mounts == dict.fromkeys(["cli", "migrate", "scheduler", "web", "worker"], witness)


@needs("docker-compose")
@needs("caddy")
@pytest.mark.thorough
def test_the_commands_of_compose_serve_a_run_over_tls(tmp_path):
    services = json.loads(configured(tmp_path, **FILLED_IN).stdout)["services"]
    (tmp_path / "greeting.py").write_text(GREETING)
    redis_port, tls_port, home = free_port(), free_port(), Home(tmp_path / "servers")
    with ExitStack() as stack:

        def beside(command, **variables):
            stack.callback(stack.enter_context(subprocess.Popen(command, env=variables, cwd=tmp_path)).kill)

        superuser = stack.enter_context(embedded_servers(home)).database_url
        with psycopg.connect(superuser, autocommit=True) as server:
            server.execute("CREATE ROLE first LOGIN SUPERUSER PASSWORD 'sample'")
            port = server.info.port
        first = f"postgresql://first:sample@127.0.0.1:{port}/postgres"
        # The embedded server has a user and a database of that name already.
        script = (ROOT / "deploy/compose/owner.sql").read_text().replace("agentflow", "composed")
        psql = [postgres.need(home).find_cached().with_name("psql"), "-X", "-v", "ON_ERROR_STOP=1", first]
        subprocess.run(psql, input=script, text=True, env=services["postgres"]["environment"], check=True)
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(first)

        *shell, line = services["redis"]["command"]
        line = line.replace("$$", "$").replace("\nsave", f"\nbind 127.0.0.1\nport {redis_port}\nsave")
        programs = f"{redis.need(home).find_cached().parent}:{os.environ['PATH']}"
        beside([*shell, line], PATH=programs, **services["redis"]["environment"])
        pings = services["redis"]["healthcheck"]["test"][1].replace("redis-cli", f"redis-cli -p {redis_port}")
        with_password = {"PATH": programs, **services["redis"]["environment"]}
        until(lambda: not subprocess.run(pings, shell=True, env=with_password).returncode, "Redis")
        assert subprocess.run(pings, shell=True, env={"PATH": programs}).returncode

        given = services["web"]["environment"]
        here = {
            "DATABASE_URL": given["DATABASE_URL"]
            .replace("agentflow", "composed")
            .replace("@postgres", f"@127.0.0.1:{port}"),
            "REDIS_URL": given["REDIS_URL"].replace("@redis", f"@127.0.0.1:{redis_port}"),
            "AGENTFLOW_URL": f"{given['AGENTFLOW_URL']}:{tls_port}",
            "AGENTFLOW_TRUSTED_PROXIES": "localhost",
        }
        site = stack.enter_context(Installation(tmp_path, **given | here))

        def is_healthy(name, *more):
            check = [sys.executable, ROOT / "deploy/healthy.py", *services[name]["healthcheck"]["test"][3:], *more]
            return not subprocess.run(check, env=site.environment, capture_output=True).returncode

        assert site.run(*services["migrate"]["command"]).returncode == 0
        for name, more in {"web": [str(site.port)], "worker": [], "scheduler": []}.items():
            assert not is_healthy(name, *more)
            words = [word.replace("0.0.0.0", "127.0.0.1") for word in services[name]["command"]]
            site.launch_other(*words, *(more and ["--port", *more]))
            until(lambda name=name, more=more: is_healthy(name, *more), name)

        caddyfile = (ROOT / "deploy/compose/Caddyfile").read_text().replace("web:8000", f"127.0.0.1:{site.port}")
        local = f"admin off\n\thttp_port {free_port()}\n\tdefault_bind 127.0.0.1"
        (tmp_path / "Caddyfile").write_text(caddyfile.replace("admin off", local))
        beside([shutil.which("caddy"), "run"], DOMAIN=f"localhost:{tls_port}", HOME=str(tmp_path))
        until(lambda: list(tmp_path.glob(".local/share/caddy/certificates/local/*/*.json")), "the certificate")
        authority = ssl.create_default_context(cafile=tmp_path / ".local/share/caddy/pki/authorities/local/root.crt")

        site.run("user", "add", "sample-operator", "--role", "operator", "admin")
        token = {"Authorization": f"Bearer {site.run('token', 'add', 'sample-operator').stdout.strip()}"}
        with httpx.Client(base_url=here["AGENTFLOW_URL"], verify=authority, trust_env=False, timeout=60) as client:
            assert "Secure" in client.get("/sign-in/").headers["set-cookie"]
            run = client.post("/api/v1/runs", json={"workflow": "greeting", "input": {}}, headers=token).json()
            assert client.get(f"/api/v1/runs/{run['id']}?wait=30", headers=token).json()["status"] == "completed"
            until(lambda: client.get("/readyz").status_code == 200, "readiness")
        assert site.run(*services["cli"]["command"]).returncode == 0


@pytest.mark.thorough
def test_the_steps_of_the_image_make_an_agentflow_that_runs(tmp_path):
    """It installs every dependency afresh, and so needs the package index."""
    for name in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()):
        (copy := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy)
    build_stage = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[1]
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for word, rest in re.findall(r"(?m)^(ARG|ENV|RUN) (.*)", build_stage.replace("/opt/", f"{tmp_path}/")):
        if word == "RUN":
            step = rest.replace("python -m", f"{shlex.quote(sys.executable)} -m")
            subprocess.run(["sh", "-c", step], cwd=tmp_path / "source", env=variables, check=True)
        else:
            variables |= dict(each.split("=") for each in rest.split())
    shutil.rmtree(tmp_path / "source")

    programs = tmp_path / "agentflow/bin"
    installed = set(subprocess.check_output([programs / "pip", "freeze"], env=variables, text=True).splitlines())
    pinned = {line.partition(" ")[0] for line in (ROOT / "requirements.txt").read_text().splitlines()}
    assert [each.partition(" ")[0] for each in installed if re.sub("_", "-", each.lower()) not in pinned] == [
        "agentflow"
    ]
    assert not (programs / "pytest").exists() and (programs.parent / "healthy.py").exists()
    (folder := tmp_path / "running").mkdir()
    with Installation(folder, str(programs / "agentflow"), PYTHONPATH="") as site:
        link = next(word for word in site.launch("demo").output.split() if "/demo/enter/" in word)
        with httpx.Client(follow_redirects=True, trust_env=False) as browser:
            assert "Pay EUR 12,480.00 to Sample Supplies" in browser.get(link).text
        assert site.run("backup", folder).returncode == 0
        assert "Traceback" not in site.output
