"""`agentflow up`: everything that one machine needs, started in order and kept running."""

import base64
import http.client
import os
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agentflow.cli.arguments import values
from agentflow.cli.servers import start_servers
from agentflow.cli.supervising import ports
from agentflow.cli.supervising.child import Child, Program, Tier, describe_exit, python_module
from agentflow.cli.supervising.reloading import Watch
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.examples.sandbox import keys as sandbox_keys
from agentflow.site.configuration.checking import refuse_problems
from agentflow.site.configuration.environment import lease_seconds, naming_workflows
from agentflow.site.configuration.home import Home
from agentflow.site.configuration.variables import SUPERVISED, misspellings
from agentflow.site.errors import SetupError

READY_SECONDS = 120
FROZEN_AFTER_SECONDS = 30
# By then its runs have long been taken from it, and a worker that only computes has ended itself, and said where.
_FROZEN_AFTER_LEASES = 4
APP_MODULE = "agentflow"
SANDBOX_MODULE = "agentflow.examples.sandbox"
# glibc otherwise keeps a heap for each of many threads, which Python, running one at a time, gains nothing from.
_FEW_ARENAS = {"MALLOC_ARENA_MAX": "1"}


def up(options: Namespace) -> None:
    run(Home.default(), host=options.host, port=options.port, workflows=options.workflows, reload=options.reload)


def run(
    home: Home,
    *,
    host: str,
    port: int,
    workflows: Sequence[str],
    environment: Mapping[str, str] = {},
    on_ready: Callable[[Mapping[str, str]], None] | None = None,
    reload: bool = False,
) -> None:
    """Serve until a signal says to stop. Call it from the main thread.

    `on_ready` is given the published variables, on a thread of its own, once the service answers.
    """
    refuse_problems()
    for doubt in misspellings():
        print(doubt, file=sys.stderr)
    settings = {**os.environ, **environment}
    reachable_host = {"": ports.LOOPBACK, "0.0.0.0": ports.LOOPBACK, "::": "::1"}.get(host, host)
    address = settings.get("AGENTFLOW_URL") or ports.url(reachable_host, port)
    specs = _workflow_specs([*workflows, *settings.get("AGENTFLOW_WORKFLOWS", "").split(",")])
    variables = {
        **environment,
        "AGENTFLOW_HOME": str(home.path),
        "AGENTFLOW_URL": address,
        **naming_workflows(specs),
    }
    if witness := settings.get("AGENTFLOW_WITNESS"):
        variables["AGENTFLOW_WITNESS"] = str(Path(witness).expanduser().absolute())

    def program(name: str, *arguments: str) -> Program:
        inherited = {**_FEW_ARENAS, **os.environ, **variables, SUPERVISED: "1"}
        return Program(name, python_module(APP_MODULE, name, *arguments), inherited)

    def service(name: str, *arguments: str) -> Program:
        pulse = supervisor.open_pulse(max(FROZEN_AFTER_SECONDS, _FROZEN_AFTER_LEASES * lease_seconds()))
        plain = program(name, *arguments, "--pulse", str(pulse.descriptor))
        return replace(plain, pulse=pulse, popen_options={"pass_fds": [pulse.descriptor]})

    def start_command(name: str, *arguments: str) -> Child:
        return supervisor.start_job(replace(program(name, *arguments), stderr=supervisor.log(name)))

    def check_workflows() -> Child:
        return start_command("check-workflows", *(["--list-folders", str(folders)] if reload else []))

    def is_ready() -> bool:
        return (not sandbox_port or ports.is_listening(sandbox_port)) and _answers_ready(reachable_host, port)

    def load_again(watch: Watch, running_code: list[Child]) -> None:
        try:
            _finish_command(supervisor, check_workflows())
        except SetupError as error:
            print(f"{error}\nThe code from before this edit goes on running.", file=sys.stderr, flush=True)
        else:
            supervisor.replace(running_code)
            if supervisor.wait_until(is_ready, timeout=READY_SECONDS, every=0.1):
                print("Loaded the edited code.", flush=True)
        watch.widen()

    folders = home.path / "code-folders"
    supervisor = Supervisor(home, address=address)
    with supervisor.stopping_on_signals(), supervisor:
        ports.claim_port(home, "web", host, port)
        sandbox_port = None
        if any(spec.startswith("agentflow.examples") for spec in specs) and not settings.get("AGENTFLOW_SANDBOX_URL"):
            sandbox_port = ports.choose_port(home, "sandbox")
            variables["AGENTFLOW_SANDBOX_URL"] = ports.url(ports.LOOPBACK, sandbox_port)
            variables["AGENTFLOW_SANDBOX_KEY"] = key = home.secret("sandbox.key")
            secret = base64.b64encode(bytes.fromhex(sandbox_keys.narrowed(key, "onboarding"))).decode()
            variables["ONBOARDING_SECRET"] = settings.get("ONBOARDING_SECRET") or f"whsec_{secret}"
        if key := variables.get("AGENTFLOW_SANDBOX_KEY") or settings.get("AGENTFLOW_SANDBOX_KEY", "").strip():
            variables |= sandbox_keys.as_credentials(key)

        check = check_workflows()
        servers = start_servers(supervisor, settings)
        variables |= {"DATABASE_URL": servers.database_url, "REDIS_URL": servers.redis_url}
        _finish_command(supervisor, check)
        watch = Watch(folders) if reload else None
        _finish_command(supervisor, start_command("prepare"))

        with home.publish(variables):
            web = supervisor.start_service(service("web", "--host", host, "--port", str(port)))
            worker = supervisor.start_service(replace(service("worker"), detaches_children=True, is_outlived=True))
            supervisor.start_service(service("scheduler"))
            if sandbox_port:
                command = python_module(SANDBOX_MODULE, "--port", str(sandbox_port), "--data", f"{home.path}/sandbox")
                supervisor.start_service(Program("sandbox", command, {**os.environ, **variables}, Tier.SANDBOX))

            if not supervisor.wait_until(is_ready, timeout=READY_SECONDS, every=0.1):
                raise SetupError(
                    f"agentflow was not ready after {READY_SECONDS} seconds: "
                    "see the output above, and check that the database and Redis can be reached."
                )
            supervisor.begin_restarting()
            _call_while_supervising(supervisor, on_ready or _print_address, variables)
            while watch and supervisor.wait_until(watch.has_changed, every=0.2):
                load_again(watch, [web, worker])
            supervisor.wait_until(lambda: False, every=0.1)


