"""Processes on a database that this process has filled, and clients that are signed in to them."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx

from tests.support.installation import UNLIMITED, free_port
from tests.support.waiting import until

WORKFLOW = str(Path(__file__).with_name("stopwatch.py"))


@contextmanager
def serving(variables, roles=("web", "worker", "scheduler")):
    """Gives the site's `url`, and its `processes` by role."""
    port = free_port()
    site = SimpleNamespace(url=f"http://127.0.0.1:{port}", port=port, processes={})
    environment = os.environ | variables | UNLIMITED | {"AGENTFLOW_URL": site.url, "AGENTFLOW_WORKFLOWS": WORKFLOW}
    with ExitStack() as stack:
        for role in roles:
            command = [sys.executable, "-m", "agentflow", role, *(["--port", str(port)] if role == "web" else [])]
            site.processes[role] = stack.enter_context(subprocess.Popen(command, env=environment))
            stack.callback(site.processes[role].terminate)

        def is_ready():
            with suppress(httpx.TransportError):
                return httpx.get(f"{site.url}/{'readyz' if roles[1:] else 'healthz'}", trust_env=False).is_success

        until(is_ready, "agentflow to start", 180)
        yield site


def session_of(account, site):
    """As cookies."""
    from django.conf import settings
    from django.test import Client

    browser = Client()
    browser.force_login(account)
    return {f"agentflow_session_{site.port}": browser.cookies[settings.SESSION_COOKIE_NAME].value}


def client_of(account, site, **options):
    return httpx.Client(base_url=site.url, cookies=session_of(account, site), timeout=120, trust_env=False, **options)