def _workflow_specs(given: Sequence[str]) -> list[str]:
    """Each workflow once, with paths made absolute, since other commands read them from other folders."""
    specs = []
    for spec in filter(None, map(str.strip, given)):
        if spec.endswith(".py") or os.sep in spec:
            spec = str(values.path(spec).absolute())
        if "," in spec:
            raise SetupError(f"The workflow {spec} has a comma in its name: rename it, or give each one separately.")
        specs.append(spec)
    return list(dict.fromkeys(specs))


def _finish_command(supervisor: Supervisor, command: Child) -> None:
    """Wait for one of our own commands, and pass on what it said. A refusal is its last line."""
    status = supervisor.finish(command)
    lines = supervisor.log(command.program.name).read_text(errors="replace").strip().splitlines()
    refusal = lines.pop() if status == 1 and lines else None
    for line in lines:
        print(line, file=sys.stderr)
    if status:
        raise SetupError(refusal or f"`agentflow {command.program.name}` {describe_exit(status)}.")


def _answers_ready(host: str, port: int) -> bool:
    connection = http.client.HTTPConnection(host, port, timeout=3)
    try:
        # The address that it listens on need not be among the names that it answers to.
        connection.request("GET", "/readyz", headers={"Host": "localhost"})
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def _print_address(variables: Mapping[str, str]) -> None:
    print(f"agentflow is ready at {variables['AGENTFLOW_URL']} (Ctrl-C stops it)", flush=True)


def _call_while_supervising(
    supervisor: Supervisor, callback: Callable[[Mapping[str, str]], None], variables: Mapping[str, str]
) -> None:
    errors: list[BaseException] = []

    def call() -> None:
        try:
            callback(dict(variables))
        except BaseException as error:  # Raised again on the main thread.
            errors.append(error)

    thread = threading.Thread(target=call, name="on-ready", daemon=True)
    thread.start()
    try:
        supervisor.wait_until(lambda: not thread.is_alive())
    finally:
        # A thread cannot be stopped, but it soon gives up once the subprocesses that it waits for are gone.
        deadline = time.monotonic() + 1
        while thread.is_alive() and time.monotonic() < deadline:
            supervisor.end_strays()
            thread.join(0.05)
    if errors:
        raise errors[0]
